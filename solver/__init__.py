"""The optimisation models: numbers in, plan out."""

from flowshift.solver.backends import BACKENDS, Backend, BackendUnavailableError, make_backend
from flowshift.solver.balance import Balance, solve_balance
from flowshift.solver.budget import Budget
from flowshift.solver.caps import utilisation_cap
from flowshift.solver.case import solve_case
from flowshift.solver.fields import CaseError
from flowshift.solver.models import solve_long, solve_short
from flowshift.solver.overload import solve_overload
from flowshift.solver.problem import Instance, Plan, Solution, Status

__all__ = [
    "BACKENDS",
    "Backend",
    "BackendUnavailableError",
    "Balance",
    "Budget",
    "CaseError",
    "Instance",
    "Plan",
    "Solution",
    "Status",
    "make_backend",
    "solve_balance",
    "solve_case",
    "solve_long",
    "solve_overload",
    "solve_short",
    "utilisation_cap",
]
