"""`solve_case`: optima against brute force, and a refusal for every bad case."""

import json
import math
import re
import subprocess
import sys
from functools import cache
from random import Random

import pytest

from flowshift.solver import CaseError, models, solve_case
from tests.solver.backends import SOLVERS
from tests.solver.oracle import brute_force, core_loads, faults

SEEDS = range(32)
PREVIOUS = {
    "n_working": 2,
    "n_offloading": 1,
    "shard_to_worker": [0, 0, 1],
    "worker_to_offloader": [0, 0],
}
GOOD = {
    "model": "short",
    "cores": 3,
    "loads": [0.5, 0.5, 0.25],
    "r_max": [0.5, 0.0, 1],
    "cap_working": 0.75,
    "cap_offloading": 0.5,
    "previous": PREVIOUS,
}
BALANCE = {
    "model": "balance",
    "cores": 2,
    "loads": [0.5, 0.25, 0.25],
    "move_cost": 0.01,
    "previous": {"shard_to_worker": [0, 0, 0]},
}


def seeded_case(model, seed):
    """A few large shards, which make packing hard."""
    random = Random(seed)
    cores, shards = random.choice([(3, 5), (3, 6), (4, 5)])
    offloading = random.randint(0, 1)
    working = cores - offloading
    weights = [random.uniform(1, 4) for _ in range(shards)]
    volume = 0.6 * (cores - random.uniform(0, 1.5))
    case = {
        "model": model,
        "cores": cores,
        "loads": [round(volume * weight / sum(weights), 3) for weight in weights],
        "r_max": random.choices(random.choice([[0, 0, 0.3, 1], [0.5, 1]]), k=shards),
        "cap_working": 0.6,
        "cap_offloading": random.choice([0.5, 0.9]),
    }
    if model == "short":
        case["previous"] = {
            "n_working": working,
            "n_offloading": offloading,
            "shard_to_worker": [random.randrange(working) for _ in weights],
            "worker_to_offloader": random.choices([None, *range(offloading)], k=working),
        }
    return case


@cache
def optimum(model, seed, fan_in):
    best = brute_force(seeded_case(model, seed), fan_in)
    return best and best[model == "short"]


@pytest.mark.xdist_group("optima")
@pytest.mark.parametrize("greedy", [True, False])
@pytest.mark.parametrize("fan_in", [1, 2])
@pytest.mark.parametrize("model", ["long", "short"])
@pytest.mark.parametrize("solver", SOLVERS)
def test_seeded_cases_reach_the_optimum(solver, model, fan_in, greedy, monkeypatch):
    if not greedy:
        # The greedy search settles most small cases, and leaves the back end nothing to do.
        monkeypatch.setattr(models, "_smallest_repair", lambda *_: None)
    statuses = set()
    for seed in SEEDS:
        case, best = seeded_case(model, seed), optimum(model, seed, fan_in)
        result = solve_case(case, solver=solver, min_fan_in=fan_in, warn=pytest.fail)
        assert result["objective"] == best, seed
        if best is None:
            assert (result["status"], result["plan"]) == ("infeasible", None), seed
        else:
            assert result["status"] == "optimal", seed
            assert not faults(case, result["plan"], fan_in), seed
        statuses.add(result["status"])
    assert statuses == {"optimal", "infeasible"}


@pytest.mark.xdist_group("optima")
@pytest.mark.parametrize("model", ["long", "short"])
def test_the_fan_in_changes_some_optimum(model):
    assert any(optimum(model, seed, 1) != optimum(model, seed, 2) for seed in SEEDS)


def test_result_is_json():
    result = json.loads(json.dumps(solve_case(GOOD | {"note": "ignored"})))
    assert result.pop("seconds") >= 0
    plan = PREVIOUS | {"ratios": [0.5, 0, 0]}
    assert result == {"status": "optimal", "objective": 0, "plan": plan}


@pytest.mark.parametrize("key", GOOD)
def test_missing_key(key):
    with pytest.raises(CaseError, match=f"^{key}: missing$"):
        solve_case({name: value for name, value in GOOD.items() if name != key})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": "medium"}, 'model: expected "long", "short", "balance" or "overload"'),
        ({"model": []}, 'model: expected "long", "short", "balance" or "overload"'),
        ({"cores": 0}, "cores: expected a whole number from 1 to 64, got 0"),
        ({"cores": 65}, "cores: expected a whole number from 1 to 64"),
        ({"cores": True}, "cores: expected a whole number"),
        ({"cores": 2.5}, "cores: expected a whole number"),
        ({"loads": "heavy"}, "loads: expected a list"),
        ({"loads": []}, "loads: expected 1 to 4096 entries, got 0"),
        ({"loads": [0] * 4097}, "loads: expected 1 to 4096 entries, got 4097"),
        ({"loads": [0, math.nan, 0]}, "loads[1]: expected a number from 0 to 1000000, got nan"),
        ({"loads": [0, 0, math.inf]}, "loads[2]: expected a number"),
        ({"loads": [-0.1, 0, 0]}, "loads[0]: expected a number"),
        ({"loads": [10**400, 0, 0]}, "loads[0]: expected a number"),
        ({"loads": [None, 0, 0]}, "loads[0]: expected a number"),
        ({"r_max": [1, 1]}, "r_max: expected one entry per shard (3), got 2"),
        ({"r_max": [1, 1, 1.5]}, "r_max[2]: expected a number from 0 to 1"),
        ({"cap_working": 0}, "cap_working: expected a number above 0"),
        ({"cap_offloading": "0.9"}, "cap_offloading: expected a number"),
        ({"previous": []}, "previous: expected an object"),
        ({"previous": {}}, "previous.n_working: missing"),
        ({"previous": PREVIOUS | {"n_offloading": 2}}, "previous.n_offloading: expected"),
        ({"previous": PREVIOUS | {"n_offloading": 0}}, "worker_to_offloader[0]: expected null"),
        ({"previous": PREVIOUS | {"shard_to_worker": [0, 2, 1]}}, "shard_to_worker[1]: expected"),
        ({"previous": PREVIOUS | {"worker_to_offloader": [0]}}, "one entry per working core (2)"),
        ({"previous": PREVIOUS | {"ratios": [0, 0, 2]}}, "previous.ratios[2]: expected"),
    ],
)
def test_bad_case(change, message):
    with pytest.raises(CaseError, match=re.escape(message)):
        solve_case(GOOD | change)


def test_balance_case():
    result = json.loads(json.dumps(solve_case(BALANCE)))
    assert (result["status"], result["moves"]) == ("optimal", 1)
    assert result["objective"] == pytest.approx(0.01)
    assert result["plan"]["shard_to_worker"] == [1, 0, 0]
    assert solve_case(BALANCE | {"previous": result["plan"]})["moves"] == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"move_cost": None}, "move_cost: missing"),
        ({"move_cost": -1}, "move_cost: expected a number from 0 to 1000000"),
        ({"previous": None}, "previous: missing"),
        ({"previous": {"shard_to_worker": [0]}}, "one entry per shard (3), got 1"),
        ({"previous": {"shard_to_worker": [0, 0, 2]}}, "[2]: expected a whole number from 0 to 1"),
    ],
)
def test_bad_balance_case(change, message):
    with pytest.raises(CaseError, match=re.escape(message)):
        solve_case(BALANCE | change)


def test_overload_case():
    case = GOOD | {"model": "overload", "loads": [2, 1, 0.6], "r_max": [1, 1, 1]}
    result = solve_case(case)
    working, offloading = core_loads(case, result["plan"])
    assert result["status"] == "overloaded"
    assert working + offloading == pytest.approx([1.2] * 3, rel=0.01)


def test_bad_arguments():
    with pytest.raises(CaseError, match="the case: expected an object"):
        solve_case([GOOD])
    with pytest.raises(CaseError, match="min_fan_in: expected 1 or 2"):
        solve_case(GOOD, min_fan_in=0)
    with pytest.raises(ValueError, match="unknown solver 'abacus'; choose from ortools"):
        solve_case(GOOD, solver="abacus")


def test_ortools_loads_with_the_slo_policy_and_no_earlier():
    script = """
import sys
from flowshift.controller.policies import PolicySettings, make_policy
assert "ortools" not in sys.modules
make_policy("slo", PolicySettings(cores=2, shards=8, initial_cores=1))
assert "ortools.linear_solver" in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
