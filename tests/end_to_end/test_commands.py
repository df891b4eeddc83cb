"""Each command's ordinary use."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

from flowshift import __version__
from tests.support.command import MONITOR, NAT, ROOT, drops


@pytest.mark.new_process
def test_version(flowshift):
    assert flowshift.run("--version").stdout == f"flowshift {__version__}\n"


def test_start_up_imports_no_heavy_library():
    script = "import sys, flowshift.controller.cli.app; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"grpc", "numpy", "ortools", "pydantic"} & {*loaded}


@pytest.mark.parametrize("config", sorted(ROOT.glob("configs/*.yaml")), ids=lambda path: path.name)
def test_the_example_configs_are_valid(flowshift, config):
    assert "is valid" in flowshift.run("check", config).stdout


@pytest.mark.new_process
def test_generate_then_info(flowshift):
    trace = flowshift.generate("--flows", 10, "--size", 100, "--load", "1kpps:1s,4kpps:500ms")
    facts = json.loads(flowshift.run("trace", "info", trace, "--json").stdout)
    assert (facts["packets"], facts["bytes"], facts["flows"]) == (3000, 300_000, 10)
    assert facts["duration_s"] == pytest.approx(1.5, abs=0.01)
    assert "3,000" in flowshift.run("trace", "info", trace).stdout


def test_the_seed_decides_the_trace(flowshift):
    first, same, other = (
        flowshift.generate("--packets", 100, "--seed", seed).read_bytes() for seed in (1, 1, 2)
    )
    assert first == same != other


@pytest.mark.new_process
def test_solve(flowshift):
    case = {"model": "long", "cores": 4, "loads": [0.5, 0.5, 0.25], "r_max": [0, 0, 0]}
    flowshift.write("case.json", json.dumps({**case, "cap_working": 0.8, "cap_offloading": 0.8}))
    answer = json.loads(flowshift.run("solve", "case.json").stdout)
    assert (answer["status"], answer["objective"]) == ("optimal", 2)


@pytest.mark.new_process
def test_replay_summary_and_report(flowshift):
    trace = flowshift.generate("--packets", 5000, "--flows", 20)
    result = flowshift.run("replay", NAT, trace, "--json", "report.json")
    assert "Replayed 5,000 packets" in result.stdout
    assert "5,000 out, 0 dropped, 0 reordered" in result.stdout
    assert result.stderr == ""

    report = flowshift.report()
    assert (report["mode"], report["complete"], report["flows"]) == ("measured", True, 20)
    assert sum(traffic["packets"] for traffic in report["classes"].values()) == 5000
    assert report["classes"]["regular"]["slo_met"] is None
    assert "edge/nat" in report["functions"]
    assert report["cpu_ns_per_packet"] > 0


def test_filters_choose_chains_and_classes(flowshift):
    trace = flowshift.generate("--packets", 2000, "--flows", 200)
    facts = json.loads(flowshift.run("trace", "info", trace, "--json").stdout)
    config = flowshift.write(
        "udp.yaml",
        "chains: [{name: a, match: udp, functions: [monitor]}]\nclasses: {priority: {match: udp}}",
    )
    report = flowshift.replay(config, trace)
    assert report["classes"]["priority"]["packets"] == facts["udp"] > 0
    assert drops(report) == {"no_chain": 2000 - facts["udp"]}


def test_more_cores_than_the_machine_has_is_a_warning(flowshift):
    trace = flowshift.generate("--packets", 100)
    one_cpu = {min(os.sched_getaffinity(0))}
    process = flowshift.start(
        "replay", MONITOR, trace, "--cores", 2, preexec_fn=lambda: os.sched_setaffinity(0, one_cpu)
    )
    said = flowshift.finish(process).stderr
    assert said.startswith("warning: the worker has 2 cores, but may use only 1 CPU")


def test_a_terminal_gets_a_progress_bar(flowshift):
    trace = flowshift.generate("--packets", 1000)
    flowshift.environment["TERM"] = "xterm"
    screen, terminal = pty.openpty()
    process = flowshift.start("replay", MONITOR, trace, "--rate", "2kpps", stdout=terminal)
    os.close(terminal)
    shown = b""
    with suppress(OSError):  # How a terminal says that its last writer has gone.
        while chunk := os.read(screen, 4096):
            shown += chunk
    os.close(screen)
    flowshift.finish(process)
    assert b"%" in shown.partition(b"Replayed 1,000 packets")[0]
