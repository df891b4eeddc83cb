"""Statistics over the worker's latency histograms."""

import math
from collections import Counter
from collections.abc import Iterable
from fractions import Fraction

from flowshift.v1.telemetry_pb2 import Histogram


class Distribution:
    """The union of some histograms, less their earlier states. An empty one's statistics are 0."""

    def __init__(self, histograms: Iterable[Histogram], less: Iterable[Histogram] = ()) -> None:
        self._counts: Counter[int] = Counter()
        self._sum_ns = 0
        self.max_ns = 0
        for histogram in histograms:
            self._counts.update(dict(zip(histogram.bounds_ns, histogram.counts, strict=True)))
            self._sum_ns += histogram.sum_ns
            self.max_ns = max(self.max_ns, histogram.max_ns)
        for histogram in less:
            self._counts.subtract(dict(zip(histogram.bounds_ns, histogram.counts, strict=True)))
            self._sum_ns -= histogram.sum_ns
        self.packets = self._counts.total()

    @property
    def mean_ns(self) -> float:
        return self._sum_ns / self.packets if self.packets else 0.0

    def percentile_ns(self, percentile: float) -> int:
        """The top of the bucket that holds the percentile, so never an underestimate."""
        remaining = nearest_rank(percentile, self.packets)
        for bound_ns, count in sorted(self._counts.items()):
            remaining -= count
            if remaining <= 0:
                return min(bound_ns, self.max_ns)
        return 0


def nearest_rank(percentile: float, count: int) -> int:
    """Which of `count` sorted values is the percentile, counting from 1."""
    # In floating point, 99.9% of 1000 is a little more than 999.
    return math.ceil(Fraction(str(percentile)) * count / 100)
