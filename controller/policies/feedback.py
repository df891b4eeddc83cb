"""Corrects the caps by measured latency, since queueing theory only estimates it."""

from typing import NamedTuple

from flowshift.controller.policies.base import PolicySettings
from flowshift.controller.policies.caps import MIN_CAP, Caps, limit_for
from flowshift.controller.policies.verdicts import judge
from flowshift.v1.telemetry_pb2 import Telemetry

# How far the caps may lie from the estimate, in cores, and the steps that take them there.
MOST_TIGHTENED = 0.4
MOST_RELAXED = 0.15
TIGHTENING = 0.05
RELAXING = 0.02
# One bad window may be the machine's fault. Caps that fell stay down for this many good ones.
MISSES_TO_TIGHTEN = 2
CAUTIOUS_WINDOWS = 30
# Caps rise past the estimate only with latency under this share of every SLO, on a busy core.
COMFORTABLE = 0.5
NEAR_THE_CAP = 0.7
# After a change, queues need this long to show what the new plan is worth.
SETTLING_NS = 300_000_000


class Reading(NamedTuple):
    share_of_slo: float
    text: str


class LatencyFeedback:
    """Judges windows of one long period, in which neither the plan nor the load changed."""

    def __init__(self, settings: PolicySettings) -> None:
        self._settings = settings
        self._trim = 0.0
        self._misses = 0
        self._caution = 0
        self._opens_ns = SETTLING_NS
        self._opening: Telemetry | None = None
        #: Why the caps fell at the latest tick, if they did.
        self.tightened_for: str | None = None
        #: An SLO that the latest window missed, although lower caps can do no more for it.
        self.unfixable_miss: str | None = None

    def disturb(self, now_ns: int) -> None:
        self._opening, self._opens_ns = None, now_ns + SETTLING_NS

    def correct(self, estimate: Caps, telemetry: Telemetry, hottest: float) -> Caps:
        """`hottest` is the highest utilisation of any core."""
        self.tightened_for = self.unfixable_miss = None
        if reading := self._close_window(telemetry):
            self._adjust(reading, estimate.working, hottest)
        limit = limit_for(self._settings)
        working, offloading, priority = (
            min(max(cap + self._trim, MIN_CAP), limit) for cap in estimate
        )
        return Caps(working, offloading, priority)

    def _adjust(self, reading: Reading, estimate: float, hottest: float) -> None:
        self._misses = self._misses + 1 if reading.share_of_slo > 1 else 0
        if self._misses >= MISSES_TO_TIGHTEN:
            self._tighten(reading, estimate, hottest)
        elif not self._misses:
            self._caution -= 1
            if self._caution <= 0:
                self._relax(reading, estimate, hottest)

    def _tighten(self, reading: Reading, estimate: float, hottest: float) -> None:
        self._caution = CAUTIOUS_WINDOWS
        lowest = max(-MOST_TIGHTENED, MIN_CAP - estimate)
        highest_felt = min(self._trim, hottest - estimate)
        if highest_felt > lowest:
            self._trim, self.tightened_for = max(highest_felt - TIGHTENING, lowest), reading.text
        else:
            self.unfixable_miss = reading.text

    def _relax(self, reading: Reading, estimate: float, hottest: float) -> None:
        is_proven = reading.share_of_slo < COMFORTABLE and hottest >= NEAR_THE_CAP * estimate
        most = min(MOST_RELAXED, limit_for(self._settings) - estimate) if is_proven else 0
        self._trim = max(self._trim, min(self._trim + RELAXING, most))

    def _close_window(self, telemetry: Telemetry) -> Reading | None:
        """The class that came nearest to its SLO, if a window ends with this tick."""
        # Without a rate of its own the input waits for the worker, and its latency means nothing.
        if telemetry.time_ns < self._opens_ns or not telemetry.latest_pps > 0:
            return None
        opening = self._opening = self._opening or telemetry
        if telemetry.time_ns - opening.time_ns < self._settings.long_ns:
            return None
        self._opening = telemetry
        verdicts = judge(self._settings, telemetry.totals, opening.totals)
        readings = (
            Reading(each.measured_ns / each.slo.latency_ns, str(each))
            for each in verdicts
            if each.has_enough_packets
        )
        return max(readings, default=None)
