"""The scripts behind `make`, and the pins that they install."""

import os
import re
import subprocess
import sys
import tomllib
from importlib import metadata

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tests.support.command import ROOT, TIMEOUT_S

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
RANGES = [Requirement(text) for text in PYPROJECT["project"]["dependencies"]]


def pins(name):
    """The versions for this interpreter, by package."""
    lines = (ROOT / "pins" / name).read_text().splitlines()
    exact = [line for line in lines if not line.startswith("#")]
    assert all(re.fullmatch(r"[\w-]+==[\w.]+( ; .*)?", line) for line in exact)
    return {
        each.name: Version(next(iter(each.specifier)).version)
        for each in map(Requirement, exact)
        if not each.marker or each.marker.evaluate()
    }


def unpinned(requirements, versions):
    """Those that the pins do not meet, with whatever the installed ones need in turn."""
    waiting, seen, faults = list(requirements), set(), []
    while waiting:
        requirement = waiting.pop()
        name = canonicalize_name(requirement.name)
        if name not in versions or versions[name] not in requirement.specifier:
            faults.append(str(requirement))
        elif name not in seen and versions[name] == installed(name):
            seen.add(name)
            needs = map(Requirement, metadata.requires(name) or [])
            waiting += [each for each in needs if not each.marker or each.marker.evaluate()]
    return faults


def installed(name):
    return next((Version(each.version) for each in metadata.distributions(name=name)), None)


def test_everything_that_make_installs_is_pinned():
    tools = [*PYPROJECT["build-system"]["requires"]]
    tools += [text for group in PYPROJECT["dependency-groups"].values() for text in group]
    assert not unpinned([*RANGES, *map(Requirement, tools)], pins("newest.txt")), "run `make pins`"


def test_a_missing_or_outdated_pin_is_caught():
    versions = {"pytest": installed("pytest"), "numpy": Version("1.0")}
    faults = unpinned([Requirement("pytest"), Requirement("numpy>=2")], versions)
    assert "numpy>=2" in faults
    assert any(fault.startswith("pluggy") for fault in faults)


@pytest.mark.parametrize("requirement", RANGES, ids=lambda each: each.name)
def test_the_oldest_pins_are_the_lower_bounds(requirement):
    (bound,) = (each.version for each in requirement.specifier if each.operator == ">=")
    assert pins("oldest.txt")[canonicalize_name(requirement.name)] == Version(bound)


def run(script, *arguments, text="", **environment):
    return subprocess.run(
        [ROOT / "scripts" / script, *arguments],
        input=text,
        env={**os.environ, "PYTHON": sys.executable, **environment},
        capture_output=True,
        text=True,
        timeout=TIMEOUT_S,
    )


def program(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return str(path)


@pytest.fixture
def debian(tmp_path):
    """A PATH on which every package is installed but those in the file `absent`."""
    query = f"""
shift 3
for name; do grep -qx "$name" "{tmp_path}/absent" || echo install ok installed; done"""
    program(tmp_path / "dpkg-query", query)
    program(tmp_path / "apt-get", f'echo "$@" >> "{tmp_path}/apt.log"')
    program(tmp_path / "sudo", '"$@"')
    (tmp_path / "apt.log").touch()
    return f"{tmp_path}:{os.environ['PATH']}"


@pytest.mark.parametrize(
    ("absent", "asked_for"),
    [
        ("libvectorscan-dev", []),
        ("libhyperscan-dev", []),
        ("libvectorscan-dev libhyperscan-dev", ["libvectorscan-dev|libhyperscan-dev"]),
        ("cmake chromium-headless-shell debhelper libgtest-dev spin tshark", ["cmake"]),
    ],
)
def test_a_build_installs_only_what_it_lacks(tmp_path, debian, absent, asked_for):
    (tmp_path / "absent").write_text("\n".join(absent.split()) + "\n")
    assert run("install-system-packages", PATH=debian).returncode == 0
    log = (tmp_path / "apt.log").read_text()
    assert log.partition("--no-install-recommends")[2].split() == asked_for


@pytest.mark.parametrize(
    ("variable", "body", "message"),
    [
        ("PYTHON", '[ "$1" = --version ] && echo Python 3.10.2', r"Python 3\.11 or .* 3\.10\.2"),
        ("CXX", "echo 11.4.0", r"g\+\+ 12 or later.* 11\.4\.0"),
    ],
)
def test_an_old_tool_is_named_before_any_download(tmp_path, debian, variable, body, message):
    (tmp_path / "absent").write_text("cmake\n")
    old = {variable: program(tmp_path / "old", body)}
    result = run("install-system-packages", PATH=debian, **old)
    assert result.returncode == 1
    assert re.search(message, result.stderr)
    assert not (tmp_path / "apt.log").read_text()


def test_a_folder_is_kept_only_while_its_facts_hold(tmp_path):
    left_behind = tmp_path / "made/file"
    left_behind.parent.mkdir()
    for facts, is_kept in ("g++ 12", False), ("g++ 12", True), ("g++ 14", False):
        left_behind.touch()
        assert run("discard-if-stale", left_behind.parent, text=facts).returncode == 0
        assert left_behind.exists() == is_kept


def test_make_test_installs_once():
    command = ["make", "--dry-run", "test"]
    steps = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert steps.count("install-system-packages") == steps.count("uv pip install") == 1
    assert "install-system-packages test" in steps
    assert "--group=build --group=test" in steps
