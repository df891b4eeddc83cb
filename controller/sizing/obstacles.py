"""Why no number of cores would do, in words that an operator can act on."""

from collections.abc import Iterator
from dataclasses import replace

from flowshift.controller.config.schema import MAX_CORES
from flowshift.controller.policies.base import PolicySettings, Slo
from flowshift.controller.policies.caps import caps_for
from flowshift.controller.sizing.planner import Planner
from flowshift.controller.units import format_duration

# Enough for the size of a shard not to matter.
_FINE_SHARDS = 16 * MAX_CORES


def at_any_rate(planner: Planner, max_flows: int) -> str | None:
    """What rules the workload out, however slowly it comes."""
    for key, slo, alone in _each_slo(planner.settings):
        if caps_for(alone, planner.service).priority == 0:
            service_ns = planner.service.mean_ns
            slo_text = f"{key} ({format_duration(slo.latency_ns)})"
            service = f"the service time ({format_duration(service_ns)})"
            if slo.latency_ns < service_ns:
                return f"{slo_text} is below {service}; relax the SLO or make the chain cheaper"
            if planner.vacation_ns:
                service += f" and the vacation ({format_duration(planner.vacation_ns)})"
            return (
                f"{slo_text} leaves too little over {service} for the queueing estimate, which "
                "assumes that every packet waits; try the load in the simulator, relax the SLO or "
                "make the chain cheaper"
            )
    if (flows := planner.workload.flows) > max_flows:
        return f"{flows:,} flows do not fit in worker.max_flows ({max_flows:,}); raise it"
    return None


def at_rate(planner: Planner, pps: float) -> str:
    """What keeps even the most cores that a worker can have from carrying this rate."""
    caps, spread, load = planner.caps, planner.spread(pps), planner.load(pps)
    priority = load * planner.workload.priority_share
    shards = planner.settings.shards
    too_large = (
        f"a load of {load:,.2f} cores, on cores filled to at most {caps.working:.0%}, needs more "
        f"than the {MAX_CORES} that a worker can have; split it over several workers or make the "
        "chain cheaper"
    )
    if spread.flows and spread.flows[0] > planner.flow_cap:
        return (
            f"the heaviest flow needs {spread.flows[0]:,.2f} cores, but a flow is never split and "
            f"may take at most {planner.flow_cap:.2f} of one; limit that flow or make the chain "
            "cheaper"
        )
    if load > MAX_CORES * caps.working or not spread.shards:
        return too_large
    if priority > MAX_CORES * caps.priority:
        return (
            f"priority traffic needs {priority:,.2f} cores and may fill only {caps.priority:.0%} "
            f"of each, so it cannot be spread over {MAX_CORES}; narrow classes.priority.match or "
            "relax its SLO"
        )
    if (kept := spread.shards[0] * (1 - spread.r_max)) > caps.priority:
        return (
            f"priority traffic cannot be spread: it is never offloaded, and each shard holds "
            f"{kept:,.2f} cores of it where {caps.priority:.2f} fit; raise worker.shards "
            f"({shards}), narrow classes.priority.match or relax its SLO"
        )
    finer = Planner(
        replace(planner.settings, shards=_FINE_SHARDS), planner.workload, planner.vacation_ns
    )
    if shards < _FINE_SHARDS and finer.allocate(pps, MAX_CORES):
        return (
            f"too few shards: each carries {spread.shards[0]:,.2f} cores of load, too much for "
            f"one working core and one offloading core; raise worker.shards ({shards})"
        )
    return too_large


def beyond_worker(planner: Planner, cores: int) -> str:
    return (
        f"this load needs {cores} cores, but worker.cores is {planner.settings.cores}; "
        f"raise it to {cores}"
    )


def _each_slo(settings: PolicySettings) -> Iterator[tuple[str, Slo, PolicySettings]]:
    """Each SLO's key, and the settings in which it is the only one."""
    bare = replace(settings, priority_slo=None, regular_slo=None, chain_slos={})
    if slo := settings.priority_slo:
        yield "classes.priority.slo", slo, replace(bare, priority_slo=slo)
    if slo := settings.regular_slo:
        yield "classes.regular.slo", slo, replace(bare, regular_slo=slo)
    for (chain, priority), slo in settings.chain_slos.items():
        key = f"the {'priority' if priority else 'regular'} SLO of chain '{chain}'"
        yield key, slo, replace(bare, chain_slos={(chain, priority): slo})
