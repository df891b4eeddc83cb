"""A replay from start to end: a worker process, the control loop, and the report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from flowshift.controller.client import WorkerClient, WorkerError
from flowshift.controller.config import Config, schema
from flowshift.controller.config.message import to_message
from flowshift.controller.errors import FlowshiftError, InputError
from flowshift.controller.files import is_descriptor
from flowshift.controller.journal import Journal, Observer
from flowshift.controller.loop import ControlLoop
from flowshift.controller.policies import make_policy
from flowshift.controller.policies.base import PolicySettings, Slo
from flowshift.controller.process import WorkerProcess
from flowshift.controller.programs import flags
from flowshift.controller.report import Conditions, Report, build_report
from flowshift.controller.signals import StopSignals
from flowshift.controller.units import Rate
from flowshift.v1.telemetry_pb2 import Telemetry


@dataclass(frozen=True)
class Replay:
    """What to replay, and how."""

    traces: Sequence[Path]
    #: None is as fast as possible, with back-pressure.
    rate: Rate | None = None
    loops: int = 1
    seed: int = 0
    out: Path | None = None
    flows: Path | None = None


@dataclass(frozen=True)
class Outcome:
    report: Report
    #: Why the run failed, though every packet until then is accounted for.
    error: FlowshiftError | None


def run_replay(config: Config, replay: Replay, observer: Observer, signals: StopSignals) -> Outcome:
    """Replays until the traces end or a signal comes. Raises if there is nothing to report."""
    _check_paths(replay)
    journal = Journal(observer)
    policy = make_policy(config.control.policy, policy_settings(config, replay.seed))

    with (
        WorkerProcess("replay", _worker_arguments(replay)) as process,
        WorkerClient(process.address) as client,
    ):
        if config.worker.cores > (cpus := schema.usable_cpus()):
            journal.warn(
                f"{config.worker.cores} cores asked for, but this machine offers {cpus}; "
                "they will share CPUs, so latency and throughput will suffer"
            )
        loop = ControlLoop(client, policy, journal)
        try:
            worker = loop.configure(to_message(config, replay.seed))
            process.remove_socket()
            loop.start()
            with signals.calling(loop.stop):
                last = loop.run()
        except WorkerError as error:
            raise process.cause_of_death() or error from None
        stopped = signals.received is not None
        client.close()
        exit_failure = process.finish()
        for warning in process.warnings():
            journal.warn(warning)

    failure = _failure_in(last) or exit_failure
    conditions = Conditions(
        policy_name=config.control.policy,
        simulated=worker.simulated,
        paced=replay.rate is not None,
        complete=not stopped and failure is None,
    )
    return Outcome(build_report(last, policy, journal, conditions), failure)


def policy_settings(config: Config, seed: int) -> PolicySettings:
    control, cores = config.control, config.worker.cores
    return PolicySettings(
        cores=cores,
        shards=config.worker.shards,
        # No live traffic is at stake, so a replay starts small and shows the scaling.
        initial_cores=min(control.initial_cores or 1, cores),
        long_ns=control.long_ns,
        short_ns=control.short_ns,
        priority_slo=_policy_slo(config.classes.priority.slo),
        regular_slo=_policy_slo(config.classes.regular.slo),
        max_utilisation=control.max_utilisation,
        min_fan_in=control.min_fan_in,
        solver=control.solver,
        seed=seed,
    )


def _policy_slo(slo: schema.Slo | None) -> Slo | None:
    return Slo(slo.latency_ns, slo.percentile) if slo else None


def _check_paths(replay: Replay) -> None:
    for path in (*replay.traces, replay.out, replay.flows):
        if path is not None and is_descriptor(path):
            raise InputError(f"{path}: the worker cannot share this command's pipes; name a file")


def _worker_arguments(replay: Replay) -> list[str]:
    options: dict[str, object] = {"loops": replay.loops, "out": replay.out, "flows": replay.flows}
    if replay.rate:
        options[replay.rate.kind] = replay.rate.value
    return [*flags(options), "--", *map(str, replay.traces)]


def _failure_in(last: Telemetry) -> FlowshiftError | None:
    if not last.HasField("failure"):
        return None
    return (InputError if last.failure.bad_input else FlowshiftError)(last.failure.message)
