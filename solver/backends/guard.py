"""Keeps a solver's trouble from its caller, who always has a greedy plan to fall back on."""

import logging
import math
import threading
from queue import Empty, SimpleQueue

from flowshift.solver.budget import Budget
from flowshift.solver.problem import Status
from flowshift.solver.program import Backend, Notices, Outcome, Program

#: A solver may be late by this long, plus this share of its time.
GRACE_SECONDS = 0.025
GRACE_SHARE = 0.02
#: How long a solver may take over a budget of work alone.
WORK_ONLY_SECONDS = 10.0

FAILED = "The solver failed, so a simpler plan is used, which may not be the best."
LATE = (
    "The solver did not answer in time. Until it does, simpler plans are used, which may not be "
    "the best."
)
WRONG = (
    "The solver's answer broke a constraint, so a simpler plan is used, which may not be the best."
)

_NO_ANSWER = Outcome(Status.UNKNOWN)


class Guard(Backend):
    """Answers `UNKNOWN` for a back end that throws, hangs or is wrong. For one caller at a time."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._notices = Notices()
        #: Where the answer to a call that was given up on will arrive.
        self._overdue: SimpleQueue[Outcome] | None = None

    def minimise(self, program: Program, budget: Budget) -> Outcome:
        if self._overdue and self._overdue.empty():
            self._notices.add(LATE)
            return _NO_ANSWER
        answer: SimpleQueue[Outcome] = SimpleQueue()
        # No thread can be stopped, but a daemon does not hold up the process's exit.
        thread = threading.Thread(
            target=lambda: answer.put(self._checked(program, budget)), name="solver", daemon=True
        )
        try:
            thread.start()
        except RuntimeError:
            self._notices.add(FAILED)
            return _NO_ANSWER
        self._overdue = answer
        try:
            outcome = answer.get(timeout=_patience(budget))
        except Empty:
            self._notices.add(LATE)
            return _NO_ANSWER
        self._overdue = None
        return outcome

    def take_notices(self) -> list[str]:
        return self._backend.take_notices() + self._notices.take()

    def _checked(self, program: Program, budget: Budget) -> Outcome:
        try:
            status, values = self._backend.minimise(program, budget)
            if status not in (Status.OPTIMAL, Status.FEASIBLE) or program.allows(values):
                return Outcome(status, values)
            self._notices.add(WRONG)
        except BaseException:  # Even SystemExit would end only this thread, with no answer.
            logging.getLogger(__name__).debug(FAILED, exc_info=True)
            self._notices.add(FAILED)
        return _NO_ANSWER


def _patience(budget: Budget) -> float | None:
    if math.isfinite(budget.seconds):
        seconds = max(budget.seconds, 0) * (1 + GRACE_SHARE) + GRACE_SECONDS
        return min(seconds, threading.TIMEOUT_MAX)
    return WORK_ONLY_SECONDS if math.isfinite(budget.work) else None
