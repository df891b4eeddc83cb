"""`flowshift trace send`"""

import json
from typing import Annotated

import typer

from flowshift.controller import programs
from flowshift.controller.cli.options import (
    AsJson,
    FreshFlows,
    LoadSteps,
    Loops,
    Preload,
    TraceFiles,
    naming_option,
    whole_number,
)
from flowshift.controller.cli.trace import native
from flowshift.controller.cli.trace.description import Facts, scaled
from flowshift.controller.errors import FlowshiftError, InputError
from flowshift.controller.messages import counted, print_fields, print_warning
from flowshift.controller.traces import expand
from flowshift.controller.units import (
    MICROSECOND,
    format_duration,
    load_argument,
    parse_load,
    parse_rate,
)

_UNSENT = {
    "too_long": "too long for the MTU of {mtu}",
    "too_short": "shorter than an Ethernet header",
    "dropped": "dropped by the device or its queue",
}


def send(
    context: typer.Context,
    traces: TraceFiles,
    port: Annotated[
        str, typer.Option(metavar="DEVICE", help="The network interface to send on, such as eth1.")
    ],
    rate: Annotated[
        str | None,
        typer.Option(
            metavar="RATE",
            help="How fast to send: 1x (the trace's own timing, which is the default), "
            "max, or a rate such as 2Mpps or 10Gbps.",
        ),
    ] = None,
    load: LoadSteps = None,
    loops: Loops = 1,
    fresh_flows: FreshFlows = False,
    preload: Preload = False,
    seed: Annotated[
        int,
        typer.Option(
            parser=whole_number(0),
            metavar="N",
            help="The random seed for the arrival times of --load.",
        ),
    ] = 0,
    as_json: AsJson = False,
) -> None:
    """Send a trace out of a network interface.

    Use it as a traffic generator for a worker at the other end of the link. It reports the rate
    that it reached, and any packets that it could not send.

    Example: flowshift trace send in.pcap --port eth1 --rate 20kpps
    """
    options: dict[str, object] = {"loops": loops, "seed": seed}
    if load is None:
        with naming_option("--rate"):
            if pace := parse_rate("1x" if rate is None else rate):
                options[pace.kind] = pace.value
    else:
        with naming_option("--load"):
            if rate is not None or loops != 1:
                raise ValueError("takes the place of --rate and --loops")
            options["load"] = load_argument(parse_load(load))
    arguments = ["send", *programs.flags(options)]
    arguments += ["--fresh-flows"] * fresh_flows + ["--preload"] * preload
    facts = native.run_until_stopped(
        [*arguments, "--", port, *map(str, expand(traces))], context.obj
    )

    failure = facts.pop("failure", None)
    if as_json:
        print(json.dumps(facts, indent=2))
    else:
        _print_outcome(facts, port)
    for reason, count in facts["unsent"].items():
        if count:
            print_warning(f"not sent: {counted(count, 'packet')} {_UNSENT[reason].format(**facts)}")
    if failure:
        raise (InputError if failure["bad_input"] else FlowshiftError)(failure["message"])


def _print_outcome(facts: Facts, port: str) -> None:
    sent = f"{counted(facts['packets'], 'packet')}, {scaled(facts['bytes'], 'B')}, on {port}"
    fields = [
        ("sent", sent + ("" if facts["complete"] else "; stopped early")),
        ("not sent", f"{sum(facts['unsent'].values()):,}"),
        ("duration", f"{facts['duration_s']:,.6g} s"),
        ("rate", f"{scaled(facts['mean_pps'], 'pps')}, {scaled(facts['mean_bps'], 'bps')}"),
    ]
    if late := facts["late_us"]:
        figures = (f"{name} {format_duration(us * MICROSECOND)}" for name, us in late.items())
        fields.append(("late by", ", ".join(figures)))
    print_fields(fields)
