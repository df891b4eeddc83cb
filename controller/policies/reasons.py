"""The sentences in which a policy explains itself."""

from flowshift.controller.messages import counted
from flowshift.controller.policies.base import PolicySettings
from flowshift.controller.policies.caps import Caps
from flowshift.controller.policies.demand import Demand
from flowshift.controller.policies.placement import Placement
from flowshift.controller.units import format_duration


def describe_change(old: Placement, new: Placement) -> str:
    """Such as "going from 1 to 2 cores and moving 40 shards"."""
    moved = [a != b for a, b in zip(old.owners, new.owners, strict=True)]
    ratios = sum(a != b for a, b in zip(old.thresholds, new.thresholds, strict=True))
    counts = (
        ("moving {}", sum(moved[: old.shards]), "shard"),
        ("moving {}", sum(moved[old.shards :]), "receive queue"),
        ("giving {} a new offloading core", len(new.links.items() - old.links.items()), "core"),
        ("changing {}", ratios, "offload ratio"),
        ("pinning {}", len(new.pins.items() - old.pins.items()), "flow"),
        ("unpinning {}", len(old.pins.keys() - new.pins.keys()), "flow"),
    )
    parts = [action.format(counted(count, noun)) for action, count, noun in counts if count]
    if new.cores != old.cores:
        parts.insert(0, f"going from {old.cores} to {counted(new.cores, 'core')}")
    if len(parts) < 2:
        return parts[0] if parts else "keeping the plan"
    return f"{', '.join(parts[:-1])} and {parts[-1]}"


def describe_cap(
    settings: PolicySettings, cap: float, service_ns: float, *, for_priority: bool = False
) -> str:
    """Such as "the regular SLO (p99 within 2ms) lets a core be 95% busy at 2.1us a packet"."""
    classes = {
        "priority": for_priority or not settings.in_core_priority,
        "regular": not for_priority,
    }
    slos = [
        (name, slo)
        for name, counts in classes.items()
        for slo in settings.slos(priority=name == "priority") * counts
    ]
    if settings.max_utilisation and cap >= settings.max_utilisation:
        return f"control.max_utilisation lets a core be {cap:.0%} busy"
    if not slos:
        return f"a core may be {cap:.0%} busy when regular traffic has no SLO"
    name, slo = min(slos, key=lambda each: each[1].latency_ns)
    cost = f" at {format_duration(service_ns)} a packet" if service_ns else ""
    return f"the {name} SLO ({slo}) lets a core be {cap:.0%} busy{cost}"


def describe_overload(
    placement: Placement, demand: Demand, caps: Caps, cores: int, why_capped: str
) -> str:
    """Why some core stays over its cap."""
    too_few = f"A load of {demand.total:.2f} cores does not fit {counted(cores, 'core')}"
    too_few += f", since {why_capped}"
    if placement.cores == cores and demand.total - demand.loads.max() > cores * max(caps):
        return too_few
    for flow, load in sorted(demand.flows.items(), key=lambda entry: -entry[1]):
        if load > (caps.working if flow.priority else max(caps)):
            return f"One flow in shard {flow.shard} needs {load:.2f} cores and cannot be split"
    item = int(demand.fixed.argmax())
    if (load := demand.fixed[item]) > caps.working:
        if item >= placement.shards:
            what = f"Reading receive queue {item - placement.shards}"
        else:
            what = f"The priority traffic of shard {item}"
        return f"{what} needs {load:.2f} cores and cannot be split"
    item = int(demand.loads.argmax())
    if placement.cores < cores and (load := demand.loads[item]) > caps.working:
        return f"Shard {item} needs {load:.2f} cores and cannot be split further"
    return too_few
