"""The `slo` policy in a loop with a fake worker."""

import math
import re
import threading
from dataclasses import replace
from random import Random

import numpy as np
import pytest

from flowshift import solver
from flowshift.controller.policies import PolicySettings, Slo, make_policy
from flowshift.solver.backends.cp_sat import CpSatBackend
from flowshift.solver.program import Outcome
from tests.policies.fake_worker import MS, FakeWorker, Flow, Traffic

pytestmark = pytest.mark.usefixtures("with_and_without_steady_ticks")

CAP = 0.85
SKEW = np.random.default_rng(1).permutation(np.arange(1, 129) ** -0.6)


def slo_worker(cores=8, shards=128, initial_cores=1, seed=0, work=0.002, policy="slo", **settings):
    # A work limit makes every run the same, however busy the machine is.
    settings = PolicySettings(cores, shards, initial_cores, solver_work=work, **settings)
    return FakeWorker(make_policy(policy, settings), seed)


def skewed(load, **rest):
    return Traffic(load, SKEW, queue=0.03 * load, noise=0.15, **rest)


def test_starts_on_the_initial_cores_and_gives_up_idle_ones():
    worker = slo_worker(initial_cores=3)
    assert worker.cores_in_use == 3
    worker.run(skewed(0.3), seconds=1)
    assert worker.cores_in_use == 1


def test_scales_out_in_one_tick():
    worker = slo_worker()
    assert worker.run(skewed(0.4), seconds=1.5) == []
    [decision] = worker.run(skewed(2.6), seconds=0.1)
    assert "going from 1 to 4 cores" in decision.reason
    assert worker.utilisation(skewed(2.6)).max() <= CAP


def test_a_second_core_takes_shards_although_one_link_would_be_fewer_moves():
    worker = slo_worker(cores=2, work=1)
    worker.run(skewed(1.2), seconds=0.1)
    assert set(worker.plan.owners) == {0, 1}
    assert not worker.plan.offloaders


def test_early_ticks_speed_up_scaling_out_but_not_scaling_in():
    worker = slo_worker()
    worker.run(skewed(0.4), seconds=1)
    worker.run(skewed(2), seconds=0.08, interval_ns=10 * MS)
    cores = worker.cores_in_use
    assert cores >= 3
    worker.run(skewed(0.4), seconds=0.9, interval_ns=10 * MS)
    assert worker.cores_in_use == cores


def test_a_fall_takes_one_plan_after_one_long_period():
    worker = slo_worker()
    worker.run(skewed(4), seconds=3)
    assert worker.run(skewed(0.4), seconds=0.9) == []
    assert len(worker.run(skewed(0.4), seconds=0.4)) == 1
    assert worker.cores_in_use == 1


def test_a_load_that_keeps_swinging_keeps_its_cores():
    worker, fewest = slo_worker(), []
    worker.run(skewed(2.6), seconds=3)
    for _ in range(5):
        worker.run(skewed(0.4), seconds=1.5)
        fewest.append(worker.cores_in_use)
        worker.run(skewed(2.6), seconds=0.5)
    assert fewest == [1, 4, 4, 4, 4]
    worker.run(skewed(0.4), seconds=3)
    assert worker.cores_in_use == 1


def test_scaling_in_moves_only_the_shards_of_the_cores_given_up():
    worker = slo_worker(initial_cores=4)
    worker.run(Traffic(1.9), seconds=1)
    assert (worker.cores_in_use, worker.moves["shard"]) == (3, 32)


@pytest.mark.parametrize("load", [0.7, 1.45, 2.2, 3.3, 5.0])
def test_steady_noisy_load_causes_no_move(load):
    worker = slo_worker(seed=round(load * 100))
    worker.run(skewed(load), seconds=5)
    assert worker.run(skewed(load), seconds=20) == []
    assert worker.utilisation(skewed(load)).max() <= CAP
    assert worker.cores_in_use <= math.ceil(1.15 * 1.03 * load / CAP)


def test_long_model_runs_each_long_period_and_short_model_under_strain(monkeypatch):
    calls = []
    for name in "solve_long", "solve_short":
        model = getattr(solver, name)
        monkeypatch.setattr(solver, name, lambda *a, n=name, m=model: calls.append(n) or m(*a))
    worker = slo_worker()
    worker.run(skewed(0.3), seconds=2)
    assert calls == ["solve_long"] * 2
    worker.run(skewed(2), seconds=0.1)
    assert calls[2] == "solve_short"


STRICT = {"priority_slo": Slo(200_000, 99), "regular_slo": Slo(5_000_000, 99)}


def test_priority_inside_a_core_lets_workers_run_hot():
    worker = slo_worker(**STRICT)
    worker.run(skewed(2.4, priority_share=0.1, service_ns=20_000), seconds=3)
    assert worker.cores_in_use == 3


def test_without_it_a_strict_priority_slo_keeps_workers_cool_by_offloading():
    worker = slo_worker(**STRICT, in_core_priority=False, max_utilisation=CAP)
    traffic = skewed(2.4, priority_share=0.1, service_ns=20_000)
    worker.run(traffic, seconds=3)
    utilisation = worker.utilisation(traffic)
    assert utilisation[list(set(worker.plan.owners))].max() <= 1 - 20 * math.log(100) / 180
    assert utilisation.max() <= CAP
    assert any(worker.plan.thresholds)
    assert worker.cores_in_use <= 5


def test_the_reader_of_a_costly_queue_owns_no_shard():
    worker = slo_worker(shards=4)
    worker.run(Traffic(0.6, queue=0.75), seconds=3)
    assert worker.cores_in_use == 2
    assert worker.plan.readers[0] not in worker.plan.owners


def test_heavy_flows_of_one_shard_are_parted_by_a_pin():
    worker = slo_worker(shards=1)
    traffic = Traffic(0.05, flows=[Flow(0, 100, 0.6), Flow(0, 100, 0.6)])
    assert len(worker.run(traffic, seconds=5)) == 1
    assert len(worker.plan.pins) == 1
    assert worker.utilisation(traffic).max() <= CAP


@pytest.mark.parametrize(
    ("traffic", "cause"),
    [
        (Traffic(0.5, flows=[Flow(3, 100, 1.5)]), "One flow in shard 3 needs 1.50 cores"),
        (Traffic(0.5, flows=[Flow(3, 0, 1.5, True)]), "One flow in shard 3 needs 1.50 cores"),
        (Traffic(0.5, queue=0.95), "Reading receive queue 0 needs 0.95 cores"),
    ],
)
def test_what_cannot_be_split_is_named_once_and_gets_one_core(traffic, cause):
    worker = slo_worker()
    [decision] = worker.run(traffic, seconds=5)
    assert decision.reason.startswith(cause)
    assert worker.cores_in_use == 2


def test_overload_uses_all_cores_evenly_and_ends():
    worker = slo_worker(cores=4)
    decisions = worker.run(skewed(6), seconds=3)
    why = "a core may be 85% busy when regular traffic has no SLO"
    assert f"does not fit 4 cores, since {why}" in decisions[0].reason
    assert worker.utilisation(skewed(6)) == pytest.approx([6.18 / 4] * 4, rel=0.08)
    worker.run(skewed(0.3), seconds=4)
    assert worker.cores_in_use == 1


def test_a_solver_that_throws_leaves_the_plan_in_force(monkeypatch):
    worker = slo_worker()
    with monkeypatch.context() as patch:
        for name in "solve_long", "solve_short":
            patch.setattr(solver, name, lambda *_: 1 / 0)
        assert worker.run(skewed(2), seconds=3) == []
    [warning] = worker.policy.take_warnings()
    assert "the solver failed (ZeroDivisionError" in warning
    assert not any(worker.moves.values())
    worker.run(skewed(2), seconds=0.1)
    assert worker.cores_in_use == 3


@pytest.mark.parametrize("fault", ["throws", "hangs", "finds nothing"])
def test_a_back_end_that_fails_leaves_the_greedy_plan(monkeypatch, fault):
    released, calls = threading.Event(), []

    def minimise(*_):
        calls.append(fault)
        if fault == "throws":
            raise RuntimeError("broken")
        if fault == "hangs":
            released.wait()
        return Outcome(solver.Status.UNKNOWN)

    monkeypatch.setattr(CpSatBackend, "minimise", minimise)
    # Without a bound to meet, the greedy plan is never known to be the best.
    monkeypatch.setattr("flowshift.solver.models.fewest_moves", lambda *_: 0)
    worker = slo_worker(cores=4, shards=16)
    worker.policy.budget = solver.Budget(seconds=0.5)
    traffic = Traffic(2.0, SKEW[:16])
    worker.run(traffic, seconds=0.5)
    released.set()
    assert calls
    assert worker.utilisation(traffic).max() <= CAP
    assert len(worker.policy.take_warnings()) == (fault != "finds nothing")


def test_no_plan_at_all_is_reported_as_overload(monkeypatch):
    for name in "solve_long", "solve_short":
        monkeypatch.setattr(solver, name, lambda *_: solver.Solution(solver.Status.UNKNOWN, 0))
    worker = slo_worker()
    worker.run(skewed(2), seconds=0.1)
    assert worker.cores_in_use == 8
    assert "found no plan in time" in worker.policy.take_warnings()[0]


def test_zero_load_is_a_load():
    worker = slo_worker(initial_cores=4)
    worker.run(Traffic(), seconds=1.5)
    assert (worker.cores_in_use, worker.policy.take_warnings()) == (1, [])


@pytest.mark.parametrize(
    ("settings", "traffic", "cores"),
    [
        ({}, {}, 3),
        ({}, {"arrival_cv2": 300}, 4),
        ({"regular_slo": Slo(10_000)}, {"latency_ns": lambda _: 8000}, 4),
        ({"chain_slos": {("voice", False): Slo(20_000, 99)}}, {}, 4),
    ],
)
def test_bursts_and_each_kind_of_slo_set_the_cap(settings, traffic, cores):
    worker = slo_worker(**{"regular_slo": Slo(2_500_000, 99), **settings})
    worker.run(Traffic(2.55, **traffic), seconds=4)
    assert worker.cores_in_use == cores


def test_a_missed_slo_lowers_the_caps_until_it_is_met():
    worker = slo_worker(regular_slo=Slo(2_000_000, 99))
    traffic = Traffic(2.6, latency_ns=lambda hottest: 5e6 if hottest > 0.75 else 1e5)
    *_, last = worker.run(traffic, seconds=12)
    assert "because regular traffic of edge missed its SLO (p99 within 2ms)" in last.reason
    assert worker.utilisation(traffic).max() <= 0.75
    assert worker.run(traffic, seconds=20) == []


def test_one_bad_window_leaves_the_caps_alone():
    worker = slo_worker(regular_slo=Slo(2_000_000, 99))
    worker.run(Traffic(0.8), seconds=3)
    assert worker.run(Traffic(0.8, latency_ns=lambda _: 9e6), seconds=0.2) == []
    assert worker.run(Traffic(0.8), seconds=5) == []


def test_lowered_caps_come_back_while_the_slos_hold():
    worker = slo_worker(regular_slo=Slo(2_000_000, 99))
    worker.run(Traffic(0.6, latency_ns=lambda hottest: 5e6 if hottest > 0.5 else 1e5), seconds=5)
    assert worker.cores_in_use == 2
    worker.run(Traffic(0.6, latency_ns=lambda _: 1.5e6), seconds=45)
    assert worker.cores_in_use == 1


@pytest.mark.parametrize("priority", [False, True])
def test_a_flow_heavier_than_a_core_does_not_keep_the_other_cores(priority):
    worker, flows = slo_worker(), [Flow(3, 100, 1.2, priority)]
    worker.run(Traffic(4, flows=flows), seconds=2)
    worker.run(Traffic(0.2, flows=flows), seconds=3)
    assert worker.cores_in_use == 2
    assert worker.run(Traffic(0.2, flows=flows), seconds=5) == []


def test_latency_that_cores_cannot_cure_is_bounded_and_named():
    worker = slo_worker(regular_slo=Slo(2_000_000, 99))
    worker.run(Traffic(1.6, latency_ns=lambda _: 5e6), seconds=30)
    assert worker.cores_in_use == 3
    assert "more cores would not help" in worker.policy.take_warnings()[0]


def test_comfortable_latency_raises_the_caps_within_bounds():
    worker = slo_worker(regular_slo=Slo(15_000, 99))
    worker.run(Traffic(2.6), seconds=2)
    assert worker.cores_in_use == 5
    worker.run(Traffic(2.6), seconds=40)
    assert worker.cores_in_use == 4


def test_a_flow_whose_cost_is_all_lookup_is_not_pinned():
    worker = slo_worker(shards=1)
    worker.run(Traffic(flows=[Flow(0, 1, 0.6), Flow(0, 2, 0.6)], chain_share=0), seconds=2)
    assert worker.cores_in_use == 1


@pytest.mark.parametrize(
    "spoil",
    [
        lambda tick: tick.Clear(),
        lambda tick: tick.ClearField("interval_ns"),
        lambda tick: tick.ClearField("cycles_per_ns"),
        lambda tick: tick.ClearField("shards"),
        lambda tick: tick.ClearField("plan"),
        lambda tick: setattr(tick, "time_ns", 1),
        lambda tick: setattr(tick, "cycles_per_ns", math.nan),
        lambda tick: setattr(tick, "cycles_per_ns", math.inf),
        lambda tick: setattr(tick, "cycles_per_ns", -1),
        lambda tick: setattr(tick, "chain_share", math.nan),
        lambda tick: tick.plan.offloaders.update({0: 99}),
        lambda tick: tick.plan.pins.add(core=99),
    ],
)
def test_a_senseless_tick_is_ignored(spoil):
    worker = slo_worker()
    worker.run(skewed(0.4), seconds=0.5)
    tick = worker.tick(skewed(5))
    spoil(tick)
    assert worker.policy.decide(tick) is None
    [warning] = worker.policy.take_warnings()
    assert re.fullmatch("the telemetry.+; the current plan stays in force", warning)
    assert worker.run(skewed(0.4), seconds=1) == []


@pytest.mark.parametrize("service_ns", [0, math.nan, math.inf])
def test_an_unknown_service_time_leaves_the_caps_alone(service_ns):
    worker = slo_worker(regular_slo=Slo(1_000_000))
    worker.run(skewed(2), seconds=0.5)
    assert worker.run(skewed(2, service_ns=service_ns), seconds=3) == []


@pytest.mark.parametrize("policy", ["slo", "balance", "dyssect", "rss++"])
@pytest.mark.parametrize("seed", range(20))
def test_any_traffic_gives_valid_plans(seed, policy):
    random = Random(seed)
    shards = random.choice([1, 2, 16])
    worker = slo_worker(
        cores=random.choice([1, 2, 3, 6]),
        shards=shards,
        initial_cores=random.randint(1, 3),
        min_fan_in=random.choice([1, 2]),
        priority_slo=random.choice([None, Slo(100), Slo(10_000, 99)]),
        long_ns=200 * MS,
        policy=policy,
    )
    traffic = Traffic(priority_share=random.choice([0, 0.3, 1]), noise=0.3)
    for _ in range(6):
        flows = [
            Flow(random.randrange(shards), random.randrange(256), load, random.random() < 0.3)
            for load in random.choices([0.02, 0.3, 1.2], k=random.randrange(4))
        ]
        spread, queue = random.choice([0, 0.5, 2, 20]), random.choice([0, 0.1, 1])
        worker.run(replace(traffic, spread=spread, queue=queue, flows=flows), 0.5)
        assert not [warning for warning in worker.policy.take_warnings() if "failed" in warning]
