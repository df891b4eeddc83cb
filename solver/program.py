"""An integer linear program, in a form that any back end can read."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from flowshift.solver.budget import Budget
from flowshift.solver.problem import Status

# What it costs to build and load a program, which no deadline can interrupt.
SET_UP_SECONDS_PER_VARIABLE = 2e-5

#: Variable to coefficient.
Terms = dict[int, int]


class Row(NamedTuple):
    terms: Terms
    lower: float
    upper: float


@dataclass
class Program:
    """Minimises `objective`. Variables are numbered from 0, and run from 0 to their bound."""

    bounds: list[int] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    objective: Terms = field(default_factory=dict)
    #: A feasible value for every variable, or nothing.
    warm_start: list[int] = field(default_factory=list)

    def add_variables(self, count: int, bound: int = 1) -> range:
        self.bounds += [bound] * count
        return range(len(self.bounds) - count, len(self.bounds))

    def require(
        self, terms: Terms, *, lower: float = float("-inf"), upper: float = float("inf")
    ) -> None:
        self.rows.append(Row(terms, lower, upper))

    def allows(self, values: Sequence[int]) -> bool:
        return (
            len(values) == len(self.bounds)
            and all(
                0 <= value <= bound and value % 1 == 0
                for value, bound in zip(values, self.bounds, strict=True)
            )
            and all(
                lower <= sum(values[variable] * c for variable, c in terms.items()) <= upper
                for terms, lower, upper in self.rows
            )
        )


def can_set_up(variables: float, budget: Budget) -> bool:
    return variables * SET_UP_SECONDS_PER_VARIABLE <= min(budget.seconds, budget.work)


class Outcome(NamedTuple):
    status: Status
    #: One per variable when the status is optimal or feasible.
    values: Sequence[int] = ()


class Backend(ABC):
    """A MILP solver. Constructing one loads its library, so that no solve has to."""

    @abstractmethod
    def minimise(self, program: Program, budget: Budget) -> Outcome:
        """Searches on one thread."""

    def take_notices(self) -> list[str]:
        """A fixed sentence, for an operator, on each kind of trouble since the last call."""
        return []


class Notices:
    """Sentences that wait to be taken, each once. One thread may add while another takes."""

    def __init__(self) -> None:
        self._waiting: list[str] = []

    def add(self, sentence: str) -> None:
        if sentence not in self._waiting:
            self._waiting.append(sentence)

    def take(self) -> list[str]:
        return [self._waiting.pop(0) for _ in range(len(self._waiting))]
