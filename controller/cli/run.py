"""`flowshift run`"""

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from flowshift.controller.cli.apply import reload
from flowshift.controller.cli.compile import program_for
from flowshift.controller.cli.options import (
    Compiled,
    ConfigFile,
    Cores,
    HostName,
    LiveSeed,
    PageFile,
    PolicyName,
    ReportFile,
    load_overridden_source,
    naming_option,
    seed_or_random,
)
from flowshift.controller.messages import counted, print_warning, printable, timestamp
from flowshift.controller.signals import on_hangup
from flowshift.controller.units import parse_duration

if TYPE_CHECKING:
    from flowshift.controller.config import Config


def run(
    context: typer.Context,
    file: ConfigFile,
    report: ReportFile = None,
    page_file: PageFile = None,
    duration: Annotated[
        str | None, typer.Option(metavar="TIME", help="Stop after this long, such as 30s.")
    ] = None,
    cores: Cores = None,
    seed: LiveSeed = None,
    policy: PolicyName = None,
    host: HostName = None,
    compiled: Compiled = False,
) -> None:
    """Forward live traffic, with a worker and a controller.

    It starts both, and forwards between the file's ports until you press Ctrl-C. Then it prints a
    summary. SIGHUP reloads and applies the file. In service, use `flowshift worker` and `flowshift
    controller` instead.
    """
    from flowshift.controller.cli.progress import LiveView
    from flowshift.controller.cli.summary import conclude
    from flowshift.controller.config.kept import KeptFile
    from flowshift.controller.config.other_files import CommandFiles
    from flowshift.controller.config.problems import Problem
    from flowshift.controller.forwarding_guard import guard_ports
    from flowshift.controller.live_helpers import start_helpers
    from flowshift.controller.locks import lock_ports_and_state
    from flowshift.controller.page import Page
    from flowshift.controller.run import live_job, run_job

    with naming_option("--duration"):
        duration_ns = None if duration is None else parse_duration(duration)
    named = {"--json": report, "--report": page_file}
    outputs = {option: path for option, path in named.items() if path}
    command = CommandFiles(outputs=outputs)
    source = load_overridden_source(file, cores, policy, host, live=True, command=command)
    config = source.config
    if config.worker.peer:
        cause = "high availability needs `flowshift worker`; use that command, or remove this key"
        raise source.error([Problem(cause, ("worker", "peer"))])
    if config.cluster:
        cause = (
            "`flowshift run` cannot run a cluster; start its hosts with `flowshift worker`, and "
            "then `flowshift controller`"
        )
        raise source.error([Problem(cause, ("cluster",))])
    lock_ports_and_state(config)
    guard_ports(config, print_warning)

    program = program_for(config, compiled)
    helpers = start_helpers(config)
    job = live_job(
        config, seed_or_random(seed), duration_ns, lambda: _announce(config), program, helpers
    )
    job = replace(
        job,
        kept=KeptFile.of(source, has_ports=True, policy=policy and config.control.policy),
        other_files=source.other_files,
        on_verdict=_log,
        on_port_change=_log,
        attend=lambda worker: on_hangup(lambda: reload(worker, file)),
    )
    view = LiveView(show_decisions=config.control.policy != "churn")
    page = Page(page_file, file, config)
    with page.recording(view) as observer, view:
        outcome = run_job(config, job, observer, signals=context.obj)
    context.obj.accept()
    conclude(outcome, report, verb="Received", page=page)


def _log(news: object) -> None:
    """Ignores a closed stdout, which must not stop the forwarding."""
    with suppress(OSError):
        print(printable(f"{timestamp()} {news}"), flush=True)


def _announce(config: "Config") -> None:
    *others, last = (f"{port.name} ({port.device})" for port in config.ports)
    where = f"between {', '.join(others)} and {last}" if others else f"on {last}"
    cores = counted(config.worker.cores, "core")
    print(printable(f"Forwarding {where} with up to {cores}; Ctrl-C stops"), flush=True)
