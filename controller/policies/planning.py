"""What the policies that solve a model have in common."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace

from flowshift import solver
from flowshift.controller.errors import InputError
from flowshift.controller.policies.base import Decision, Policy, PolicySettings
from flowshift.controller.policies.demand import Demand
from flowshift.controller.policies.placement import Placement
from flowshift.controller.policies.translation import Translation
from flowshift.v1.telemetry_pb2 import Telemetry

# One solve's deadline, and the most that it may take of the short period.
SECONDS_PER_128_SHARDS = 0.006
MOST_OF_A_PERIOD = 0.25

Model = Callable[[solver.Instance, solver.Backend, solver.Budget], solver.Solution]


def backend_for(settings: PolicySettings) -> solver.Backend:
    try:
        return solver.make_backend(settings.solver)
    except ValueError as error:
        raise InputError(f"control.solver: {error}") from error


class PlanningPolicy(Policy):
    """Starts each tick from the plan that the worker reports, so a plan that was refused or
    changed by someone else does it no harm. Whatever fails, that plan stays in force."""

    def __init__(self, settings: PolicySettings) -> None:
        super().__init__(settings)
        self.backend = backend_for(settings)
        if settings.solver_work is None:
            seconds = SECONDS_PER_128_SHARDS * max(settings.shards / 128, 1)
            self.budget = solver.Budget(min(seconds, MOST_OF_A_PERIOD * settings.short_ns / 1e9))
        else:
            self.budget = solver.Budget(work=settings.solver_work)
        self._latest_ns = 0
        self._known: tuple[object, Placement | None] = (None, None)

    @abstractmethod
    def answer(self, telemetry: Telemetry, placement: Placement, tick: Demand) -> Decision | None:
        """`decide`, for a tick that is fresh and makes sense."""

    def decide(self, telemetry: Telemetry) -> Decision | None:
        placement = self._placement_in(telemetry)
        tick = Demand.read(telemetry, self.settings.layout.width)
        if placement is None:
            self._keep_plan("the telemetry has other shards or cores than the configuration")
        elif tick is None:
            self._keep_plan("the telemetry's interval or clock rate is zero or not finite")
        elif telemetry.time_ns <= self._latest_ns:
            self._keep_plan("the telemetry is no newer than the previous tick")
        else:
            self._latest_ns = telemetry.time_ns
            try:
                return self.answer(telemetry, placement, tick)
            except Exception as error:  # The packets must keep flowing.
                self._keep_plan(f"the solver failed ({error!r})")
            finally:
                for notice in self.backend.take_notices():
                    self.warn(notice)
        return None

    def solve(
        self, model: Model, translation: Translation, *, milp: bool = True
    ) -> Placement | None:
        # No number of cores helps an item that cannot be split: it gets its own, and no more.
        instance = translation.instance.clipped()
        solution = model(
            instance, self.backend, self.budget if milp else replace(self.budget, work=0)
        )
        self.record_solve(solution.seconds)
        if milp and model is solver.solve_long and solution.status == solver.Status.UNKNOWN:
            self.warn("the solver found no plan in time, so more cores than needed may be in use")
        return translation.placement(solution, instance)

    def solve_overload(self, translation: Translation) -> Placement:
        solution = solver.solve_overload(translation.instance, self.budget)
        self.record_solve(solution.seconds)
        placement = translation.placement(solution, translation.instance)
        assert placement, "there is always an overload plan"
        return placement

    def _placement_in(self, telemetry: Telemetry) -> Placement | None:
        """Most ticks have the plan of the one before."""
        facts = telemetry.plan.SerializeToString(), len(telemetry.shards), len(telemetry.queues)
        if facts != self._known[0]:
            self._known = facts, Placement.read(telemetry, self.settings)
        return self._known[1]

    def _keep_plan(self, cause: str) -> None:
        self.warn(f"{cause}; the current plan stays in force")
