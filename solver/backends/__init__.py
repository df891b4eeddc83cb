"""The MILP solvers, by name. Each is imported only when asked for."""

from collections.abc import Callable

from flowshift.solver.backends.guard import Guard
from flowshift.solver.program import Backend

__all__ = ["BACKENDS", "Backend", "BackendUnavailableError", "make_backend"]


class BackendUnavailableError(ValueError):
    """A back end's library is not installed. The message says how to install it."""


def _ortools() -> Backend:
    from flowshift.solver.backends.cp_sat import CpSatBackend

    return CpSatBackend()


def _gurobi() -> Backend:
    try:
        from flowshift.solver.backends.gurobi import GurobiBackend
    except ImportError as error:
        raise BackendUnavailableError(
            "the gurobi solver needs the gurobipy package; install it with `pip install gurobipy`"
        ) from error
    return GurobiBackend(fallback=_ortools())


_LOADERS: dict[str, Callable[[], Backend]] = {"ortools": _ortools, "gurobi": _gurobi}

BACKENDS = tuple(_LOADERS)


def make_backend(name: str) -> Backend:
    """Its `minimise` neither raises nor hangs: trouble gives `Status.UNKNOWN` and a notice."""
    if name not in _LOADERS:
        raise ValueError(f"unknown solver {name!r}; choose from {', '.join(BACKENDS)}")
    return Guard(_LOADERS[name]())
