"""A replay: the run of a worker whose port is a list of capture files."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from flowshift.controller.bess.pipeline import Pipeline
from flowshift.controller.bess.worker import BessWorker
from flowshift.controller.config import Config
from flowshift.controller.config.arena import arena_arguments
from flowshift.controller.config.policy_settings import policy_settings
from flowshift.controller.errors import InputError
from flowshift.controller.files import descriptors_of, is_descriptor
from flowshift.controller.journal import Observer
from flowshift.controller.policies.base import Policy, PolicySettings
from flowshift.controller.process import WorkerProcess
from flowshift.controller.programs import flags
from flowshift.controller.run import Job, Outcome, run_job
from flowshift.controller.signals import StopSignals
from flowshift.controller.units import Load, Rate, load_argument
from flowshift.v1.telemetry_pb2 import Telemetry

METADATA_MODES = ("exchange", "overlay", "copy")

#: The solver's budget where a deadline in seconds would make two runs differ.
SIMULATED_SOLVER_WORK = 0.01


@dataclass(frozen=True)
class Simulation:
    """The machine to simulate."""

    #: None for the built-in costs.
    costs: Path | None = None
    #: How long the NIC takes to write its RETA; None for a NIC without one.
    reta_write_ns: int | None = 228_000

    def worker_arguments(self) -> list[str]:
        options = flags({"costs": self.costs, "reta-write-ns": self.reta_write_ns})
        return ["--simulate", *options, *(["--no-reta"] if self.reta_write_ns is None else [])]


@dataclass(frozen=True)
class Replay:
    """What to replay, and how."""

    #: Already expanded; see `traces.expand`.
    traces: Sequence[Path]
    #: None is as fast as possible, with back-pressure.
    rate: Rate | None = None
    loops: int = 1
    seed: int = 0
    out: Path | None = None
    flows: Path | None = None
    simulation: Simulation | None = None
    #: In place of `rate` and `loops`: Poisson arrivals in these steps.
    load: Load = ()
    #: The replay stops after the first tick of which this is true.
    until: Callable[[Telemetry], bool] = lambda _: False
    #: For a measurement, whose alerts and flow records must not reach the real ones.
    discard_logs: bool = False
    #: In place of the one that the configuration names.
    policy: Callable[[PolicySettings], Policy] | None = None
    #: Holds the packets in memory.
    preload: bool = False
    #: Each loop makes new flows.
    fresh_flows: bool = False
    #: Fills packets to their wire length.
    pad: bool = False
    #: Priority for the flows of at most this many packets; 0 for none.
    priority_short: int = 0
    #: Priority for this share of the flows, from 0 to 1.
    priority_share: float = 0.0
    #: In place of the stock worker.
    program: Path | None = None
    #: One of METADATA_MODES, for the stand-alone worker in real time.
    metadata: str | None = None


def run_replay(config: Config, replay: Replay, observer: Observer, signals: StopSignals) -> Outcome:
    """Replays until the traces end or a signal comes. Raises if there is nothing to report."""
    _check_paths(replay)
    settings = policy_settings(config, replay.seed)
    if replay.simulation:
        settings = replace(settings, solver_work=SIMULATED_SOLVER_WORK)
    paced = bool(replay.rate or replay.load)
    if not paced:
        # The input waits for the worker, so too few cores can neither delay nor lose a packet.
        first = min(config.control.initial_cores or 1, settings.cores)
        initial_cores = settings.cores if settings.layout.is_pool else first
        settings = replace(settings, reflex=False, initial_cores=initial_cores)
    launch = partial(_launch, config, replay)
    job = Job(
        launch,
        settings,
        paced,
        until=replay.until,
        discard_logs=replay.discard_logs,
        policy=replay.policy,
    )
    return run_job(config, job, observer, signals)


def _check_paths(replay: Replay) -> None:
    for path in (replay.out, replay.flows):
        if path is not None and is_descriptor(path):
            raise InputError(f"{path}: the worker cannot share this command's pipes; name a file")


def _launch(config: Config, replay: Replay) -> WorkerProcess | BessWorker:
    """A simulation never runs in BESS, whatever `worker.host` says."""
    inputs = descriptors_of(replay.traces)
    if config.worker.host == "bess" and not replay.simulation:
        return BessWorker(Pipeline(config.worker.cores, replay=_bess_argument(replay)), inputs)
    arguments = [*arena_arguments(config), *worker_arguments(replay)]
    return WorkerProcess("replay", arguments, inputs, replay.program)


def _input_options(replay: Replay) -> dict[str, object]:
    """The options that the stand-alone worker and the BESS module take under the same names."""
    return {
        "loops": replay.loops,
        "seed": replay.seed,
        "preload": replay.preload,
        "fresh_flows": replay.fresh_flows,
        "pad": replay.pad,
        "priority_short": replay.priority_short,
        "priority_share": replay.priority_share,
        **({"load": load_argument(replay.load)} if replay.load else {}),
        **({replay.rate.kind: replay.rate.value} if replay.rate else {}),
    }


def _bess_argument(replay: Replay) -> dict[str, object]:
    return {
        "traces": [os.fsencode(trace) for trace in replay.traces],
        "out": os.fsencode(replay.out or ""),
        "flows": os.fsencode(replay.flows or ""),
        **_input_options(replay),
    }


def worker_arguments(replay: Replay) -> list[str]:
    options = {name.replace("_", "-"): value for name, value in _input_options(replay).items()}
    options |= {"out": replay.out, "flows": replay.flows, "metadata": replay.metadata}
    simulation = replay.simulation.worker_arguments() if replay.simulation else []
    return [*flags(options), *simulation, "--", *map(str, replay.traces)]
