"""The balance model against an independent check and brute force, on seeded instances."""

import math
from dataclasses import asdict
from random import Random

import pytest

from flowshift.solver import Budget, Status, make_backend, solve_balance
from flowshift.solver.balance.bounds import lower_bound
from flowshift.solver.balance.problem import Problem
from tests.solver.backends import SOLVERS
from tests.solver.oracle import balance_brute_force, balance_faults

BACKEND = make_backend("ortools")
GREEDY = Budget(work=0)


def random_case(random, cores, items, scale=0.1):
    used = random.randint(1, cores)
    return {
        "loads": [
            scale * random.choice([0, 1, 1, 1]) * random.paretovariate(3) for _ in range(items)
        ],
        "owners": [random.randrange(used) for _ in range(items)],
        "cores": cores,
        "move_cost": scale**2 * random.choice([0, 0.01, 0.3, 3]),
    }


@pytest.mark.parametrize("solver", SOLVERS)
def test_tiny_instances_match_brute_force(solver):
    backend, beat_greedy = make_backend(solver), 0
    for seed in range(150):
        random = Random(seed)
        scale = random.choice([1e-6, 0.1, 100])
        case = random_case(random, random.choice([1, 2, 3, 3]), random.randint(4, 7), scale)
        best = balance_brute_force(case)
        tolerance = 1e-5 * (best + (sum(case["loads"]) / case["cores"]) ** 2)
        balance = solve_balance(**case, backend=backend, budget=Budget())
        assert balance.status == Status.OPTIMAL, seed
        assert balance.objective == pytest.approx(best, abs=tolerance), seed
        assert not balance_faults(case, asdict(balance)), seed
        assert lower_bound(Problem(**case)) <= best + 1e-6 * tolerance, seed
        greedy = solve_balance(**case, backend=backend, budget=GREEDY)
        beat_greedy += greedy.objective > best + tolerance
    assert beat_greedy
    assert backend.take_notices() == []


@pytest.mark.parametrize("budget", [Budget(seconds=0), GREEDY, Budget(work=0.02)])
def test_there_is_a_plan_on_any_budget(budget):
    for seed in range(20):
        random = Random(seed)
        case = random_case(random, random.choice([1, 4, 64]), random.choice([0, 1, 20, 300]))
        balance = solve_balance(**case, backend=BACKEND, budget=budget)
        assert balance.status in (Status.OPTIMAL, Status.FEASIBLE), seed
        assert not balance_faults(case, asdict(balance)), seed


@pytest.mark.parametrize("used", [1, 2, 8])
def test_greedy_leaves_heavy_items_alone_and_evens_out_the_rest(used):
    random = Random(used)
    loads = [2.0, 1.5] + [random.uniform(0.001, 0.04) for _ in range(158)]
    owners = [0, 0] + [random.randrange(used) for _ in range(158)]
    placed = solve_balance(loads, owners, 8, 1e-6, BACKEND, GREEDY).owners
    assert placed.count(placed[0]) == placed.count(placed[1]) == 1
    totals = [sum(x for x, at in zip(loads, placed, strict=True) if at == c) for c in range(8)]
    assert sorted(totals)[:6] == pytest.approx([sum(loads[2:]) / 6] * 6, rel=0.01)


def test_a_move_must_be_worth_its_cost():
    # Moving the light item lowers the squares from 0.08 to 0.02.
    for move_cost, moves in (0.05, 1), (0.07, 0):
        balance = solve_balance([0.6, 0.1, 0.3], [0, 0, 1], 2, move_cost, BACKEND, GREEDY)
        assert balance.moves == moves


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cores": 0}, "at least one core"),
        ({"owners": [0]}, "one owner for each load"),
        ({"owners": [0, 2]}, "a core from 0 to 1"),
        ({"loads": [math.nan, 0]}, "every load must be finite"),
        ({"loads": [-1, 0]}, "every load must be finite and at least 0"),
        ({"move_cost": math.inf}, "the move cost must be finite"),
    ],
)
def test_senseless_arguments_are_refused(change, message):
    case = {"loads": [1, 1], "owners": [0, 0], "cores": 2, "move_cost": 0} | change
    with pytest.raises(ValueError, match=message):
        solve_balance(**case, backend=BACKEND, budget=GREEDY)


@pytest.mark.parametrize(
    ("change", "faults"),
    [
        ({}, set()),
        ({"owners": [0, 1, 2]}, {"numbering"}),
        ({"owners": [0, 1]}, {"numbering"}),
        ({"moves": 0}, {"moves"}),
        ({"objective": 0}, {"objective"}),
        ({"owners": [0, 0, 0], "objective": 8.5}, {"worse"}),
    ],
)
def test_the_checker_catches_seeded_faults(change, faults):
    case = {"loads": [2, 1, 1], "owners": [0, 0, 1], "cores": 2, "move_cost": 0.5}
    answer = {"owners": [0, 1, 1], "moves": 1, "objective": 0.5}
    assert balance_faults(case, answer | change) == faults
