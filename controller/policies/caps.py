"""The utilisation caps that the SLOs and the measured service time allow."""

import math
from collections import deque
from statistics import median
from typing import NamedTuple

from flowshift.controller.policies.base import PolicySettings, Slo
from flowshift.solver import utilisation_cap
from flowshift.v1.telemetry_pb2 import Telemetry

# Allowances for the delays that do not depend on load.
BATCHING_NS = 2_000
RING_HOP_NS = 1_000
# An SLO that no utilisation meets must still leave something to plan with.
MIN_CAP = 0.1
# One preempted packet can multiply a tick's variance, so take the median of several ticks.
SERVICE_TICKS = 15


class Caps(NamedTuple):
    working: float
    offloading: float

    def scaled(self, factor: float) -> "Caps":
        return Caps(self.working * factor, self.offloading * factor)


class CapEstimator:
    def __init__(self, settings: PolicySettings) -> None:
        self._settings = settings
        self._means_ns: deque[float] = deque(maxlen=SERVICE_TICKS)
        self._cv2s: deque[float] = deque(maxlen=SERVICE_TICKS)

    def update(self, telemetry: Telemetry) -> Caps:
        if 0 < telemetry.service_mean_ns < math.inf and 0 <= telemetry.service_cv2 < math.inf:
            self._means_ns.append(telemetry.service_mean_ns)
            self._cv2s.append(telemetry.service_cv2)
        priority, regular = self._settings.priority_slo, self._settings.regular_slo
        # Working cores serve both classes; offloading cores only the regular one, a hop later.
        return Caps(
            working=min(self._cap(priority, BATCHING_NS), self._cap(regular, BATCHING_NS)),
            offloading=self._cap(regular, BATCHING_NS + RING_HOP_NS),
        )

    def _cap(self, slo: Slo | None, delay_ns: int) -> float:
        if slo is None or not self._means_ns:
            return self._settings.max_utilisation
        service_ns = median(self._means_ns)
        cap = utilisation_cap(
            wait=slo.latency_ns - service_ns - delay_ns,
            service=service_ns,
            service_cv2=median(self._cv2s),
            percentile=slo.percentile,
        )
        return min(max(cap, MIN_CAP), self._settings.max_utilisation)
