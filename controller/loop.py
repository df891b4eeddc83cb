"""The control loop: telemetry in, plans out."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from typing import TypeVar

from flowshift.controller.client import (
    OutOfTurnError,
    RefusedError,
    UnreachableError,
    WorkerClient,
    WorkerError,
)
from flowshift.controller.journal import Journal
from flowshift.controller.policies.base import Decision, Policy
from flowshift.v1.config_pb2 import Config
from flowshift.v1.telemetry_pb2 import Telemetry
from flowshift.v1.worker_pb2 import ConfigureResponse, SteadyBounds, Ticks

_Answer = TypeVar("_Answer")


class ControlLoop:
    """Drives one worker with one policy: `configure`, `start`, then `run`.

    Traffic matters more than placement, so neither a policy's bug nor a refused plan ends a run.
    `renew` gives the policy that takes over when the worker's settings have changed. `turn` is held
    while the policy thinks.
    """

    def __init__(
        self,
        worker: WorkerClient,
        policy: Policy,
        journal: Journal,
        renew: Callable[[], Policy] | None = None,
        turn: AbstractContextManager[object] | None = None,
    ) -> None:
        self._turn = turn or nullcontext()
        self._worker = worker
        self.policy = policy
        self._journal = journal
        self._renew = renew
        #: Lets the worker keep the ticks to itself that the policy would find steady.
        self.skips_steady = False
        self._ticks = worker.watch_telemetry(skip_steady=True)
        self._revision = 0
        self._policy_began_ns = 0

    def configure(self, config: Config, settings: str = "") -> ConfigureResponse:
        self.policy.constrain(config)
        return self._worker.configure(config, self.policy.initial_plan(), settings)

    def start(self) -> None:
        """Starts the worker, or takes up one that runs already."""
        ready = self._next_tick()
        self._journal.begin(ready.plan)
        self._journal.tick(ready)
        if ready.state != Telemetry.STATE_READY:
            self._take_over(ready)
            return

        self._revision = ready.revision
        plan = self._ask(self.policy.opening_plan, ready)
        tick_ns, when_settled = self.policy.settings.short_ns, self.policy.tick_when_settled
        try:
            self._worker.start(tick_ns, tick_when_settled=when_settled, plan=plan)
        except RefusedError as refusal:
            if plan is None:
                raise
            self._keep_plan(str(refusal))
            self._worker.start(tick_ns, tick_when_settled=when_settled)
        else:
            if plan is not None:
                self._journal.decide(ready.time_ns, plan, "This is the policy's first plan.")
        self._submit(ready, None)

    def run(self, until: Callable[[Telemetry], bool] = lambda _: False) -> Telemetry:
        """Answers every tick until the last one, and returns that."""
        while (telemetry := self._next_tick()).state != Telemetry.STATE_FINISHED:
            if until(telemetry):
                self.stop()
            if telemetry.revision == self._revision:
                self._answer(telemetry)
            else:
                self._take_over(telemetry)
            self._journal.tick(telemetry)
        self._journal.tick(telemetry)
        return telemetry

    def stop(self) -> None:
        """From any thread: makes `run` return once the worker has drained, or else fail."""
        try:
            self._worker.stop()
        except OutOfTurnError:
            pass  # It has finished already.
        except WorkerError:
            self._worker.close()

    def _next_tick(self) -> Telemetry:
        telemetry = next(self._ticks, None)
        if telemetry is None:
            raise WorkerError("the worker's telemetry ended before its last tick")
        return telemetry

    def _take_over(self, telemetry: Telemetry) -> None:
        """The placement stays as it is. The policy's clock starts now, so that it does not take
        the time before for a calm spell."""
        if self._renew:
            former, self.policy = self.policy, self._renew()
            self.policy.solves, self.policy.solve_seconds = former.solves, former.solve_seconds
        self._revision, self._policy_began_ns = telemetry.revision, telemetry.time_ns
        ticks = Ticks(
            tick_ns=self.policy.settings.short_ns, tick_when_settled=self.policy.tick_when_settled
        )
        decision = None
        if telemetry.plan.HasField("reflex") and not self.policy.initial_plan().HasField("reflex"):
            decision = Decision(deepcopy(telemetry.plan), "The reflex is off under these settings.")
            decision.plan.ClearField("reflex")
        if self._submit(telemetry, decision, ticks) and decision:
            self._journal.decide(telemetry.time_ns, decision.plan, decision.reason)

    def _answer(self, telemetry: Telemetry) -> None:
        decision = self._ask(self.policy.decide, self._on_policy_clock(telemetry))
        for warning in self.policy.take_warnings():
            self._journal.warn(warning)
        # A SmartNIC needs a plan at every tick.
        may_skip = self.skips_steady and not telemetry.HasField("nic")
        steady = self._ask(lambda _: self.policy.steady_bounds(), telemetry) if may_skip else None
        try:
            accepted = self._submit(telemetry, decision, steady=steady)
        except RefusedError as refusal:
            self._keep_plan(str(refusal))
            # A refused call changes nothing, so the tick still waits for its answer.
            self._submit(telemetry, None)
        else:
            if accepted and decision:
                self._journal.decide(telemetry.time_ns, decision.plan, decision.reason)

    def _on_policy_clock(self, telemetry: Telemetry) -> Telemetry:
        """A copy, since a policy keeps ticks and the journal needs the worker's own time."""
        if not self._policy_began_ns:
            return telemetry
        shifted = deepcopy(telemetry)
        shifted.time_ns -= self._policy_began_ns
        return shifted

    def _submit(
        self,
        telemetry: Telemetry,
        decision: Decision | None,
        ticks: Ticks | None = None,
        steady: SteadyBounds | None = None,
    ) -> bool:
        """False if the run ended while the policy was thinking."""
        plan, reason = (decision.plan, decision.reason) if decision else (None, "")
        nic = self._ask(self.policy.plan_nic, telemetry) if telemetry.nic.flows else None
        guarantees = self.policy.take_guarantees()
        try:
            self._worker.submit_plan(telemetry.tick, plan, reason, ticks, nic, guarantees, steady)
        except (OutOfTurnError, UnreachableError):
            # A worker that has gone may have sent its last tick. If not, the next read fails.
            return False
        return True

    def _ask(
        self, question: Callable[[Telemetry], _Answer | None], telemetry: Telemetry
    ) -> _Answer | None:
        try:
            with self._turn:
                return question(telemetry)
        except Exception as error:
            self._keep_plan(f"the policy failed: {type(error).__name__}: {error}")
            return None

    def _keep_plan(self, cause: str) -> None:
        self._journal.warn(f"{' '.join(cause.split())}; the current plan stays in force")
