"""All the runs of an experiment: which there are, which are left, and doing those."""

import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from flowshift.controller.config.schema import usable_cpus
from flowshift.controller.lab import provenance
from flowshift.controller.lab.design import Design, Point
from flowshift.controller.lab.notebook import Entry, Notebook
from flowshift.controller.lab.stock import Stock
from flowshift.controller.lab.trial import Trial
from flowshift.controller.replay import Simulation


@dataclass(frozen=True)
class Run:
    point: Point
    seed: int
    #: Of all that decides it.
    fingerprint: str


@dataclass(frozen=True)
class Options:
    #: In place of the generated traffic.
    traces: Sequence[Path] = ()
    first_seed: int = 0
    repeats: int | None = None
    mode: str | None = None
    costs: Path | None = None
    #: Simulated runs at once. None for one on each CPU, up to 8, as each takes memory.
    jobs: int | None = None


class Campaign:
    def __init__(self, design: Design, options: Options) -> None:
        self.design, self._options = design, options
        self.cores = max(point.setup.config.worker.cores for point in design.points)
        self.mode = options.mode or design.definition.mode
        if self.mode == "auto":
            # The trace's reader needs a CPU too.
            self.mode = "measured" if usable_cpus() > self.cores else "simulated"
        self.repeats = options.repeats or design.definition.repeats
        self._class_loss = any(name.endswith("_loss_percent") for name in design.definition.metrics)
        self._origin = provenance.origin()
        self.inputs = {
            "traces": [provenance.describe_file(path) for path in options.traces],
            "costs": options.costs and provenance.describe_file(options.costs),
        }
        self.runs = list(self._list_runs())

    def _list_runs(self) -> Iterator[Run]:
        """Seed by seed, so that a drift in the machine's speed falls on all points alike."""
        shared = {
            "inputs": provenance.fingerprint(self.inputs),
            "mode": self.mode,
            "class_loss": self._class_loss,
        }
        unused = {"traffic"} if self._options.traces else set()
        for seed in range(self._options.first_seed, self._options.first_seed + self.repeats):
            for point in self.design.points:
                # Without defaults, so that a later release's new keys leave it alone.
                setup = point.setup.model_dump(mode="json", exclude=unused, exclude_defaults=True)
                facts = {**shared, "setup": setup, "seed": seed}
                yield Run(point, seed, provenance.fingerprint(facts))

    def left(self, notebook: Notebook) -> list[Run]:
        """Points of different sweeps may be the same, and then share their runs."""
        distinct = {run.fingerprint: run for run in self.runs}
        return [run for run in distinct.values() if run.fingerprint not in notebook.entries]

    def carry_out(self, notebook: Notebook, on_finish: Callable[[Run, Entry], None]) -> None:
        left, cancelled = self.left(notebook), threading.Event()
        is_simulated = self.mode == "simulated"
        jobs = (self._options.jobs or min(usable_cpus(), 8)) if is_simulated else 1

        def do(run: Run) -> tuple[Run, Entry]:
            with ExitStack() as borrowing:
                recipe = (run.point.setup.traffic, run.seed)
                traces = self._options.traces or [borrowing.enter_context(stock.borrowed(recipe))]
                simulation = Simulation(self._options.costs) if is_simulated else None
                trial = Trial(run.point.setup, run.seed, traces, simulation, cancelled)
                result = trial.run(class_loss=self._class_loss)
            finished = datetime.now(UTC).isoformat(timespec="seconds")
            entry = Entry(run.fingerprint, **vars(result), origin=self._origin, finished=finished)
            notebook.add(entry)
            return run, entry

        with tempfile.TemporaryDirectory(prefix="flowshift-") as folder:
            stock = Stock(Path(folder), ((run.point.setup.traffic, run.seed) for run in left))
            pool = ThreadPoolExecutor(jobs)
            try:
                for done in as_completed([pool.submit(do, run) for run in left]):
                    on_finish(*done.result())
            finally:
                cancelled.set()
                pool.shutdown(cancel_futures=True)
