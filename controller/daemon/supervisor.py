"""Leading one worker through its restarts, and through ours."""

import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from flowshift.controller.apply import apply_file, failed_reload
from flowshift.controller.client import AccessError, OvertakenError, UnreachableError, WorkerClient
from flowshift.controller.config.changes import differences
from flowshift.controller.config.kept import KeptFile
from flowshift.controller.config.loader import Source, load_source
from flowshift.controller.config.message import to_message
from flowshift.controller.config.other_files import CommandFiles
from flowshift.controller.config.policy_settings import policy_settings
from flowshift.controller.daemon.log import Log, log_differences
from flowshift.controller.daemon.view import WorkerView
from flowshift.controller.errors import FlowshiftError, InputError
from flowshift.controller.journal import DecisionRecord, Journal
from flowshift.controller.loop import ControlLoop
from flowshift.controller.policies import Policy, make_policy
from flowshift.controller.policies.verdicts import SloWatch
from flowshift.controller.ports import PortWatch
from flowshift.controller.report import Conditions, build_report
from flowshift.controller.run import (
    Outcome,
    config_in_force,
    configure,
    failure_in,
    policy_for,
)
from flowshift.controller.target import Target
from flowshift.controller.units import SECOND
from flowshift.v1.telemetry_pb2 import Telemetry

_FIRST_WAIT_S, _LONGEST_WAIT_S = 0.05, 1.0
_DEADLINE_S = 30.0
_CAUSES_REMEMBERED = 8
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
    #: By option.
    outputs: Mapping[str, Path] = field(default_factory=dict)


def name_of(source: Source) -> str:
    return source.config.worker.name or source.file.stem


class Supervisor:
    """`run` and `serve_reloads` on a thread each. The other methods are for any thread."""

    def __init__(
        self, source: Source, overrides: Overrides, log: Log, *, is_alone: bool = True
    ) -> None:
        #: See `ControlLoop`. It may change at any time.
        self.skips_steady = False
        self._source, self._overrides, self._is_alone = source, overrides, is_alone
        self._target = self._led_target = Target.of(source.config, overrides.tls)
        self._say = partial(log.write, worker=name_of(source))
        self._show_differences = partial(log_differences, log, name_of(source))
        self._stopping = threading.Event()
        self._reload_due = threading.Event()
        self._reloaded = threading.Event()
        self._clients: set[WorkerClient] = set()
        self._loop: ControlLoop | None = None
        self._causes: deque[str] = deque(maxlen=_CAUSES_REMEMBERED)
        self._awaits_new_file = False
        self._tick_came = 0.0
        self._failed_reloads = 0
        self._slos = SloWatch()
        self._ports = PortWatch()
        self._view = WorkerView(name_of(source))

    @property
    def view(self) -> WorkerView:
        return replace(self._view, failed_reloads=self._failed_reloads)

    def run(self) -> Outcome | None:
        """Until `stop`, or until a worker that nobody will restart has finished."""
        wait_s = _FIRST_WAIT_S
        while not self._stopping.is_set():
            connections = self._view.connections
            self._reloaded.clear()
            try:
                if outcome := self._lead():
                    return outcome
            except _MovedError:
                pass
            except _RefusedFileError as error:
                if self._is_alone:
                    raise
                self._await_new_file(error)
            except FlowshiftError as error:
                self._note_trouble(error)
            finally:
                self._view = replace(self._view, telemetry=None, settings=None)
            was_led = self._view.connections > connections
            wait_s = _FIRST_WAIT_S if was_led else min(2 * wait_s, _LONGEST_WAIT_S)
            self._stopping.wait(wait_s)
        return None

    def serve_reloads(self) -> None:
        """Until `stop`."""
        while not self._stopping.is_set():
            self._reload_due.wait()
            self._reload_due.clear()
            try:
                if not self._stopping.is_set():
                    self._reload()
            except FlowshiftError as error:
                if not self._stopping.is_set():
                    self._failed_reloads += 1
                    self._say("error", event="not_reloaded", message=failed_reload(error))

    def stop(self) -> None:
        """The worker keeps forwarding on its last plan."""
        for event in (self._stopping, self._reload_due, self._reloaded):
            event.set()
        for client in self._clients.copy():
            client.close()

    def reload(self) -> None:
        """Returns at once. Requests that come during a reload make one more."""
        self._reload_due.set()

    def adopt(self, source: Source) -> bool:
        """Keeps it for a worker that comes up unconfigured. False if it names another target."""
        if Target.of(source.config, self._overrides.tls) != self._target:
            return False
        former, self._source = self._source, source
        if source.config != former.config:
            self._reloaded.set()  # A worker that refused the former may take this one.
        return True

    def _reload(self) -> None:
        command = CommandFiles(outputs=self._overrides.outputs, tls=self._overrides.tls)
        source = load_source(self._source.file, check_functions=False, command=command)
        target = Target.of(source.config, self._overrides.tls)
        try:
            outcome = self._apply(source, target)
        except UnreachableError:
            if target == self._target and not self._awaits_new_file:
                raise
            outcome = f"Nothing was applied yet; waiting for the worker at {target.address}"
        self._source, self._target = source, target
        self._say("info", event="reloaded", message=outcome)
        self._reloaded.set()

    def _apply(self, source: Source, target: Target) -> str:
        with self._connected(target) as worker:
            if not worker.describe().HasField("telemetry"):
                return "The worker will be configured from this file"
            change = apply_file(worker, source, show=self._show_differences)
        for warning in change.warnings:
            self.warned(warning)
        return str(change)

    def _await_new_file(self, error: InputError) -> None:
        self._awaits_new_file = True
        message = (
            f"{error}; the worker cannot start on this file, so correct it and send the "
            "controller SIGHUP"
        )
        self._say("error", event="unfit", message=message)
        # `run` may have cleared the event just after `stop` set it.
        if not self._stopping.is_set():
            self._reloaded.wait()
        self._awaits_new_file = False

    @contextmanager
    def _connected(self, target: Target) -> Iterator[WorkerClient]:
        """It reads the certificates anew. `stop` fails its calls."""
        with target.connect(_DEADLINE_S) as worker:
            self._clients.add(worker)
            try:
                if self._stopping.is_set():
                    worker.close()
                yield worker
            finally:
                self._clients.discard(worker)

    def _lead(self) -> Outcome | None:
        self._led_target = self._target
        source, overrides = self._source, self._overrides
        config = source.config.overridden(cores=overrides.cores, policy=overrides.policy)
        with self._connected(self._led_target) as worker:
            found = worker.describe()  # Unlike the request to lead, it has a deadline.
            if found.daemon and found.telemetry.state == Telemetry.STATE_FINISHED:
                return None
            worker.lead()

            def renew() -> Policy:
                description = worker.describe()
                running = config_in_force(description, config)
                self._view = replace(self._view, config=running)
                return policy_for(running, description.telemetry, overrides.seed, overrides.policy)

            journal = Journal(self)
            if found.HasField("telemetry"):
                self._compare(KeptFile.parse(found.settings))
                self._loop = loop = ControlLoop(worker, renew(), journal, renew, _TURN)
            else:
                settings = policy_settings(config, overrides.seed)
                policy = make_policy(config.control.policy, settings)
                self._loop = loop = ControlLoop(worker, policy, journal, renew, _TURN)
                self._view = replace(self._view, config=config)
                try:
                    kept = KeptFile.of(source, has_ports=False, policy=overrides.policy)
                    message = to_message(config, overrides.seed, other_files=source.other_files)
                    configure(loop, message, kept)
                except InputError as error:
                    raise _RefusedFileError(f"{source.file}: {error}") from None
            self._tick_came = time.monotonic()
            loop.start()
            self._causes.clear()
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
        if kept and self._differs_from(kept):
            self.warned(
                f"the worker's configuration differs from {self._source.file}; it stays in force "
                "until you run `flowshift apply` or send the controller SIGHUP"
            )

    def _differs_from(self, kept: KeptFile) -> bool:
        def differs(source: Source) -> bool:
            return bool(differences(kept.data, KeptFile.of(source, has_ports=False).data))

        if not differs(self._source):
            return False
        # The file may have been edited and applied since we read it. A pipe cannot be read again.
        with suppress(FlowshiftError, OSError):
            if self._source.file.is_file():
                return differs(load_source(self._source.file, check_functions=False))
        return True

    def _note_trouble(self, error: FlowshiftError) -> None:
        """Logs each cause once, however long it lasts, even if it alternates with others."""
        is_standby = isinstance(error, OvertakenError)
        if is_standby != self._view.is_standby:
            self._causes.clear()
        self._view = replace(self._view, is_standby=is_standby)
        if str(error) not in self._causes and not self._stopping.is_set():
            self._causes.append(str(error))
            event, sequel = ("standby", "standing by") if is_standby else ("lost", "trying again")
            event = "refused" if isinstance(error, AccessError) else event
            self._say("warning", event=event, message=f"{error}; {sequel}")

    def _note_arrival(self, _telemetry: Telemetry) -> bool:
        if self._target != self._led_target:
            raise _MovedError
        assert self._loop
        self._loop.skips_steady = self.skips_steady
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
        for event, message in self._ports.changes(telemetry):
            self._say("info" if event.endswith("_up") else "warning", event=event, message=message)
        for verdict in self._slos.changes(settings, telemetry):
            if verdict.is_met:
                self._say("info", event="slo_met", message=str(verdict))
            else:
                self._say("warning", event="slo_missed", message=str(verdict))

    def decided(self, decision: DecisionRecord) -> None:
        assert self._loop
        self._view = replace(self._view, plans=self._view.plans + 1)
        # Such a policy makes a thousand plans a second.
        if not self._loop.policy.tick_when_settled:
            self._say("info", event="planned", message=decision.reason, cores=decision.cores)

    def warned(self, message: str) -> None:
        self._say("warning", event="warning", message=message)


class _MovedError(Exception):
    """The file now says to reach the worker in another way."""


class _RefusedFileError(InputError):
    """A worker will never take this file."""
