from dataclasses import replace
from unittest.mock import Mock

import pytest

from flowshift.controller.journal import Journal, Observer
from flowshift.controller.policies import make_policy
from flowshift.controller.policies.base import PolicySettings, Slo
from flowshift.controller.report import Conditions, build_report
from flowshift.v1.telemetry_pb2 import Histogram, Latency, Telemetry, Totals

# Regular traffic, over two chains: 999 packets at 10 us, and one at 990 us.
LATENCIES = [
    Latency(
        chain="a",
        histogram=Histogram(bounds_ns=[10_000], counts=[500], sum_ns=5_000_000, max_ns=10_000),
    ),
    Latency(
        chain="b",
        histogram=Histogram(
            bounds_ns=[10_000, 1_000_000], counts=[499, 1], sum_ns=5_980_000, max_ns=990_000
        ),
    ),
]


def report_of(telemetry, slo=None, paced=True, solve_seconds=()):
    policy = make_policy("rss", PolicySettings(cores=2, shards=2, initial_cores=1, regular_slo=slo))
    for seconds in solve_seconds:
        policy.record_solve(seconds)
    conditions = Conditions("rss", simulated=False, paced=paced, complete=True)
    return build_report(telemetry, policy, Journal(Mock(Observer)), conditions)


def test_a_run_without_packets_has_every_field():
    zeros = dict.fromkeys(["mean", "p50", "p99", "p99.5", "p99.9", "max"], 0)
    idle = {"packets": 0, "dropped": {}, "slo_met": None, "latency_us": zeros}
    assert report_of(Telemetry()) == {
        "version": 1,
        "mode": "measured",
        "policy": "rss",
        "complete": True,
        "duration_s": 0,
        "packets": {"in": 0, "out": 0, "dropped": {}, "local": {}},
        "flows": 0,
        "reordered": 0,
        "input_reordered": 0,
        "moves": {"shard": 0, "flow": 0, "ratio": 0, "offloader": 0},
        "handoff_pause_us": zeros,
        "smartnic": None,
        "ports": [],
        "scheduling": None,
        "reflex": None,
        "steering": {"reta_writes": 0, "reta_failures": 0, "buckets_moved": 0, "strays": 0},
        "cached_packets": 0,
        "offloaded_packets": 0,
        "classes": {"priority": idle, "regular": idle},
        "chains": {},
        "cores": {"mean": 0, "max": 0, "added": 0, "removed": 0},
        "throughput": {"mpps": 0, "gbps": 0},
        "cpu_ns_per_packet": 0,
        "evicted_flows": 0,
        "table_bytes": 0,
        "solver": {"solves": 0, "p99_ms": 0},
        "functions": {},
        "warnings": [],
        "decisions": [],
    }


def test_rates_and_means():
    totals = Totals(
        packets_in=4_000_000,
        packets_out=3_000_000,
        bytes_out=500_000_000,
        busy_ns=10**9,
        core_ns=3 * 10**9,
    )
    solves = [n / 1000 for n in range(200, 0, -1)]
    report = report_of(Telemetry(time_ns=2 * 10**9, totals=totals), solve_seconds=solves)
    assert report["throughput"] == {"mpps": 1.5, "gbps": 2}
    assert report["cpu_ns_per_packet"] == 250
    assert report["cores"]["mean"] == 1.5
    assert report["solver"] == {"solves": 200, "p99_ms": 198}


def test_a_class_sums_its_chains():
    classes = report_of(Telemetry(totals=Totals(latencies=LATENCIES)))["classes"]
    assert (classes["priority"]["packets"], classes["regular"]["packets"]) == (0, 1000)
    expected = {"mean": 10.98, "p50": 10, "p99": 10, "p99.5": 10, "p99.9": 10, "max": 990}
    assert classes["regular"]["latency_us"] == expected


@pytest.mark.parametrize(
    ("slo", "paced", "met"),
    [
        (Slo(10_000, 99.9), True, True),
        (Slo(10_000, 99.95), True, False),
        (Slo(990_000, 99.95), True, True),
        (Slo(11_000), True, True),
        (Slo(10_000), True, False),
        (Slo(10_000), False, None),
        (None, True, None),
    ],
)
def test_slo_verdicts(slo, paced, met):
    report = report_of(Telemetry(totals=Totals(latencies=LATENCIES)), slo, paced)
    assert report["classes"]["regular"]["slo_met"] is met


@pytest.mark.parametrize(
    ("slo", "dropped", "met"),
    [
        (Slo(20_000, 99), {"ring_full": 5}, True),
        (Slo(20_000, 99), {"ring_full": 10}, False),
        (Slo(10**9, 99), {"rx_queue_full": 6, "class_queue_full": 6}, False),
        (Slo(10**9, None), {"hold_full": 1}, False),
        (Slo(10**9, 99), {"flow_limit": 6, "nat_ports_exhausted": 6}, False),
        (Slo(20_000, 99), {"no_chain": 5000}, True),
    ],
)
def test_a_packet_lost_for_lack_of_room_is_late_in_its_own_class(slo, dropped, met):
    def verdict(*own_drops):
        latencies, offered = [*LATENCIES, *own_drops], 1000 + sum(dropped.values())
        totals = Totals(latencies=latencies, packets_in=offered, packets_out=1000, dropped=dropped)
        return report_of(Telemetry(totals=totals), slo)["classes"]["regular"]["slo_met"]

    assert verdict(), "they were of a chain that has been removed"
    assert verdict(Latency(chain="a", dropped=dropped)) is met
    assert verdict(Latency(chain="a", priority=True, dropped=dropped))


@pytest.mark.parametrize(("missed", "met"), [(5, True), (12, False)])
def test_what_a_port_never_received_is_late_in_every_class(missed, met):
    totals = Totals(
        latencies=LATENCIES, packets_in=1000 + missed, dropped={"rx_queue_full": missed}
    )
    assert (
        report_of(Telemetry(totals=totals), Slo(20_000, 99))["classes"]["regular"]["slo_met"] is met
    )


def test_packets_that_no_core_saw_do_not_lower_the_cost():
    totals = Totals(packets_in=30, dropped={"rx_queue_full": 20}, busy_ns=1000)
    assert report_of(Telemetry(totals=totals))["cpu_ns_per_packet"] == 100


def test_a_chain_is_judged_by_its_own_slo():
    settings = PolicySettings(2, 2, 1, regular_slo=Slo(20_000, 99.9))
    conditions = Conditions("rss", simulated=False, paced=True, complete=True)
    telemetry, journal = Telemetry(totals=Totals(latencies=LATENCIES)), Journal(Mock(Observer))

    def verdicts(settings):
        report = build_report(telemetry, make_policy("rss", settings), journal, conditions)
        parts = (report["classes"], report["chains"]["a"], report["chains"]["b"])
        return [part["regular"]["slo_met"] for part in parts]

    assert verdicts(replace(settings, chain_slos={("b", False): Slo(20_000, 99.95)})) == [
        False,
        True,
        False,
    ]
    assert verdicts(replace(settings, chain_slos={("b", False): Slo(10**6, 99.9)})) == [
        True,
        True,
        True,
    ]
