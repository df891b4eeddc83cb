"""The tutorial in docs/sdk.md, run as it is written, outside the checkout."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.command import CHURN, ROOT, TIMEOUT_S, drops

# One process runs them all, so that the plugin is compiled once.
pytestmark = pytest.mark.xdist_group("tutorial")


def tutorial_block(language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs/sdk.md").read_text(), re.DOTALL)[1]


def shell(script, folder):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    command = ["sh", "-eu", "-c", script]
    subprocess.run(
        command, cwd=folder, env={**os.environ, "PATH": path}, check=True, timeout=TIMEOUT_S
    )


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tutorial")
    (folder / "quota.cc").write_text(tutorial_block("cpp"))
    (folder / "quota.yaml").write_text(tutorial_block("yaml"))
    shell(tutorial_block("sh"), folder)
    return folder


def test_the_function_is_under_30_lines():
    assert len(tutorial_block("cpp").splitlines()) < 30


def test_the_tutorial_gives_what_it_says(tutorial):
    report = json.loads((tutorial / "report.json").read_text())
    assert report["packets"]["out"] == 1000
    assert drops(report) == {"quota_exceeded": 9000}
    flows = map(json.loads, (tutorial / "flows.jsonl").read_text().splitlines())
    assert sum(each["functions"]["quota"]["used"] for each in flows) == 1_000_000


@pytest.mark.both_hosts
def test_its_state_moves_between_cores(flowshift, tutorial):
    report = flowshift.replay(tutorial / "quota.yaml", tutorial / "in.pcap", "--loops", 50, *CHURN)
    assert report["moves"]["shard"] > 0
    assert report["packets"]["out"] == 1000


@pytest.mark.parametrize(
    ("plugins", "function", "message"),
    [
        ("quota.so", "quota: {bytes: 0}", "quota.bytes: must be a whole number from 1 to"),
        ("quota.so", "quota: {byte: 1}", "unknown key 'byte'; did you mean 'bytes'?"),
        ("quota.so", "quotas", "unknown function 'quotas'; did you mean 'quota'?"),
        ("", "quota: {bytes: 1}", "unknown function 'quota'"),
        (
            "quota.so, quota.so",
            "monitor",
            "plugins[1]: the plugin registers the function 'quota', but that name",
        ),
        ("absent.so", "monitor", "absent.so: cannot open shared object file"),
        ("quota.cc", "monitor", "quota.cc: invalid ELF header"),
    ],
)
def test_refusals_name_the_place_and_the_cause(flowshift, tutorial, plugins, function, message):
    config = tutorial / "bad.yaml"
    config.write_text(f"plugins: [{plugins}]\nchains: [{{name: c, functions: [{function}]}}]\n")
    assert message in flowshift.refuse("check", config)


def test_a_plugin_from_other_headers_is_refused(flowshift, tutorial):
    stale, count = re.subn(
        rb"(\d\+)[0-9a-f]{12}\0", rb"\g<1>000000000000\0", (tutorial / "quota.so").read_bytes()
    )
    assert count == 1
    (flowshift.folder / "quota.so").write_bytes(stale)
    config = flowshift.write("quota.yaml", tutorial_block("yaml"))
    assert "compile it again" in flowshift.refuse("check", config)


def test_a_library_that_is_no_plugin_is_refused(flowshift):
    shell("c++ -shared -xc++ /dev/null -o quota.so", flowshift.folder)
    config = flowshift.write("quota.yaml", tutorial_block("yaml"))
    assert "is not a plugin" in flowshift.refuse("check", config)
