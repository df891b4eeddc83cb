"""`flowshift hosts` and `flowshift drain`"""

import json
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from flowshift.controller.cli.options import AsJson, ConfigFile, naming_option
from flowshift.controller.cli.reaching import TlsFolder, reach
from flowshift.controller.errors import FlowshiftError, InputError
from flowshift.controller.messages import in_columns, print_warning
from flowshift.controller.units import SECOND, parse_duration

if TYPE_CHECKING:
    from flowshift.controller.config.loader import Source
    from flowshift.v1.cluster_pb2 import HostStatus

_DEADLINE_S = 2.0
# Routers have withdrawn a host once it gets no packet for _QUIET_S.
_QUIET_S, _LONGEST_WAIT_FOR_ROUTERS_S = 0.5, 3.0


def hosts(file: ConfigFile, tls: TlsFolder = None, as_json: AsJson = False) -> None:
    """Show the hosts of a cluster, and their shards.

    It asks each host in the file for its state, the shards that it owns, and those that it keeps a
    standby copy of. It warns of a host that does not answer, or whose chains differ from the
    file's.
    """
    sources = _cluster_in(file).hosts
    with ThreadPoolExecutor(len(sources)) as threads:
        answers, are_current = zip(
            *threads.map(lambda source: _status_of(source, tls), sources), strict=True
        )
    names = {
        status.run: str(source.config.worker.name)
        for source, status in zip(sources, answers, strict=True)
        if not isinstance(status, str)
    }
    rows = [
        _describe(source, status, names) for source, status in zip(sources, answers, strict=True)
    ]
    for row, is_current in zip(rows, are_current, strict=True):
        if not is_current:
            row["problem"] = f"its chains differ from those of {file}; run `flowshift apply`"
    if as_json:
        print(json.dumps({"version": 1, "hosts": rows}, indent=2))
    else:
        print("\n".join(in_columns(_table(rows))))
        for row in rows:
            if row["problem"]:
                print_warning(f"{row['name']}: {row['problem']}")
    if not names:
        raise FlowshiftError("no host answers")


def drain(
    file: ConfigFile,
    name: Annotated[
        str, typer.Argument(metavar="HOST", help="The host's name under cluster.hosts.")
    ],
    undo: Annotated[
        bool, typer.Option("--undo", help="Put a drained host back into service.")
    ] = False,
    timeout: Annotated[
        str, typer.Option(metavar="TIME", help="How long to wait for the shards to move.")
    ] = "1min",
    tls: TlsFolder = None,
) -> None:
    """Move all shards off a cluster's host, for maintenance.

    It waits until the other hosts have taken over the flows, so that you can stop this one without
    losing packets. The cluster's controller must be running.

    Example: flowshift drain cluster.yaml a
    """
    with naming_option("--timeout"):
        deadline = time.monotonic() + parse_duration(timeout) / SECOND
    with naming_option("HOST"):
        source = _cluster_in(file).host_named(name)
    with reach(source, None, tls) as worker:
        worker.drain(undo=undo)
        if undo:
            print(f"{name} may have shards again")
            return
        statuses = worker.watch_host()
        for status in statuses:
            if status.is_drained:
                break
            if status.drain_obstacle:
                worker.drain(undo=True)
                raise FlowshiftError(f"{name} cannot be drained, since {status.drain_obstacle}")
            if time.monotonic() > deadline:
                raise FlowshiftError(
                    f"{name} is not drained yet, and will go on draining; see the controller's log"
                )
        print(f"{name} is drained", flush=True)
        if _still_gets_packets(statuses):
            print_warning(
                f"routers still send packets to {name}; remove it from their next hops before you "
                "stop it"
            )


def _still_gets_packets(statuses: Iterator["HostStatus"]) -> bool:
    began = changed = time.monotonic()
    count = None
    for status in statuses:
        now = time.monotonic()
        if status.redirected_packets != count:
            count, changed = status.redirected_packets, now
        if now - changed > _QUIET_S or now - began > _LONGEST_WAIT_FOR_ROUTERS_S:
            return now - changed <= _QUIET_S
    return False


def _cluster_in(file: Path) -> "Source":
    from flowshift.controller.config.loader import load_source

    source = load_source(file, check_functions=False)
    if not source.hosts:
        raise InputError(f"{file} has no 'cluster'")
    return source


def _status_of(source: "Source", tls: Path | None) -> "tuple[HostStatus | str, bool]":
    """The host's status, or why there is none, and whether it runs the file's chains."""
    from flowshift.controller.config.cluster import chains_of
    from flowshift.controller.run import config_in_force
    from flowshift.controller.target import Target

    try:
        with Target.of(source.config, tls).connect(_DEADLINE_S) as worker:
            # Unlike a stream, this call has a deadline.
            running = config_in_force(worker.describe(), source.config)
            return next(worker.watch_host()), chains_of(running) == chains_of(source.config)
    except FlowshiftError as error:
        return str(error), True


def _describe(
    source: "Source", status: "HostStatus | str", names: dict[int, str]
) -> dict[str, Any]:
    from flowshift.v1.cluster_pb2 import ClusterMap, HostStatus

    worker = source.config.worker
    row = {"name": worker.name, "address": worker.address}
    if isinstance(status, str):
        return {**row, "state": "unreachable", "problem": status}
    own = next((host for host in status.map.hosts if host.run == status.run), None)
    if own is None:
        state = "waiting"
    elif status.is_fenced or own.state != ClusterMap.Host.STATE_LIVE:
        state = "joining" if own.state == ClusterMap.Host.STATE_JOINING else "fenced"
    elif status.wants_drain:
        state = "drained" if status.is_drained else "draining"
    else:
        state = "active" if own.is_next_hop else "idle"
    copies = Counter(status.copies)
    unheard = [name for run, name in names.items() if run != status.run and run not in status.hears]
    problem = (
        f"on at least one port, it gets no hello packets from {', '.join(unheard)}"
        if unheard
        else None
    )
    return {
        **row,
        "state": state,
        "shards": copies[HostStatus.COPY_SERVED],
        "standby_shards": copies[HostStatus.COPY_CURRENT],
        "redirected_packets": status.redirected_packets,
        "problem": "no controller has added it to the cluster; is `flowshift controller` running?"
        if own is None
        else problem,
    }


def _table(rows: list[dict[str, Any]]) -> Iterator[tuple[str, ...]]:
    yield "host", "address", "state", "shards", "standby for", "redirected"
    for row in rows:
        figures = (row.get(key) for key in ("shards", "standby_shards", "redirected_packets"))
        texts = ("" if figure is None else f"{figure:,}" for figure in figures)
        yield row["name"], row["address"], row["state"], *texts
