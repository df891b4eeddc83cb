"""One instance as JSON in, its solution as JSON out: the work of `flowshift solve`."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from flowshift.solver.backends import Backend, make_backend
from flowshift.solver.balance import solve_balance
from flowshift.solver.budget import Budget
from flowshift.solver.fields import CaseError, Field
from flowshift.solver.models import solve_long, solve_short
from flowshift.solver.overload import solve_overload
from flowshift.solver.problem import Instance, Plan

MAX_CORES = 64
MAX_SHARDS = 4096
MAX_LOAD = 1_000_000
MAX_MOVE_COST = 1_000_000
BUDGET = Budget(seconds=30)


def solve_case(
    case: Mapping[str, object],
    *,
    solver: str = "ortools",
    min_fan_in: int = 1,
    warn: Callable[[str], None] | None = None,
) -> dict[str, object]:
    """Passes the back end's notices to `warn`. With no plan, the objective is null."""
    if min_fan_in not in (1, 2):
        raise CaseError(f"min_fan_in: expected 1 or 2, got {min_fan_in!r}")
    root = Field("", case)
    model = root["model"]
    if model.value not in ("long", "short", "balance", "overload"):
        raise model.expected('"long", "short", "balance" or "overload"')
    backend = make_backend(solver)
    if model.value == "balance":
        answer = _balance(root, backend)
    elif model.value == "overload":
        answer = _overload(root, min_fan_in)
    else:
        answer = _long_or_short(root, backend, min_fan_in, short=model.value == "short")
    if warn:
        for notice in backend.take_notices():
            warn(notice)
    return answer


def _long_or_short(
    case: Field, backend: Backend, min_fan_in: int, *, short: bool
) -> dict[str, object]:
    instance = _instance(case, min_fan_in, needs_previous=short)
    solution = (solve_short if short else solve_long)(instance, backend, BUDGET)
    plan = solution.plan
    return {
        "status": solution.status.value,
        "objective": plan and (solution.moves if short else plan.cores),
        "seconds": round(solution.seconds, 6),
        "plan": plan and _as_json(plan),
    }


def _balance(case: Field, backend: Backend) -> dict[str, object]:
    cores, loads = case["cores"].integer(1, MAX_CORES), _loads(case)
    fields = case["previous"]["shard_to_worker"].one_per("shard", len(loads))
    owners = [owner.integer(0, cores - 1) for owner in fields]
    move_cost = case["move_cost"].number(MAX_MOVE_COST)
    balance = solve_balance(loads, owners, cores, move_cost, backend, BUDGET)
    return {
        "status": balance.status.value,
        "objective": balance.objective,
        "moves": balance.moves,
        "seconds": round(balance.seconds, 6),
        "plan": _as_json(Plan(cores, 0, balance.owners, (None,) * cores, (0.0,) * len(loads))),
    }


def _overload(case: Field, min_fan_in: int) -> dict[str, object]:
    instance = replace(_instance(case, min_fan_in, needs_previous=False), prefer_workers=True)
    solution = solve_overload(instance, BUDGET)
    return {
        "status": solution.status.value,
        "objective": None,
        "moves": solution.moves,
        "seconds": round(solution.seconds, 6),
        "plan": solution.plan and _as_json(solution.plan),
    }


def _as_json(plan: Plan) -> dict[str, object]:
    return {
        "n_working": plan.n_working,
        "n_offloading": plan.n_offloading,
        "shard_to_worker": list(plan.shard_to_worker),
        "worker_to_offloader": list(plan.worker_to_offloader),
        "ratios": list(plan.ratios),
    }


def _instance(case: Field, min_fan_in: int, *, needs_previous: bool) -> Instance:
    cores = case["cores"].integer(1, MAX_CORES)
    loads = _loads(case)
    previous = case["previous"] if needs_previous else case.get("previous")
    return Instance(
        cores=cores,
        loads=loads,
        r_max=tuple(ratio.number(1) for ratio in case["r_max"].one_per("shard", len(loads))),
        cap_working=_cap(case["cap_working"]),
        cap_offloading=_cap(case["cap_offloading"]),
        min_fan_in=min_fan_in,
        previous=_previous(previous, cores, len(loads)) if previous else None,
    )


def _loads(case: Field) -> tuple[float, ...]:
    loads = case["loads"].items()
    if not 1 <= len(loads) <= MAX_SHARDS:
        raise case["loads"].error(f"expected 1 to {MAX_SHARDS} entries, got {len(loads)}")
    return tuple(load.number(MAX_LOAD) for load in loads)


def _cap(field: Field) -> float:
    if cap := field.number(1):
        return cap
    raise field.expected("a number above 0")


def _previous(plan: Field, cores: int, shards: int) -> Plan:
    working = plan["n_working"].integer(1, cores)
    offloading = plan["n_offloading"].integer(0, cores - working)

    def link(field: Field) -> int | None:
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
