"""What a running worker is doing, as docs/formats.md describes it."""

from collections import Counter

from flowshift.controller.config.kept import KeptFile
from flowshift.controller.config.policy_settings import policy_settings
from flowshift.controller.config.scheduling import as_running, layout_of
from flowshift.controller.gauges import backends_in, cluster_in, nats_in, peer_in, routing_in
from flowshift.controller.latency import Distribution
from flowshift.controller.layout import Layout
from flowshift.controller.policies.verdicts import drops_in, judge
from flowshift.controller.ports import ports_in
from flowshift.controller.report import (
    Report,
    functions_in,
    microseconds,
    moves_in,
    packet_counts_in,
    reflex_in,
    scheduling_in,
    smartnic_in,
)
from flowshift.controller.units import MICROSECOND, SECOND
from flowshift.v1.telemetry_pb2 import CoreLoad, Histogram, Telemetry
from flowshift.v1.worker_pb2 import Description

VERSION = 1


def build_status(address: str, worker: Description, since: Telemetry | None = None) -> Report:
    """Latencies are those after `since`, or else of the worker's whole life. The SLOs are judged
    after `since` too, or else over the last few seconds."""
    status = {
        "version": VERSION,
        "address": address,
        "release": worker.version,
        "controller": worker.controller or None,
    }
    if not worker.HasField("telemetry"):
        return {**status, "state": "unconfigured"}
    tick, totals = worker.telemetry, worker.telemetry.totals
    kept = KeptFile.parse(worker.settings)
    layout = layout_of(as_running(kept.config, tick)) if kept else Layout()
    return {
        **status,
        "state": Telemetry.State.Name(tick.state).removeprefix("STATE_").lower(),
        "revision": worker.revision,
        "uptime_s": tick.time_ns / SECOND,
        "packets": {
            **packet_counts_in(totals),
            "per_second": _per_second(sum(core.packets for core in tick.cores), tick),
        },
        "ports": ports_in(tick),
        "routing": routing_in(tick),
        "peer": peer_in(tick),
        "cluster": cluster_in(tick),
        "nats": nats_in(tick),
        "backends": backends_in(tick),
        "flows": {
            "now": sum(shard.flows for shard in tick.shards),
            "limit": kept.config.worker.max_flows if kept else None,
            "opened": totals.flows,
        },
        "reordered": totals.reordered,
        "input_reordered": totals.input_reordered,
        "moves": moves_in(totals),
        "smartnic": smartnic_in(totals),
        "scheduling": scheduling_in(totals, layout),
        "plan": {"settled": tick.settled, "reason": worker.plan_reason or None},
        "decisions": [
            {"time_s": each.time_ns / SECOND, "reason": each.reason} for each in worker.decisions
        ],
        "reflex": reflex_in(tick),
        "cores": _cores(tick, layout.width),
        "slos": _slos(kept, tick, since or worker.earlier) if kept else [],
        "classes": {
            "priority": _traffic_class(tick, since, priority=True),
            "regular": _traffic_class(tick, since, priority=False),
        },
        "functions": functions_in(totals),
        "warnings": list(tick.warnings),
    }


def _per_second(count: int, tick: Telemetry) -> int:
    return count * SECOND // tick.interval_ns if tick.interval_ns else 0


def _cores(tick: Telemetry, width: float) -> list[Report]:
    shards, plan = Counter(tick.plan.owners), tick.plan
    return [
        {
            "core": number,
            "role": CoreLoad.Role.Name(core.role).removeprefix("ROLE_").lower(),
            "busy": round(min(_per_second(core.busy_ns, tick) / SECOND / width, 1.0), 3),
            "packets_per_second": _per_second(core.packets, tick),
            "shards": shards[number],
            "offloads_to": plan.offloaders.get(number),
            "polled_by": core.polled_by if plan.HasField("reflex") else number,
        }
        for number, core in enumerate(tick.cores)
    ]


def _slos(kept: KeptFile, tick: Telemetry, since: Telemetry) -> list[Report]:
    return [
        {
            "chain": each.chain,
            "class": each.traffic_class,
            "statistic": each.slo.statistic,
            "bound_us": each.slo.latency_ns / MICROSECOND,
            "window_s": (tick.time_ns - since.time_ns) / SECOND,
            "packets": each.latency.packets,
            "lost": each.lost,
            "measured_us": round(each.measured_ns) / MICROSECOND,
            "met": each.is_met if each.latency.packets or each.lost else None,
        }
        for each in judge(policy_settings(kept.config, seed=0), tick.totals, since.totals)
    ]


def _traffic_class(tick: Telemetry, since: Telemetry | None, *, priority: bool) -> Report:
    def histograms(of: Telemetry | None) -> list[Histogram]:
        latencies = of.totals.latencies if of else ()
        return [each.histogram for each in latencies if each.priority == priority]

    latency = Distribution(histograms(tick), less=histograms(since))
    dropped = drops_in(each for each in tick.totals.latencies if each.priority == priority)
    return {"packets": latency.packets, "dropped": dropped, "latency_us": microseconds(latency)}
