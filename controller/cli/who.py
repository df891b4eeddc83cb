"""`flowshift who`"""

import json
import re
from datetime import UTC, date, datetime, timedelta
from ipaddress import IPv4Address
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from flowshift.controller.cli.options import AsJson, naming_option
from flowshift.controller.cli.protocols import protocol_number
from flowshift.controller.errors import FlowshiftError, InputError
from flowshift.controller.messages import print_warning, printable

if TYPE_CHECKING:
    from flowshift.controller.nat_log import Lease

_TIME = r"(\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d([.,]\d+)? ?(Z|[-+][\d:]+)?"


def who(
    endpoint: Annotated[
        str,
        typer.Argument(
            metavar="ADDRESS:PORT",
            help="The public address and port. For GRE and ESP, give only the address.",
        ),
    ],
    logs: Annotated[
        list[Path],
        typer.Argument(
            metavar="LOG",
            help="The file that the nat function's `log` names, from each worker. Its rotated "
            "files are read too.",
        ),
    ],
    at: Annotated[
        str,
        typer.Option(
            metavar="TIME",
            help="The time to look up, such as 2031-07-04T12:00:03Z, or 12:00:03 for today. "
            "Without a zone it is UTC.",
        ),
    ],
    protocol: Annotated[
        str | None,
        typer.Option(
            metavar="PROTOCOL", help="Only mappings of this IP protocol, such as tcp or udp."
        ),
    ] = None,
    remote: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS[:PORT]",
            help="The remote end of the connection, which tells apart inside hosts that shared "
            "the port.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Find the inside host behind a NAT address and port.

    It searches the NAT (CGNAT) logs for the inside host that had a public address and port at a
    given time, as an abuse report requires. No worker needs to run.

    Example: flowshift who 203.0.113.5:40112 nat.jsonl --at 12:00:03
    """
    from flowshift.controller.nat_log import Question, leases_at, with_rotated

    with naming_option("ADDRESS:PORT"):
        address, port = _endpoint(endpoint)
    with naming_option("--at"):
        first, last = _moment(at)
    with naming_option("--protocol"):
        number = None if protocol is None else protocol_number(protocol)
    with naming_option("--remote"):
        peer = None if remote is None else _endpoint(remote)
    if missing := [log for log in logs if not with_rotated(log)]:
        raise InputError(f"{missing[0]}: no such file")
    groups = [[file.resolve() for file in with_rotated(log)] for log in logs]
    question = Question(address, port, first, last, number)
    # A shell glob may also name the rotated files, which must not be read twice.
    leases = [
        lease
        for files in dict.fromkeys(map(tuple, groups))
        if not any(set(files) < set(other) for other in groups)
        for lease in leases_at(files, question, print_warning)
    ]
    holders = [_described(each) for each in leases if not peer or _may_serve(each, *peer)]
    if as_json:
        print(json.dumps({"version": 1, "holders": holders}, indent=2))
    elif holders:
        print("\n".join(printable(_text(each)) for each in holders))
    if not holders:
        raise FlowshiftError(
            f"by these logs, nobody had {endpoint} at {first.isoformat()}; static mappings are "
            "not logged, so also look at the NAT's `static`"
        )
    if len({each["inside"]["address"] for each in holders}) > 1:
        print_warning("several inside hosts had it; give --protocol, --remote or a more exact time")


def _endpoint(text: str) -> tuple[str, int]:
    address, _, port = text.strip().partition(":")
    if not re.fullmatch(r"\d{0,5}", port, re.ASCII) or int(port or 0) > 65_535:
        raise ValueError(f"expected an address and a port, as in 203.0.113.5:40112, not {text}")
    return str(IPv4Address(address)), int(port or 0)


def _moment(text: str) -> tuple[datetime, datetime]:
    """A time in whole seconds stands for all of that second."""
    written = re.sub(r"\s*(UTC|GMT)$", "Z", text.strip().upper())
    if not (match := re.fullmatch(_TIME, written)):
        raise ValueError(f"expected a time such as 2031-07-04T12:00:03Z or 12:00:03, not {text}")
    time = datetime.fromisoformat(written if match[1] else f"{date.min}T{written}")
    time = time.replace(tzinfo=time.tzinfo or UTC)
    if not match[1]:
        time = datetime.combine(datetime.now(time.tzinfo).date(), time.timetz())
    return time, time if match[2] else time + timedelta(microseconds=999_999)


def _may_serve(lease: "Lease", address: str, port: int) -> bool:
    remote = lease.line.get("remote")
    return remote is None or (remote["address"] == address and port in (0, remote["port"]))


def _described(lease: "Lease") -> dict[str, Any]:
    keys = ("function", "protocol", "inside", "outside", "remote", "vlan", "pppoe_session")
    return {key: lease.line.get(key) for key in keys} | {
        "since": lease.since and lease.since.isoformat(),
        "until": lease.until and lease.until.isoformat(),
        "end_is_logged": lease.until is not None and not lease.was_cut_off,
    }


def _text(holder: dict[str, Any]) -> str:
    def named(end: dict[str, Any]) -> str:
        if "first_port" in end:
            return f"{end['address']}, ports {end['first_port']} to {end['last_port']}"
        return f"{end['address']}:{end['port']}" if end.get("port") else str(end["address"])

    parts = [f"{named(holder['inside'])} had {named(holder['outside'])}"]
    parts += [f"for {holder['protocol']}"] * bool(holder["protocol"])
    parts += [f"towards {named(holder['remote'])}"] if holder["remote"] else []
    parts += [f"in VLAN {holder['vlan']}"] * bool(holder["vlan"])
    parts.append(f"from {holder['since'] or 'before the log begins'}")
    if holder["end_is_logged"]:
        return " ".join([*parts, f"until {holder['until']}"])
    if holder["until"]:
        return " ".join([*parts, f"until {holder['until']} at the latest; its end was not logged"])
    return " ".join([*parts, "until the log ends"])
