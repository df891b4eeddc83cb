"""The policies on the real engine, in virtual time."""

import pytest

from flowshift.controller.replay import Replay, Simulation
from flowshift.controller.units import MILLISECOND, SECOND, LoadStep
from flowshift.experiments.control import harness, scoring
from flowshift.v1.telemetry_pb2 import Histogram, Latency, Totals
from tests.support.command import MONITOR, drops

#: About what one core forwards through the harness's chain at 5 us.
CORE_PPS = 175_000


@pytest.fixture(scope="module")
def trace():
    with harness.generated(packets=200_000, flows=10_000, zipf=1.0, seed=1) as path:
        yield path


def simulate(trace, steps, cores=8, cost="5us", **control):
    load = [LoadStep(round(pps), duration_ns) for pps, duration_ns in steps]
    replay = Replay([trace], simulation=Simulation(), load=load)
    return harness.record(harness.configure(cores, 16, cost, control), replay)


def test_without_the_reflex_the_slos_hold_again_soon_after_a_doubling(trace):
    steps = [(1.6 * CORE_PPS, 2 * SECOND), (3.2 * CORE_PPS, 2 * SECOND)]
    recording = simulate(trace, steps, reflex=False, initial_cores=1)
    score = scoring.score(recording, steps=2, step_ns=2 * SECOND)
    assert 0 < score.recovery_ms[1] <= 300
    assert score.windows_met == score.windows == 4
    assert recording.report["cores"]["max"] == 4
    assert recording.report["classes"]["priority"]["latency_us"]["p99"] < 200
    assert recording.report["reordered"] == 0


def test_a_cheap_chain_in_small_batches_is_not_taken_for_a_full_core(trace):
    steps = [(5e6, SECOND // 2)]
    assert simulate(trace, steps, cost=None).report["cores"]["mean"] < 1.2
    planned = simulate(trace, steps, cost=None, reflex=False, initial_cores=1).report
    assert planned["cores"]["max"] == 1


def test_overload_sheds_regular_traffic_first(trace):
    calm = simulate(trace, [(CORE_PPS, SECOND)], cores=8, policy="rss").report
    swamped = simulate(trace, [(5 * CORE_PPS, SECOND // 5)], cores=2).report
    assert set(drops(swamped)) <= {"class_queue_full", "ring_full", "regular_shed"}
    assert swamped["packets"]["out"] < 0.5 * calm["packets"]["out"]
    # A packet on its way to its owner has no class yet, so a full ring may take a priority one.
    offered, sent = (report["classes"]["priority"]["packets"] for report in (calm, swamped))
    assert offered - sent <= min(drops(swamped).get("ring_full", 0), offered // 1000)
    assert "does not fit 2 cores, since the regular SLO" in swamped["decisions"][0]["reason"]


def test_balance_does_not_chase_its_own_moves_in_overload(trace):
    ours, fixed = (
        simulate(trace, [(9 * CORE_PPS, SECOND)], policy=policy, short="20ms", long="200ms").report
        for policy in ("balance", "rss")
    )
    assert ours["moves"]["shard"] < 32
    assert ours["packets"]["out"] > fixed["packets"]["out"]


@pytest.mark.parametrize("policy", ["rss++", "dyssect"])
def test_published_designs_get_no_priority_inside_a_core(trace, policy):
    def tail(policy):
        report = simulate(trace, [(0.8 * CORE_PPS, SECOND // 2)], cores=1, policy=policy).report
        return report["classes"]["priority"]["latency_us"]["p99"]

    assert tail(policy) > 2 * tail("slo")


def test_scoring_catches_a_late_class_and_a_drop():
    def totals(late, priority=False, **dropped):
        histogram = Histogram(bounds_ns=[1000, 3 * MILLISECOND], counts=[1000, late], max_ns=SECOND)
        return Totals(latencies=[Latency(priority=priority, histogram=histogram)], dropped=dropped)

    assert scoring.meets_slos(Totals(), totals(10))
    assert not scoring.meets_slos(Totals(), totals(11))
    assert not scoring.meets_slos(Totals(), totals(11, priority=True))
    assert not scoring.meets_slos(Totals(), totals(0, ring_full=1))


def test_each_chain_reports_against_its_own_slo(flowshift, trace):
    config = flowshift.write(
        "c.yaml",
        """
        chains:
          - name: web
            match: tcp
            functions: [{synthetic: {cost: 30us}}]
            classes: {regular: {slo: {latency: 20us}}}
          - {name: rest, functions: [monitor]}
        classes: {regular: {slo: {latency: 1ms, percentile: 99}}}
        """,
    )
    report = flowshift.replay(config, trace, "--simulate", "--load", "5kpps:1s")
    assert [chain["regular"]["slo_met"] for chain in report["chains"].values()] == [False, True]
    assert report["classes"]["regular"]["slo_met"] is False


@pytest.mark.both_hosts
def test_a_load_loops_the_trace_for_exactly_its_packets(flowshift):
    trace = flowshift.generate("--packets", 300)
    report = flowshift.replay(MONITOR, trace, "--load", "10kpps:100ms,20kpps:50ms")
    assert report["packets"]["in"] == 2000
    said = flowshift.refuse("replay", MONITOR, trace, "--load", "1kpps:1s", "--rate", "1x")
    assert "--load: takes the place of --rate" in said
    assert "--load" in flowshift.refuse("replay", MONITOR, trace, "--load", "0pps:1s")


def test_an_elephant_flow_is_named_and_gets_no_useless_cores(flowshift):
    tunnel = flowshift.generate("--packets", 1000, "--flows", 1)
    config = flowshift.write("c.yaml", "chains: [{name: c, functions: [synthetic: {cost: 5us}]}]")
    load = f"{2 * CORE_PPS}pps:2s"
    report = flowshift.replay(config, tunnel, "--simulate", "--cores", 8, "--load", load)
    assert any("One flow in shard" in decision["reason"] for decision in report["decisions"])
    assert report["cores"]["mean"] <= 2.1
