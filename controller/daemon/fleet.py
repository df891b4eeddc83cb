"""All the workers of one controller."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from flowshift.controller.config.loader import Source
from flowshift.controller.config.problems import Problem
from flowshift.controller.daemon.log import Log
from flowshift.controller.daemon.supervisor import Overrides, Supervisor, name_of
from flowshift.controller.daemon.view import WorkerView
from flowshift.controller.run import Outcome
from flowshift.controller.target import Target
from flowshift.controller.tls import Identity


class Fleet:
    """A thread for each worker, so that one that is slow or gone holds up no other."""

    def __init__(self, sources: Sequence[Source], overrides: Overrides, log: Log) -> None:
        _check(sources, overrides)
        self._supervisors = [Supervisor(source, overrides, log) for source in sources]

    def views(self) -> list[WorkerView]:
        return [supervisor.view for supervisor in self._supervisors]

    def run(self) -> list[Outcome | None]:
        """Until `stop`, or until every worker has finished for good."""
        with ThreadPoolExecutor(len(self._supervisors), "supervisor") as threads:
            try:
                return list(threads.map(self._supervise, self._supervisors))
            finally:
                self.stop()

    def stop(self) -> None:
        for supervisor in self._supervisors:
            supervisor.stop()

    def reload(self) -> None:
        with ThreadPoolExecutor(len(self._supervisors), "reload") as threads:
            list(threads.map(Supervisor.reload, self._supervisors))

    def _supervise(self, supervisor: Supervisor) -> Outcome | None:
        """Better that the service manager sees us fail than that a worker is left unled."""
        try:
            return supervisor.run()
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
            Identity.read(target.tls)
