"""The back ends, as parameters of tests."""

import gurobipy
import pytest

from flowshift.solver import BACKENDS


def has_licence_expired():
    try:
        with gurobipy.Env(params={"OutputFlag": 0}):
            return False
    except gurobipy.GurobiError as error:
        return "expired" in str(error).lower()


# The licence inside the pinned gurobipy has a last day. Any other trouble with it fails the tests.
needs_licence = pytest.mark.skipif(
    has_licence_expired(), reason="gurobipy's licence has expired; run `make pins`"
)
SOLVERS = [pytest.param(name, marks=[needs_licence] * (name == "gurobi")) for name in BACKENDS]
