"""What can be said of a stretch of a run, from the totals at its two ends."""

from dataclasses import dataclass
from typing import NamedTuple

from flowshift.controller.drops import lost_in
from flowshift.controller.latency import Distribution
from flowshift.controller.units import MICROSECOND
from flowshift.v1.telemetry_pb2 import Totals

#: A metric is left out where it has no value, as the latency of a class without packets.
Values = dict[str, float]

CLASSES = {"priority": True, "regular": False}
_PERCENTILES = (50, 99, 99.5, 99.9)


class Metric(NamedTuple):
    label: str
    #: It spans orders of magnitude, if it varies at all.
    is_wide: bool = False


METRICS = {
    "offered_mpps": Metric("Offered load (Mpps)"),
    "throughput_mpps": Metric("Throughput (Mpps)"),
    "throughput_gbps": Metric("Throughput (Gbps)"),
    "lossless_mpps": Metric("Highest acceptable rate (Mpps)"),
    "loss_percent": Metric("Loss (%)"),
    "cpu_ns_per_packet": Metric("CPU time per packet (ns)"),
    "cpu_mpps": Metric("Mpps per busy core"),
    "cores": Metric("Cores in use"),
    "shard_moves": Metric("Shard moves"),
    "other_moves": Metric("Moves of flows and ratios"),
    "offloaded_percent": Metric("Offloaded packets (%)"),
    "nic_percent": Metric("Forwarded by the NIC (%)"),
    **{f"{name}_loss_percent": Metric(f"{name.title()} loss (%)") for name in CLASSES},
    **{
        f"{name}_{statistic}_us": Metric(f"{name.title()} {statistic} (µs)", is_wide=True)
        for name in CLASSES
        for statistic in ("mean", *(f"p{each:g}" for each in _PERCENTILES))
    },
}


@dataclass(frozen=True)
class Moment:
    time_ns: int
    totals: Totals

    def latency(self, *, priority: bool, since: "Moment | None" = None) -> Distribution:
        later, earlier = (
            [each.histogram for each in totals.latencies if each.priority == priority]
            for totals in (self.totals, since.totals if since else Totals())
        )
        return Distribution(later, less=earlier)

    @property
    def lost(self) -> int:
        """For lack of room. What a function drops is its verdict, and no loss."""
        return lost_in(self.totals.dropped)


def between(start: Moment, end: Moment) -> Values:
    before, after = start.totals, end.totals
    microseconds = (end.time_ns - start.time_ns) / MICROSECOND
    offered, sent = after.packets_in - before.packets_in, after.packets_out - before.packets_out
    unread = after.dropped.get("rx_queue_full", 0) - before.dropped.get("rx_queue_full", 0)
    busy_ns = after.busy_ns - before.busy_ns
    quotients = {
        "offered_mpps": (offered, microseconds),
        "throughput_mpps": (sent, microseconds),
        "throughput_gbps": (8 * (after.bytes_out - before.bytes_out), 1000 * microseconds),
        "loss_percent": (100 * (end.lost - start.lost), offered),
        "cpu_ns_per_packet": (busy_ns, offered - unread),
        "cpu_mpps": (1000 * (offered - unread), busy_ns),
        "cores": (after.core_ns - before.core_ns, end.time_ns - start.time_ns),
        "offloaded_percent": (100 * (after.offloaded_packets - before.offloaded_packets), sent),
        "nic_percent": (100 * (after.nic.forwarded_packets - before.nic.forwarded_packets), sent),
    }
    values = {name: above / below for name, (above, below) in quotients.items() if below > 0}
    values["shard_moves"] = after.moves.shard - before.moves.shard
    values["other_moves"] = (
        after.moves.flow + after.moves.ratio - before.moves.flow - before.moves.ratio
    )
    for name, priority in CLASSES.items():
        latency = end.latency(priority=priority, since=start)
        if latency.packets > 0:
            values[f"{name}_mean_us"] = latency.mean_ns / MICROSECOND
            for each in _PERCENTILES:
                values[f"{name}_p{each:g}_us"] = latency.percentile_ns(each) / MICROSECOND
    return values
