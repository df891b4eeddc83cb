"""All the workers of one controller."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress

from flowshift.controller.config.loader import Source
from flowshift.controller.config.problems import Problem
from flowshift.controller.daemon.log import Log
from flowshift.controller.daemon.supervisor import Overrides, Supervisor, name_of
from flowshift.controller.daemon.view import WorkerView
from flowshift.controller.run import Outcome
from flowshift.controller.target import Target
from flowshift.controller.tls import Identity, OutOfDateError

#: With more workers than this, they do not report their steady ticks.
MOST_WITH_ALL_TICKS = 16


class Fleet:
    """A worker that is slow or gone holds up no other. Any thread may call any method.

    A fleet that `is_dynamic` runs until `stop`, even if no worker accepts its configuration.
    """

    def __init__(
        self, sources: Sequence[Source], overrides: Overrides, log: Log, *, is_dynamic: bool = False
    ) -> None:
        self._overrides, self._log, self._is_dynamic = overrides, log, is_dynamic
        self._changed = threading.Condition()
        # It is replaced and never changed, so reading it needs no lock.
        self._members: dict[str, Supervisor] = {}
        self._outcomes: dict[Supervisor, Outcome | None] = {}
        self._threads = 0
        self._failure: BaseException | None = None
        self._is_running = self._is_stopping = False
        self.set_sources(sources)

    def views(self) -> list[WorkerView]:
        """In the order of the latest sources."""
        return [supervisor.view for supervisor in self._members.values()]

    def set_sources(self, sources: Sequence[Source]) -> None:
        """Makes these the workers, by name, and returns at once. An InputError changes nothing.

        A worker that stays at its address goes on as it is, and nothing is applied to it.
        """
        _check(sources, self._overrides)
        is_alone = len(sources) == 1 and not self._is_dynamic
        with self._changed:
            if self._is_stopping:
                return
            former, members = self._members, {}
            for source in sources:
                supervisor = former.get(name_of(source))
                if not (supervisor and supervisor.adopt(source)):
                    supervisor = Supervisor(source, self._overrides, self._log, is_alone=is_alone)
                supervisor.skips_steady = len(sources) > MOST_WITH_ALL_TICKS
                members[name_of(source)] = supervisor
            self._members = members
            for name, supervisor in former.items():
                if members.get(name) is not supervisor:
                    supervisor.stop()
                    self._outcomes.pop(supervisor, None)
            for name, supervisor in members.items():
                if self._is_running and former.get(name) is not supervisor:
                    self._start(supervisor)
            self._changed.notify_all()

    def run(self) -> list[Outcome | None]:
        """Until `stop`, or until every worker of a fixed fleet has finished for good."""
        with self._changed:
            try:
                self._is_running = True
                for supervisor in self._members.values():
                    self._start(supervisor)
                self._changed.wait_for(self._is_over)
            finally:
                self.stop()
                self._changed.wait_for(lambda: not self._threads)
            if self._failure:
                raise self._failure
            return [self._outcomes.get(supervisor) for supervisor in self._members.values()]

    def stop(self) -> None:
        with self._changed:
            self._is_stopping = True
            for supervisor in self._members.values():
                supervisor.stop()
            self._changed.notify_all()

    def reload(self) -> None:
        for supervisor in self._members.values():
            supervisor.reload()

    def _is_over(self) -> bool:
        have_finished = len(self._outcomes) == len(self._members)
        return self._is_stopping or (have_finished and not self._is_dynamic)

    def _start(self, supervisor: Supervisor) -> None:
        def lead() -> None:
            outcome = supervisor.run()
            with self._changed:
                if supervisor in self._members.values():
                    self._outcomes[supervisor] = outcome

        for task in (lead, supervisor.serve_reloads):
            threading.Thread(target=self._guard, args=(task,), name="supervisor").start()
            self._threads += 1

    def _guard(self, task: Callable[[], None]) -> None:
        """A failed thread stops the controller, rather than silently leave a worker unled."""
        try:
            task()
        except BaseException as error:
            self._failure = self._failure or error
            self.stop()
        finally:
            with self._changed:
                self._threads -= 1
                self._changed.notify_all()


def _check(sources: Sequence[Source], overrides: Overrides) -> None:
    owners: dict[tuple[str, str], Source] = {}
    folders = set()
    for source in sources:
        target = Target.of(source.config, overrides.tls)
        for key, value in (("address", target.address), ("name", name_of(source))):
            if (owner := owners.setdefault((key, value), source)) is not source:
                cause = f"'{value}' is already used by the worker in {owner.file}"
                raise source.error([Problem(cause, ("worker", key))])
        if target.tls and target.tls not in folders:
            folders.add(target.tls)
            # Its supervisor says so, and goes on once the certificate is renewed.
            with suppress(OutOfDateError):
                Identity.read(target.tls)
