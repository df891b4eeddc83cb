"""An instance of the balance model, and its objective."""

import math
from collections.abc import Sequence

import numpy as np

from flowshift.solver.arrays import Floats, Indices

#: A plan is optimal within this share of its objective plus the square of the mean core load.
OPTIMALITY = 1e-5


class Problem:
    def __init__(
        self, loads: Sequence[float], owners: Sequence[int], cores: int, move_cost: float
    ) -> None:
        self.loads: Floats = np.array(loads, dtype=np.float64)
        #: Where each item is now.
        self.homes: Indices = np.array(owners, dtype=np.intp)
        self.cores = cores
        self.move_cost = move_cost
        self._validate()
        self.mean = float(self.loads.sum()) / cores

    def deviations(self, owners: Indices) -> Floats:
        """Each core's load less the mean."""
        return np.bincount(owners, self.loads, self.cores) - np.float64(self.mean)

    def moves(self, owners: Indices) -> int:
        return int(np.count_nonzero(owners != self.homes))

    def objective(self, owners: Indices) -> float:
        spread = float(np.square(self.deviations(owners)).sum())
        return spread + self.move_cost * self.moves(owners)

    def tolerance(self, objective: float) -> float:
        return OPTIMALITY * (objective + self.mean**2)

    def _validate(self) -> None:
        if self.cores < 1:
            raise ValueError("the balance model needs at least one core")
        if len(self.homes) != len(self.loads):
            raise ValueError("the balance model needs one owner for each load")
        if not ((self.homes >= 0) & (self.homes < self.cores)).all():
            raise ValueError(f"every owner must be a core from 0 to {self.cores - 1}")
        if not (np.isfinite(self.loads) & (self.loads >= 0)).all():
            raise ValueError("every load must be finite and at least 0")
        if not 0 <= self.move_cost < math.inf:
            raise ValueError("the move cost must be finite and at least 0")
