"""`flowshift apply`"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flowshift.controller.cli.options import (
    AsJson,
    ConfigFile,
    load_overridden_source,
    naming_option,
)
from flowshift.controller.cli.reaching import TlsFolder, WorkerAddress, reach
from flowshift.controller.errors import FlowshiftError
from flowshift.controller.messages import print_error, print_warning, printable

if TYPE_CHECKING:
    from flowshift.controller.apply import Change
    from flowshift.controller.client import WorkerClient
    from flowshift.controller.config.loader import Source


def apply(
    file: ConfigFile,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show and check the change, but do not make it.")
    ] = False,
    address: WorkerAddress = None,
    tls: TlsFolder = None,
    as_json: AsJson = False,
) -> None:
    """Apply a changed configuration to a running worker.

    It shows what differs from the file, and changes the SLOs, rules, backends and chains while
    traffic runs. If a changed key needs a restart, it names that key and changes nothing. A
    cluster's file is applied to every host.
    """
    from flowshift.controller.apply import apply_file
    from flowshift.controller.config.other_files import CommandFiles

    source = load_overridden_source(file, check_functions=False, command=CommandFiles(tls=tls))
    if source.hosts and address is None:
        _apply_to_cluster(source, tls, dry_run=dry_run, as_json=as_json)
        return
    if source.hosts:
        with naming_option("--worker"):
            source, address = source.host_named(str(address)), None
    with reach(source, address, tls) as worker:
        change = apply_file(worker, source, dry_run=dry_run, show=None if as_json else _print_lines)
    if as_json:
        print(json.dumps({"version": 1, "applied": not dry_run, **asdict(change)}, indent=2))
    else:
        _print_outcome(change, dry_run=dry_run)


def _apply_to_cluster(source: "Source", tls: Path | None, *, dry_run: bool, as_json: bool) -> None:
    from flowshift.controller.cluster.apply import apply_to_hosts

    show = None if as_json else _print_lines
    changes = apply_to_hosts(source.hosts, tls, dry_run=dry_run, show=show)
    if as_json:
        hosts = {name: change and asdict(change) for name, change in changes.items()}
        print(json.dumps({"version": 1, "applied": not dry_run, "hosts": hosts}, indent=2))
    for name, change in changes.items():
        if change and not as_json:
            print(f"{printable(name)}: ", end="")
            _print_outcome(change, dry_run=dry_run)
    if silent := [name for name, change in changes.items() if change is None]:
        raise FlowshiftError(f"these hosts do not answer, and are unchanged: {', '.join(silent)}")


def reload(worker: "WorkerClient", file: Path) -> None:
    """Applies the file on SIGHUP. An error is printed and not raised, so that the run goes on."""
    from flowshift.controller.apply import apply_file, failed_reload

    try:
        source = load_overridden_source(file, check_functions=False)
        change = apply_file(worker, source, show=_print_lines)
    except FlowshiftError as error:
        print_error(failed_reload(error))
    else:
        _print_outcome(change, dry_run=False)


def _print_outcome(change: "Change", *, dry_run: bool) -> None:
    for warning in change.warnings:
        print_warning(warning)
    if dry_run:
        rebuild = ", and rebuild its chains" if change.rebuilt else ""
        print(f"The worker would accept it{rebuild}; nothing was changed")
    else:
        print(change, flush=True)


def _print_lines(lines: list[str]) -> None:
    for line in lines:
        print(printable(line), flush=True)
