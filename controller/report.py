"""A run's report, as docs/formats.md describes it. Within a version, fields are only added."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from flowshift.controller.drops import lost_in
from flowshift.controller.journal import Journal
from flowshift.controller.latency import Distribution, nearest_rank
from flowshift.controller.layout import Layout
from flowshift.controller.policies.base import Policy, PolicySettings, Slo
from flowshift.controller.policies.verdicts import drops_in, meets, share_lost_unclassified
from flowshift.controller.ports import ports_in
from flowshift.controller.units import MICROSECOND, SECOND
from flowshift.v1.telemetry_pb2 import Latency, Telemetry, Totals

Report = dict[str, Any]

VERSION = 1
_PERCENTILES = (50, 99, 99.5, 99.9)


@dataclass(frozen=True)
class Conditions:
    """How a run went, beyond what its telemetry says."""

    policy_name: str
    simulated: bool
    #: Packets had scheduled arrivals, so their latency can be held against an SLO.
    paced: bool
    complete: bool


def build_report(
    last: Telemetry, policy: Policy, journal: Journal, conditions: Conditions
) -> Report:
    totals, settings = last.totals, policy.settings
    verdicts = _Verdicts(totals, settings if conditions.paced else None)
    chains = dict.fromkeys(each.chain for each in totals.latencies if each.chain)
    never_read = totals.dropped.get("rx_queue_full", 0)
    return {
        "version": VERSION,
        "mode": "simulated" if conditions.simulated else "measured",
        "policy": conditions.policy_name,
        "complete": conditions.complete,
        "duration_s": last.time_ns / SECOND,
        "packets": packet_counts_in(totals),
        "flows": totals.flows,
        "reordered": totals.reordered,
        "input_reordered": totals.input_reordered,
        "moves": moves_in(totals),
        "handoff_pause_us": microseconds(Distribution([totals.handoff_pauses])),
        "steering": {
            "reta_writes": totals.steering.reta_writes,
            "reta_failures": totals.steering.reta_failures,
            "buckets_moved": totals.steering.buckets_moved,
            "strays": totals.steering.strays,
        },
        "cached_packets": totals.cached_packets,
        "offloaded_packets": totals.offloaded_packets,
        "smartnic": smartnic_in(totals),
        "scheduling": scheduling_in(totals, settings.layout),
        "classes": verdicts.classes(),
        "chains": {chain: verdicts.classes(chain) for chain in chains},
        "cores": {
            "mean": _ratio(totals.core_ns, last.time_ns),
            "max": totals.max_cores,
            "added": journal.cores_added,
            "removed": journal.cores_removed,
        },
        "reflex": reflex_in(last),
        "ports": ports_in(last),
        "throughput": {
            "mpps": _ratio(totals.packets_out * 1000, last.time_ns),
            "gbps": _ratio(totals.bytes_out * 8, last.time_ns),
        },
        "cpu_ns_per_packet": _ratio(totals.busy_ns, totals.packets_in - never_read),
        "evicted_flows": totals.evicted_flows,
        "table_bytes": totals.table_bytes,
        "solver": _solver(policy.solves, policy.solve_seconds),
        "functions": functions_in(totals),
        "warnings": list(journal.warnings),
        "decisions": [
            {"time_s": each.time_ns / SECOND, "cores": each.cores, "reason": each.reason}
            for each in journal.decisions
        ],
    }


@dataclass(frozen=True)
class _Verdicts:
    totals: Totals
    #: None where latency cannot be held against an SLO.
    settings: PolicySettings | None

    def classes(self, chain: str | None = None) -> Report:
        """Of one chain, or of all."""
        return {
            "priority": self._traffic_class(chain, priority=True),
            "regular": self._traffic_class(chain, priority=False),
        }

    def _traffic_class(self, chain: str | None, *, priority: bool) -> Report:
        """Chains that share an SLO are judged together, and the class must meet every SLO."""
        by_slo: defaultdict[Slo | None, list[Latency]] = defaultdict(list)
        for each in self.totals.latencies:
            if each.priority == priority and chain in (None, each.chain):
                slo = self.settings.slo_of(each.chain, priority=priority) if self.settings else None
                by_slo[slo].append(each)
        if not by_slo and self.settings:
            by_slo[self.settings.slo_of(chain or "", priority=priority)] = []
        met = [self._meets(group, slo, priority=priority) for slo, group in by_slo.items() if slo]
        parts = [each for group in by_slo.values() for each in group]
        latency = Distribution(each.histogram for each in parts)
        return {
            "packets": latency.packets,
            "dropped": drops_in(parts),
            "slo_met": all(met) if met else None,
            "latency_us": microseconds(latency),
        }

    def _meets(self, parts: Sequence[Latency], slo: Slo, *, priority: bool) -> bool:
        latency, lost = Distribution(each.histogram for each in parts), lost_in(drops_in(parts))
        unclassified = share_lost_unclassified(self.totals, Totals(), priority=priority)
        return meets(slo, latency, lost, unclassified)


def packet_counts_in(totals: Totals) -> Report:
    return {
        "in": totals.packets_in,
        "out": totals.packets_out,
        "dropped": by_name(totals.dropped),
        "local": by_name(totals.local),
    }


def functions_in(totals: Totals) -> Report:
    return {name: by_name(totals.functions[name].values) for name in sorted(totals.functions)}


def smartnic_in(totals: Totals) -> Report | None:
    if not totals.HasField("nic"):
        return None
    nic = totals.nic
    counts = {field.name: getattr(nic, field.name) for field in nic.DESCRIPTOR.fields}
    return counts | {"backend": nic.backend or None, "fallbacks": by_name(nic.fallbacks)}


def scheduling_in(totals: Totals, layout: Layout) -> Report | None:
    if not totals.HasField("scheduling"):
        return None
    own = totals.scheduling
    mean_vacation_us = _ratio(own.vacation_ns, own.vacations * MICROSECOND)
    reordered_ratio = _ratio(totals.reordered, totals.packets_out)
    return {
        "mode": layout.mode,
        **{field.name: getattr(own, field.name) for field in own.DESCRIPTOR.fields},
        "mean_vacation_us": mean_vacation_us if own.vacations else None,
        "ordering": "none" if layout.unordered else "per_flow",
        "reordered_ratio": reordered_ratio if layout.unordered else None,
    }


def reflex_in(tick: Telemetry) -> Report | None:
    totals = tick.totals.reflex
    if not (tick.plan.HasField("reflex") or totals.passes):
        return None
    return {"recruitments": totals.recruitments, "passes": totals.passes}


def moves_in(totals: Totals) -> dict[str, int]:
    return {kind: getattr(totals.moves, kind) for kind in ("shard", "flow", "ratio", "offloader")}


def microseconds(times: Distribution) -> Report:
    statistics_ns = {
        "mean": round(times.mean_ns),
        **{f"p{percentile:g}": times.percentile_ns(percentile) for percentile in _PERCENTILES},
        "max": times.max_ns,
    }
    return {name: ns / MICROSECOND for name, ns in statistics_ns.items()}


def _solver(solves: int, seconds: Sequence[float]) -> Report:
    p99 = sorted(seconds)[nearest_rank(99, len(seconds)) - 1] if seconds else 0.0
    return {"solves": solves, "p99_ms": round(p99 * 1000, 3)}


def by_name(counters: Mapping[str, int]) -> dict[str, int]:
    """Protobuf maps have no stable order, and equal runs should give equal reports."""
    return dict(sorted(counters.items()))


def _ratio(numerator: int, denominator: int) -> float:
    return float(f"{numerator / denominator:.6g}") if denominator else 0.0
