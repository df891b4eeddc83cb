"""Leading one worker through its restarts, and through ours."""

import threading
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from flowshift.controller.apply import apply_file
from flowshift.controller.client import OvertakenError, WorkerClient
from flowshift.controller.config.changes import differences
from flowshift.controller.config.kept import KeptFile
from flowshift.controller.config.loader import Source, load_source
from flowshift.controller.config.message import to_message
from flowshift.controller.daemon.log import Log
from flowshift.controller.daemon.view import WorkerView
from flowshift.controller.errors import FlowshiftError, InputError
from flowshift.controller.journal import DecisionRecord, Journal
from flowshift.controller.loop import ControlLoop
from flowshift.controller.policies import Policy, make_policy
from flowshift.controller.report import Conditions, build_report
from flowshift.controller.run import Outcome, configure, failure_in, policy_for, policy_settings
from flowshift.controller.target import Target
from flowshift.controller.units import SECOND
from flowshift.v1.telemetry_pb2 import Telemetry

_FIRST_WAIT_S, _LONGEST_WAIT_S = 0.05, 1.0
_DEADLINE_S = 30.0
# Policies take turns. NumPy lets go of the GIL at each step, so many at once would spend their time
# on passing it round. A solve has a deadline of milliseconds.
_TURN = threading.Lock()


@dataclass(frozen=True)
class Overrides:
    """From the command line."""

    seed: int
    cores: int | None = None
    policy: str | None = None
    tls: Path | None = None


def name_of(source: Source) -> str:
    return source.config.worker.name or source.file.stem


class Supervisor:
    """`run` on a thread of its own. The other methods are for any thread."""

    def __init__(self, source: Source, overrides: Overrides, log: Log) -> None:
        self._source, self._overrides = source, overrides
        self._say = partial(log.write, worker=name_of(source))
        self._stopping = threading.Event()
        self._worker: WorkerClient | None = None
        self._loop: ControlLoop | None = None
        self._trouble = ""
        self._tick_came = 0.0
        self._failed_reloads = 0
        self._view = WorkerView(name_of(source))

    @property
    def view(self) -> WorkerView:
        return replace(self._view, failed_reloads=self._failed_reloads)

    def run(self) -> Outcome | None:
        """Until `stop`, or until a worker that nobody will restart has finished."""
        wait_s = _FIRST_WAIT_S
        while not self._stopping.is_set():
            connections = self._view.connections
            try:
                if outcome := self._lead():
                    return outcome
            except _UnfitError:
                raise
            except FlowshiftError as error:
                self._note_trouble(error)
            finally:
                self._view = replace(self._view, telemetry=None, settings=None)
            was_led = self._view.connections > connections
            wait_s = _FIRST_WAIT_S if was_led else min(2 * wait_s, _LONGEST_WAIT_S)
            self._stopping.wait(wait_s)
        return None

    def stop(self) -> None:
        """The worker keeps forwarding on its last plan."""
        self._stopping.set()
        if self._worker:
            self._worker.close()

    def reload(self) -> None:
        def show(lines: list[str]) -> None:
            if lines:
                self._say("info", event="differences", message="\n".join(lines))

        try:
            source = load_source(self._source.file, check_functions=False)
            with self._target(source).connect(_DEADLINE_S) as worker:
                change = apply_file(worker, source, show=show)
        except FlowshiftError as error:
            self._failed_reloads += 1
            message = f"{error}\nthe running configuration stays in force"
            self._say("error", event="not_reloaded", message=message)
            return
        self._source = source
        for warning in change.warnings:
            self.warned(warning)
        self._say("info", event="reloaded", message=str(change))

    def _target(self, source: Source) -> Target:
        return Target.of(source.config, self._overrides.tls)

    def _lead(self) -> Outcome | None:
        source, overrides = self._source, self._overrides
        config = source.config.overridden(cores=overrides.cores, policy=overrides.policy)
        # Each attempt reads the certificates anew.
        with self._target(source).connect(_DEADLINE_S) as worker:
            self._worker = worker
            if self._stopping.is_set():
                return None
            found = worker.describe()  # Unlike the request to lead, it has a deadline.
            if found.daemon and found.telemetry.state == Telemetry.STATE_FINISHED:
                return None
            worker.lead()

            def renew() -> Policy:
                kept = KeptFile.parse(worker.describe().settings)
                max_flows = (kept.config if kept else config).worker.max_flows
                self._view = replace(self._view, max_flows=max_flows)
                return policy_for(worker, config, overrides.seed, overrides.policy)

            journal = Journal(self)
            if found.HasField("telemetry"):
                self._compare(KeptFile.parse(found.settings))
                self._loop = loop = ControlLoop(worker, renew(), journal, renew, _TURN)
            else:
                settings = policy_settings(config, overrides.seed, config.worker.cores)
                policy = make_policy(config.control.policy, settings)
                self._loop = loop = ControlLoop(worker, policy, journal, renew, _TURN)
                self._view = replace(self._view, max_flows=config.worker.max_flows)
                try:
                    kept = KeptFile.of(source, has_ports=False)
                    configure(loop, to_message(config, overrides.seed), kept)
                except InputError as error:
                    raise _UnfitError(f"{source.file}: {error}") from None
            self._tick_came = time.monotonic()
            loop.start()
            self._trouble = ""
            self._view = replace(self._view, connections=self._view.connections + 1)
            self._say(
                "info", event="leading", message=f"Controlling the worker at {worker.address}"
            )
            last = loop.run(self._note_arrival)

        failure = failure_in(last)
        if found.daemon:
            raise FlowshiftError(f"the worker has stopped{f': {failure}' if failure else ''}")
        complete = not failure
        conditions = Conditions(
            config.control.policy, simulated=False, paced=True, complete=complete
        )
        return Outcome(build_report(last, loop.policy, journal, conditions), failure)

    def _compare(self, kept: KeptFile | None) -> None:
        if kept and differences(kept.data, KeptFile.of(self._source, has_ports=False).data):
            self.warned(
                f"the worker's configuration differs from {self._source.file}, and stays in force "
                "until `flowshift apply` or SIGHUP"
            )

    def _note_trouble(self, error: FlowshiftError) -> None:
        """Each kind once, however long it lasts."""
        is_standby = isinstance(error, OvertakenError)
        self._view = replace(self._view, is_standby=is_standby)
        if self._trouble != type(error).__name__ and not self._stopping.is_set():
            event, sequel = ("standby", "standing by") if is_standby else ("lost", "trying again")
            self._say("warning", event=event, message=f"{error}; {sequel}")
        self._trouble = type(error).__name__

    def _note_arrival(self, _telemetry: Telemetry) -> bool:
        self._tick_came = time.monotonic()
        return False

    # As the journal's observer:

    def ticked(self, telemetry: Telemetry) -> None:
        assert self._loop
        view, settings = self._view, self._loop.policy.settings
        seconds = time.monotonic() - self._tick_came
        self._view = replace(
            view,
            telemetry=telemetry,
            settings=settings,
            is_standby=False,
            ticks=view.ticks + 1,
            answer_seconds=view.answer_seconds + seconds,
            late_answers=view.late_answers + (seconds * SECOND > settings.short_ns),
        )

    def decided(self, decision: DecisionRecord) -> None:
        assert self._loop
        self._view = replace(self._view, plans=self._view.plans + 1)
        # Such a policy makes a thousand plans a second.
        if not self._loop.policy.tick_when_settled:
            self._say("info", event="planned", message=decision.reason, cores=decision.cores)

    def warned(self, message: str) -> None:
        self._say("warning", event="warning", message=message)


class _UnfitError(InputError):
    """A worker will never take this file."""
