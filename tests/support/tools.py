"""Programs that the set-up installs. A test that lacks one fails, so that none goes unrun."""

import os
import shutil

import pytest

from tests.support.command import ROOT


def find(name):
    path = os.pathsep.join([str(ROOT / "build/prometheus"), *os.get_exec_path()])
    return shutil.which(name, path=path)


def require(name):
    """The program's path."""
    return find(name) or pytest.fail(f"{name} is missing; run `make test-programs`", pytrace=False)


def sanitized(program):
    """The path of a program that is built under the sanitisers."""
    if not program.exists():
        pytest.fail(f"{program} is missing; run `make sanitized`", pytrace=False)
    return program
