"""An integer linear program, in a form that any back end can read."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from flowshift.solver.budget import Budget
from flowshift.solver.problem import Status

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


class Outcome(NamedTuple):
    status: Status
    #: One per variable when the status is optimal or feasible.
    values: Sequence[int] = ()


class Backend(ABC):
    """A MILP solver. Constructing one loads its library, so that no solve has to."""

    @abstractmethod
    def minimise(self, program: Program, budget: Budget) -> Outcome:
        """Searches on one thread."""
