"""The balance model as a MILP, in which tangents stand in for the square."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from flowshift.solver.arrays import Indices
from flowshift.solver.balance.problem import Problem
from flowshift.solver.program import Program


class Formulation:
    """Tangents lie below the square and all rounding is down, so its optimum is a lower bound."""

    def __init__(self, problem: Problem, tangents: Iterable[float], start: Indices) -> None:
        self._problem = problem
        items, objective = len(problem.loads), problem.objective(start)
        # Rounding loses less than a unit for each item, move and core: half the tolerance in all.
        self._unit = problem.tolerance(objective) / (2 * (2 * items + problem.cores))
        self._move_cost = self._units(problem.move_cost)

        self.program = program = Program()
        self._owns = [program.add_variables(items) for _ in range(problem.cores)]
        # No plan with a larger square on one core could beat the start.
        self._squares = program.add_variables(problem.cores, self._units(objective) + 1)
        for candidates in zip(*self._owns, strict=True):
            program.require(dict.fromkeys(candidates, 1), lower=1, upper=1)
        program.objective = dict.fromkeys(self._squares, 1)
        program.warm_start = [0] * len(program.bounds)
        for item, (home, owner) in enumerate(zip(problem.homes, start, strict=True)):
            program.objective[self._owns[home][item]] = -self._move_cost
            program.warm_start[self._owns[owner][item]] = 1
        for deviation in tangents:
            self._add_tangent(deviation, start)

    def owners(self, values: Sequence[int]) -> Indices:
        owns = np.array(values[: self._squares.start]).reshape(self._problem.cores, -1)
        owners: Indices = owns.argmax(axis=0)
        return owners

    def objective(self, values: Sequence[int]) -> float:
        """As the tangents see it."""
        moves = self._problem.moves(self.owners(values))
        squares = sum(values[square] for square in self._squares)
        return (squares + moves * self._move_cost) * self._unit

    def _add_tangent(self, at: float, start: Indices) -> None:
        """(u - mean)² ≥ 2·at·(u - mean) - at², on every core."""
        problem, values = self._problem, self.program.warm_start
        slopes = [self._units(2 * at * load) for load in problem.loads.tolist()]
        offset = self._units(-at * (2 * problem.mean + at))
        heights = np.bincount(start, slopes, problem.cores) + offset
        for owns, square, height in zip(self._owns, self._squares, heights, strict=True):
            self.program.require(dict(zip(owns, slopes, strict=True)) | {square: -1}, upper=-offset)
            values[square] = max(values[square], int(height))

    def _units(self, value: float) -> int:
        return math.floor(value / self._unit)
