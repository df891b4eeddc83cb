"""Reads a chain's steady-state cost from the ticks of a replay."""

from collections import Counter
from dataclasses import dataclass
from statistics import median

from flowshift.controller.journal import DecisionRecord
from flowshift.controller.units import MOST_LOOPS, SECOND
from flowshift.v1.telemetry_pb2 import Telemetry, Totals

#: The longest wait for the flows to open.
WARM_UP_NS = 3 * SECOND
# Packets finish in batches, so a costly chain needs a longer window.
_FEWEST_PACKETS = 200
# Of the packets that open the flows. Drawn at random, so many more reach 95% of them.
_SETTLING_FACTOR = 4


@dataclass(frozen=True)
class Reading:
    service_ns: float
    service_cv2: float
    #: Open at the end.
    flows: int
    #: The mean wire length of the packets sent; 0 if none was.
    size: float
    priority_share: float
    heaviest_flow: float
    heaviest_is_priority: bool
    #: The share of the packets, by reason.
    dropped: dict[str, float]
    #: Packets sent, by chain.
    chains: dict[str, int]
    #: False if the warm-up ended while flows were still opening.
    warm: bool

    @property
    def dropped_share(self) -> float:
        return sum(self.dropped.values())

    def describe_drops(self) -> str:
        reasons = sorted(self.dropped, key=self.dropped.__getitem__, reverse=True)
        return f"{self.dropped_share:.0%} were dropped ({', '.join(reasons)})"


class Meter:
    """An observer that waits for the flows to open, and then watches for `window_ns`.

    They are open after `warm_up_packets`, or without that number, after one pass over the traces.
    A flow gets its cached action from a later packet, so the meter lets some more go by.
    """

    def __init__(self, window_ns: int, warm_up_packets: int | None = None) -> None:
        self._window_ns = window_ns
        self._warm_up_packets = warm_up_packets
        self._warm = False
        #: The tick that ended the warm-up, and those since.
        self._ticks: list[Telemetry] = []
        self.warnings: list[str] = []

    def ticked(self, telemetry: Telemetry) -> None:
        if telemetry.state != Telemetry.STATE_RUNNING or self.has_enough():
            return
        passes = self._passes(telemetry)
        if not self._ticks:
            self._warm = passes >= 1
        if self._ticks or passes >= _SETTLING_FACTOR or telemetry.time_ns >= WARM_UP_NS:
            self._ticks.append(telemetry)

    def decided(self, decision: DecisionRecord) -> None:
        """One core leaves nothing to decide."""

    def warned(self, message: str) -> None:
        self.warnings.append(message)

    def has_enough(self) -> bool:
        if not self._ticks:
            return False
        first, last = self._ticks[0], self._ticks[-1]
        elapsed_ns = last.time_ns - first.time_ns
        packets = _finished(last.totals) - _finished(first.totals)
        return elapsed_ns >= (self._window_ns if packets >= _FEWEST_PACKETS else WARM_UP_NS)

    def reading(self) -> Reading | None:
        """None if no packet finished after the warm-up."""
        if not self._ticks:
            return None
        first, last, window = self._ticks[0].totals, self._ticks[-1].totals, self._ticks[1:]
        packets, busy_ns = _finished(last) - _finished(first), last.busy_ns - first.busy_ns
        if packets <= 0 or busy_ns <= 0:
            return None

        shards = [shard for tick in window for shard in tick.shards]
        cycles = sum(shard.cycles for shard in shards) or 1
        heavy = Counter[tuple[int, bool]]()
        for tick in window:
            heavy.update({(flow.id, flow.priority): flow.cycles for flow in tick.heavy_flows})
        (_, is_priority), heaviest = max(
            heavy.items(), key=lambda entry: entry[1], default=((0, False), 0)
        )
        chains = Counter[str]()
        for latency in last.latencies:
            chains[latency.chain] += sum(latency.histogram.counts)
        return Reading(
            service_ns=busy_ns / packets,
            # One preempted packet can multiply a tick's variance.
            service_cv2=median([t.service_cv2 for t in window if t.service_mean_ns] or [1.0]),
            flows=sum(shard.flows for shard in window[-1].shards),
            size=last.bytes_out / max(last.packets_out, 1),
            priority_share=min(sum(shard.priority_cycles for shard in shards) / cycles, 1),
            heaviest_flow=min(heaviest / cycles, 1),
            heaviest_is_priority=is_priority,
            dropped={
                reason: (count - first.dropped.get(reason, 0)) / packets
                for reason, count in last.dropped.items()
                if count > first.dropped.get(reason, 0)
            },
            chains={name: count for name, count in chains.items() if name and count},
            warm=self._warm,
        )

    def _passes(self, telemetry: Telemetry) -> float:
        """How many times as many packets have finished as it takes to open the flows."""
        if self._warm_up_packets is None:
            return telemetry.progress * MOST_LOOPS
        return _finished(telemetry.totals) / self._warm_up_packets


def _finished(totals: Totals) -> int:
    return totals.packets_out + sum(totals.dropped.values())
