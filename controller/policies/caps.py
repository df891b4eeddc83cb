"""The utilisation caps that the SLOs allow, given what a packet costs."""

import math
from collections import deque
from collections.abc import Iterable
from statistics import median
from typing import NamedTuple

from flowshift.controller.policies.base import PolicySettings, Slo
from flowshift.solver import utilisation_cap
from flowshift.v1.telemetry_pb2 import Telemetry

# Allowances for the delays that do not depend on load.
BATCHING_NS = 2_000
RING_HOP_NS = 1_000
#: The longest that a core keeps to regular packets before it looks for priority ones.
QUANTUM_NS = 10_000

# The default limits. Only an SLO on regular traffic shows when a core is too full.
LIMIT_WITH_SLO = 0.99
LIMIT_WITHOUT_SLO = 0.85
# An SLO that no utilisation meets must still leave something to plan with.
MIN_CAP = 0.1
#: Plans fill a core to at most this share of its cap, and stand until the cap itself is passed.
FILL = 0.95
# One preempted packet can multiply a tick's variance, so take the median of several ticks.
SERVICE_TICKS = 15
# A tick also stands for steady ones that were not reported, but alone it never decides the median.
MOST_WEIGHT = 4


class Service(NamedTuple):
    """A packet's mean time on a core, and the squared coefficients of variation."""

    mean_ns: float
    cv2: float = 1.0
    arrival_cv2: float = 1.0
    #: Under Metronome: a packet's mean wait for a thread to come back to a core.
    absence_ns: float = 0.0


class Caps(NamedTuple):
    working: float
    offloading: float
    #: For the part of a working core's load that is served first.
    priority: float

    def scaled(self, factor: float) -> "Caps":
        return Caps(*(cap * factor for cap in self))


def limit_for(settings: PolicySettings) -> float:
    default = LIMIT_WITH_SLO if settings.slos(priority=False) else LIMIT_WITHOUT_SLO
    return settings.max_utilisation or default


def caps_for(settings: PolicySettings, service: Service, servers: float = 1) -> Caps:
    """By queueing theory alone. A cap is 0 where even an idle core would miss an SLO."""

    limit = limit_for(settings)

    def cap(slos: Iterable[Slo], delay_ns: float) -> float:
        lowest = limit
        for slo in slos:
            own = utilisation_cap(
                wait=slo.latency_ns - service.mean_ns - service.absence_ns - delay_ns,
                service=service.mean_ns,
                service_cv2=service.cv2,
                arrival_cv2=service.arrival_cv2,
                percentile=slo.percentile,
                servers=servers,
            )
            lowest = min(lowest, own)
        return lowest

    priority, regular = settings.slos(priority=True), settings.slos(priority=False)
    kept_ns = BATCHING_NS + settings.reframing_ns
    # Under Metronome, an offloaded packet also waits for the second core's thread to return.
    hop_ns = RING_HOP_NS + service.absence_ns
    working, offloading = cap(regular, kept_ns), cap(regular, kept_ns + hop_ns)
    if settings.in_core_priority:
        # Priority packets queue only behind each other, and the regular work in progress.
        in_progress_ns = max(service.mean_ns, QUANTUM_NS)
        return Caps(working, offloading, min(working, cap(priority, BATCHING_NS + in_progress_ns)))
    working = min(working, cap(priority, BATCHING_NS))
    return Caps(working, offloading, working)


class CapEstimator:
    """The caps for the service time and variation that the worker measures."""

    def __init__(self, settings: PolicySettings, *, allows_for_bursts: bool = True) -> None:
        self._settings = settings
        self._allows_for_bursts = allows_for_bursts
        self._tick = 0
        self._services: deque[Service] = deque(maxlen=SERVICE_TICKS)
        #: The typical one behind the latest caps. Its mean is 0 before any packet.
        self.service = Service(0)

    def update(self, telemetry: Telemetry) -> Caps:
        ticks, self._tick = max(telemetry.tick - (self._tick or telemetry.tick), 1), telemetry.tick
        is_known = self._allows_for_bursts and telemetry.HasField("arrival_cv2")
        measured = telemetry.arrival_cv2 if is_known else 1.0
        # However even the whole stream is, the hash deals it to cores at random.
        arrival_cv2 = max(measured, 1 - 1 / self._settings.cores)
        absence_ns = telemetry.scheduling.residual_vacation_ns
        service = Service(telemetry.service_mean_ns, telemetry.service_cv2, arrival_cv2, absence_ns)
        if service.mean_ns > 0 and min(service) >= 0 and math.isfinite(sum(service)):
            self._services += [service] * min(ticks, MOST_WEIGHT)
        if not self._services:
            return Caps(*[limit_for(self._settings)] * 3)
        typical = Service(*map(median, zip(*self._services, strict=True)))
        self.service = typical
        floor = min(MIN_CAP, limit_for(self._settings))
        caps = caps_for(self._settings, typical, self._settings.layout.width)
        return Caps(*(max(cap, floor) for cap in caps))
