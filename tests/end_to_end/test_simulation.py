"""`replay --simulate`, under the real controller."""

import codecs
import json
import os

import pytest

from tests.support import bulk
from tests.support.command import MONITOR, NAT, drops

COSTLY = """
chains: [{name: edge, functions: [{synthetic: {cost: 5us}}]}]
classes: {regular: {slo: {latency: 2ms, percentile: 99}}}
control: {long: 200ms, short: 20ms}
"""
COSTS = {
    "version": 1,
    **dict.fromkeys(("poll_ns", "open_ns", "ring_push_ns", "ring_pop_ns", "wake_ns"), 0),
    "receive_ns": 100,
    "lookups": [{"flows": 1, "per_batch_ns": 0, "per_packet_ns": 200}],
    "functions_ns": {"nat": 300, "monitor": 400},
}


@pytest.fixture
def trace(flowshift):
    return flowshift.generate("--packets", 100_000, "--flows", 2000, "--zipf", 0.9, "--size", 64)


def simulate(flowshift, *arguments):
    report = flowshift.replay(*arguments, "--simulate")
    assert report["mode"] == "simulated"
    del report["solver"]["p99_ms"]
    return report


@pytest.mark.parametrize("policy", ["slo", "churn"])
@pytest.mark.new_process  # Forks would share the seed of Python's hashes.
def test_the_seed_decides_the_report(flowshift, trace, policy):
    config = flowshift.write("costly.yaml", COSTLY)
    options = (config, trace, "--cores", 8, "--load", "600kpps:500ms", "--policy", policy)
    first, again, other = (simulate(flowshift, *options, "--seed", seed) for seed in (1, 1, 2))
    assert (first["reflex"]["passes"] if policy == "slo" else first["moves"]["shard"]) > 0
    assert first == again
    assert first != other


def test_slo_finds_the_cores_that_a_load_needs(flowshift, trace):
    config = flowshift.write("costly.yaml", COSTLY)
    report = simulate(flowshift, config, trace, "--cores", 16, "--rate", "600kpps", "--loops", 9)
    assert 4 <= report["decisions"][-1]["cores"] <= 5  # The function alone takes three.


@pytest.mark.parametrize(("cores", "reta"), [(2, "228us"), (8, "none"), (64, "1ms")])
def test_churn_keeps_every_packet_in_order(flowshift, trace, cores, reta):
    sent = bulk.make_timestamps_unique(trace)
    options = ("--cores", cores, "--reta", reta, "--policy", "churn", "--rate", "1Mpps")
    report = simulate(flowshift, NAT, trace, *options, "--out", "out.pcap")
    assert not drops(report)
    assert report["moves"]["shard"] > 100
    assert (report["steering"]["reta_writes"] > 0) == (reta != "none")
    assert bulk.find_faults(sent, bulk.map_records(flowshift.folder / "out.pcap")) == bulk.Faults()


@pytest.mark.parametrize("start", [b"", codecs.BOM_UTF8])
def test_costs_set_the_throughput(flowshift, trace, start):
    text = json.dumps(COSTS, indent=2).replace("\n", "\r\n")
    (flowshift.folder / "costs.json").write_bytes(start + text.encode())
    options = ("--cores", 1, "--loops", 10, "--costs", "costs.json")
    report = simulate(flowshift, NAT, trace, *options)
    assert report["cpu_ns_per_packet"] == pytest.approx(1000, rel=0.01)
    assert report["throughput"]["mpps"] == pytest.approx(1, rel=0.02)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "line 1"),
        ("[]", "missing key 'version'"),
        (json.dumps(COSTS | {"version": 2}), "reads only 1"),
        (json.dumps(COSTS | {"poll_ns": -1}), "poll_ns: must be a number"),
        (json.dumps(COSTS | {"lookups": []}), "lookups: needs at least one"),
        (" " * 100_000, "larger than 64 KiB"),
    ],
    ids=["empty", "list", "newer", "negative", "no lookups", "large"],
)
def test_bad_costs(flowshift, trace, text, cause):
    flowshift.write("costs.json", text)
    error = flowshift.refuse("replay", NAT, trace, "--simulate", "--costs", "costs.json")
    assert "costs.json" in error
    assert cause in error


def test_bad_options(flowshift, trace):
    assert "--simulate" in flowshift.refuse("replay", NAT, trace, "--reta", "1ms")
    assert "unit" in flowshift.refuse("replay", NAT, trace, "--simulate", "--reta", "1")


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="calibration needs two CPUs")
@pytest.mark.long
def test_the_simulator_reads_what_calibrate_writes(flowshift, trace):
    flowshift.run("calibrate", "costs.json")
    report = simulate(flowshift, NAT, trace, "--costs", "costs.json")
    assert report["packets"]["out"] == 100_000
    assert not report["warnings"]


def test_a_function_may_cost_by_the_byte(flowshift):
    costs = {**COSTS, "functions_ns": {"monitor": 0}, "functions_ns_per_byte": {"monitor": 0.5}}
    trace = flowshift.generate("--packets", 1000, "--size", 14 + 20 + 1000)
    file = flowshift.write("costs.json", json.dumps(costs))
    report = simulate(flowshift, MONITOR, trace, "--cores", 1, "--costs", file)
    assert report["cpu_ns_per_packet"] == pytest.approx(100 + 200 + 500, abs=1)
