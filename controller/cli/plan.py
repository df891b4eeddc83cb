"""`flowshift plan`"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flowshift.controller.cli.options import (
    AsJson,
    ConfigFile,
    byte_count,
    naming_option,
    share,
    whole_number,
)
from flowshift.controller.errors import FlowshiftError, InputError
from flowshift.controller.messages import print_warning
from flowshift.controller.units import SECOND, Rate, parse_duration, parse_rate

if TYPE_CHECKING:
    from flowshift.controller.sizing.estimate import Estimate
    from flowshift.controller.sizing.workload import Workload

#: The bytes of Ethernet's frame check sequence, which captures leave out.
_CHECK_SEQUENCE = 4
_SOURCES = {
    "profile": "the profile",
    "service": "--service",
    "measured": "a brief measurement on generated traffic; `flowshift profile` uses your own",
}


def plan(
    file: ConfigFile,
    rate: Annotated[
        str | None,
        typer.Option(
            metavar="RATE",
            help="The load to plan for, such as 5Mpps or 10Gbps. Leave it out to list the highest "
            "rate for each number of cores.",
        ),
    ] = None,
    profile: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Take the cost of a packet from this file, which `flowshift profile --out` wrote.",
        ),
    ] = None,
    service: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="Assume this CPU time per packet, such as 2us, instead of measuring it.",
        ),
    ] = None,
    flows: Annotated[
        int | None,
        typer.Option(
            parser=whole_number(1, 2**30), metavar="N", help="The number of concurrent flows."
        ),
    ] = None,
    size: Annotated[
        int | None,
        typer.Option(
            parser=byte_count(14, 65_549), metavar="BYTES", help="The mean frame size in bytes."
        ),
    ] = None,
    priority_share: Annotated[
        float | None,
        typer.Option(
            parser=share,
            metavar="SHARE",
            help="The share of the load that is priority traffic, such as 0.1 or 10%.",
        ),
    ] = None,
    heaviest_flow: Annotated[
        float | None,
        typer.Option(
            parser=share,
            metavar="SHARE",
            help="The share of the load that the largest flow carries, such as 0.1 or 10%.",
        ),
    ] = None,
    link: Annotated[
        str | None,
        typer.Option(
            metavar="RATE",
            help="Also show what ports of this speed need at line rate, such as 10Gbps.",
        ),
    ] = None,
    pcie: Annotated[
        str | None,
        typer.Option(
            metavar="SLOT",
            help="With --link, check that this PCIe slot is fast enough. Give its generation "
            "and lanes, such as 3.0x8.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Estimate how many cores a load needs to meet the SLOs.

    The cost of a packet comes from --profile or --service, or else from a brief measurement on
    generated traffic. If no number of cores is enough, it says why.

    Example: flowshift plan edge.yaml --rate 10Gbps --flows 500000
    """
    with naming_option("--rate"):
        pace = None if rate is None else _parse_rate(rate)
    with naming_option("--service"):
        service_ns = None if service is None else _parse_service(service)
    with naming_option("--link"):
        link_bps = None if link is None else _parse_link(link)
    if pcie is not None and link is None:
        raise InputError("--pcie: needs --link, the speed of the ports")
    if profile and service_ns:
        raise InputError("--service: takes the place of --profile; give one of them")
    for option, part in (("--priority-share", priority_share), ("--heaviest-flow", heaviest_flow)):
        if part is not None and not 0 <= part <= 1:
            raise InputError(f"{option}: must be between 0 and 1, not {part:g}")

    from flowshift.controller.config import load_config
    from flowshift.controller.config.scheduling import mode_of
    from flowshift.controller.sizing.estimate import estimate
    from flowshift.controller.sizing.profile import read_profile
    from flowshift.controller.sizing.text import print_estimate, print_wire
    from flowshift.controller.sizing.wire import parse_pcie, size_wire
    from flowshift.controller.sizing.workload import (
        Given,
        from_measurement,
        from_profile,
        from_service,
    )

    with naming_option("--pcie"):
        pcie_bps = None if pcie is None else parse_pcie(pcie)
    config = load_config(file)
    given = Given(flows, size, priority_share, heaviest_flow)
    notes: list[str] = []
    if profile:
        source = "profile"
        workload = from_profile(read_profile(profile), config, given, notes.append)
    elif service_ns:
        source, workload = "service", from_service(service_ns, config, given)
    else:
        source, workload = "measured", from_measurement(config, given, notes.append)
    if config.classes.priority.match and not profile and priority_share is None:
        notes.append("this assumes no priority traffic; give --priority-share if there is some")
    if config.control.policy != "slo":
        notes.append(f"this is for the policy 'slo', not the configured '{config.control.policy}'")
    if (mode := mode_of(config)) not in (None, "metronome"):
        notes.append(
            f"this is for a thread on each core, and does not apply to the configured '{mode}'; "
            "`flowshift experiment scheduling --config` compares the two"
        )

    pps = pace.value / (8 * workload.size if pace.kind == "bps" else 1) if pace else None
    answer = estimate(config, workload, pps)
    frame = workload.size + (_CHECK_SEQUENCE if profile and size is None else 0)
    wire = size_wire(config, link_bps, frame, pcie_bps) if link_bps else None
    if wire and wire.pcie_fits is False:
        notes.append("the PCIe slot cannot carry these ports at line rate")
    for note in notes:
        print_warning(note)
    if as_json:
        more = {"wire": asdict(wire) if wire else None, "notes": notes}
        print(json.dumps(_fields(answer, workload, source, pps) | more, indent=2))
    else:
        print_estimate(answer, workload, _SOURCES[source], pps)
        if wire:
            print_wire(wire)
    if answer.obstacle:
        raise FlowshiftError(answer.obstacle)


def _parse_rate(text: str) -> Rate:
    expected = f"expected packets or bits a second, such as 5Mpps or 10Gbps, not '{text}'"
    try:
        rate = parse_rate(text)
    except ValueError as error:
        # These messages would offer `max` and `1x`, which suit only a replay.
        if "use one of" in str(error) or "such as" in str(error):
            raise ValueError(expected) from error
        raise
    if rate is None or rate.kind == "speed":
        raise ValueError(expected)
    return rate


def _parse_link(text: str) -> float:
    if not text.strip().casefold().endswith("bps"):
        raise ValueError(f"expected bits a second, such as 10Gbps, not '{text}'")
    return _parse_rate(text).value


def _parse_service(text: str) -> int:
    if not 1 <= (service_ns := parse_duration(text)) <= SECOND:
        raise ValueError(f"must be between 1ns and 1s, not {text}")
    return service_ns


def _fields(
    answer: "Estimate", workload: "Workload", source: str, pps: float | None
) -> dict[str, object]:
    allocation = answer.allocation
    return {
        "version": 1,
        "estimate": True,
        "source": source,
        "workload": asdict(workload),
        "caps": answer.caps._asdict(),
        "pps": pps,
        "load": answer.load,
        "feasible": answer.obstacle is None,
        "cores": allocation.cores if allocation else None,
        "working": allocation.working if allocation else None,
        "offloading": allocation.offloading if allocation else None,
        "rates": [
            {"cores": cores, "pps": rate, "bps": rate * 8 * workload.size}
            for cores, rate in enumerate(answer.rates, 1)
        ],
        "reason": answer.obstacle or answer.ceiling,
    }
