"""What several commands' options have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from flowshift.controller.errors import InputError

MAX_UINT64 = 2**64 - 1

ConfigFile = Annotated[Path, typer.Argument(metavar="CONFIG", help="A YAML configuration.")]
TraceFiles = Annotated[
    list[Path],
    typer.Argument(metavar="TRACE", help="pcap or pcapng files, plain or gzip, read in turn."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@contextmanager
def blaming(option: str) -> Iterator[None]:
    """Turns a ValueError into a usage error that names `option`."""
    try:
        yield
    except ValueError as error:
        raise InputError(f"{option}: {error}") from error
