"""The figures of a finished comparison."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from flowshift.controller.lab.results import Results
from flowshift.controller.scheduling.sweep import OVERLOAD
from flowshift.controller.units import MICROSECOND


@dataclass(frozen=True)
class Reading:
    #: The 99.9th percentile. It is infinite if more than the rest was lost, or nothing was sent.
    tail_ns: float
    mpps: float


@dataclass(frozen=True)
class Curves:
    #: By workload, design and load.
    readings: Mapping[str, Mapping[str, Mapping[int, Reading]]]

    @classmethod
    def of(cls, results: Results) -> Self:
        readings: dict[str, dict[str, dict[int, Reading]]] = {}
        for point in results.campaign.design.points:
            tail, loss, mpps = (
                results.estimate(point, metric)
                for metric in ("regular_p99.9_us", "loss_percent", "throughput_mpps")
            )
            tail_ns = tail.mean * MICROSECOND if tail and loss and loss.mean <= 0.1 else math.inf
            curve = readings.setdefault(point.sweep, {}).setdefault(point.series, {})
            curve[int(point.value)] = Reading(tail_ns, mpps.mean if mpps else 0)
        return cls(readings)

    def tail_ns(self, workload: str, design: str, load: int) -> float:
        return self.readings[workload][design][load].tail_ns

    def peak_mpps(self, workload: str, design: str) -> float:
        return self.readings[workload][design][OVERLOAD].mpps
