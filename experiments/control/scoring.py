"""Judges a run under a load that changes in steps."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from flowshift.controller.latency import Distribution
from flowshift.controller.units import MILLISECOND, SECOND
from flowshift.experiments.control.harness import Recording
from flowshift.v1.telemetry_pb2 import Totals

#: By whether the class has priority. Both are on the 99th percentile.
SLOS_NS = {True: 200_000, False: 2_000_000}
#: Windows leave this out after each step.
GRACE_NS = 300 * MILLISECOND
#: A move this long after a step is one that steady load caused.
SETTLING_NS = 3 * SECOND


@dataclass(frozen=True)
class Score:
    priority_p995_us: float
    core_seconds: float
    shard_moves: int
    other_moves: int
    dropped_share: float
    windows: int
    windows_met: int
    moves_when_settled: int
    #: For each step, how long it was until the end of the last tick that missed an SLO.
    recovery_ms: tuple[float, ...]


def meets_slos(before: Totals, after: Totals) -> bool:
    """Any drop is a miss."""
    if sum(after.dropped.values()) > sum(before.dropped.values()):
        return False
    for priority, slo_ns in SLOS_NS.items():
        earlier, later = (
            [each.histogram for each in totals.latencies if each.priority == priority]
            for totals in (before, after)
        )
        if Distribution(later, less=earlier).percentile_ns(99) > slo_ns:
            return False
    return True


def score(recording: Recording, steps: int, step_ns: int) -> Score:
    report, starts = recording.report, range(0, steps * step_ns, step_ns)
    windows = [met for start in starts for met in _windows(recording, start, start + step_ns)]
    settled = sum(
        _moves(recording.at(start + step_ns)[1]) - _moves(recording.at(start + SETTLING_NS)[1])
        for start in starts
        if step_ns > SETTLING_NS
    )
    return Score(
        priority_p995_us=report["classes"]["priority"]["latency_us"]["p99.5"],
        core_seconds=recording.ticks[-1][1].core_ns / SECOND,
        shard_moves=report["moves"]["shard"],
        other_moves=report["moves"]["ratio"] + report["moves"]["flow"],
        dropped_share=1 - report["packets"]["out"] / report["packets"]["in"],
        windows=len(windows),
        windows_met=sum(windows),
        moves_when_settled=settled,
        recovery_ms=tuple(_recovery_ms(recording, start, start + step_ns) for start in starts),
    )


def _windows(recording: Recording, start_ns: int, end_ns: int) -> Iterator[bool]:
    """Edges fall back to the tick before, so never is more than the grace left out."""
    edges = [start_ns + GRACE_NS, *range(start_ns + SECOND, end_ns + 1, SECOND)]
    for (_, before), (_, after) in pairwise(map(recording.at, edges)):
        yield meets_slos(before, after)


def _recovery_ms(recording: Recording, start_ns: int, end_ns: int) -> float:
    """Over the first second; later misses show in the windows."""
    until_ns = min(start_ns + SECOND, end_ns)
    missed = (
        time_ns
        for (_, before), (time_ns, after) in pairwise(recording.ticks)
        if start_ns < time_ns <= until_ns and not meets_slos(before, after)
    )
    return (max(missed, default=start_ns) - start_ns) / MILLISECOND


def _moves(totals: Totals) -> int:
    return totals.moves.shard + totals.moves.ratio + totals.moves.flow
