"""Installing outside the checkout. scripts/try-on-debian does the same on a fresh system."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from flowshift.controller import programs
from tests.support.command import NAT, ROOT


def run(folder, *command):
    subprocess.run(command, cwd=folder, check=True)


def output(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout


def with_dependencies(names):
    """The installed packages that have those names or provide them, and all that they depend on."""
    fields = "${Package}\t${Provides}\t${Pre-Depends}, ${Depends}\n"
    rows = [line.split("\t") for line in output("dpkg-query", "-Wf", fields).splitlines()]
    found, wanted = set(), set(names)
    while more := [r for r in rows if r[0] not in found and wanted & names_in(f"{r[0]}, {r[1]}")]:
        found |= {package for package, _, _ in more}
        wanted |= {name for _, _, needs in more for name in names_in(needs)}
    return found


def names_in(field):
    return set(re.findall(r"(?:^|[,|] )([\w.+-]+)", field))


def packages_loaded():
    """Those of the shared libraries that the native programs load."""
    loaded = output("ldd", *programs.locate(programs.WORKER).parent.glob("flowshift-*"))
    paths = [path.removeprefix("/usr") for path in set(re.findall(r"=> (/\S+)", loaded))]
    # dpkg knows some libraries under /lib, and others under /usr/lib.
    files = [*paths, *(f"/usr{path}" for path in paths)]
    return set(re.findall(r"^[\w.+-]+", output("dpkg-query", "-S", *files), re.MULTILINE))


@pytest.mark.skipif(
    not re.search(r"^ID=debian$", Path("/etc/os-release").read_text(), re.MULTILINE),
    reason="the manual lists Debian's packages",
)
def test_the_manual_lists_every_library_that_a_wheel_needs():
    section = (ROOT / "docs/deployment.md").read_text().split("### From a wheel")[1]
    listed = set(re.findall(r"lib[\w.+-]+|zlib1g", section.split("```")[1])) | {"libhyperscan5"}
    needed = packages_loaded()
    assert needed <= with_dependencies(listed)
    # DPDK can load this driver by itself, so only the way it is linked makes the need show.
    short = with_dependencies(name for name in listed if "mempool-ring" not in name)
    assert [name.rstrip("0123456789") for name in needed - short] == ["librte-mempool-ring"]


@pytest.mark.long
def test_an_installed_command_replays(tmp_path):
    """From a git URL, pip builds the wheel and then installs that, so this covers both."""
    run(tmp_path, sys.executable, "-m", "venv", "clean")
    pip, flowshift = tmp_path / "clean/bin/pip", tmp_path / "clean/bin/flowshift"
    run(tmp_path, pip, "install", "--quiet", f"git+{ROOT.as_uri()}")
    shutil.copy(NAT, tmp_path)
    run(tmp_path, flowshift, "trace", "generate", "in.pcap", "--packets", "10000")
    run(tmp_path, flowshift, "replay", NAT.name, "in.pcap", "--json", "report.json")
    assert json.loads((tmp_path / "report.json").read_text())["packets"]["out"] == 10_000
