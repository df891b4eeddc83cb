"""`flowshift trace info`"""

import json
import re
from pathlib import Path
from typing import Annotated

import typer

from flowshift.controller.cli.options import AsJson, TraceFiles, whole_number
from flowshift.controller.cli.trace import native
from flowshift.controller.cli.trace.description import print_description
from flowshift.controller.errors import InputError
from flowshift.controller.files import check_outputs
from flowshift.controller.messages import printable
from flowshift.controller.traces import expand

_LIST_OF_NUMBERS = re.compile(r"\[[-+.,\de\s]+\]")


def info(
    traces: TraceFiles,
    as_json: AsJson = False,
    top: Annotated[
        int,
        typer.Option(
            parser=whole_number(0, 100_000),
            metavar="N",
            help="How many of the largest flows to list.",
        ),
    ] = 10,
    plots: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Write plots of the rates, flows, packet sizes and flow sizes to this folder.",
        ),
    ] = None,
) -> None:
    """Show statistics about a trace.

    It prints the packet and bit rates, the packet sizes, the number of flows, and how much of the
    traffic the largest flows carry.
    """
    captures = expand(traces)
    if plots:
        _prepare(plots, captures)
    facts = native.run(["info", f"--top={top}", "--", *map(str, captures)])
    if as_json:
        # A series takes one line, and not a thousand.
        text = json.dumps(facts, indent=2)
        print(_LIST_OF_NUMBERS.sub(lambda match: json.dumps(json.loads(match[0])), text))
    else:
        print_description(facts)
    if plots:
        from flowshift.controller.cli.trace.drawings import draw

        draw(facts, plots)
        if not as_json:
            print(f"\nPlots are in {printable(str(plots))}")


def _prepare(folder: Path, captures: list[Path]) -> None:
    """Checks the plots' folder first, since reading the traces may take an hour."""
    from flowshift.controller.cli.trace.drawings import files_in

    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"--plots {folder}: cannot make a directory: {error.strerror}") from error
    for file in files_in(folder):
        check_outputs({"--plots": file}, captures)
