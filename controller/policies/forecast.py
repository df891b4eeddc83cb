"""Tells a change in the traffic from noise, and averages the noise away."""

import math

import numpy as np

from flowshift.controller.policies.base import PolicySettings
from flowshift.controller.policies.demand import LISTED_FLOWS, Demand
from flowshift.controller.policies.placement import Placement
from flowshift.v1.telemetry_pb2 import Telemetry

# A change by this share of the total load, or a rise by this factor on one core, is no noise.
LEAST_STEP = 0.04
CORE_SURGE = 1.25
# Nor is one by this many standard deviations, if that is more.
SIGMAS = 4
# Of a core's load from tick to tick, as a share of it: assumed at first, and then measured.
FIRST_NOISE = 0.04
NOISE_MEMORY_TICKS = 10
# Lighter cores are noisier, and do not matter.
BUSY = 0.5
MOST_CORRECTION = 1.15
# In cores. A flow of this weight is sampled many times in the shortest tick.
NOTICEABLE_FLOW = 0.05


class Forecast:
    """Averages the load's *level* and its *shape* apart.

    A step in the rate restarts the level alone. So the plan for a surge can be made from a few
    milliseconds of it, with a shape that is known far better than those could tell.
    """

    def __init__(self, settings: PolicySettings) -> None:
        self._settings = settings
        self._shape: Demand | None = None
        self._shape_weight = 0.0
        self._level = 0.0
        self._level_weight = 0.0
        self._is_skewed = False
        self._calm_service_ns = 0.0
        self._variance = FIRST_NOISE**2
        #: The latest tick's total load.
        self.latest = 0.0
        #: The packets that arrived in the latest tick.
        self.packets = 0
        #: The latest tick was a change.
        self.has_changed = False

    @property
    def noise(self) -> float:
        return math.sqrt(self._variance)

    @property
    def level(self) -> float:
        return self._level

    def update(self, telemetry: Telemetry, tick: Demand, placement: Placement) -> Demand:
        interval_ns = telemetry.interval_ns
        decay = math.exp(-2 * interval_ns / self._settings.long_ns)
        packets = sum([shard.packets for shard in telemetry.shards[:]])
        self.packets = packets
        self.latest = tick.total * _surge(telemetry, packets) * self._batching_correction(telemetry)

        chance = max(self.noise, 1 / math.sqrt(packets) if packets else 0)
        step = max(LEAST_STEP, SIGMAS * chance)
        self.has_changed = abs(self.latest - self._level) > step * self._level
        self._level_weight = (0 if self.has_changed else self._level_weight * decay) + interval_ns
        self._level += (self.latest - self._level) * interval_ns / self._level_weight

        work = tick.total * interval_ns
        self._shape_weight = self._shape_weight * decay + work
        if tick.total == 0:
            return tick
        shape = tick.scaled(1 / tick.total)
        known = self._shape
        # Arrivals give the shards' loads, but flows are sampled as they run, which a backlog skews.
        was_skewed, self._is_skewed = self._is_skewed, telemetry.congested or not telemetry.settled
        if known and (len(known.loads) != len(shape.loads) or self._has_other_flows(known, tick)):
            known = None
        trusted, seen = shape, tick
        if known and (was_skewed or self._is_skewed):
            trusted = known.stretched_to(shape.loads)
            seen = trusted.scaled(tick.total)
        if known and self._fits(known, seen, placement, interval_ns):
            self._shape = known.blended(trusted, work / self._shape_weight)
        else:
            self._shape, self._shape_weight, self.has_changed = shape, work, True
            self._level, self._level_weight = self.latest, interval_ns
        return self._shape.scaled(self._level)

    def _has_other_flows(self, shape: Demand, tick: Demand) -> bool:
        """A heavy flow has ended or begun, which averaging would take half a second to show."""
        total = tick.total
        known = {flow for flow, share in shape.flows.items() if share * total > NOTICEABLE_FLOW}
        seen = {flow for flow, load in tick.flows.items() if load > NOTICEABLE_FLOW}
        # A tick lists only the heaviest flows, so among many alike some come and go by chance.
        if len(seen) > len(tick.flows) / 2 and len(tick.flows) >= LISTED_FLOWS:
            return False
        return not (known <= tick.flows.keys() and seen <= shape.flows.keys())

    def _batching_correction(self, telemetry: Telemetry) -> float:
        """Corrects the load of a congested core, whose larger batches make packets seem cheap."""
        service_ns = telemetry.service_mean_ns
        if not 0 < service_ns < math.inf:
            return 1.0
        if not telemetry.congested:
            self._calm_service_ns = service_ns
        return min(max(self._calm_service_ns / service_ns, 1), MOST_CORRECTION)

    def _fits(self, shape: Demand, tick: Demand, placement: Placement, interval_ns: int) -> bool:
        """Whether the tick is the known shape and noise. If so, it measures that noise."""
        cores = self._settings.cores
        seen = placement.utilisation(tick, cores)
        expected = placement.utilisation(shape, cores)
        if (seen > CORE_SURGE * np.maximum(expected * tick.total, BUSY)).any():
            return False
        expected *= self._level
        busy = expected > BUSY
        if busy.any() and not self.has_changed and interval_ns >= self._settings.short_ns:
            errors = seen[busy] / expected[busy] - 1
            variance = float(errors @ errors) / len(errors)
            self._variance += (variance - self._variance) / NOISE_MEMORY_TICKS
        return True


def _surge(telemetry: Telemetry, packets: int) -> float:
    """A tick that congestion cut short holds only the start of the surge that caused it."""
    if not (telemetry.congested and packets and math.isfinite(telemetry.latest_pps)):
        return 1.0
    factor = telemetry.latest_pps * telemetry.interval_ns / 1e9 / packets
    return factor if factor > CORE_SURGE else 1.0
