"""What `flowshift trace info` shows on a terminal."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from flowshift.controller.cli.protocols import PROTOCOL_NAMES, format_endpoint
from flowshift.controller.messages import print_fields
from flowshift.controller.units import MICROSECOND, SECOND, format_duration, with_si_prefix

Facts = Mapping[str, Any]

_KINDS = ("ipv4", "ipv6", "non_ip", "malformed", "tcp", "udp", "icmp")
_TOP_SHARES = {
    "top_flow": "top flow",
    "top_10_flows": "top ten",
    "top_1_percent": "top 1%",
    "top_10_percent": "top 10%",
}
_BAR_WIDTH = 40


def print_description(facts: Facts) -> None:
    print_fields(_fields(facts))
    if facts["packets"]:
        _print_histogram("Bytes per packet", facts["packet_bytes"], facts["packets"])
    if facts["flows"]:
        _print_histogram("Packets per flow", facts["flow_packets"], facts["flows"])
    if facts["heaviest_flows"]:
        _print_flows(facts["heaviest_flows"], facts["packets"])


def scaled(value: float, unit: str) -> str:
    """To three digits, with an SI prefix."""
    number, prefix = with_si_prefix(float(f"{value:.3g}"))
    return f"{number:g} {prefix}{unit}"


def _fields(facts: Facts) -> list[tuple[str, str]]:
    kinds = ", ".join(f"{kind} {facts[kind]:,}" for kind in _KINDS if facts[kind])
    fields = [
        ("packets", f"{facts['packets']:,}" + (f" ({kinds})" if kinds else "")),
        ("bytes", f"{facts['bytes']:,} on the wire, {facts['captured_bytes']:,} captured"),
        ("flows", f"{facts['flows']:,}"),
        ("duration", f"{facts['duration_s']:,.6g} s"),
    ]
    if facts["duration_s"]:
        rates = {"mean": "mean rate", "peak": "busiest second", "burst": "busiest ms"}
        for key, label in rates.items():
            pps, bps = (scaled(facts[f"{key}_{unit}"], unit) for unit in ("pps", "bps"))
            fields.append((label, f"{pps}, {bps}"))
        fields += [
            ("new flows/s", _spread(facts["new_flows_per_s"], _number)),
            ("active flows/s", _spread(facts["active_flows_per_s"], _number)),
        ]
    if facts["packets"]:
        fields.append(("packet bytes", _spread(facts["packet_bytes"], _number)))
    if facts["flows"]:
        skew = facts["skew"]
        shares = (f"{label} {skew[key]:.1%}" for key, label in _TOP_SHARES.items())
        fields += [
            ("flow packets", _spread(facts["flow_packets"], _number)),
            ("flow duration", _spread(facts["flow_duration_us"], _microseconds)),
            ("packet shares", ", ".join(shares)),
        ]
        if skew["zipf_exponent"] is not None:
            fields.append(("Zipf exponent", f"{skew['zipf_exponent']:.2f}"))
    return fields


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _microseconds(value: float) -> str:
    return format_duration(value * MICROSECOND) if value else "0"


def _spread(figures: Facts, show: Callable[[float], str]) -> str:
    names = ("mean", "p50", "p90", "p99", "max", "peak")
    return ", ".join(f"{name} {show(figures[name])}" for name in names if name in figures)


def _print_histogram(title: str, sizes: Facts, total: int) -> None:
    rows = [
        (
            f"{row['from']:,}" + (f"-{row['to']:,}" if row["to"] > row["from"] else ""),
            f"{row['count']:,}",
            f"{row['count'] / total:.1%}",
            "#" * round(_BAR_WIDTH * row["count"] / total),
        )
        for row in sizes["histogram"]
    ]
    _print_table(title, ">>><", rows)


def _print_flows(flows: Sequence[Facts], packets: int) -> None:
    rows = [
        (
            PROTOCOL_NAMES.get(flow["protocol"], f"ip/{flow['protocol']}"),
            _endpoint(flow["source"], flow["source_port"]),
            _endpoint(flow["destination"], flow["destination_port"]),
            f"{flow['packets']:,}",
            f"{flow['packets'] / packets:.1%}",
            scaled(flow["bytes"], "B"),
            _microseconds(flow["duration_s"] * SECOND / MICROSECOND),
        )
        for flow in flows
    ]
    heading = ("", "from", "to", "packets", "share", "bytes", "lasts")
    _print_table("Heaviest flows", "<<<>>>>", [heading, *rows])


def _endpoint(address: str, port: int) -> str:
    return format_endpoint(address, port) if port else address


def _print_table(title: str, alignments: str, rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print(f"\n{title}")
    for row in rows:
        cells = zip(row, alignments, widths, strict=True)
        print("".join(f"  {cell:{side}{width}}" for cell, side, width in cells).rstrip())
