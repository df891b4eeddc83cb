"""`flowshift adjust`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flowshift.controller.cli.reaching import TlsFolder, WorkerAddress, WorkerFile, reach
from flowshift.controller.errors import InputError, suggest
from flowshift.controller.messages import print_fields, printable

if TYPE_CHECKING:
    from flowshift.controller.config.document import Value


def adjust(
    function: Annotated[
        str,
        typer.Argument(
            metavar="FUNCTION",
            help="The function, as CHAIN/FUNCTION. For example: web/loadbalancer.",
        ),
    ],
    change: Annotated[
        str | None,
        typer.Argument(
            metavar="[CHANGE]",
            help="The change, as a YAML mapping. Leave it out to print the function's counters.",
        ),
    ] = None,
    file: WorkerFile = None,
    address: WorkerAddress = None,
    tls: TlsFolder = None,
) -> None:
    """Change one function while traffic runs.

    Use it to drain a load balancer's backend, for example, with the CHANGE 'backends: {address:
    10.1.0.1:8080, state: draining}'. The configuration file is not changed.
    """
    mapping = None if change is None else _parse(change)
    with reach(file, address, tls) as client:
        functions = next(client.watch_telemetry()).totals.functions
        if function not in functions:
            advice = suggest(function, sorted(functions)) if functions else "the worker has none"
            raise InputError(f"unknown function '{function}'; {advice}")
        if mapping is not None:
            client.adjust_function(function, mapping)
            print(printable(f"Adjusted {function}"))
        elif counters := functions[function].values:
            print_fields((name, str(counters[name])) for name in sorted(counters))


def _parse(change: str) -> "dict[str, Value]":
    from flowshift.controller.config.document import parse_document
    from flowshift.controller.config.problems import ConfigError

    origin = Path("CHANGE")
    document = parse_document(change, origin)
    if document.problems:
        raise ConfigError(origin, map(document.place, document.problems))
    if not isinstance(document.data, dict):
        raise InputError(f"CHANGE: expected a mapping such as 'key: value', not '{change}'")
    return document.data
