"""All the workers of one controller."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

from flowshift.controller.config.loader import Source
from flowshift.controller.config.problems import Problem
from flowshift.controller.daemon.log import Log
from flowshift.controller.daemon.supervisor import Overrides, Supervisor, name_of
from flowshift.controller.daemon.view import WorkerView
from flowshift.controller.run import Outcome
from flowshift.controller.target import Target
from flowshift.controller.tls import Identity, OutOfDateError

_Result = TypeVar("_Result")


class Fleet:
    """Each worker has its own threads, so that one that is slow or gone holds up no other."""

    def __init__(self, sources: Sequence[Source], overrides: Overrides, log: Log) -> None:
        _check(sources, overrides)
        self._supervisors = [
            Supervisor(source, overrides, log, is_alone=len(sources) == 1) for source in sources
        ]

    def views(self) -> list[WorkerView]:
        return [supervisor.view for supervisor in self._supervisors]

    def run(self) -> list[Outcome | None]:
        """Until `stop`, or until every worker has finished for good."""
        supervisors = self._supervisors
        with ThreadPoolExecutor(2 * len(supervisors), "supervisor") as threads:
            try:
                reloads = threads.map(self._guard, [each.serve_reloads for each in supervisors])
                outcomes = list(threads.map(self._guard, [each.run for each in supervisors]))
            finally:
                self.stop()
            list(reloads)  # For what they raised.
        return outcomes

    def stop(self) -> None:
        for supervisor in self._supervisors:
            supervisor.stop()

    def reload(self) -> None:
        for supervisor in self._supervisors:
            supervisor.reload()

    def _guard(self, task: Callable[[], _Result]) -> _Result:
        """Better that the service manager sees us fail than that a worker is left unled."""
        try:
            return task()
        except BaseException:
            self.stop()
            raise


def _check(sources: Sequence[Source], overrides: Overrides) -> None:
    owners: dict[tuple[str, str], Source] = {}
    for source in sources:
        target = Target.of(source.config, overrides.tls)
        for key, value in (("address", target.address), ("name", name_of(source))):
            if (owner := owners.setdefault((key, value), source)) is not source:
                cause = f"'{value}' is also that of the worker in {owner.file}"
                raise source.error([Problem(cause, ("worker", key))])
        if target.tls:
            # Its supervisor says so, and goes on once the certificate is renewed.
            with suppress(OutOfDateError):
                Identity.read(target.tls)
