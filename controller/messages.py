"""Plain lines for people and logs."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from flowshift.controller.units import MICROSECOND, format_duration


def printable(text: str) -> str:
    """`text` with control characters spelt out, so that no input can drive the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())


def describe_smartnic(nic: Mapping[str, Any]) -> str:
    if not nic["backend"]:
        return "unavailable"
    packets = listed({"tagged": nic["tagged_packets"], "forwarded": nic["forwarded_packets"]})
    flows = listed({"in its table": nic["flows"], "added so far": nic["insertions"]})
    fallbacks = listed({cause: count for cause, count in nic["fallbacks"].items() if count})
    return f"{nic['backend']}; packets: {packets}; flows: {flows}; fallbacks: {fallbacks or 'none'}"


def describe_reflex(reflex: Mapping[str, int]) -> str:
    woken, passed = counted(reflex["recruitments"], "time"), counted(reflex["passes"], "time")
    return f"woke sleeping cores {woken}, and passed a core's work to another thread {passed}"


def timestamp() -> str:
    """The time for a line of a log, as a worker writes it."""
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def describe_scheduling(scheduling: Mapping[str, Any]) -> str:
    parts = [f"{scheduling['mode'] or 'unknown'} on {counted(scheduling['threads'], 'thread')}"]
    if scheduling["vacations"]:
        mean = format_duration(scheduling["mean_vacation_us"] * MICROSECOND)
        parts.append(f"{counted(scheduling['vacations'], 'vacation')} of {mean} on average")
    events = ("missed_locks", "steals", "grants", "preemptions")
    parts.append(
        listed({key.replace("_", " "): scheduling[key] for key in events if scheduling[key]})
    )
    if scheduling["reordered_ratio"] is not None:
        parts.append(f"{scheduling['reordered_ratio']:.2%} reordered, as 'ordering: none' allows")
    return "; ".join(filter(None, parts))


def print_error(message: str) -> None:
    for line in message.split("\n"):
        print(f"error: {printable(line)}", file=sys.stderr)


def print_warning(message: str) -> None:
    print(f"warning: {printable(message)}", file=sys.stderr)


def print_fields(fields: Iterable[tuple[str, str]]) -> None:
    """Prints labels and values in two columns."""
    for line in in_columns(fields):
        print(line)


def in_columns(rows: Iterable[Sequence[str]]) -> list[str]:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
