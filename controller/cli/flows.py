"""`flowshift flows`"""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from flowshift.controller.cli.options import AsJson, naming_option, whole_number
from flowshift.controller.cli.protocols import PROTOCOL_NAMES, format_endpoint, protocol_number
from flowshift.controller.cli.reaching import TlsFolder, WorkerAddress, WorkerFile, reach
from flowshift.controller.errors import InputError
from flowshift.controller.messages import counted, in_columns, print_warning, printable
from flowshift.controller.units import SECOND, format_duration

if TYPE_CHECKING:
    from flowshift.controller.report import Report
    from flowshift.v1.worker_pb2 import Flow


def flows(
    endpoints: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[ENDPOINT]",
            help="An address such as 10.0.0.2, or an address and port such as 10.0.0.2:5000, "
            "before or after NAT. Give two to match both ends.",
        ),
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(
            parser=whole_number(0, 65_535),
            metavar="N",
            help="Only flows with this TCP or UDP port at either end.",
        ),
    ] = None,
    protocol: Annotated[
        str | None,
        typer.Option(
            metavar="PROTOCOL", help="Only flows of this IP protocol, such as tcp, udp or 47."
        ),
    ] = None,
    subscriber: Annotated[
        str,
        typer.Option(
            metavar="TAGS",
            help="Only the subscriber with this outer and inner VLAN tag, such as 100.7.",
        ),
    ] = "",
    limit: Annotated[
        int,
        typer.Option(
            parser=whole_number(1, 1000), metavar="N", help="List at most this many flows."
        ),
    ] = 20,
    end: Annotated[
        bool, typer.Option("--end", help="End all the flows that match, instead of listing them.")
    ] = False,
    file: WorkerFile = None,
    address: WorkerAddress = None,
    tls: TlsFolder = None,
    as_json: AsJson = False,
) -> None:
    """List or end a running worker's flows (connections).

    This is the worker's session or conntrack table. For each flow it shows the chain, which core
    runs it and why, and each function's state, such as its NAT mapping.

    Example: flowshift flows 10.0.0.2 --port 443
    """
    with naming_option("--protocol"):
        number = None if protocol is None else protocol_number(protocol)
    if end and (subscriber or not (endpoints or port is not None or number is not None)):
        raise InputError(
            "--end: needs an endpoint, --port or --protocol, and cannot be used with --subscriber"
        )
    with reach(file, address, tls) as worker:
        wanted = list(map(printable, endpoints or ()))
        if end:
            ended = worker.end_flows(wanted, port=port, protocol=number)
            summary = f"Ended {counted(ended, 'flow')}"
            print(json.dumps({"version": 1, "ended": ended}) if as_json else summary)
            return
        found = worker.list_flows(
            wanted, port=port, protocol=number, subscriber=printable(subscriber), limit=limit
        )
    listing = list(map(_described, found.flows))
    if as_json:
        print(json.dumps({"version": 1, "flows": listing, "truncated": found.truncated}, indent=2))
        return
    print("\n\n".join(map(_text, listing)) or "No flow matches")
    if found.truncated:
        print_warning(f"more than {limit} flows match; narrow the search, or raise --limit")


def _described(flow: "Flow") -> "Report":
    return {
        "id": f"{flow.shard}:{flow.id:016x}",
        "chain": flow.chain,
        "protocol": PROTOCOL_NAMES.get(flow.protocol, str(flow.protocol)),
        "source": format_endpoint(flow.source, flow.source_port),
        "destination": format_endpoint(flow.destination, flow.destination_port),
        "vlan": flow.vlan or None,
        "pppoe_session": flow.pppoe_session or None,
        "subscriber": flow.subscriber or None,
        "class": "priority" if flow.priority else "regular",
        "idle_s": flow.idle_ns / SECOND,
        "shard": flow.shard,
        "core": flow.core,
        "why": _why(flow),
        "on_nic": flow.on_nic,
        "functions": {
            name: {
                key: value.string_value
                if value.HasField("string_value")
                else int(value.number_value)
                for key, value in sorted(state.struct_value.fields.items())
            }
            for name, state in sorted(flow.functions.fields.items())
        },
    }


def _why(flow: "Flow") -> str:
    owner = f"core {flow.owner} owns its shard"
    if flow.cause == flow.CAUSE_PINNED:
        return f"it is pinned there; {owner}"
    if flow.cause == flow.CAUSE_OFFLOADED:
        return f"{owner} and offloads slices below {flow.threshold}; this is in {flow.slice}"
    if flow.threshold and flow.priority:
        return f"{owner}, and priority flows are never offloaded"
    return owner


def _text(flow: "Report") -> str:
    idle = format_duration(flow["idle_s"] * SECOND)
    fields = [
        ("  id", flow["id"]),
        ("  chain", f"{flow['chain']}, {flow['class']} class, idle for {idle}"),
        ("  core", f"{flow['core']}: {flow['why']}"),
        *[("  NIC", "it is in the SmartNIC's table")] * flow["on_nic"],
        *(
            (f"  {name}", ", ".join(f"{key} {value}" for key, value in state.items()))
            for name, state in flow["functions"].items()
            if state
        ),
    ]
    connection = f"{flow['protocol']} {flow['source']} -> {flow['destination']}"
    if flow["vlan"]:
        connection += f", VLAN {flow['vlan']}"
    if flow["pppoe_session"]:
        connection += f", PPPoE session {flow['pppoe_session']}"
    heading = printable(f"subscriber {flow['subscriber']}" if flow["subscriber"] else connection)
    return "\n".join([heading, *in_columns(fields)])
