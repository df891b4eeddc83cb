"""The MILP solvers, by name. Each is imported only when asked for."""

from collections.abc import Callable

from flowshift.solver.program import Backend

__all__ = ["BACKENDS", "Backend", "make_backend"]


def _ortools() -> Backend:
    from flowshift.solver.backends.cp_sat import CpSatBackend

    return CpSatBackend()


_LOADERS: dict[str, Callable[[], Backend]] = {"ortools": _ortools}

BACKENDS = tuple(_LOADERS)


def make_backend(name: str) -> Backend:
    if name not in _LOADERS:
        raise ValueError(f"unknown solver {name!r}; choose from {', '.join(BACKENDS)}")
    return _LOADERS[name]()
