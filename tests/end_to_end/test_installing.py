"""The two ways to install, each into a clean environment outside the checkout."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.support.command import NAT, ROOT


def run(folder, *command):
    subprocess.run(command, cwd=folder, check=True)


def wheel(folder, pip):
    run(folder, pip, "wheel", "--no-deps", f"git+{ROOT.as_uri()}")
    (built,) = folder.glob("flowshift-*.whl")
    return built


@pytest.mark.long
@pytest.mark.parametrize("source", [wheel, lambda *_: f"git+{ROOT.as_uri()}"], ids=["wheel", "git"])
def test_an_installed_command_replays(tmp_path, source):
    run(tmp_path, sys.executable, "-m", "venv", "clean")
    pip, flowshift = tmp_path / "clean/bin/pip", tmp_path / "clean/bin/flowshift"
    run(tmp_path, pip, "install", "--quiet", source(tmp_path, pip))
    shutil.copy(NAT, tmp_path)
    run(tmp_path, flowshift, "trace", "generate", "in.pcap", "--packets", "10000")
    run(tmp_path, flowshift, "replay", NAT.name, "in.pcap", "--json", "report.json")
    assert json.loads((tmp_path / "report.json").read_text())["packets"]["out"] == 10_000
