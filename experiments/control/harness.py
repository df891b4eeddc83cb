"""Runs a configuration, and keeps what each tick said."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from flowshift.controller import programs
from flowshift.controller.config.schema import Config, usable_cpus
from flowshift.controller.journal import DecisionRecord
from flowshift.controller.lab import estimates
from flowshift.controller.replay import Replay, run_replay
from flowshift.controller.report import Report
from flowshift.controller.signals import StopSignals
from flowshift.v1.telemetry_pb2 import Telemetry, Totals

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")

NAT = {"nat": {"inside": ["10.0.0.0/8"], "addresses": ["203.0.113.0/28"]}}
CLASSES = {
    "priority": {"match": "udp port 53", "slo": {"latency": "200us", "percentile": 99}},
    "regular": {"slo": {"latency": "2ms", "percentile": 99}},
}
#: About 6 ms of work. A hand-off waits for the queue before it, so a longer one slows recovery.
RING_SIZE = 1024


@dataclass
class Recording:
    #: The time and the totals of each tick.
    ticks: list[tuple[int, Totals]] = field(default_factory=list)
    #: Each tick's packets, and what one costs on a core whose batches are full.
    costs: list[tuple[int, float]] = field(default_factory=list)
    report: Report = field(default_factory=dict)

    def ticked(self, telemetry: Telemetry) -> None:
        totals = Totals()
        totals.CopyFrom(telemetry.totals)
        self.ticks.append((telemetry.time_ns, totals))
        packets = sum(shard.packets for shard in telemetry.shards)
        self.costs.append((packets, telemetry.service_mean_ns))

    def decided(self, decision: DecisionRecord) -> None: ...

    def warned(self, message: str) -> None: ...

    def at(self, time_ns: int) -> tuple[int, Totals]:
        """The last tick until then."""
        return next(tick for tick in reversed(self.ticks) if tick[0] <= time_ns)


def configure(cores: int, shards: int, cost: str | None, control: Mapping[str, object]) -> Config:
    """NAT, and then a synthetic function of this cost. DNS has priority."""
    functions = [NAT, *([{"synthetic": {"cost": cost}}] if cost else [])]
    return Config.model_validate(
        {
            "worker": {"cores": cores, "shards": shards, "ring_size": RING_SIZE},
            "chains": [{"name": "edge", "functions": functions}],
            "classes": CLASSES,
            "control": control,
        }
    )


def record(config: Config, replay: Replay) -> Recording:
    recording = Recording()
    outcome = run_replay(config, replay, recording, StopSignals())
    if outcome.error:
        raise outcome.error
    recording.report = outcome.report
    return recording


@contextmanager
def generated(*, packets: int, flows: int, zipf: float, seed: int) -> Iterator[Path]:
    with TemporaryDirectory() as folder:
        trace = Path(folder) / "trace.pcap"
        options = programs.flags({"packets": packets, "flows": flows, "zipf": zipf, "seed": seed})
        programs.run(programs.TRACE, ["generate", *options, "--", str(trace)])
        yield trace


def in_parallel(function: Callable[[_Task], _Result], tasks: Iterable[_Task]) -> list[_Result]:
    """For simulated runs, whose results do not depend on what else the machine does."""
    with ProcessPoolExecutor(usable_cpus(), mp_context=get_context("spawn")) as pool:
        return list(pool.map(function, tasks))


def estimate(values: Sequence[float], digits: int = 0) -> str:
    """The mean and its 95% confidence interval."""
    mean, margin = estimates.estimate(values)
    return f"{mean:,.{digits}f}" + ("" if margin is None else f" ± {margin:,.{digits}f}")


def print_table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """As Markdown."""
    for row in (head, ["---", *["--:"] * (len(head) - 1)], *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)
