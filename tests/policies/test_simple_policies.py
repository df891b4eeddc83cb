"""The registry, `rss` and `churn`."""

import re

import pytest

from flowshift.controller.policies import POLICIES, PolicySettings, make_policy
from flowshift.controller.policies.base import MAX_SOLVE_SAMPLES
from tests.policies.fake_worker import MS, FakeWorker, Flow, Traffic


def worker_with(name, cores=4, shards=128, seed=0):
    return FakeWorker(make_policy(name, PolicySettings(cores, shards, initial_cores=1, seed=seed)))


def heavy_flows(shards):
    return Traffic(1, flows=[Flow(i % shards, i, 0.01) for i in range(32)])


def test_unknown_policy_lists_the_known_ones():
    with pytest.raises(ValueError, match=re.escape(f"'fair'; choose from {', '.join(POLICIES)}")):
        worker_with("fair")


def test_solve_times_are_bounded_but_all_counted():
    policy = worker_with("rss").policy
    for solve in range(MAX_SOLVE_SAMPLES + 1):
        policy.record_solve(solve)
    assert policy.solves == MAX_SOLVE_SAMPLES + 1
    assert len(policy.solve_seconds) <= MAX_SOLVE_SAMPLES
    assert policy.solve_seconds[-1] == MAX_SOLVE_SAMPLES


def test_rss_deals_over_all_cores_and_never_moves():
    worker = worker_with("rss", cores=3, shards=8)
    assert worker.run(Traffic(10), seconds=2) == []
    assert worker.plan.owners == [0, 1, 2, 0, 1, 2, 0, 1]


def test_churn_makes_every_kind_of_move():
    worker, cores_in_use = worker_with("churn"), set()
    for _ in range(200):
        worker.run(heavy_flows(128), seconds=0.001, interval_ns=MS)
        cores_in_use.add(worker.cores_in_use)
    assert min(worker.moves["shard"], worker.moves["ratio"]) > 3000
    assert worker.moves["flow"] > 1000
    assert min(worker.moves["link"], worker.moves["queue"]) > 20
    assert cores_in_use >= {2, 3, 4}


@pytest.mark.parametrize(("cores", "shards"), [(1, 1), (1, 16), (2, 1), (8, 2), (64, 256)])
def test_churn_plans_are_valid_at_any_size(cores, shards):
    worker = worker_with("churn", cores, shards)
    assert len(worker.run(heavy_flows(shards), seconds=0.2, interval_ns=MS)) == 200


def test_churn_opens_with_moves_then_waits_until_they_settle():
    worker = worker_with("churn")
    tick = worker.tick(Traffic())
    worker.submit(worker.policy.opening_plan(tick))
    assert worker.moves["shard"] > 0
    tick.settled = False
    assert worker.policy.tick_when_settled
    assert worker.policy.decide(tick) is None


def test_churn_follows_its_seed():
    a, b, c = (worker_with("churn", seed=seed).run(heavy_flows(128), 1) for seed in (1, 1, 2))
    assert a == b != c
