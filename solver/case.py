"""One instance as JSON in, its solution as JSON out: the work of `flowshift solve`."""

import reprlib
from collections.abc import Mapping

from flowshift.solver.backends import make_backend
from flowshift.solver.budget import Budget
from flowshift.solver.models import solve_long, solve_short
from flowshift.solver.problem import Instance, Plan

MAX_CORES = 64
MAX_SHARDS = 4096
MAX_LOAD = 1_000_000
BUDGET = Budget(seconds=30)


class CaseError(ValueError):
    """A case is not valid. The message names the key and the cause."""


def solve_case(
    case: Mapping[str, object], *, solver: str = "ortools", min_fan_in: int = 1
) -> dict[str, object]:
    """The objective is cores for the long model and moves for the short; null with no plan."""
    if min_fan_in not in (1, 2):
        raise CaseError(f"min_fan_in: expected 1 or 2, got {min_fan_in!r}")
    root = _Field("", case)
    model = root["model"]
    if model.value not in ("long", "short"):
        raise model.expected('"long" or "short"')
    short = model.value == "short"
    instance = _instance(root, min_fan_in, needs_previous=short)

    solution = (solve_short if short else solve_long)(instance, make_backend(solver), BUDGET)
    plan = solution.plan
    return {
        "status": solution.status.value,
        "objective": plan and (solution.moves if short else plan.cores),
        "seconds": round(solution.seconds, 6),
        "plan": plan and _as_json(plan),
    }


def _as_json(plan: Plan) -> dict[str, object]:
    return {
        "n_working": plan.n_working,
        "n_offloading": plan.n_offloading,
        "shard_to_worker": list(plan.shard_to_worker),
        "worker_to_offloader": list(plan.worker_to_offloader),
        "ratios": list(plan.ratios),
    }


class _Field:
    """A JSON value that knows its place, for error messages."""

    def __init__(self, path: str, value: object) -> None:
        self.path = path
        self.value = value

    def __getitem__(self, key: str) -> "_Field":
        if field := self.get(key):
            return field
        raise CaseError(f"{self._path_to(key)}: missing")

    def get(self, key: str) -> "_Field | None":
        if not isinstance(self.value, Mapping):
            raise self.expected("an object")
        value = self.value.get(key)
        return None if value is None else _Field(self._path_to(key), value)

    def items(self) -> list["_Field"]:
        if not isinstance(self.value, list | tuple):
            raise self.expected("a list")
        return [_Field(f"{self.path}[{i}]", item) for i, item in enumerate(self.value)]

    def one_per(self, thing: str, count: int) -> list["_Field"]:
        items = self.items()
        if len(items) != count:
            raise self.error(f"expected one entry per {thing} ({count}), got {len(items)}")
        return items

    def integer(self, low: int, high: int) -> int:
        value = self.value
        if isinstance(value, bool) or not isinstance(value, int) or not low <= value <= high:
            raise self.expected(f"a whole number from {low} to {high}")
        return value

    def number(self, high: int) -> float:
        value = self.value
        if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= high:
            raise self.expected(f"a number from 0 to {high}")
        return float(value)

    def expected(self, what: str) -> CaseError:
        return self.error(f"expected {what}, got {reprlib.repr(self.value)}")

    def error(self, cause: str) -> CaseError:
        return CaseError(f"{self.path or 'the case'}: {cause}")

    def _path_to(self, key: str) -> str:
        return f"{self.path}.{key}" if self.path else key


def _instance(case: _Field, min_fan_in: int, *, needs_previous: bool) -> Instance:
    cores = case["cores"].integer(1, MAX_CORES)
    loads = case["loads"].items()
    if not 1 <= len(loads) <= MAX_SHARDS:
        raise case["loads"].error(f"expected 1 to {MAX_SHARDS} entries, got {len(loads)}")
    previous = case["previous"] if needs_previous else case.get("previous")
    return Instance(
        cores=cores,
        loads=tuple(load.number(MAX_LOAD) for load in loads),
        r_max=tuple(ratio.number(1) for ratio in case["r_max"].one_per("shard", len(loads))),
        cap_working=_cap(case["cap_working"]),
        cap_offloading=_cap(case["cap_offloading"]),
        min_fan_in=min_fan_in,
        previous=_previous(previous, cores, len(loads)) if previous else None,
    )


def _cap(field: _Field) -> float:
    if cap := field.number(1):
        return cap
    raise field.expected("a number above 0")


def _previous(plan: _Field, cores: int, shards: int) -> Plan:
    working = plan["n_working"].integer(1, cores)
    offloading = plan["n_offloading"].integer(0, cores - working)

    def link(field: _Field) -> int | None:
        if field.value is None:
            return None
        if not offloading:
            raise field.expected("null, since n_offloading is 0")
        return field.integer(0, offloading - 1)

    owners = plan["shard_to_worker"].one_per("shard", shards)
    links = plan["worker_to_offloader"].one_per("working core", working)
    ratios = plan.get("ratios")
    return Plan(
        working,
        offloading,
        tuple(owner.integer(0, working - 1) for owner in owners),
        tuple(map(link, links)),
        tuple(r.number(1) for r in ratios.one_per("shard", shards)) if ratios else (0.0,) * shards,
    )
