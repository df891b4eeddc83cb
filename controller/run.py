"""A run from start to end: a worker process, the control loop, and the report."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from flowshift.controller.bess.pipeline import Pipeline
from flowshift.controller.bess.worker import BessWorker
from flowshift.controller.client import RefusedError, WorkerClient, WorkerError
from flowshift.controller.config import Config, schema
from flowshift.controller.config.kept import KeptFile
from flowshift.controller.config.live import live_arguments
from flowshift.controller.config.message import to_message
from flowshift.controller.config.policy_settings import policy_settings
from flowshift.controller.config.scheduling import as_running
from flowshift.controller.errors import FlowshiftError, InputError
from flowshift.controller.journal import Journal, Observer
from flowshift.controller.loop import ControlLoop
from flowshift.controller.messages import counted
from flowshift.controller.policies import make_policy
from flowshift.controller.policies.base import Policy, PolicySettings
from flowshift.controller.policies.verdicts import SloWatch, Verdict
from flowshift.controller.ports import PortWatch
from flowshift.controller.process import SocketFolder, WorkerProcess
from flowshift.controller.report import Conditions, Report, build_report
from flowshift.controller.signals import StopSignals
from flowshift.controller.units import SECOND
from flowshift.v1 import config_pb2
from flowshift.v1.simulation_pb2 import SimulationState
from flowshift.v1.telemetry_pb2 import Telemetry
from flowshift.v1.worker_pb2 import ConfigureResponse, Description


@dataclass(frozen=True)
class Job:
    """What a worker is to do, whatever its packets come from."""

    launch: Callable[[], WorkerProcess | BessWorker]
    settings: PolicySettings
    #: Packets arrive when they please, so their latency can be held against an SLO.
    paced: bool
    #: The input has no end of its own, so a stop does not cut the run short.
    endless: bool = False
    duration_ns: int | None = None
    on_start: Callable[[], None] = lambda: None
    #: The run stops after the first tick of which this is true.
    until: Callable[[Telemetry], bool] = lambda _: False
    discard_logs: bool = False
    #: In place of the one that the configuration names.
    policy: Callable[[PolicySettings], Policy] | None = None
    #: With the file, the worker can be inspected and changed while it runs.
    kept: KeptFile | None = None
    #: No later change may name one of these as a log.
    other_files: Sequence[config_pb2.OtherFile] = ()
    #: Hears when an SLO begins to be missed, and when it is met again.
    on_verdict: Callable[[Verdict], None] | None = None
    #: Hears when a port or a next hop goes down, and when it is back.
    on_port_change: Callable[[str], None] = lambda _: None
    #: In force while packets flow.
    attend: Callable[[WorkerClient], AbstractContextManager[None]] = lambda _: nullcontext()


@dataclass(frozen=True)
class Outcome:
    report: Report
    #: Why the run failed, though every packet until then is accounted for.
    error: FlowshiftError | None


def live_job(
    config: Config,
    seed: int,
    duration_ns: int | None,
    on_start: Callable[[], None],
    program: Path | None = None,
    helpers: Mapping[str, int] = {},
) -> Job:
    """Forwarding between the configured ports."""
    return Job(
        lambda: launch_live(config, program, helpers),
        policy_settings(config, seed),
        paced=True,
        endless=True,
        duration_ns=duration_ns,
        on_start=on_start,
    )


def run_job(config: Config, job: Job, observer: Observer, signals: StopSignals) -> Outcome:
    """Runs until input or time ends, or a signal comes. Raises if there is nothing to report."""
    journal = Journal(observer)
    policy = (job.policy or partial(make_policy, config.control.policy))(job.settings)

    with job.launch() as process, WorkerClient(process.address, patient=True) as client:

        def renew() -> Policy:
            name = job.kept.policy if job.kept else None
            description = client.describe()
            running = config_in_force(description, config)
            return policy_for(running, description.telemetry, job.settings.seed, name)

        loop = ControlLoop(client, policy, journal, renew if job.kept else None)
        slos, ports = SloWatch(), PortWatch()

        def until(tick: Telemetry) -> bool:
            if job.on_verdict:
                for verdict in slos.changes(loop.policy.settings, tick):
                    job.on_verdict(verdict)
            for _event, message in ports.changes(tick):
                job.on_port_change(message)
            return job.until(tick)

        try:
            client.lead()
            message = to_message(
                config, job.settings.seed, live=job.endless, other_files=job.other_files
            )
            message.discard_logs = job.discard_logs
            worker = configure(loop, message, job.kept)
            if not worker.simulated:
                _warn_of_shared_cpus(config, journal)
            # Only a run that goes on is worth watching from elsewhere.
            if not job.endless:
                process.remove_socket()
            elif job.kept:
                SocketFolder.label(process.address, (port.device for port in config.ports))
            loop.start()
            with (
                job.attend(client),
                signals.calling(loop.stop),
                _calling_after(job.duration_ns, loop.stop),
            ):
                job.on_start()
                last = loop.run(until)
        except WorkerError as error:
            raise process.cause_of_death() or error from None
        cut_short = signals.received is not None and not job.endless
        client.close()
        exit_failure = process.finish()
        for warning in process.warnings():
            journal.warn(warning)

    failure = failure_in(last) or exit_failure
    conditions = Conditions(
        policy_name=config.control.policy,
        simulated=worker.simulated,
        paced=job.paced,
        complete=not cut_short and failure is None,
    )
    return Outcome(build_report(last, loop.policy, journal, conditions), failure)


def config_in_force(description: Description, own: Config) -> Config:
    """The file that the worker keeps, or else our own."""
    kept = KeptFile.parse(description.settings)
    return kept.config if kept else own


def policy_for(running: Config, telemetry: Telemetry, seed: int, name: str | None = None) -> Policy:
    """For a worker that is configured already."""
    cores, shards = len(telemetry.cores), len(telemetry.shards)
    config = as_running(running, telemetry).overridden(policy=name)
    settings = replace(policy_settings(config, seed), cores=cores, shards=shards)
    return make_policy(config.control.policy, settings)


def launch_live(
    config: Config, program: Path | None = None, helpers: Mapping[str, int] = {}
) -> WorkerProcess | BessWorker:
    if config.worker.host == "bess":
        return BessWorker(Pipeline(config.worker.cores, config.ports))
    inputs = set(helpers.values())
    return WorkerProcess("live", list(live_arguments(config, helpers)), inputs, program)


def configure(
    loop: ControlLoop, message: config_pb2.Config, kept: KeptFile | None = None
) -> ConfigureResponse:
    """Ports are opened only now, and may not suit the configuration."""
    try:
        return loop.configure(message, kept.text() if kept else "")
    except RefusedError as refusal:
        raise InputError(str(refusal)) from None


def _warn_of_shared_cpus(config: Config, journal: Journal) -> None:
    if config.worker.cores > (cpus := schema.usable_cpus()):
        journal.warn(
            f"the worker has {config.worker.cores} cores, but may use only {counted(cpus, 'CPU')}; "
            "the cores will share CPUs, so latency and throughput will suffer"
        )


@contextmanager
def _calling_after(delay_ns: int | None, stop: Callable[[], None]) -> Iterator[None]:
    """Runs `stop` on another thread, if there is a delay and the block outlasts it."""
    timer = threading.Timer((delay_ns or 0) / SECOND, stop)
    if delay_ns is not None:
        timer.start()
    try:
        yield
    finally:
        timer.cancel()


def failure_in(last: Telemetry | SimulationState) -> FlowshiftError | None:
    if not last.HasField("failure"):
        return None
    return (InputError if last.failure.bad_input else FlowshiftError)(last.failure.message)
