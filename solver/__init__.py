"""The optimisation models: numbers in, plan out."""

from flowshift.solver.backends import BACKENDS, Backend, make_backend
from flowshift.solver.budget import Budget
from flowshift.solver.caps import utilisation_cap
from flowshift.solver.case import CaseError, solve_case
from flowshift.solver.models import solve_long, solve_short
from flowshift.solver.overload import solve_overload
from flowshift.solver.problem import Cause, Instance, Plan, Solution, Status

__all__ = [
    "BACKENDS",
    "Backend",
    "Budget",
    "CaseError",
    "Cause",
    "Instance",
    "Plan",
    "Solution",
    "Status",
    "make_backend",
    "solve_case",
    "solve_long",
    "solve_overload",
    "solve_short",
    "utilisation_cap",
]
