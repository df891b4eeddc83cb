"""`flowshift run`"""

import json
import secrets
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flowshift.controller.cli.messages import counted, printable
from flowshift.controller.cli.options import MAX_UINT64, ConfigFile, blaming
from flowshift.controller.errors import InputError, choose
from flowshift.controller.files import check_outputs, write_atomically
from flowshift.controller.signals import StopSignals
from flowshift.controller.units import parse_duration

if TYPE_CHECKING:
    from flowshift.controller.config import Config


def run(
    context: typer.Context,
    file: ConfigFile,
    report: Annotated[
        Path | None, typer.Option("--json", metavar="FILE", help="Write the report as JSON.")
    ] = None,
    duration: Annotated[
        str | None, typer.Option(metavar="TIME", help="Stop after this long, such as 30s.")
    ] = None,
    cores: Annotated[int | None, typer.Option(metavar="N", help="Overrides worker.cores.")] = None,
    seed: Annotated[
        int | None,
        typer.Option(
            min=0, max=MAX_UINT64, metavar="N", help="Seeds hashes and policies. Default: random."
        ),
    ] = None,
    policy: Annotated[
        str | None, typer.Option(metavar="P", help="Overrides control.policy.")
    ] = None,
) -> None:
    """Forward between the configured ports, under the controller, until stopped."""
    from flowshift.controller.cli.progress import LiveView
    from flowshift.controller.cli.summary import print_summary
    from flowshift.controller.config import load_config
    from flowshift.controller.config.schema import MAX_CORES, policy_names
    from flowshift.controller.run import live_job, run_job

    with blaming("--duration"):
        duration_ns = None if duration is None else parse_duration(duration)
    if policy is not None:
        with blaming("--policy"):
            policy = choose(policy, policy_names(), "policy")
    if cores is not None and not 1 <= cores <= MAX_CORES:
        raise InputError(f"--cores: must be between 1 and {MAX_CORES}, not {cores}")
    check_outputs({"--json": report} if report else {}, [file])
    config = load_config(file, live=True).overridden(cores=cores, policy=policy)
    # Whoever knows the seed can choose flows that collide in the tables.
    seed = secrets.randbits(64) if seed is None else seed

    job = live_job(config, seed, duration_ns, on_start=lambda: _announce(config))
    with LiveView(show_decisions=config.control.policy != "churn") as view:
        outcome = run_job(config, job, view, signals=context.obj)
    _accept_stop(context.obj)
    if report:
        write_atomically(report, json.dumps(outcome.report, indent=2) + "\n")
    print_summary(outcome.report, verb="Received")
    if outcome.error:
        raise outcome.error


def _announce(config: "Config") -> None:
    ports = " and ".join(f"{port.name} ({port.device})" for port in config.ports)
    where = f"between {ports}" if len(config.ports) == 2 else f"on {ports}"
    cores = counted(config.worker.cores, "core")
    print(printable(f"Forwarding {where} with up to {cores}; Ctrl-C stops"), flush=True)


def _accept_stop(signals: StopSignals) -> None:
    """A signal is how this command is meant to end, so it leaves no mark on the exit status."""
    signals.ignore()
    signals.received = None
