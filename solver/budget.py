"""How long a solve may search."""

import math
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Budget:
    """Wall time, work, or both. With work alone, the same instance always gives the same plan."""

    seconds: float = math.inf
    #: In the back end's deterministic units, of very roughly a second each. At 0, no MILP runs.
    work: float = math.inf


class Deadline:
    """A budget whose clock is running."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._start = time.perf_counter()

    def elapsed(self) -> float:
        return time.perf_counter() - self._start

    def remaining(self) -> Budget:
        return Budget(max(self._budget.seconds - self.elapsed(), 0), self._budget.work)

    def passed(self) -> bool:
        return self.elapsed() >= self._budget.seconds
