"""`flowshift trace info` and `flowshift trace generate`"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from flowshift.controller import programs
from flowshift.controller.cli.messages import counted, print_fields, print_warning, printable
from flowshift.controller.cli.options import MAX_UINT64, AsJson, TraceFiles, blaming
from flowshift.controller.errors import InputError
from flowshift.controller.files import check_outputs, is_descriptor
from flowshift.controller.units import load_argument, parse_load

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Inspect and make traces.")


@app.command()
def info(traces: TraceFiles, as_json: AsJson = False) -> None:
    """Count the packets, bytes and flows of traces."""
    facts = _run(["info", "--", *map(str, traces)])
    if as_json:
        print(json.dumps(facts, indent=2))
    else:
        print_fields((name, _format(value)) for name, value in facts.items())


@app.command()
def generate(
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The pcap file to write.")],
    packets: Annotated[int | None, typer.Option(min=0, metavar="N", help="Packets in all.")] = None,
    flows: Annotated[int | None, typer.Option(min=1, metavar="N", help="Flows to draw on.")] = None,
    zipf: Annotated[
        float | None, typer.Option(min=0, metavar="A", help="Skew of flow sizes; 0 is uniform.")
    ] = None,
    size: Annotated[int | None, typer.Option(min=1, metavar="B", help="Bytes per frame.")] = None,
    seed: Annotated[
        int | None,
        typer.Option(min=0, max=MAX_UINT64, metavar="N", help="The same seed, the same trace."),
    ] = None,
    load: Annotated[
        str | None,
        typer.Option(metavar="STEPS", help="Rates and their durations: 10kpps:3s,60kpps:5s"),
    ] = None,
) -> None:
    """Write a synthetic trace, from inside 10.0.0.0/8 to outside it."""
    if load is not None:
        with blaming("--load"):
            load = load_argument(parse_load(load))
    if is_descriptor(out):
        raise InputError(f"{out}: the generator cannot share this command's pipes; name a file")
    check_outputs({"OUT": out}, inputs=[])

    options = {"packets": packets, "flows": flows, "zipf": zipf, "size": size, "seed": seed}
    facts = _run(["generate", *programs.flags({**options, "load": load}), "--", str(out)])
    contents = f"{counted(facts['packets'], 'packet')} in {counted(facts['flows'], 'flow')}"
    print(printable(f"Wrote {out}: {contents}, lasting {facts['duration_s']:.6g} s"))


def _run(arguments: Sequence[str]) -> dict[str, Any]:
    output = programs.run(programs.TRACE, arguments)
    for warning in output.warnings:
        print_warning(warning)
    facts: dict[str, Any] = json.loads(output.stdout)
    return facts


def _format(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100_000 else f"{value:,.6g}"
    return f"{value:,}" if isinstance(value, int) else str(value)
