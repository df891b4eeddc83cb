"""The policies, where a planned core is not one polling thread."""

import math

import numpy as np
import pytest

from flowshift.controller.layout import Claim, Layout
from flowshift.controller.policies import PolicySettings, Slo, make_policy
from flowshift.controller.policies.caps import CapEstimator
from flowshift.solver import utilisation_cap
from flowshift.v1.telemetry_pb2 import Telemetry
from tests.policies.fake_worker import MS, FakeWorker, Flow, Traffic


def worker_for(layout, cores=4, policy="slo", **settings):
    settings = PolicySettings(cores, 32, 1, layout=layout, solver_work=0.01, **settings)
    return FakeWorker(make_policy(policy, settings))


@pytest.mark.parametrize("servers", [2, 4, 16])
def test_a_groups_cap_agrees_with_erlang(servers):
    load = 0.8 * servers
    waiting = load**servers / math.factorial(servers) / 0.2
    chance = waiting / (waiting + sum(load**k / math.factorial(k) for k in range(servers)))
    wait = chance / (servers - load)
    cap = utilisation_cap(wait=wait, service=1, service_cv2=1, servers=servers)
    assert cap == pytest.approx(0.8, abs=0.015)


def test_a_group_may_be_fuller_than_a_core_under_the_same_slo():
    def cap(width):
        layout = Layout("shared", width)
        settings = PolicySettings(2, 32, 1, regular_slo=Slo(103_000, 99), layout=layout)
        return CapEstimator(settings).update(Telemetry(service_mean_ns=10_000, service_cv2=1))

    assert 1 - cap(4).working == pytest.approx((1 - cap(1).working) / 4)


def test_a_vacation_counts_once_and_twice_when_offloaded():
    def caps(slo_ns, residual_ns):
        settings = PolicySettings(2, 32, 1, regular_slo=Slo(slo_ns, 99))
        scheduling = {"residual_vacation_ns": residual_ns}
        return CapEstimator(settings).update(Telemetry(service_mean_ns=5000, scheduling=scheduling))

    assert caps(200_000, 50_000).working == caps(150_000, 0).working < caps(200_000, 0).working
    assert caps(200_000, 50_000).offloading == caps(100_000, 0).offloading


@pytest.mark.parametrize(("load", "groups"), [(3.0, 1), (5.0, 2), (9.0, 3)])
def test_slo_sizes_whole_groups(load, groups):
    worker = worker_for(Layout("shared", 4))
    worker.run(Traffic(load), 1)
    assert worker.cores_in_use == groups
    assert not worker.policy.take_warnings()


@pytest.mark.parametrize("unordered", [False, True])
def test_a_shard_that_outgrows_a_thread_is_named(unordered):
    worker = worker_for(Layout("shared", 4, unordered))
    worker.run(Traffic(0.5, flows=[Flow(5, 0, 1.5)]), 0.2)
    named = [each for each in worker.policy.take_warnings() if "shard 5 has more load" in each]
    assert bool(named) != unordered


def test_slo_keeps_a_pool_spread_and_balanced():
    worker = worker_for(Layout("stealing"))
    traffic = Traffic(0.6, weights=np.array([4.0, 1, 1, 1] * 8))
    assert worker.utilisation(traffic).max() > 0.3
    worker.run(traffic, 3)
    assert worker.cores_in_use == 4
    assert worker.utilisation(traffic).max() < 0.2


def guarantees_for(loads, claims, lendable=6, **settings):
    """What `slo` asks for in two and a half long periods of these loads, at 10 us a packet."""
    layout = Layout("hermes", lendable + 1, lendable=lendable, claims=tuple(claims))
    worker = worker_for(layout, cores=1, **settings)
    current, asked = [claim.least for claim in claims], []
    for _ in range(25):
        tick = worker.tick(Traffic(sum(loads), service_ns=10_000))
        tick.scheduling.chain_busy_ns.extend(int(load * 100 * MS) for load in loads)
        tick.scheduling.guarantees.extend(current)
        assert worker.policy.decide(tick) is None
        if new := worker.policy.take_guarantees():
            asked.append(current := new)
    assert not worker.policy.take_warnings()
    return asked


@pytest.mark.parametrize(
    ("loads", "bounds", "expected"),
    [
        ((2.0, 0.1, 0), [(0, 6)] * 3, [3, 1, 0]),
        ((4.0, 0), [(0, 2), (3, 6)], [2, 3]),
        ((6.0, 2.0), [(0, 6)] * 2, [4, 2]),
        ((6.0, 0), [(0, 6), (2, 6)], [4, 2]),
    ],
)
def test_guarantees_follow_the_load_within_their_bounds(loads, bounds, expected):
    claims = [Claim(f"c{n}", *each) for n, each in enumerate(bounds)]
    assert guarantees_for(loads, claims) == [expected]


def test_a_chains_own_slo_raises_its_guarantee():
    claims = [Claim("tight", 0, 6), Claim("loose", 0, 6)]
    slos = {("tight", False): Slo(50_000, 99), ("loose", False): Slo(50 * MS, 99)}
    assert guarantees_for((1.5, 1.5), claims, chain_slos=slos) == [[3, 2]]
