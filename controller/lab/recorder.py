"""Watches one run, in memory that does not grow with its length."""

from itertools import pairwise

from flowshift.controller.journal import DecisionRecord
from flowshift.controller.lab.metrics import Moment, Values, between
from flowshift.controller.lab.schema import WarmUp
from flowshift.controller.units import SECOND
from flowshift.v1.telemetry_pb2 import Telemetry, Totals

_MOST_MOMENTS = 256


def _add_unread_counts(totals: Totals) -> None:
    """A SmartNIC's counters are read late, but the simulator times each of its packets at once."""
    unread = sum(sum(each.histogram.counts) for each in totals.latencies) - totals.packets_out
    totals.bytes_out += unread * totals.bytes_out // max(totals.packets_out, 1)
    totals.packets_in += unread
    totals.packets_out += unread
    totals.nic.forwarded_packets += unread


class Recorder:
    def __init__(
        self, warm_up: WarmUp, packets: int | None = None, end_ns: int | None = None
    ) -> None:
        """`packets` is the length of a run whose input has no end."""
        self._warm_up, self._packets, self._end_ns = warm_up, packets, end_ns
        self._spacing_ns = 1
        #: From the end of the warm-up on.
        self._moments: list[Moment] = []
        self.last = Moment(0, Totals())

    def ticked(self, telemetry: Telemetry) -> None:
        if self._end_ns and telemetry.time_ns > self._end_ns:
            return
        totals = Totals()
        totals.CopyFrom(telemetry.totals)  # A part of a message would keep all of it alive.
        if totals.nic.moves_to_nic:
            _add_unread_counts(totals)
        self.last = Moment(telemetry.time_ns, totals)
        if not self._moments:
            done = totals.packets_in / self._packets if self._packets else telemetry.progress
            if telemetry.time_ns >= self._warm_up.duration_ns and done >= self._warm_up.share:
                self._moments.append(self.last)
        elif telemetry.time_ns - self._moments[-1].time_ns >= self._spacing_ns:
            self._moments.append(self.last)
        if len(self._moments) > _MOST_MOMENTS:
            self._moments = self._moments[::2]
            span_ns = self._moments[-1].time_ns - self._moments[0].time_ns
            self._spacing_ns = span_ns // len(self._moments)

    def decided(self, decision: DecisionRecord) -> None: ...

    def warned(self, message: str) -> None: ...

    def values(self) -> Values | None:
        """None if the run ended with its warm-up."""
        if not self._moments or self._moments[0].time_ns == self.last.time_ns:
            return None
        return between(self._moments[0], self.last)

    def timeline(self) -> list[Values]:
        """Each entry covers the time since the one before."""
        return [
            {"time_s": (end.time_ns - self._moments[0].time_ns) / SECOND, **between(start, end)}
            for start, end in pairwise(self._moments)
        ]
