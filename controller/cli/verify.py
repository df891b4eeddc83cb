"""`flowshift verify`"""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from flowshift.controller import programs
from flowshift.controller.cli.options import AsJson, naming_option
from flowshift.controller.errors import InputError, choose
from flowshift.controller.files import check_outputs, is_descriptor
from flowshift.controller.messages import counted, print_fields, print_warning
from flowshift.controller.traces import expand, is_pipe
from flowshift.controller.units import format_duration

_PROGRAM = "flowshift-verify"
_MATCHERS = ("identity", "nat", "vlan", "gre")
_FAULTS = ("lost", "reordered", "duplicated", "unexpected", "remapped")


def verify(
    sent: Annotated[
        list[Path],
        typer.Argument(
            metavar="IN",
            help="The packets that went in: captures, or directories or globs of them.",
        ),
    ],
    received: Annotated[
        Path, typer.Argument(metavar="OUT", help="A capture of the packets that came out.")
    ],
    as_json: AsJson = False,
    matchers: Annotated[
        list[str] | None,
        typer.Option(
            "--matcher",
            metavar="NAME",
            help="Which changes to a packet are expected: identity (none), nat, vlan or gre. "
            "Repeat the option to combine them. Default: nat, and also vlan or gre if only one of "
            "the captures has such headers.",
        ),
    ] = None,
    expression: Annotated[
        str | None,
        typer.Option(
            "--filter",
            metavar="FILTER",
            help="Compare only the packets that match this tcpdump-style filter.",
        ),
    ] = None,
    flows: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Write each flow's result to this file, as one JSON line each."
        ),
    ] = None,
) -> None:
    """Compare two captures for loss, reordering and delay.

    It matches each packet that came out with one that went in, even through a NAT. The exit status
    is 1 if a packet was lost, reordered, duplicated or unexpected, or if a flow's NAT mapping
    changed.

    Example: flowshift verify in.pcap out.pcap
    """
    with naming_option("--matcher"):
        arguments = [f"--matcher={choose(name, _MATCHERS, 'matcher')}" for name in matchers or []]
    captures = [*expand(sent), received]
    for capture in filter(is_pipe, captures):
        if not capture.is_dir():
            raise InputError(
                f"{capture}: it is read twice, so give a file's name and not a pipe or a descriptor"
            )
    if flows is not None:
        if is_descriptor(flows):
            raise InputError(
                f"--flows {flows}: cannot write to this command's own pipes; name a file"
            )
        check_outputs({"--flows": flows}, inputs=captures)
    arguments += programs.flags({"filter": expression or None, "flows": flows})

    output = programs.run(_PROGRAM, [*arguments, "--", *map(str, captures)])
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
        ranks = ", ".join(f"{rank} {gap:,}" for rank, gap in spread.items())
        yield "interleaving", f"{ranks} other packets between two of one flow"
    for place, flow in enumerate(result["worst_flows"]):
        yield "" if place else "worst flows", f"{flow['flow']}: {_faults(flow)}"
    yield "result", _faults(result) or f"no difference in {counted(result['matched'], 'packet')}"


def _faults(counts: Mapping[str, Any]) -> str:
    return ", ".join(f"{counts[name]:,} {name}" for name in _FAULTS if counts[name])


def _signed(ns: int) -> str:
    """A delay is negative if the clock of OUT is behind."""
    return f"{'-' if ns < 0 else ''}{format_duration(abs(ns))}"
