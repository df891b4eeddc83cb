import tempfile
from pathlib import Path

import pytest

from tests.live.conftest import hosts, network, traffic
from tests.support.command import Flowshift

__all__ = ["flowshift", "hosts", "network", "traffic"]


@pytest.fixture
def flowshift():
    """In a folder that a worker can still write to once it is `nobody`."""
    with tempfile.TemporaryDirectory() as folder, Flowshift(Path(folder)) as command:
        command.folder.chmod(0o777)
        yield command
