"""Whether each SLO held between two ticks."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from flowshift.controller.drops import UNCLASSIFIED, lost_in
from flowshift.controller.latency import Distribution
from flowshift.controller.messages import counted
from flowshift.controller.policies.base import PolicySettings, Slo
from flowshift.controller.units import format_duration
from flowshift.v1.telemetry_pb2 import Latency, Telemetry, Totals

# A percentile is believed once this many packets lie beyond it.
TAIL_PACKETS = 10


@dataclass(frozen=True)
class Verdict:
    """On one class of one chain."""

    chain: str
    priority: bool
    slo: Slo
    latency: Distribution
    #: Packets dropped for lack of room, with the class's likely share of those that a port missed.
    lost: int
    is_met: bool

    @property
    def traffic_class(self) -> str:
        return "priority" if self.priority else "regular"

    @property
    def measured_ns(self) -> float:
        """The SLO's statistic, over the packets that were forwarded."""
        percentile = self.slo.percentile
        return self.latency.percentile_ns(percentile) if percentile else self.latency.mean_ns

    @property
    def has_enough_packets(self) -> bool:
        tail = 1 - (self.slo.percentile or 90) / 100
        return (self.latency.packets + self.lost) * tail >= TAIL_PACKETS

    def __str__(self) -> str:
        lost = f", and it lost {counted(self.lost, 'packet')}" if self.lost else ""
        return (
            f"{self.traffic_class} traffic of {self.chain} {'met' if self.is_met else 'missed'} "
            f"its SLO ({self.slo}): its {self.slo.statistic} was "
            f"{format_duration(self.measured_ns)}{lost}"
        )


def judge(settings: PolicySettings, totals: Totals, since: Totals) -> list[Verdict]:
    verdicts = (_judge_class(settings, each, totals, since) for each in totals.latencies)
    return [verdict for verdict in verdicts if verdict]


def _judge_class(
    settings: PolicySettings, now: Latency, totals: Totals, since: Totals
) -> Verdict | None:
    slo = settings.slo_of(now.chain, priority=now.priority)
    if not (now.chain and slo):
        return None
    same = (e for e in since.latencies if (e.chain, e.priority) == (now.chain, now.priority))
    earlier = next(same, Latency())
    latency = Distribution([now.histogram], less=[earlier.histogram])
    lost = lost_in(now.dropped) - lost_in(earlier.dropped) if now.dropped else 0
    unclassified = share_lost_unclassified(totals, since, priority=now.priority)
    is_met = meets(slo, latency, lost, unclassified)
    if 0 < unclassified < 1:
        lost += math.ceil(latency.packets * unclassified / (1 - unclassified))
    return Verdict(now.chain, now.priority, slo, latency, lost, is_met)


def meets(slo: Slo, latency: Distribution, lost: int, share_unclassified: float) -> bool:
    """A packet that was lost for lack of room counts as infinitely late."""
    kept = latency.packets / (latency.packets + lost) if lost else 1.0
    kept *= 1 - share_unclassified
    if slo.percentile is None:
        return kept == 1 and latency.mean_ns <= slo.latency_ns
    if slo.percentile > 100 * kept:
        return False
    return latency.percentile_ns(slo.percentile / kept) <= slo.latency_ns


def share_lost_unclassified(totals: Totals, since: Totals, *, priority: bool) -> float:
    """The class of what a live port never received is mostly unknown, so all classes share it."""

    def lost_by(tick: Totals) -> int:
        lost = 0
        for reason in UNCLASSIFIED:
            if dropped := tick.dropped.get(reason, 0):
                lost += dropped - sum(each.dropped.get(reason, 0) for each in tick.latencies)
        return lost - tick.missed_regular * priority

    lost = lost_by(totals) - lost_by(since)
    return lost / max(totals.packets_in - since.packets_in, lost) if lost > 0 else 0.0


def drops_in(parts: Iterable[Latency]) -> dict[str, int]:
    dropped = Counter[str]()
    for each in parts:
        dropped.update(dict(each.dropped))
    return dict(sorted(dropped.items()))


class SloWatch:
    """Judges each SLO each long period, or as soon after as its class has had enough packets."""

    def __init__(self) -> None:
        self._opening: Telemetry | None = None
        #: By chain and class: where the window of a class with few packets began.
        self._earlier: dict[tuple[str, bool], Totals] = {}
        self._missed: set[tuple[str, bool]] = set()

    def close_window(self, settings: PolicySettings, tick: Telemetry) -> Sequence[Verdict]:
        """Empty unless a period ends with this tick."""
        opening = self._opening
        if not opening or opening.revision != tick.revision or opening.time_ns > tick.time_ns:
            self._opening = opening = tick
            self._earlier.clear()
        if tick.time_ns - opening.time_ns < settings.long_ns:
            return ()
        self._opening = tick
        verdicts = []
        for each in tick.totals.latencies:
            since = self._earlier.pop((each.chain, each.priority), opening.totals)
            verdict = _judge_class(settings, each, tick.totals, since)
            if verdict and verdict.has_enough_packets:
                verdicts.append(verdict)
            elif verdict:
                self._earlier[each.chain, each.priority] = since
        return verdicts

    def changes(self, settings: PolicySettings, tick: Telemetry) -> list[Verdict]:
        """The SLOs that have begun to be missed, and those that are met again."""
        changed = [
            verdict
            for verdict in self.close_window(settings, tick)
            if verdict.is_met == ((verdict.chain, verdict.priority) in self._missed)
        ]
        self._missed ^= {(verdict.chain, verdict.priority) for verdict in changed}
        return changed
