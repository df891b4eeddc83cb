"""The default policy beside static RSS, through surges and in overload."""

import struct

import pytest

from flowshift.controller.replay import Replay, Simulation
from flowshift.controller.units import MILLISECOND, SECOND, LoadStep
from flowshift.experiments.control import harness, search
from tests.support.command import drops

CONFIG = """
chains: [{{name: edge, functions: [{function}]}}]
classes:
  priority: {{match: "{match}", slo: {{latency: 200us, percentile: 99}}}}
  regular: {{slo: {{latency: 2ms, percentile: 99}}}}
{rest}
"""


def configure(flowshift, function, match="udp port 53", rest=""):
    return flowshift.write("c.yaml", CONFIG.format(function=function, match=match, rest=rest))


@pytest.fixture(scope="module")
def trace():
    with harness.generated(packets=100_000, flows=5000, zipf=0.6, seed=1) as path:
        yield path


def simulate(trace, steps, cost="2us", **control):
    load = [LoadStep(round(pps), duration_ns) for pps, duration_ns in steps]
    replay = Replay([trace], simulation=Simulation(), load=load, preload=True)
    return harness.record(harness.configure(8, 128, cost, control), replay)


BURSTS = [(1e5, 300 * MILLISECOND), *[(2.5e6, 5 * MILLISECOND), (1e5, 195 * MILLISECOND)] * 4]


def test_bursts_keep_their_slos_on_little_more_than_one_core(trace):
    report = simulate(trace, BURSTS).report
    assert search.promises_kept(report) == {"loss", "priority", "regular"}
    assert report["cores"]["mean"] < 1.5
    assert report["reflex"]["recruitments"] == 4
    assert report["decisions"] == []


def test_the_same_bursts_break_them_without_the_reflex(trace):
    report = simulate(trace, BURSTS, reflex=False, initial_cores=1).report
    assert "regular" not in search.promises_kept(report)
    assert report["reflex"] is None


def test_a_steady_load_is_planned_for_and_moves_nothing(trace):
    recording = simulate(trace, [(6e5, 1500 * MILLISECOND), (1e5, 300 * MILLISECOND)])
    report = recording.report
    assert [decision["cores"] for decision in report["decisions"]] == [2, 1]
    assert "and the reflex lets a core be 90% busy" in report["decisions"][0]["reason"]
    assert report["decisions"][1]["time_s"] < 1.75
    assert not any(report["moves"].values())
    assert recording.at(SECOND // 5)[1].reflex == recording.at(SECOND * 7 // 5)[1].reflex


@pytest.mark.parametrize("reflex", [True, False])
def test_the_least_number_of_cores_stays_awake(trace, reflex):
    recording = simulate(trace, [(1e4, 3 * SECOND)], min_cores=3, reflex=reflex)
    (began_ns, first), (ended_ns, last) = recording.at(2 * SECOND), recording.ticks[-1]
    assert (last.core_ns - first.core_ns) / (ended_ns - began_ns) == pytest.approx(3)


@pytest.mark.parametrize("seeds", [range(3), pytest.param(range(200), marks=pytest.mark.long)])
def test_no_random_load_breaks_a_promise_that_static_rss_keeps(seeds):
    findings = harness.in_parallel(search.compare, seeds)
    assert [each for each in findings if each.broken != each.marginal] == []
    # No core wakes at once, so an SLO that static RSS barely keeps in an overload can be missed.
    assert sum(len(each.marginal) for each in findings) <= len(seeds) // 200
    assert sum(each.kept_by_rss for each in findings) >= 2 * len(seeds)
    assert search.core_ratio(findings) <= 1.3


def test_the_search_catches_a_policy_that_is_too_slow_and_one_that_wastes_cores():
    slow = search.compare(1, {"reflex": False, "initial_cores": 1})
    assert slow.broken != slow.marginal
    assert search.core_ratio([search.compare(1, {"policy": "rss"})]) > 1.3


@pytest.mark.both_hosts
def test_real_threads_are_woken_for_a_surge_in_order(flowshift):
    config = configure(flowshift, "synthetic: {cost: 20us}")
    trace = flowshift.generate("--packets", 4000, "--flows", 500)
    load = "2kpps:300ms,500kpps:4ms,2kpps:300ms"
    report = flowshift.replay(config, trace, "--cores", 2, "--load", load)
    assert report["reflex"]["recruitments"] >= 1
    assert report["packets"]["out"] == report["packets"]["in"]
    assert report["reordered"] == 0


def replay_cheap_skew(flowshift, policy, reta_write="228us"):
    """Seven of the eight flows begin on one core, and the two cores can carry them all."""
    trace = flowshift.generate("--packets", 20_000, "--flows", 8, "--zipf", 0, "--seed", 5)
    config = configure(flowshift, "monitor", rest=f"control: {{policy: {policy}, short: 10ms}}")
    options = ("--simulate", "--cores", 2, "--reta", reta_write, "--load", "44Mpps:100ms")
    return flowshift.replay(config, trace, *options, "--preload")


def test_a_skew_of_cheap_packets_is_seen_and_evened_out_at_once(flowshift):
    static, moved = replay_cheap_skew(flowshift, "rss"), replay_cheap_skew(flowshift, "slo")
    assert static["packets"]["out"] < 0.9 * static["packets"]["in"]
    assert moved["packets"]["out"] > 0.95 * moved["packets"]["in"]
    assert moved["steering"]["reta_writes"] > 0
    assert moved["reordered"] == 0


def test_a_brief_skew_does_not_wait_for_a_slow_reta(flowshift):
    report = replay_cheap_skew(flowshift, "slo", reta_write="20ms")
    assert any(report["moves"].values())
    assert report["steering"]["reta_writes"] == 0


def priority_share_sent(report):
    priority = report["classes"]["priority"]
    return priority["packets"] / (priority["packets"] + sum(priority["dropped"].values()))


@pytest.mark.parametrize(
    ("function", "rate", "port"),
    [
        ("synthetic: {cost: 2us}", "1Mpps:600ms", "none"),
        ("synthetic: {cost: 200ns}", "7Mpps:85ms", "none"),
        ("monitor", "62Mpps:10ms", "228us"),
    ],
    ids=["by the class queue", "by shedding", "by steering"],
)
def test_priority_survives_twice_a_cores_capacity(flowshift, trace, function, rate, port):
    """The first step opens the flows."""
    options = ("--simulate", "--cores", 1, "--reta", port, "--load", f"250kpps:100ms,{rate}")
    report = flowshift.replay(configure(flowshift, function), trace, *options, "--preload")
    assert 0.3 < report["packets"]["out"] / report["packets"]["in"] < 0.6
    assert priority_share_sent(report) >= 0.999


def test_new_priority_flows_open_during_a_flood_that_fills_the_table(flowshift):
    def frame(host, protocol, port):
        ip = struct.pack("!BBHIBBHII", 0x45, 0, 40, 0, 64, protocol, 0, 0x0A000000 + host, 1)
        transport = struct.pack("!HHIIHHI", 40_000, port, 20 << 16, 0, 0x5002, 1000, 0)
        return bytes(12) + b"\x08\x00" + ip + transport

    frames = [frame(n, 17, 53) if n % 100 == 0 else frame(n, 6, 80) for n in range(50_000)]
    trace = flowshift.folder / "flood.pcap"
    records = (struct.pack("<IIII", 0, n, 54, 54) + each for n, each in enumerate(frames))
    trace.write_bytes(struct.pack("<IHHIIII", 0xA1B2C3D4, 2, 4, 0, 0, 54, 1) + b"".join(records))
    config = configure(flowshift, "monitor", rest="worker: {max_flows: 10000}")
    report = flowshift.replay(config, trace, "--simulate", "--rate", "1Mpps")
    assert drops(report)["flow_limit"] > 39_000
    assert report["classes"]["priority"]["packets"] == 500
