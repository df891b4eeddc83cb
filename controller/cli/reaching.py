"""The options by which a command finds a running worker."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flowshift.controller.cli.options import naming_option
from flowshift.controller.errors import FlowshiftError, InputError

if TYPE_CHECKING:
    from flowshift.controller.client import WorkerClient
    from flowshift.controller.config.loader import Source

WorkerFile = Annotated[
    Path | None,
    typer.Option(
        "--config",
        "-c",
        metavar="CONFIG",
        help="Connect to the worker that this configuration file describes.",
    ),
]
WorkerAddress = Annotated[
    str | None,
    typer.Option(
        "--worker",
        metavar="ADDRESS",
        help="The worker to connect to: HOST:PORT, unix:PATH, or the name of a cluster's host. "
        "Default: the worker of your `flowshift run`, or else worker.address.",
    ),
]
TlsFolder = Annotated[
    Path | None,
    typer.Option(
        "--tls",
        metavar="FOLDER",
        help="A folder with ca.pem, certificate.pem and key.pem, for mutual TLS. Overrides "
        "worker.tls.",
    ),
]


@contextmanager
def reach(
    file: "Source | Path | None", address: str | None, tls: Path | None
) -> Iterator["WorkerClient"]:
    """Connects to a worker. A request that it refuses inside the block becomes an InputError."""
    from flowshift.controller.client import RefusedError, UnreachableError
    from flowshift.controller.config.loader import load_source
    from flowshift.controller.config.schema import checked_address
    from flowshift.controller.target import find_worker

    source = load_source(file, check_functions=False) if isinstance(file, Path) else file
    with naming_option("--worker"):
        if source and source.hosts and ":" not in (address or ""):
            if address is None:
                names = ", ".join(str(host.config.worker.name) for host in source.hosts)
                raise ValueError(f"name one host of the cluster: {names}")
            source, address = source.host_named(address), None
        address = None if address is None else checked_address(address)
    target = find_worker(source.config if source else None, address, tls)
    try:
        with target.connect() as worker:
            yield worker
    except RefusedError as refusal:
        raise InputError(str(refusal)) from None
    except UnreachableError as error:
        advice = (
            (
                "if it runs there, both sides need certificates from one authority, and the "
                "worker's certificate must name that address"
            )
            if target.tls
            else "name another with --config or --worker, and give --tls if it uses TLS"
        )
        raise FlowshiftError(f"no worker answers at {target.address}; {advice}\n{error}") from None
