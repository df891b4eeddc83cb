"""A baseline: the controller of Dyssect (Carvalho et al., doi:10.1109/TNET.2023.3282562)."""

from dataclasses import replace

from flowshift import solver
from flowshift.controller.policies.base import Decision, PolicySettings, Slo, deal_shards
from flowshift.controller.policies.caps import FILL, LIMIT_WITHOUT_SLO, CapEstimator
from flowshift.controller.policies.demand import Demand
from flowshift.controller.policies.forecast import Forecast
from flowshift.controller.policies.placement import Placement
from flowshift.controller.policies.planning import PlanningPolicy
from flowshift.controller.policies.reasons import describe_change
from flowshift.controller.policies.translation import Translation
from flowshift.v1.plan_pb2 import Plan
from flowshift.v1.telemetry_pb2 import Telemetry


class DyssectPolicy(PlanningPolicy):
    """Each long period picks the fewest cores. Between, the fewest moves restore the SLOs.

    As published, an offloading core serves at least two working cores, every SLO bounds the mean,
    and there is no feedback, pinning or priority inside a core. Where the paper is silent it gets
    what `slo` has: smoothed loads, a margin for noise, few moves, and a plan for overload.
    """

    allows_in_core_priority = False

    def __init__(self, settings: PolicySettings) -> None:
        super().__init__(settings)
        self._published = published = replace(
            settings,
            min_fan_in=2,
            in_core_priority=False,
            max_utilisation=settings.max_utilisation or LIMIT_WITHOUT_SLO,
            priority_slo=_tightest_as_mean(settings.slos(priority=True)),
            regular_slo=_tightest_as_mean(settings.slos(priority=False)),
            chain_slos={},
        )
        self._long_caps = CapEstimator(published)
        self._short_caps = CapEstimator(replace(published, max_utilisation=1))
        self._forecast = Forecast(settings)
        self._next_long_ns = settings.long_ns

    def initial_plan(self) -> Plan:
        return deal_shards(self.settings.shards, self.settings.cores)

    def answer(self, telemetry: Telemetry, placement: Placement, tick: Demand) -> Decision | None:
        demand = self._forecast.update(telemetry, tick, placement)
        long_caps, short_caps = (
            self._long_caps.update(telemetry),
            self._short_caps.update(telemetry),
        )
        is_long = telemetry.time_ns >= self._next_long_ns
        caps = long_caps if is_long else short_caps
        strain = placement.pressure(demand, caps, self.settings.cores).max()
        if not is_long and strain <= 1:
            return None
        translation = Translation(
            placement, demand, caps.scaled(FILL), self._published, as_published=True
        )
        new: Placement | None
        if is_long:
            self._next_long_ns = telemetry.time_ns + self.settings.long_ns
            new = self.solve(solver.solve_long, translation) or self.solve_overload(translation)
        else:
            new = self.solve(solver.solve_short, translation)
        if new is None:
            return None
        relieves = (
            strain > 1 and new.pressure(demand, caps, self.settings.cores).max() < FILL * strain
        )
        if not relieves and new.cores >= placement.cores:
            return None
        because = (
            f"The {'long' if is_long else 'short'} model places {demand.total:.2f} cores of load"
        )
        return Decision(new.to_plan(), f"{because}: {describe_change(placement, new)}.")


def _tightest_as_mean(slos: list[Slo]) -> Slo | None:
    return Slo(min(slo.latency_ns for slo in slos)) if slos else None
