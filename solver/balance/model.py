"""A greedy search, a lower bound, and MILPs for any gap between."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from flowshift.solver.arrays import Indices
from flowshift.solver.balance.bounds import lower_bound
from flowshift.solver.balance.formulation import Formulation
from flowshift.solver.balance.greedy import even_out
from flowshift.solver.balance.problem import Problem
from flowshift.solver.budget import Budget, Deadline
from flowshift.solver.problem import Status
from flowshift.solver.program import Backend, can_set_up

# The first tangents, as shares of the largest deviation that a better plan could have.
FIRST_TANGENTS = (-0.7, -0.35, -0.15, 0.15, 0.35, 0.7)
# A variable takes as long to set up as this many of its coefficients in tangents.
TANGENTS_PER_VARIABLE = 6


@dataclass(frozen=True)
class Balance:
    #: Optimal, to the tolerance that `problem.OPTIMALITY` sets, or else feasible.
    status: Status
    seconds: float
    owners: tuple[int, ...]
    moves: int
    objective: float


def solve_balance(
    loads: Sequence[float],
    owners: Sequence[int],
    cores: int,
    move_cost: float,
    backend: Backend,
    budget: Budget,
) -> Balance:
    """Minimises Σ(u - mean u)² over the cores' loads u, plus `move_cost` for each item moved.

    Returns a plan on any budget, never worse than `owners`. Raises ValueError for a senseless
    argument, such as a load that is not finite or an owner that is not one of the cores.
    """
    deadline = Deadline(budget)
    problem = Problem(loads, owners, cores, move_cost)
    status, best = Status.OPTIMAL, problem.homes
    if problem.tolerance(0) > 0:
        bound = lower_bound(problem)
        status, best = _close_gap(problem, even_out(problem, deadline), bound, backend, deadline)
    return Balance(
        status,
        deadline.elapsed(),
        tuple(best.tolist()),
        problem.moves(best),
        problem.objective(best),
    )


def _close_gap(
    problem: Problem, best: Indices, bound: float, backend: Backend, deadline: Deadline
) -> tuple[Status, Indices]:
    """Each round raises the bound, and adds tangents where its plan fell short of the square."""
    objective = problem.objective(best)
    tangents = [share * math.sqrt(objective) for share in FIRST_TANGENTS]
    latest, improved, work = best, True, deadline.remaining().work
    while objective - bound > problem.tolerance(objective):
        # A tangent this near is short of the square by a quarter of a core's share of tolerance.
        near = math.sqrt(problem.tolerance(objective) / problem.cores) / 2
        known = len(tangents)
        for deviation in problem.deviations(latest).tolist():
            if all(abs(deviation - at) > near for at in (0, *tangents)):
                tangents.append(deviation)
        stuck = not improved and len(tangents) == known

        # Back ends do not report the work that they did, so each round gets half of what is left.
        work /= 2
        size = len(best) * problem.cores * (1 + len(tangents) / TANGENTS_PER_VARIABLE)
        if stuck or not can_set_up(size, replace(deadline.remaining(), work=work)):
            return Status.FEASIBLE, best
        formulation = Formulation(problem, tangents, best)
        status, values = backend.minimise(
            formulation.program, replace(deadline.remaining(), work=work)
        )
        if status not in (Status.OPTIMAL, Status.FEASIBLE):
            return Status.FEASIBLE, best
        latest = formulation.owners(values)
        if improved := problem.objective(latest) < objective:
            best, objective = latest, problem.objective(latest)
        if status == Status.FEASIBLE:
            return status, best
        bound = max(bound, formulation.objective(values))
    return Status.OPTIMAL, best
