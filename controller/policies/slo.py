"""Keeps the SLOs on the fewest cores."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from flowshift import solver
from flowshift.controller.policies.base import Decision, Policy, PolicySettings, deal_shards
from flowshift.controller.policies.caps import CapEstimator, Caps
from flowshift.controller.policies.demand import Demand, Floats, MovingAverage
from flowshift.controller.policies.placement import Placement
from flowshift.controller.policies.reasons import describe_change, describe_overload
from flowshift.controller.policies.translation import Translation
from flowshift.v1.plan_pb2 import Plan
from flowshift.v1.telemetry_pb2 import Telemetry

# Plans fill a core to this share of its cap, and stand until the cap itself is passed.
FILL = 0.9
# Where the cores in use have room to spare, it is shared out to within this share of a cap.
SPREAD = 0.05
# A rise by these factors, of the total load or of one core's, is a change and not noise.
TOTAL_SURGE = 1.15
CORE_SURGE = 1.25
# A repair must relieve some core by this share, or it is not worth its moves.
RELIEF = 0.05
# Cores are given up only for a load that they could have carried over this many long periods.
CALM_PERIODS = 2
# One solve may take this share of the short period. Most ticks run one, and none more than four.
SOLVE_SHARE = 0.1

Model = Callable[[solver.Instance, solver.Backend, solver.Budget], solver.Solution]


@dataclass(frozen=True)
class Situation:
    now_ns: int
    placement: Placement
    demand: Demand
    caps: Caps


class SloPolicy(Policy):
    """Repairs the plan as soon as a core passes its cap, and shrinks it once the load stays low.

    It starts each tick from the plan that the worker reports, so a plan that was refused or
    changed by someone else does it no harm.
    """

    def __init__(self, settings: PolicySettings) -> None:
        super().__init__(settings)
        self._backend = solver.make_backend(settings.solver)
        if settings.solver_work is None:
            self._budget = solver.Budget(seconds=SOLVE_SHARE * settings.short_ns / 1e9)
        else:
            self._budget = solver.Budget(work=settings.solver_work)
        self._caps = CapEstimator(settings)
        self._recent = MovingAverage(settings.short_ns / 4)
        self._steady = MovingAverage(settings.long_ns / 2)
        self._calm_ns = CALM_PERIODS * settings.long_ns
        #: Time and recent total load, for the ticks of the last calm period.
        self._totals: deque[tuple[int, float]] = deque()
        self._next_long_ns = settings.long_ns
        self._shrink_from_ns = settings.long_ns
        self._quiet_until_ns: dict[str, int] = {}

    def initial_plan(self) -> Plan:
        settings = self.settings
        return deal_shards(settings.shards, min(settings.initial_cores, settings.cores))

    def decide(self, telemetry: Telemetry) -> Decision | None:
        now = self._observe(telemetry)
        if now is None:
            return None
        try:
            if now.now_ns < self._next_long_ns:
                return self._repair(now)
            self._next_long_ns += self.settings.long_ns * (
                (now.now_ns - self._next_long_ns) // self.settings.long_ns + 1
            )
            return self._shrink(now) or (self._repair(now) if self._strained(now) else None)
        except Exception as error:  # Whatever a back end throws, the packets must keep flowing.
            return self._notice(now, "failure", f"The solver failed ({error!r})")

    def _observe(self, telemetry: Telemetry) -> Situation | None:
        """Folds a tick into the averages. None for a tick that is stale or makes no sense."""
        now_ns, cores = telemetry.time_ns, self.settings.cores
        placement, demand = Placement.read(telemetry, self.settings), Demand.read(telemetry)
        if placement is None or demand is None or (self._totals and now_ns <= self._totals[-1][0]):
            return None
        caps = self._caps.update(telemetry)
        recent = self._recent.add(demand, telemetry.interval_ns)
        steady = self._steady.add(demand, telemetry.interval_ns)
        usual, latest = (placement.pressure(load, caps, cores) for load in (steady, recent))
        if (latest > CORE_SURGE * np.maximum(usual, 1)).any() or (
            latest.max() > 1 and recent.total > TOTAL_SURGE * steady.total
        ):
            self._steady.restart_from(self._recent)
            steady = recent
        self._totals.append((now_ns, recent.total))
        while self._totals[0][0] <= now_ns - self._calm_ns:
            self._totals.popleft()
        return Situation(now_ns, placement, steady, caps)

    def _shrink(self, now: Situation) -> Decision | None:
        """Solves the long model for the highest load of the last calm period."""
        total = now.demand.total
        peak = max(total, *(load for _, load in self._totals))
        demand = now.demand.scaled(peak / total) if total else now.demand
        new = self._solve(solver.solve_long, self._translate(now, demand, FILL))
        if not new or new.cores >= now.placement.cores or now.now_ns < self._shrink_from_ns:
            return None
        # The solver sees neither whole slices nor the true size of what it had to clip.
        if self._worst(now, new) > max(self._worst(now, now.placement), 1):
            return None
        because = f"The load has stayed at or below {peak:.2f} cores"
        return self._adopt(now, self._levelled(now, new), because)

    def _repair(self, now: Situation) -> Decision | None:
        """Solves the short model, and then whatever else it takes to bring cores under the caps."""
        strained = self._strained(now)
        translation = self._translate(now, now.demand, FILL if strained else 1)
        new = self._solve(solver.solve_short, translation)
        if strained:
            new = new or self._solve(solver.solve_long, translation)
            new = self._levelled(now, new) if new else self._overload(translation)
        elif new is None or new == now.placement or not self._relieves(now, new):
            return None

        cause = describe_overload(new, now.demand, now.caps, self.settings.cores)
        overloaded = self._worst(now, new) > 1
        if not self._relieves(now, new):
            return self._notice(now, "overload", cause) if overloaded else None
        if overloaded:
            self._quiet_until_ns["overload"] = now.now_ns + self._calm_ns
            return self._adopt(now, new, cause)
        pressure = self._pressure(now, now.placement)
        because = f"Core {pressure.argmax()} is at {pressure.max():.0%} of its cap"
        return self._adopt(now, new, because)

    def _levelled(self, now: Situation, new: Placement) -> Placement:
        """The fewest moves leave some cores full and others near empty. Evening them out, in a
        plan that makes moves anyway, spares the repairs that noise would soon call for."""
        capacity = len(new.workers) * now.caps.working + len(new.offloaders) * now.caps.offloading
        fill = now.demand.total / capacity + SPREAD
        only_ratios = (new.owners, new.links) == (now.placement.owners, now.placement.links)
        if fill >= FILL or only_ratios:
            return new
        translation = self._translate(replace(now, placement=new), now.demand, fill)
        solution = solver.solve_short(
            translation.instance, self._backend, replace(self._budget, work=0)
        )
        self.record_solve(solution.seconds)
        level = translation.placement(solution, translation.instance)
        return level if level and self._worst(now, level) < self._worst(now, new) else new

    def _translate(self, now: Situation, demand: Demand, fill: float) -> Translation:
        return Translation(now.placement, demand, now.caps.scaled(fill), self.settings)

    def _solve(self, model: Model, translation: Translation) -> Placement | None:
        # No number of cores helps an item that cannot be split: it gets its own, and no more.
        instance = translation.instance.clipped()
        solution = model(instance, self._backend, self._budget)
        self.record_solve(solution.seconds)
        return translation.placement(solution, instance)

    def _overload(self, translation: Translation) -> Placement:
        solution = solver.solve_overload(translation.instance, self._budget)
        self.record_solve(solution.seconds)
        placement = translation.placement(solution, translation.instance)
        assert placement, "there is always an overload plan"
        return placement

    def _pressure(self, now: Situation, placement: Placement) -> Floats:
        return placement.pressure(now.demand, now.caps, self.settings.cores)

    def _worst(self, now: Situation, placement: Placement) -> float:
        return float(self._pressure(now, placement).max())

    def _strained(self, now: Situation) -> bool:
        return self._worst(now, now.placement) > 1

    def _relieves(self, now: Situation, new: Placement) -> bool:
        """Compares core by core, priority load before all load and hottest first. The first clear
        difference decides, so a core that nothing can help does not hide the others."""

        def ranked(placement: Placement) -> Floats:
            priority = placement.priority_pressure(now.demand, now.caps, self.settings.cores)
            both: Floats = np.maximum([priority, self._pressure(now, placement)], FILL)
            return np.sort(both)[:, ::-1].ravel()

        change = ranked(new) / ranked(now.placement) - 1
        clear = change[np.abs(change) > RELIEF]
        return bool(clear.size and clear[0] < 0)

    def _adopt(self, now: Situation, new: Placement, because: str) -> Decision:
        if new.cores > now.placement.cores:
            self._shrink_from_ns = now.now_ns + self._calm_ns
        return Decision(new.to_plan(), f"{because}: {describe_change(now.placement, new)}.")

    def _notice(self, now: Situation, topic: str, trouble: str) -> Decision | None:
        """Restates the plan in force in order to report trouble, once for each spell of it."""
        is_news = now.now_ns >= self._quiet_until_ns.get(topic, 0)
        self._quiet_until_ns[topic] = now.now_ns + self._calm_ns
        return self._adopt(now, now.placement, trouble) if is_news else None
