"""`flowshift controller`"""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from flowshift.controller.cli.options import (
    Cores,
    LiveSeed,
    PolicyName,
    ReportFile,
    load_overridden_source,
    naming_option,
    seed_or_random,
)
from flowshift.controller.cli.reaching import TlsFolder
from flowshift.controller.errors import FlowshiftError, InputError, choose
from flowshift.controller.signals import on_hangup

_MOST_WORKERS = 256


def controller(
    context: typer.Context,
    files: Annotated[
        list[Path], typer.Argument(metavar="CONFIG", help="A YAML configuration for each worker.")
    ],
    metrics: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Serve Prometheus metrics at this address."),
    ] = None,
    listen: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS",
            help="Serve gRPC health checks at this address (HOST:PORT or unix:PATH).",
        ),
    ] = None,
    insecure: Annotated[
        bool,
        typer.Option(
            "--insecure", help="Let other machines reach --metrics and --listen without TLS."
        ),
    ] = False,
    tls: TlsFolder = None,
    log_format: Annotated[
        str, typer.Option("--log", metavar="FORMAT", help="The format of the log: text or json.")
    ] = "text",
    report: ReportFile = None,
    cores: Cores = None,
    seed: LiveSeed = None,
    policy: PolicyName = None,
) -> None:
    """Run the controller daemon for one or more workers.

    It connects to the worker at each file's worker.address, and decides which cores run which
    flows. SIGHUP reloads and applies the files. The workers keep forwarding when it stops.
    """
    from flowshift.controller.apply import failed_reload
    from flowshift.controller.cli.summary import conclude
    from flowshift.controller.cluster.controller import ClusterController
    from flowshift.controller.config.other_files import CommandFiles, clashes
    from flowshift.controller.daemon.fleet import Fleet
    from flowshift.controller.daemon.health import serving_health
    from flowshift.controller.daemon.log import Log
    from flowshift.controller.daemon.metrics import serving_metrics
    from flowshift.controller.daemon.metrics.collector import Views
    from flowshift.controller.daemon.supervisor import Overrides
    from flowshift.controller.target import Target

    if len(files) > (most := 1 if report else _MOST_WORKERS):
        raise InputError(f"{'--json: ' if report else ''}at most {most} CONFIG, not {len(files)}")
    outputs = {"--json": report} if report else {}
    with naming_option("--log"):
        as_json = choose(log_format, ("text", "json"), "format") == "json"
    # A worker checks its functions itself, with the files on its own machine.
    command = CommandFiles(outputs=outputs, tls=tls)
    load = partial(
        load_overridden_source, cores=cores, policy=policy, check_functions=False, command=command
    )
    sources = list(map(load, files))
    if report and (problems := clashes(sources[0].config, sources[0].other_files)):
        raise sources[0].error(problems)
    overrides = Overrides(seed_or_random(seed), cores, policy and policy.lower(), tls, outputs)
    is_cluster = any(source.hosts for source in sources)
    if is_cluster and (len(sources) > 1 or report):
        raise InputError("a cluster needs a controller of its own, with one CONFIG and no --json")
    log = Log(as_json=as_json, name_workers=len(sources) > 1 or is_cluster)
    fleet: Fleet | ClusterController
    if is_cluster:
        fleet = cluster = ClusterController(sources[0], overrides, log)

        def reload() -> None:
            try:
                cluster.apply(load(files[0]))
            except FlowshiftError as error:
                log.write("error", "cluster", "not_reloaded", failed_reload(error))
    else:
        fleet = Fleet(sources, overrides, log)
        reload = fleet.reload

    own_tls = Target.of(sources[0].config, tls).tls
    with ExitStack() as services:
        services.enter_context(on_hangup(reload))
        services.enter_context(context.obj.calling(fleet.stop))
        figures: Views = (lambda: [*cluster.views(), cluster.view]) if is_cluster else fleet.views
        for option, address, serve in (
            ("--metrics", metrics, partial(serving_metrics, views=figures)),
            ("--listen", listen, partial(serving_health, views=fleet.views)),
        ):
            if address is not None:
                with naming_option(option):
                    protection = _protection(address, own_tls, insecure)
                services.enter_context(serve(address, tls=protection))
        outcomes = fleet.run() or [None] * len(fleet.views())
    context.obj.accept()

    for view, outcome in zip(fleet.views(), outcomes, strict=True):
        if outcome:
            conclude(outcome, report, verb="Received")
        else:
            log.write("info", view.name, "left", "The worker keeps forwarding on its last plan")


def _protection(address: str, tls: Path | None, insecure: bool) -> Path | None:
    from flowshift.controller.address import is_local
    from flowshift.controller.config.schema import checked_address

    if is_local(checked_address(address)) or insecure:
        return None
    if tls is None:
        raise ValueError(f"other machines can reach {address}, so it needs --tls or --insecure")
    return tls
