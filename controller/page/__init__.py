"""`--report`: a run as one HTML page. A run without one imports nothing else from this package."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from flowshift.controller.config import Config
from flowshift.controller.config.policy_settings import policy_settings
from flowshift.controller.errors import FlowshiftError
from flowshift.controller.files import write_atomically
from flowshift.controller.journal import Journal, Observer, Observers
from flowshift.controller.policies import make_policy
from flowshift.controller.report import Conditions, build_report
from flowshift.controller.run import Outcome


class Page:
    """Records a run, and writes it up afterwards. Without a `path` it does neither."""

    def __init__(
        self, path: Path | None, config_file: Path, config: Config, *, simulated: bool = False
    ) -> None:
        self._path = path
        self._config_file = config_file
        self._config = config
        self._simulated = simulated
        self._settings = policy_settings(config, seed=0)

    @contextmanager
    def recording(self, view: Observer) -> Iterator[Observer]:
        """The observer to run with, in place of `view`. If the worker dies, writes the page."""
        if self._path is None:
            yield view
            return
        from flowshift.controller.page.recorder import Recorder

        self._recorder = Recorder(self._settings, [chain.name for chain in self._config.chains])
        try:
            yield Observers(self._recorder, view)
        except FlowshiftError as error:
            if self._recorder.last.time_ns:
                self.write(self._partial_outcome(error))
            raise

    def write(self, outcome: Outcome) -> None:
        if self._path is None:
            return
        from flowshift.controller.page.document import render

        page = render(outcome, self._recorder, self._config, self._config_file.name)
        write_atomically(self._path, page)

    def _partial_outcome(self, error: FlowshiftError) -> Outcome:
        """What the latest tick said. Some packets are unaccounted for, so no SLO is judged."""
        name = self._config.control.policy
        conditions = Conditions(name, self._simulated, paced=False, complete=False)
        policy, journal = make_policy(name, self._settings), Journal(Observers())
        return Outcome(build_report(self._recorder.last, policy, journal, conditions), error)
