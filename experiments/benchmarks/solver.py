"""How long the solver takes, and how good its plans are, under the control loop's deadline.

Each instance is a skewed load, a plan made for it, and then a change of that load.
"""

import math
import time
from dataclasses import replace
from random import Random
from typing import NamedTuple

import numpy as np

from flowshift import solver
from flowshift.controller.policies.balance import MOVE_COST
from flowshift.controller.policies.planning import SECONDS_PER_128_SHARDS
from flowshift.solver.balance.bounds import least_spread
from flowshift.solver.balance.problem import Problem
from flowshift.solver.bounds import possible_shapes

#: Shards, cores and instances.
SIZES = ((128, 16, 300), (512, 64, 100))
DEADLINE_S_PER_SHARD = SECONDS_PER_128_SHARDS / 128
CAPS = (0.7, 0.85)
#: Noise alone is the most common change.
CHANGES = (1, 1, 1, 1.1, 1.25, 1.5, 2, 0.8, 0.5)
NOISE = 0.1
#: The previous plan was made for this much more than its load, as the `slo` policy's are.
HEADROOM = 1.1
STATUSES = [status for status in solver.Status if status != solver.Status.OVERLOADED]


class Scenario(NamedTuple):
    instance: solver.Instance
    #: For the balance model: owners that evened out the load before it changed.
    owners: tuple[int, ...]


Answer = solver.Solution | solver.Balance


def make_scenario(random: Random, shards: int, cores: int, backend: solver.Backend) -> Scenario:
    skew = random.uniform(0.3, 1.1)
    weights = [rank**-skew for rank in range(1, shards + 1)]
    random.shuffle(weights)
    scale = random.uniform(0.1, 0.85) * cores * CAPS[0] / sum(weights)
    loads = [scale * weight for weight in weights]
    r_max = tuple(random.choice((0, 0.5, 0.9, 0.9, 1, 1)) for _ in loads)
    greedy = solver.Budget(work=0)

    before = solver.Instance(
        cores, tuple(HEADROOM * load for load in loads), r_max, *CAPS, prefer_workers=True
    )
    plan = solver.solve_long(before.clipped(), backend, greedy).plan
    plan = plan or solver.solve_overload(before, greedy).plan
    dealt = [shard % cores for shard in range(shards)]
    owners = solver.solve_balance(loads, dealt, cores, MOVE_COST, backend, greedy).owners

    change = random.choice(CHANGES)
    changed = tuple(load * change * random.lognormvariate(0, NOISE) for load in loads)
    return Scenario(replace(before, loads=changed, previous=plan).clipped(), owners)


def solve(model: str, scenario: Scenario, backend: solver.Backend) -> Answer:
    instance = scenario.instance
    budget = solver.Budget(seconds=DEADLINE_S_PER_SHARD * instance.shards)
    if model == "balance":
        return solver.solve_balance(
            instance.loads, scenario.owners, instance.cores, MOVE_COST, backend, budget
        )
    return (solver.solve_long if model == "long" else solver.solve_short)(instance, backend, budget)


def gap(model: str, scenario: Scenario, answer: Answer) -> float | None:
    """In cores: those used above the bound, or for balance a core's RMS deviation above it."""
    instance = scenario.instance
    if isinstance(answer, solver.Balance):
        least = least_spread(Problem(instance.loads, scenario.owners, instance.cores, MOVE_COST))
        spread = max(answer.objective - MOVE_COST * answer.moves, 0)
        return math.sqrt(spread / instance.cores) - math.sqrt(least / instance.cores)
    if model == "short" or answer.plan is None:
        return None
    return answer.plan.cores - possible_shapes(instance)[0].cores


def measure(model: str, scenarios: list[Scenario], backend: solver.Backend) -> list[str]:
    """Wall time, thread and process CPU time, the share of each status, and the mean gap."""
    # A MILP runs on a thread of its own, which only the process's clock sees.
    clocks = time.perf_counter, time.thread_time, time.process_time
    times, statuses, gaps = [], [], []
    for scenario in scenarios:
        starts = [clock() for clock in clocks]
        answer = solve(model, scenario, backend)
        times.append([clock() - start for clock, start in zip(clocks, starts, strict=True)])
        statuses.append(answer.status)
        if (cores := gap(model, scenario, answer)) is not None:
            gaps.append(cores)
    percentiles = 1000 * np.percentile(times, [50, 99], axis=0)
    return [
        *(f"{p50:.1f} / {p99:.1f}" for p50, p99 in percentiles.T),
        *(f"{statuses.count(status) / len(statuses):.0%}" for status in STATUSES),
        f"{np.mean(gaps):.3f}" if gaps else "-",
    ]


def print_row(*cells: str) -> None:
    print("".join(f"{cell:>12}" for cell in cells))


def main() -> None:
    backend = solver.make_backend("ortools")
    print("Times are p50 / p99, in ms. The gap is the mean, in cores.")
    print_row("size", "model", "wall", "thread CPU", "all CPU", *STATUSES, "gap")
    for shards, cores, count in SIZES:
        scenarios = [make_scenario(Random(seed), shards, cores, backend) for seed in range(count)]
        for model in "long", "short", "balance":
            print_row(f"{shards} x {cores}", model, *measure(model, scenarios, backend))
    for notice in backend.take_notices():
        print(notice)


if __name__ == "__main__":
    main()
