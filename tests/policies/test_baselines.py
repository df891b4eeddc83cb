"""`balance`, and the published designs, in a loop with a fake worker."""

from collections import Counter

import pytest

from tests.policies.fake_worker import Flow, Traffic
from tests.policies.test_slo import SKEW, slo_worker


def test_balance_evens_out_skew_and_then_rests():
    worker, traffic = slo_worker(policy="balance"), Traffic(6, SKEW)
    assert worker.utilisation(traffic).max() > 0.85
    worker.run(traffic, seconds=0.5)
    assert worker.utilisation(traffic) == pytest.approx([0.75] * 8, abs=0.015)
    assert worker.run(traffic, seconds=5) == []


def test_balance_gives_the_heaviest_flow_a_core_to_itself():
    worker, traffic = slo_worker(policy="balance"), Traffic(5, flows=[Flow(3, 9, 0.95)])
    worker.run(traffic, seconds=0.5)
    assert worker.utilisation(traffic).max() == pytest.approx(0.95)


def test_rss_plus_plus_adds_and_removes_one_core_a_tick():
    worker, cores = slo_worker(policy="rss++"), []
    for load in [3] * 8 + [0.3] * 6:
        worker.run(Traffic(load, SKEW), seconds=0.1)
        cores.append(worker.cores_in_use)
    assert cores == [2, 3, 4, 4, 4, 4, 4, 4, 3, 2, 2, 2, 2, 2]


def test_rss_plus_plus_balances_to_its_threshold_and_then_rests():
    worker, traffic = slo_worker(policy="rss++", initial_cores=8), Traffic(5.8, SKEW)
    worker.run(traffic, seconds=2)
    assert worker.utilisation(traffic) == pytest.approx([5.8 / 8] * 8, abs=0.04)
    assert worker.run(traffic, seconds=2) == []


def test_dyssect_starts_on_all_cores_and_scales_only_each_long_period():
    worker = slo_worker(policy="dyssect")
    assert worker.cores_in_use == 8
    worker.run(Traffic(0.5), seconds=1)
    assert worker.cores_in_use == 1
    assert worker.run(Traffic(3), seconds=0.9) == []
    worker.run(Traffic(3), seconds=0.1)
    assert worker.cores_in_use == 4


def test_dyssect_shares_each_offloader_and_pins_nothing():
    worker = slo_worker(policy="dyssect", shards=4)
    worker.run(Traffic(3.6, flows=[Flow(0, 200, 0.3)]), seconds=2)
    assert min(Counter(worker.plan.offloaders.values()).values()) >= 2
    assert not worker.plan.pins
