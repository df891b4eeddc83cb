"""What happened during a run, in bounded memory however long it lasts."""

from collections import deque
from dataclasses import dataclass
from typing import Protocol

from flowshift.v1.plan_pb2 import Plan
from flowshift.v1.telemetry_pb2 import Telemetry

MAX_DECISIONS = 1000
MAX_WARNINGS = 100


@dataclass(frozen=True)
class DecisionRecord:
    """A plan that the worker accepted."""

    time_ns: int
    cores_before: int
    cores: int
    reason: str


class Observer(Protocol):
    """Follows a run as it happens. The worker waits for these calls, so they must be quick."""

    def ticked(self, telemetry: Telemetry) -> None: ...

    def decided(self, decision: DecisionRecord) -> None: ...

    def warned(self, message: str) -> None: ...


class Observers:
    """Several observers as one."""

    def __init__(self, *observers: Observer) -> None:
        self._observers = observers

    def ticked(self, telemetry: Telemetry) -> None:
        for observer in self._observers:
            observer.ticked(telemetry)

    def decided(self, decision: DecisionRecord) -> None:
        for observer in self._observers:
            observer.decided(decision)

    def warned(self, message: str) -> None:
        for observer in self._observers:
            observer.warned(message)


class Journal:
    """Keeps the latest decisions and the first warnings, and tells an observer of each."""

    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self._cores = 0
        self.decisions: deque[DecisionRecord] = deque(maxlen=MAX_DECISIONS)
        self.warnings: list[str] = []
        self.cores_added = 0
        self.cores_removed = 0

    def begin(self, plan: Plan) -> None:
        """Notes the placement that the run starts from."""
        self._cores = cores_in(plan)

    def tick(self, telemetry: Telemetry) -> None:
        for message in telemetry.warnings:
            self.warn(message)
        self._observer.ticked(telemetry)

    def decide(self, time_ns: int, plan: Plan, reason: str) -> None:
        decision = DecisionRecord(time_ns, self._cores, cores_in(plan), reason)
        self.cores_added += max(0, decision.cores - self._cores)
        self.cores_removed += max(0, self._cores - decision.cores)
        self._cores = decision.cores
        self.decisions.append(decision)
        self._observer.decided(decision)

    def warn(self, message: str) -> None:
        """Says each thing once: a fault that recurs does so on every tick."""
        if len(self.warnings) < MAX_WARNINGS and message not in self.warnings:
            self.warnings.append(message)
            self._observer.warned(message)


def cores_in(plan: Plan) -> int:
    """How many cores a plan keeps awake."""
    if plan.HasField("reflex"):
        return plan.reflex.cores
    pinned = (pin.core for pin in plan.pins)
    return len({*plan.owners, *plan.readers, *plan.offloaders.values(), *pinned})
