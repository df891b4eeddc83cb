"""The models against an independent feasibility check and brute force, on seeded instances."""

import math
from dataclasses import asdict, replace
from random import Random

import pytest

from flowshift.solver import (
    Backend,
    Budget,
    Instance,
    Plan,
    Status,
    make_backend,
    solve_long,
    solve_overload,
    solve_short,
    utilisation_cap,
)
from flowshift.solver.program import Outcome
from tests.solver.backends import SOLVERS
from tests.solver.oracle import brute_force, core_loads, faults, moves

BACKEND = make_backend("ortools")
MODELS = {"long": solve_long, "short": solve_short}
UNLIMITED = Budget()


def random_instance(random, cores, shards, volume):
    weights = [random.paretovariate(2) for _ in range(shards)]
    working = random.randint(1, min(cores, shards))
    offloading = random.randint(0, min(working, cores - working))
    previous = Plan(
        working,
        offloading,
        tuple(random.randrange(working) for _ in range(shards)),
        tuple(random.choice([None, *range(offloading)]) for _ in range(working)),
        tuple(random.choice([0, random.random()]) for _ in range(shards)),
    )
    return Instance(
        cores=cores,
        loads=tuple(round(volume * weight / sum(weights), 2 + shards // 16) for weight in weights),
        r_max=tuple(random.choice([0, 0.5, 0.9, 1]) for _ in range(shards)),
        cap_working=random.choice([0.4, 0.7]),
        cap_offloading=random.choice([0.7, 0.9]),
        min_fan_in=random.choice([1, 2]),
        previous=previous,
    )


def as_case(instance, model="long"):
    return asdict(instance) | {"model": model}


def check(instance, model, solution):
    case, plan = as_case(instance, model), solution.plan
    assert not faults(case, asdict(plan), instance.min_fan_in)
    if instance.previous:
        workers = _old_names(solution.worker_origins)
        offloaders = _old_names(solution.offloader_origins)
        owners = [workers[worker] for worker in plan.shard_to_worker]
        links = {workers[w]: offloaders.get(o) for w, o in enumerate(plan.worker_to_offloader)}
        assert solution.moves == moves(case["previous"], owners, links)


def _old_names(origins):
    return {core: f"new {core}" if old is None else old for core, old in enumerate(origins)}


@pytest.mark.parametrize("variant", ["long from scratch", "long", "short"])
@pytest.mark.parametrize("solver", SOLVERS)
def test_tiny_instances_match_brute_force(variant, solver):
    model, statuses, backend = variant.split()[0], set(), make_backend(solver)
    for seed in range(120):
        random = Random(seed)
        cores, shards = random.randint(1, 4), random.randint(1, 4)
        instance = random_instance(random, cores, shards, random.uniform(0, 0.6 * cores))
        if variant == "long from scratch":
            instance = replace(instance, previous=None)
        best = brute_force(as_case(instance, model), instance.min_fan_in)
        solution = MODELS[model](instance, backend, UNLIMITED)
        statuses.add(solution.status)
        if best is None:
            assert solution.status == Status.INFEASIBLE, seed
        else:
            assert (solution.plan.cores, solution.moves) == best, seed
            check(instance, model, solution)
    assert statuses == {Status.OPTIMAL, Status.INFEASIBLE}
    assert backend.take_notices() == []


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("budget", [Budget(seconds=0), Budget(work=0), Budget(work=0.01)])
def test_larger_plans_are_feasible_on_any_budget(model, budget):
    plans = 0
    for seed in range(25):
        random = Random(seed)
        instance = random_instance(random, 8, random.choice([16, 48]), random.uniform(0.5, 3))
        solution = MODELS[model](instance, BACKEND, budget)
        if solution.plan:
            check(instance, model, solution)
            plans += 1
    assert plans >= 5


@pytest.mark.parametrize(
    ("prefer_workers", "cap_working", "expected"),
    [(False, 0.8, (1, 1, 1)), (True, 0.8, (2, 0, 4)), (True, 0.5, (1, 1, 1))],
)
def test_preferring_workers_costs_moves_but_never_a_core(prefer_workers, cap_working, expected):
    previous = Plan(1, 0, (0,) * 12, (None,), (0,) * 12)
    instance = Instance(
        4,
        (0.1,) * 12,
        (1,) * 12,
        cap_working,
        0.8,
        previous=previous,
        prefer_workers=prefer_workers,
    )
    solution = solve_long(instance, BACKEND, UNLIMITED)
    assert (solution.plan.n_working, solution.plan.n_offloading, solution.moves) == expected


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_work_limit_is_repeatable(solver):
    backend = make_backend(solver)
    instance = random_instance(Random(3), 12, 64, 5)
    first, second = (solve_long(instance, backend, Budget(work=0.02)) for _ in range(2))
    assert first.plan
    assert replace(first, seconds=0) == replace(second, seconds=0)


class GivesUp(Backend):
    def __init__(self):
        self.programs = []

    def minimise(self, program, budget):
        self.programs.append(program)
        return Outcome(Status.UNKNOWN)


def test_greedy_plan_is_the_warm_start_and_the_fallback():
    previous = Plan(2, 0, (0, 0, 1, 1), (None, None), (0,) * 4)
    needs_a_swap = Instance(2, (0.5, 0.4, 0.3, 0.3), (0,) * 4, 0.8, 0.8, previous=previous)
    backend = GivesUp()
    solution = solve_short(needs_a_swap, backend, UNLIMITED)
    assert (solution.status, solution.moves) == (Status.FEASIBLE, 2)
    [program] = backend.programs
    for terms, lower, upper in program.rows:
        assert lower <= sum(program.warm_start[v] * c for v, c in terms.items()) <= upper


def test_no_milp_runs_when_the_greedy_plan_meets_the_bound():
    backend = GivesUp()
    solution = solve_long(Instance(8, (0.02,) * 128, (1,) * 128, 0.8, 0.8), backend, UNLIMITED)
    assert (solution.status, solution.plan.cores, backend.programs) == (Status.OPTIMAL, 4, [])


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ((0, 0, 0), (0, 0.5, 0)),  # The one shard that can shed it all.
        ((0.5, 0.5, 0), (0.5, 0.5, 0)),  # More than needed, but it fits.
        ((0.5, 1, 0), (0.5, 0.75, 0)),  # More than the offloader can take.
    ],
)
def test_ratios_change_as_few_as_possible(before, after):
    previous = Plan(1, 1, (0, 0, 0), (0,), before)
    instance = Instance(2, (0.2, 0.6, 0.2), (1, 1, 1), 0.7, 0.55, previous=previous)
    assert solve_short(instance, BACKEND, UNLIMITED).plan.ratios == pytest.approx(after)


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({}, None),
        ({"shard_to_worker": [0, 0, 0]}, "numbering"),
        ({"worker_to_offloader": [0, 1]}, "numbering"),
        ({"n_offloading": 2}, "cores"),
        ({"n_offloading": 2}, "shape"),
        ({"ratios": [0.6, 0, 0]}, "ratio"),
        ({"worker_to_offloader": [None, 0]}, "link"),
        ({"worker_to_offloader": [0, None]}, "fan-in"),
        ({"ratios": [0.4, 0, 0]}, "working cap"),
        ({"ratios": [0.5, 0, 1]}, "offloading cap"),
    ],
)
def test_the_checker_catches_seeded_faults(change, fault):
    plan = Plan(2, 1, (0, 0, 1), (0, 0), (0.5, 0, 0))
    instance = Instance(3, (0.6, 0.4, 0.3), (0.5, 0, 1), 0.7, 0.5, previous=plan)
    found = faults(as_case(instance, "short"), asdict(plan) | change, min_fan_in=2)
    assert fault in found if fault else not found


@pytest.mark.parametrize("budget", [Budget(seconds=0), UNLIMITED])
@pytest.mark.parametrize("prefer_workers", [False, True])
def test_there_is_always_an_overload_plan(budget, prefer_workers):
    for seed in range(60):
        random = Random(seed)
        cores, shards = random.randint(1, 8), random.choice([1, 2, 5, 32])
        instance = random_instance(random, cores, shards, cores * random.choice([1, 2, 50]))
        plan = solve_overload(replace(instance, prefer_workers=prefer_workers), budget).plan
        found = faults(as_case(instance), asdict(plan), instance.min_fan_in)
        assert found <= {"working cap", "offloading cap"}, seed
        assert plan.cores >= min(cores, shards), seed


def test_overload_spreads_the_excess_and_protects_priority():
    # All the priority load starts on one worker, where it alone is twice the cap.
    previous = Plan(4, 0, tuple(shard // 16 for shard in range(64)), (None,) * 4, (0,) * 64)
    instance = Instance(4, (0.1,) * 64, (0,) * 16 + (1,) * 48, 0.8, 0.8, previous=previous)
    solution = solve_overload(instance, UNLIMITED)
    assert (solution.status, instance.oversized_shards()) == (Status.OVERLOADED, [])
    working, offloading = core_loads(as_case(instance), asdict(solution.plan))
    assert working + offloading == pytest.approx([1.6] * 4, abs=0.05)
    priority_owners = solution.plan.shard_to_worker[:16]
    assert max(map(priority_owners.count, priority_owners)) <= 8


@pytest.mark.parametrize("budget", [Budget(seconds=0), UNLIMITED])
@pytest.mark.parametrize("cap_offloading", [0.8, 0.9])
@pytest.mark.parametrize(
    ("loads", "expected"), [((0.15,) * 16, (2, 0, 8)), ((2.25,) + (0.01,) * 15, (1, 1, 1))]
)
def test_overload_adds_an_offloader_only_where_a_worker_would_not_do(
    loads, expected, cap_offloading, budget
):
    previous = Plan(1, 0, (0,) * 16, (None,), (0,) * 16)
    instance = Instance(
        2, loads, (1,) * 16, 0.8, cap_offloading, previous=previous, prefer_workers=True
    )
    solution = solve_overload(instance, budget)
    assert (solution.plan.n_working, solution.plan.n_offloading, solution.moves) == expected


@pytest.mark.parametrize("budget", [Budget(seconds=0), UNLIMITED])
@pytest.mark.parametrize("prefer_workers", [False, True])
def test_overload_is_even_on_any_budget(budget, prefer_workers):
    for seed in range(15):
        random = Random(seed)
        cores = random.choice([2, 5, 8])
        loads = tuple(random.uniform(0.02, 0.14) for _ in range(20 * cores))
        instance = replace(
            random_instance(random, cores, len(loads), 0),
            loads=loads,
            prefer_workers=prefer_workers,
        )
        plan = solve_overload(instance, budget).plan
        working, offloading = core_loads(as_case(instance), asdict(plan))
        # Where priority load alone is over the cap, spreading that comes first.
        even = 0.01 if sum(instance.kept_loads) < cores * instance.cap_working else 0.04
        assert working + offloading == pytest.approx([sum(loads) / cores] * cores, rel=even), seed


def test_an_oversized_shard_is_named_and_left_alone():
    instance = Instance(4, (3.0,) + (0.1,) * 18, (0,) * 19, 0.7, 0.7)
    solution = solve_overload(instance, UNLIMITED)
    assert instance.oversized_shards() == [0]
    working, _ = core_loads(as_case(instance), asdict(solution.plan))
    assert max(working) <= 3.1 + 1e-9
    assert sorted(working)[-2] <= 0.7 + 1e-9


def test_caps_agree_with_queueing_theory():
    # M/M/1 waits u/(1 - u) service times, and M/D/1 half as long.
    assert utilisation_cap(wait=4, service=1, service_cv2=1) == pytest.approx(0.8)
    assert utilisation_cap(wait=2, service=1, service_cv2=0) == pytest.approx(0.8)
    p99 = utilisation_cap(wait=10 * math.log(100), service=1, service_cv2=1, percentile=99)
    assert p99 == pytest.approx(0.9)
    assert utilisation_cap(wait=1, service=1, service_cv2=1, percentile=99) == 0
    assert utilisation_cap(wait=-1, service=1, service_cv2=1) == 0


def test_the_greedy_search_finds_a_mix_of_roles_between_the_extremes():
    instance = Instance(64, (0.406,) * 128, (0.7,) * 128, 0.94, 0.94)
    solution = solve_long(instance, make_backend("ortools"), Budget(work=0))
    assert solution.plan.cores <= 59
