"""`flowshift verify`"""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from flowshift.controller import programs
from flowshift.controller.cli.options import AsJson, blaming
from flowshift.controller.errors import InputError, choose
from flowshift.controller.files import check_outputs, is_descriptor
from flowshift.controller.messages import counted, print_fields, print_warning
from flowshift.controller.units import format_duration

_PROGRAM = "flowshift-verify"
_MATCHERS = ("identity", "nat", "vlan", "gre")
_FAULTS = ("lost", "reordered", "duplicated", "unexpected", "remapped")


def verify(
    sent: Annotated[Path, typer.Argument(metavar="IN", help="A capture of what went in.")],
    received: Annotated[Path, typer.Argument(metavar="OUT", help="A capture of what came out.")],
    as_json: AsJson = False,
    matchers: Annotated[
        list[str] | None,
        typer.Option(
            "--matcher",
            metavar="NAME",
            help="What may change: identity (nothing), nat, vlan or gre. Repeat it to combine "
            "them. Default: nat, and vlan or gre if only one capture has them.",
        ),
    ] = None,
    expression: Annotated[
        str | None,
        typer.Option("--filter", metavar="FILTER", help="A pcap filter for both captures."),
    ] = None,
    flows: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write every flow's result as JSON lines.")
    ] = None,
) -> None:
    """Find loss, reordering, duplicates and delay by comparing two captures."""
    with blaming("--matcher"):
        arguments = [f"--matcher={choose(name, _MATCHERS, 'matcher')}" for name in matchers or []]
    if flows is not None:
        if is_descriptor(flows):
            raise InputError(f"--flows {flows}: cannot share this command's pipes; name a file")
        check_outputs({"--flows": flows}, inputs=[sent, received])
    arguments += programs.flags({"filter": expression or None, "flows": flows})

    output = programs.run(_PROGRAM, [*arguments, "--", str(sent), str(received)])
    for warning in output.warnings:
        print_warning(warning)
    result = json.loads(output.stdout)
    if as_json:
        print(json.dumps(result, indent=2))
    else:
        print_fields(_fields(result))
    if _faults(result):
        raise typer.Exit(1)


def _fields(result: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    yield "packets", "{in:,} in, {out:,} out".format_map(result["packets"])
    yield "flows", f"{result['flows']:,} one-way, {result['translated_flows']:,} translated"
    for name in ("matched", *_FAULTS, "ambiguous"):
        yield name, f"{result[name]:,}"
    if result["timestamps_kept"]:
        yield "delay", "not measured: OUT has the timestamps of IN"
    else:
        for label, name in (("delay", "delay_ns"), ("delay variation", "delay_variation_ns")):
            if spread := result[name]:
                yield label, ", ".join(f"{rank} {_signed(ns)}" for rank, ns in spread.items())
    if spread := result["gap_packets"]:
        yield "gap in packets", ", ".join(f"{rank} {gap:,}" for rank, gap in spread.items())
    for place, flow in enumerate(result["worst_flows"]):
        yield "" if place else "worst flows", f"{flow['flow']}: {_faults(flow)}"
    yield "result", _faults(result) or f"no difference in {counted(result['matched'], 'packet')}"


def _faults(counts: Mapping[str, Any]) -> str:
    return ", ".join(f"{counts[name]:,} {name}" for name in _FAULTS if counts[name])


def _signed(ns: int) -> str:
    """A delay is negative if the clock of OUT is behind."""
    return f"{'-' if ns < 0 else ''}{format_duration(abs(ns))}"
