"""Spreads the load evenly over all cores, for throughput."""

import numpy as np

from flowshift import solver
from flowshift.controller.policies.base import Decision, PolicySettings, deal_shards
from flowshift.controller.policies.demand import Demand
from flowshift.controller.policies.forecast import Forecast
from flowshift.controller.policies.placement import Placement
from flowshift.controller.policies.planning import PlanningPolicy
from flowshift.controller.policies.reasons import describe_change
from flowshift.controller.policies.translation import Items, large_flows_in
from flowshift.v1.plan_pb2 import Plan
from flowshift.v1.telemetry_pb2 import Telemetry

# In squared cores: a move pays if it evens out two cores that are 0.7% off the mean.
MOVE_COST = 1e-4
# The hottest core sets the throughput, so a plan must cool it by this much.
LEAST_GAIN = 0.003
# Behind long queues a move holds packets for as long as those take to drain, and loses some.
CONGESTED_MOVE_COST = 2e-3
CONGESTED_LEAST_GAIN = 0.03
# The held packets then come in bursts, which look like load for about this many such drains.
SETTLING_DRAINS = 3


class BalancePolicy(PlanningPolicy):
    """Moves shards, receive queues and single heavy flows. It knows no SLO."""

    def __init__(self, settings: PolicySettings) -> None:
        super().__init__(settings)
        self._forecast = Forecast(settings)
        #: When the last move behind long queues began, until it has ended.
        self._moving_since_ns: int | None = None
        self._settled_at_ns = 0

    def initial_plan(self) -> Plan:
        return deal_shards(self.settings.shards, self.settings.cores)

    def answer(self, telemetry: Telemetry, placement: Placement, tick: Demand) -> Decision | None:
        if self._is_disturbed(telemetry):
            return None
        cores = self.settings.cores
        demand = self._forecast.update(telemetry, tick, placement)
        move_cost, least_gain = MOVE_COST, LEAST_GAIN
        if telemetry.congested:
            move_cost, least_gain = CONGESTED_MOVE_COST, CONGESTED_LEAST_GAIN
        mean = demand.total / cores
        large = large_flows_in(demand, placement, mean)
        items = Items(placement, demand, large)
        # A ring costs the core that runs a pinned flow about what the lookup would.
        items.loads[len(demand.loads) :] /= demand.movable_share or 1
        balance = solver.solve_balance(
            items.loads.tolist(), items.owners, cores, move_cost, self.backend, self.budget
        )
        self.record_solve(balance.seconds)
        new = items.placement(balance.owners, [0] * len(balance.owners), {})
        before, after = (np.bincount(o, items.loads, cores) for o in (items.owners, balance.owners))
        if before.max() - after.max() < least_gain:
            return None
        if telemetry.congested:
            self._moving_since_ns = telemetry.time_ns
        because = (
            f"Core {before.argmax()} has a load of {before.max():.0%}, while the mean is {mean:.0%}"
        )
        return Decision(new.to_plan(), f"{because}: {describe_change(placement, new)}.")

    def _is_disturbed(self, telemetry: Telemetry) -> bool:
        """Whether the last move still distorts the loads. Reacting to that would never end."""
        now_ns = telemetry.time_ns
        if self._moving_since_ns is not None:
            if not telemetry.settled:
                return True
            self._settled_at_ns = now_ns + SETTLING_DRAINS * (now_ns - self._moving_since_ns)
            self._moving_since_ns = None
        return now_ns - telemetry.interval_ns < self._settled_at_ns
