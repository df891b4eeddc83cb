"""Core counts, and the reasons for there being none."""

import pytest

from flowshift.controller.config import Config
from flowshift.controller.sizing.estimate import estimate
from flowshift.controller.sizing.workload import Given, from_service


def slo(latency):
    return {"slo": {"latency": latency, "percentile": 99}}


def ask(pps, cores=8, shards=128, priority="200us", regular="2ms", own=None, **given):
    """At 5 us a packet, so that 200 kpps is one core of work."""
    config = Config.model_validate(
        {
            "worker": {"cores": cores, "shards": shards},
            "chains": [{"name": "edge", "functions": [], "classes": own}],
            "classes": {"priority": slo(priority), "regular": slo(regular)},
        }
    )
    return estimate(config, from_service(5000, config, Given(**given)), pps)


@pytest.mark.parametrize(("pps", "cores"), [(1, 1), (180e3, 1), (200e3, 2), (1e6, 6)])
def test_cores_follow_the_load(pps, cores):
    answer = ask(pps)
    assert (answer.allocation.cores, answer.obstacle) == (cores, None)


def test_a_tighter_slo_takes_more_cores():
    assert ask(500e3, regular="50us").allocation.cores > ask(500e3).allocation.cores


def test_a_shard_too_large_for_a_core_takes_an_offloader():
    assert ask(300e3, shards=1).allocation.offloading == 1


def test_flows_are_never_split():
    assert ask(360e3).allocation.cores == 2
    assert ask(360e3, flows=3).allocation.cores == 3


def test_a_regular_flow_is_not_held_to_the_priority_cap():
    answer = ask(180e3, priority="50us", heaviest_flow=0.9)
    assert answer.caps.priority < 0.81
    assert answer.allocation.cores == 2


@pytest.mark.parametrize("traffic", [{}, {"priority_share": 0.9}, {"heaviest_flow": 0.05}])
def test_each_highest_rate_is_just_what_its_cores_carry(traffic):
    rates = ask(None, **traffic).rates
    assert len(rates) == 8
    for cores, rate in enumerate(rates, 1):
        assert ask(rate, **traffic).allocation.cores == cores
        assert ask(rate * 1.02, **traffic).allocation.cores > cores


def test_the_table_says_when_more_cores_would_not_help():
    answer = ask(None, heaviest_flow=0.5)
    assert answer.rates[-1] == pytest.approx(answer.rates[2], rel=0.01)
    assert "the heaviest flow" in answer.ceiling
    assert ask(None).ceiling is None


@pytest.mark.parametrize(
    ("pps", "question", "reason"),
    [
        (1, {"priority": "4us"}, "classes.priority.slo (4us) is below the service time (5us)"),
        (None, {"regular": "20us"}, "classes.regular.slo (20us) leaves too little"),
        (1, {"own": {"regular": slo("1us")}}, "the regular SLO of chain 'edge' (1us) is below"),
        (1, {"flows": 5_000_000}, "do not fit in worker.max_flows"),
        (500e3, {"heaviest_flow": 0.5}, "the heaviest flow needs 1.25 cores"),
        (500e3, {"flows": 1}, "the heaviest flow needs 2.50 cores"),
        (1e6, {"shards": 2}, "too few shards"),
        (1e6, {"shards": 4, "priority_share": 0.9}, "priority traffic cannot be spread"),
        (8e6, {"priority": "50us", "priority_share": 1}, "cannot be spread over 64"),
        (1e6, {"cores": 4}, "needs 6 cores, but worker.cores is 4"),
        (20e6, {}, "more than the 64"),
    ],
)
def test_it_says_why_none_would_do(pps, question, reason):
    assert reason in ask(pps, **question).obstacle
