"""Keeps the SLOs on the fewest cores."""

import math
from dataclasses import dataclass, replace

import numpy as np

from flowshift import solver
from flowshift.controller.policies.base import Decision, PolicySettings, deal_shards
from flowshift.controller.policies.caps import FILL, CapEstimator, Caps
from flowshift.controller.policies.demand import Demand
from flowshift.controller.policies.feedback import SETTLING_NS, LatencyFeedback
from flowshift.controller.policies.forecast import Forecast
from flowshift.controller.policies.hysteresis import Hysteresis
from flowshift.controller.policies.placement import Placement
from flowshift.controller.policies.planning import PlanningPolicy
from flowshift.controller.policies.reasons import describe_cap, describe_change, describe_overload
from flowshift.controller.policies.steady import bounds_around
from flowshift.controller.policies.translation import Translation
from flowshift.solver.arrays import Floats
from flowshift.v1.plan_pb2 import Plan
from flowshift.v1.telemetry_pb2 import Telemetry
from flowshift.v1.worker_pb2 import SteadyBounds

# Plans leave room for this many standard deviations of a core's load, down to the least fill.
NOISE_SIGMAS = 2.5
LEAST_FILL = 0.85
# While queues are long, they leave this much more, to work the backlog off.
DRAINING_ROOM = 0.04
# Where the cores in use have room to spare, it is shared out to within this share of a cap.
SPREAD = 0.03
# A plan that stays over a cap must relieve some core by this share, or it is not worth its moves.
RELIEF = 0.05
# A load that has stood for two calm periods needs this much more room to lose a core. Otherwise
# noise would sooner or later tip one that lies on the edge.
STEADY_ROOM = 0.03
# A load leaves out what small batches cost, since fewer cores read larger ones. That is an
# extrapolation, so a plan for fewer cores expects this much of the saving not to come.
DOUBT_OF_BATCHING = 0.3
# A spell of overload is reported again only after this many long periods without one.
QUIET_PERIODS = 2


@dataclass(frozen=True)
class Situation:
    now_ns: int
    placement: Placement
    demand: Demand
    caps: Caps
    #: The share of its cap that a new plan may fill a core to.
    fill: float
    #: The share of the cores' busy time that the load leaves out.
    batching_gain: float


class SloPolicy(PlanningPolicy):
    """Repairs the plan as soon as a core passes its cap, and shrinks it once the load stays low."""

    def __init__(self, settings: PolicySettings) -> None:
        super().__init__(settings)
        self._caps = CapEstimator(settings)
        self._forecast = Forecast(settings)
        self._feedback = LatencyFeedback(settings)
        self._hysteresis = Hysteresis(settings.long_ns)
        self._next_long_ns = settings.long_ns
        self._needed = settings.cores
        self._changed_ns = 0
        self._quiet_until_ns = 0
        self._alert_until_ns = SETTLING_NS
        #: The latest tick, if it was calm.
        self._calm: tuple[Telemetry, Demand, Situation] | None = None
        #: The load that the worker's unreported ticks are near to, while it has bounds.
        self._steady_total: float | None = None

    def initial_plan(self) -> Plan:
        settings = self.settings
        return deal_shards(
            settings.shards, min(max(settings.initial_cores, settings.min_cores), settings.cores)
        )

    def decide(self, telemetry: Telemetry) -> Decision | None:
        self._calm = None
        if decision := super().decide(telemetry):
            self._calm = None
        return decision

    def steady_bounds(self) -> SteadyBounds | None:
        if not self._calm:
            return None
        telemetry, tick, now = self._calm
        self._steady_total = now.demand.total
        pressure = now.placement.pressure(tick, now.caps, self.settings.cores)
        level = self._forecast.level / tick.total if tick.total else 1
        # SLOs are judged each long period, and a new load counts once it has lasted for one.
        long_ns = self.settings.long_ns
        timers = (now.now_ns + long_ns, self._changed_ns + long_ns, self._next_long_ns)
        due_ns = min(timer for timer in timers if timer > now.now_ns)
        return bounds_around(telemetry, pressure, level, due_ns - now.now_ns)

    def answer(self, telemetry: Telemetry, placement: Placement, tick: Demand) -> Decision | None:
        now, worst = self._observe(telemetry, placement, tick)
        if worst > 1:
            self._feedback.disturb(now.now_ns)
            if decision := self._repair(now):
                return decision
        if placement.cores < (least := self.settings.min_cores):
            dealt = placement.dealt(least)
            if self._worst(now, dealt) <= 1:
                return self._adopt(now, dealt, f"control.min_cores is {least}")
        return self._shrink(now) if self._is_long_model_due(now) else None

    def _observe(
        self, telemetry: Telemetry, placement: Placement, tick: Demand
    ) -> tuple[Situation, float]:
        """The situation, and the highest share of its cap that any core uses."""
        now_ns, forecast, feedback = telemetry.time_ns, self._forecast, self._feedback
        if self._steady_total is not None:
            self._hysteresis.observe(now_ns - telemetry.interval_ns, self._steady_total)
            self._steady_total = None
        demand = forecast.update(telemetry, tick, placement)
        self._hysteresis.observe(now_ns, forecast.latest if forecast.has_changed else demand.total)
        if forecast.has_changed:
            self._changed_ns = now_ns
        if forecast.has_changed or not telemetry.settled:
            feedback.disturb(now_ns)
        utilisation = placement.utilisation(demand, self.settings.cores)
        hottest = float(utilisation.max())
        caps = feedback.correct(self._caps.update(telemetry), telemetry, hottest)
        if feedback.unfixable_miss:
            self.warn(
                f"{feedback.unfixable_miss}, although its cores are lightly loaded, so more cores "
                "would not help"
            )
        self._warn_of_a_serial_shard(demand, placement)
        fill = min(max(1 - NOISE_SIGMAS * forecast.noise, LEAST_FILL), FILL)
        fill -= DRAINING_ROOM * telemetry.congested
        busy = sum(core.busy_ns for core in telemetry.cores) / telemetry.interval_ns
        gain = max(1 - tick.total * self.settings.layout.width / busy, 0) if busy else 0
        now = Situation(now_ns, placement, demand, caps, fill, gain)
        worst = float(placement.pressure(demand, caps, self.settings.cores, utilisation).max())
        if forecast.has_changed or telemetry.congested or not telemetry.settled or worst > 1:
            self._alert_until_ns = now_ns + SETTLING_NS
        elif now_ns >= self._alert_until_ns:
            self._calm = telemetry, tick, now
        return now, worst

    def _warn_of_a_serial_shard(self, demand: Demand, placement: Placement) -> None:
        """The model takes a group for one server, but order keeps a shard to one thread at once."""
        layout = self.settings.layout
        if layout.width > 1 and not layout.unordered:
            loads = np.maximum(demand.urgent, demand.loads - demand.urgent)[: placement.shards]
            if loads.max() * layout.width > 1:
                self.warn(
                    f"shard {loads.argmax()} has more load than one thread can carry, but to keep "
                    "packets in order only one thread runs it at a time; unless a single flow is "
                    "the cause, raise worker.shards"
                )

    def _is_long_model_due(self, now: Situation) -> bool:
        """Once each long period, and as soon as the load has been low enough for long enough."""
        needed = now.placement.cores
        if self._hysteresis.allows_shrinking(now.now_ns):
            needed = min(math.ceil(self._hysteresis.peak / (max(now.caps) * now.fill)), needed)
        is_news, self._needed = needed < min(self._needed, now.placement.cores), needed
        if not is_news and now.now_ns < self._next_long_ns:
            return False
        self._next_long_ns = now.now_ns + self.settings.long_ns
        return True

    def _shrink(self, now: Situation) -> Decision | None:
        """Solves the long model for the highest load of the last calm period."""
        total = now.demand.total
        peak = max(total, self._hysteresis.peak)
        predicted = peak * (1 + DOUBT_OF_BATCHING * now.batching_gain)
        at_peak = replace(now, demand=now.demand.scaled(predicted / total)) if total else now
        room = STEADY_ROOM * (now.now_ns - self._changed_ns > 2 * self._hysteresis.calm_ns)
        new = self.solve(solver.solve_long, self._translate(at_peak, now.fill - room))
        if new and new.cores < self.settings.min_cores:
            new = now.placement.dealt(self.settings.min_cores)
        if not new or new.cores >= now.placement.cores:
            return None
        # The solver sees neither whole slices nor the true size of what it had to clip.
        is_worse = self._worst(now, new) > 1 and self._change(now, new) > 0
        if is_worse or not self._hysteresis.allows_shrinking(now.now_ns):
            return None
        because = f"The load has stayed at or below {peak:.2f} cores, and {self._why_capped(now)}"
        return self._adopt(now, self._levelled(now, new), because)

    def _repair(self, now: Situation) -> Decision | None:
        """Solves the short model, and then whatever else it takes to bring cores under the caps."""
        translation = self._translate(now, now.fill)
        new = self.solve(solver.solve_short, translation) or self.solve(
            solver.solve_long, translation
        )
        new = self._levelled(now, new) if new else self.solve_overload(translation)
        if self._worst(now, new) > 1:
            return self._handle_overload(now, new)
        return self._adopt(now, new, self._describe_strain(now))

    def _describe_strain(self, now: Situation) -> str:
        placement, cores = now.placement, self.settings.cores
        pressure = self._pressure(now, placement)
        core = int(pressure.argmax())
        load = placement.utilisation(now.demand, cores)[core]
        urgent = placement.priority_pressure(now.demand, now.caps, cores)[core]
        if now.caps.priority < now.caps.working and urgent >= pressure[core]:
            cap = now.caps.priority
            why = describe_cap(self.settings, cap, self._caps.service.mean_ns, for_priority=True)
            return f"Priority traffic and lookups need {urgent * cap:.0%} of core {core}, and {why}"
        return f"The load is {load:.0%} of core {core}, and {self._why_capped(now)}"

    def _why_capped(self, now: Situation, cap: float | None = None) -> str:
        cap = cap or now.caps.working
        if tightened_for := self._feedback.tightened_for:
            return f"a core may now be only {cap:.0%} busy, because {tightened_for}"
        return describe_cap(self.settings, cap, self._caps.service.mean_ns)

    def _handle_overload(self, now: Situation, new: Placement) -> Decision | None:
        """No plan is within the caps. Takes `new` if it helps, and says why once for each spell."""
        is_news = now.now_ns >= self._quiet_until_ns
        self._quiet_until_ns = now.now_ns + QUIET_PERIODS * self.settings.long_ns
        cause = describe_overload(
            new, now.demand, now.caps, self.settings.cores, self._why_capped(now)
        )
        if self._change(now, new) < 0:
            return self._adopt(now, new, cause)
        return self._adopt(now, now.placement, cause) if is_news else None

    def _levelled(self, now: Situation, new: Placement) -> Placement:
        """The fewest moves leave some cores full and others near empty. Evening them out, in a
        plan that makes moves anyway, spares the repairs that noise would soon call for."""
        capacity = len(new.workers) * now.caps.working + len(new.offloaders) * now.caps.offloading
        fill = now.demand.total / capacity + SPREAD
        only_ratios = (new.owners, new.links) == (now.placement.owners, now.placement.links)
        if fill >= now.fill or only_ratios:
            return new
        translation = self._translate(replace(now, placement=new), fill)
        level = self.solve(solver.solve_short, translation, milp=False)
        return level if level and self._worst(now, level) < self._worst(now, new) else new

    def _translate(self, now: Situation, fill: float) -> Translation:
        return Translation(now.placement, now.demand, now.caps.scaled(fill), self.settings)

    def _pressure(self, now: Situation, placement: Placement) -> Floats:
        return placement.pressure(now.demand, now.caps, self.settings.cores)

    def _worst(self, now: Situation, placement: Placement) -> float:
        return float(self._pressure(now, placement).max())

    def _change(self, now: Situation, new: Placement) -> float:
        """Compares core by core, priority load before all load and hottest first. The first clear
        difference is the answer, so a core that nothing can help does not hide the others."""

        def ranked(placement: Placement) -> Floats:
            priority = placement.priority_pressure(now.demand, now.caps, self.settings.cores)
            both: Floats = np.maximum([priority, self._pressure(now, placement)], now.fill)
            return np.sort(both)[:, ::-1].ravel()

        change = ranked(new) / ranked(now.placement) - 1
        clear = change[np.abs(change) > RELIEF]
        return float(clear[0]) if clear.size else 0

    def _adopt(self, now: Situation, new: Placement, because: str) -> Decision:
        self._hysteresis.note_change(now.now_ns, new.cores - now.placement.cores)
        self._feedback.disturb(now.now_ns)
        return Decision(new.to_plan(), f"{because}: {describe_change(now.placement, new)}.")
