"""The page's history: bounded, exact in its sums, and keeping its peaks."""

import pickle
from collections import Counter
from pathlib import Path
from random import Random

import pytest

from flowshift.controller.config import load_config
from flowshift.controller.errors import FlowshiftError
from flowshift.controller.journal import DecisionRecord, Observers
from flowshift.controller.latency import Distribution
from flowshift.controller.page import Page, words
from flowshift.controller.page.delays import DelayMeter, Group, groups_of
from flowshift.controller.page.recorder import MAX_DECISIONS, Recorder
from flowshift.controller.page.timeline import MAX_SPANS, joined
from flowshift.controller.policies.base import PolicySettings, Slo
from flowshift.controller.units import MILLISECOND, SECOND
from flowshift.v1.plan_pb2 import Plan
from flowshift.v1.telemetry_pb2 import CoreLoad, Histogram, Latency, Telemetry, Totals

SETTINGS = PolicySettings(cores=4, shards=4, initial_cores=1, regular_slo=Slo(MILLISECOND, 99))


def histogram(counts):
    bounds = sorted(counts)
    return Histogram(
        bounds_ns=bounds,
        counts=[counts[bound] for bound in bounds],
        sum_ns=sum(bound * count for bound, count in counts.items()),
        max_ns=max(bounds, default=0),
    )


class Worker:
    """Makes up ticks for an observer."""

    def __init__(self, observer):
        self._observer = observer
        self._time_ns = 0
        self._totals = Totals()
        self._latencies = Counter()

    def tick(self, ns, packets=10, latency_ns=1000, dropped=0, owners=(0, 0, 0, 0)):
        self._time_ns += ns
        self._latencies[latency_ns] += packets
        totals = self._totals
        totals.packets_in += packets + dropped
        totals.packets_out += packets
        totals.dropped["ring_full"] += dropped
        totals.core_ns += ns * len(set(owners))
        telemetry = Telemetry(time_ns=self._time_ns, plan=Plan(owners=owners), totals=totals)
        telemetry.totals.latencies.add(chain="edge", histogram=histogram(self._latencies))
        for core in set(owners):
            telemetry.cores.add(role=CoreLoad.ROLE_WORKING, busy_ns=ns // (core + 1))
        self._observer.ticked(telemetry)


def test_one_bad_tick_in_a_long_run_still_shows():
    recorder = Recorder(SETTINGS, ["edge"])
    worker, ticks, tick_ns = Worker(recorder), 2 * MAX_SPANS + 1, 100 * MILLISECOND
    for tick in range(ticks):
        if tick == 1001:
            worker.tick(tick_ns, 5000, latency_ns=SECOND, dropped=1, owners=(0, 1, 2, 3))
        else:
            worker.tick(tick_ns)
    spans = recorder.finish()

    assert MAX_SPANS // 2 < len(spans) <= MAX_SPANS
    assert [span.start_ns for span in spans] == [0, *(span.end_ns for span in spans[:-1])]
    assert sum(span.forwarded for span in spans) == 10 * (ticks - 1) + 5000
    (bad,) = [span for span in spans if span.dropped]
    assert bad.start_ns <= 1001 * tick_ns < bad.end_ns
    assert bad.peak_offered_pps == 50_010
    assert bad.peak_dropped_pps == {"ring_full": 10}
    assert (bad.most_cores, list(bad.owners)) == (4, [0, 1, 2, 3])
    assert bad.busy[1] == 0.5
    assert [span for span in spans if span.delays[1].judged_ns > 1000] == [bad]
    assert bad.delays[1].judged_ns == bad.delays[1].slowest_ns == SECOND


def test_memory_stops_growing():
    recorder = Recorder(SETTINGS, ["edge"])
    worker, sizes = Worker(recorder), []
    for ticks in (MAX_SPANS, MAX_SPANS):
        for _ in range(ticks):
            worker.tick(SECOND)
            recorder.decided(DecisionRecord(0, 1, 1, "Why not."))
        sizes.append(len(pickle.dumps(recorder)))
    assert sizes[1] < 1.1 * sizes[0]


def test_quick_ticks_share_a_window_that_keeps_their_most_cores():
    recorder = Recorder(SETTINGS, ["edge"])
    worker = Worker(recorder)
    for tick in range(100):
        if tick == 55:
            recorder.decided(DecisionRecord(tick * MILLISECOND, 3, 1, "Back to one."))
        worker.tick(MILLISECOND)
    assert [span.most_cores for span in recorder.finish()] == [1, 1, 3, 1]


@pytest.mark.parametrize("last_ns", [0, 1000])
def test_the_last_sliver_is_counted_but_is_no_peak(last_ns):
    recorder = Recorder(SETTINGS, ["edge"])
    worker = Worker(recorder)
    worker.tick(SECOND, packets=1000)
    worker.tick(last_ns, packets=5)
    (span,) = recorder.finish()
    assert (span.offered, span.peak_offered_pps) == (1005, 1000)


def test_a_run_shorter_than_a_window_has_its_own_rate():
    recorder = Recorder(SETTINGS, ["edge"])
    Worker(recorder).tick(MILLISECOND, packets=7)
    (whole,) = joined(recorder.finish(), 1)
    assert whole.peak_offered_pps == whole.per_second(whole.offered) == 7000


def test_of_too_many_decisions_those_that_change_cores_are_kept():
    recorder = Recorder(SETTINGS, ["edge"])
    for time_ns in range(5000):
        recorder.decided(DecisionRecord(time_ns, 1, 4 if time_ns == 3000 else 1, "Why not."))
    assert [each.time_ns for each in recorder.decisions] == [*range(MAX_DECISIONS - 1), 3000]
    assert recorder.decision_count == 5000


@pytest.mark.parametrize("percentile", [None, 50, 99.9])
def test_a_window_has_the_latency_of_its_own_packets(percentile):
    random, counts, before = Random(1), {"a": Counter(), "b": Counter(), "other": Counter()}, []
    meter = DelayMeter(Group(False, Slo(1, percentile), frozenset("ab")))
    for _ in range(50):
        for each in counts.values():
            each.update(random.choices(range(100, 9000, 100), k=random.randrange(1, 40)))
        latencies = [Latency(chain=name, histogram=histogram(counts[name])) for name in counts]
        now = [each.histogram for each in latencies[:2]]
        expected, delays = Distribution(now, less=before), meter.read(latencies)
        assert (delays.packets, delays.mean_ns) == (expected.packets, expected.mean_ns)
        assert delays.slowest_ns == expected.percentile_ns(100)
        assert delays.judged_ns == (
            expected.percentile_ns(percentile) if percentile else expected.mean_ns
        )
        before = now
    assert meter.read(latencies).packets == 0


def test_a_chain_with_its_own_slo_is_followed_apart():
    settings = PolicySettings(1, 1, 1, chain_slos={("voice", False): Slo(1000)})
    groups = groups_of(settings, ["web", "voice"])
    assert [(group.class_name, group.slo, group.chains) for group in groups] == [
        ("priority", None, {"web", "voice"}),
        ("regular", None, {"web", ""}),
        ("regular", Slo(1000), {"voice"}),
    ]


def test_a_worker_that_dies_leaves_a_page_up_to_its_last_tick(tmp_path):
    file = tmp_path / "edge.yaml"
    file.write_text("{worker: {cores: 4, shards: 4}, chains: [{name: edge, functions: []}]}")
    page = Page(tmp_path / "page.html", Path(file.name), load_config(file))
    with pytest.raises(FlowshiftError), page.recording(Observers()) as observer:
        Worker(observer).tick(SECOND, packets=1234)
        raise FlowshiftError("the worker was killed")
    text = (tmp_path / "page.html").read_text()
    assert "<h1>The run failed after 1,234 packets</h1>" in text
    assert "the worker was killed" in text
    assert "last report of its load" in text


def test_quantities():
    assert [words.duration(ns) for ns in (0, 1500, 90 * SECOND, 600 * SECOND)] == [
        "0 ns",
        "1.5 µs",
        "90 s",
        "10 min",
    ]
    assert [words.rate(pps) for pps in (0, 0.5, 14_880_000)] == ["0 pps", "0.5 pps", "14.9 Mpps"]
    assert [words.share(part, 10**6) for part in (0, 1, 1234, 10**6 - 1, 10**6)] == [
        "0%",
        "under 0.01%",
        "0.123%",
        "over 99.9%",
        "100%",
    ]
