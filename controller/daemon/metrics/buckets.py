"""The worker's fine histograms, on the few buckets that Prometheus stores."""

from bisect import bisect_right
from itertools import accumulate

from flowshift.controller.units import MICROSECOND, SECOND
from flowshift.v1.telemetry_pb2 import Histogram

_BOUNDS_US = (10, 25, 50, 100, 250, 500, 1000, 2500, 10_000, 100_000)
#: By the text of the label `le`.
BOUNDS_NS = {f"{us * MICROSECOND / SECOND:g}": us * MICROSECOND for us in _BOUNDS_US}


class Cumulative:
    def __init__(self, histogram: Histogram) -> None:
        self._bounds_ns = histogram.bounds_ns
        self._running = [0, *accumulate(histogram.counts[:])]
        self.count = self._running[-1]
        self.sum_seconds = histogram.sum_ns / SECOND

    def within(self, bound_ns: int) -> int:
        """A bucket that straddles the bound is beyond it, so no latency is underestimated.

        The histogram's maximum could clear such a bucket, but only until one packet is later.
        The whole bucket would then turn late at once, and this count would fall.
        """
        return self._running[bisect_right(self._bounds_ns, bound_ns)]
