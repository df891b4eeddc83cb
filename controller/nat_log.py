"""Finds who had an outside address and port at some time, in the JSON logs of NATs."""

import bz2
import glob
import gzip
import json
import lzma
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import IO, Any

from flowshift.controller.errors import InputError

_OPENERS: dict[str, Callable[[Path], IO[bytes] | gzip.GzipFile]] = {
    ".gz": gzip.GzipFile,
    ".xz": lzma.LZMAFile,
    ".bz2": bz2.BZ2File,
}
_PROTOCOLS = {"ICMP": 1, "TCP": 6, "UDP": 17}
_BEGINNINGS = ("created", "block_allocated")


@dataclass(frozen=True)
class Question:
    address: str
    #: 0 for GRE and ESP.
    port: int
    first: datetime
    last: datetime
    protocol: int | None = None


@dataclass
class Lease:
    """A mapping or a block, from its first line in the log to its last."""

    line: dict[str, Any]
    #: If its first line is missing, the earliest that it can have begun.
    since: datetime | None
    #: None while it lasts.
    until: datetime | None = None
    #: It has no line for its end, which came no later than `until`.
    was_cut_off: bool = False


def with_rotated(log: Path) -> list[Path]:
    """The log, and files such as `nat.jsonl.1` and `nat.jsonl-20310704.gz` beside it."""
    rotated = log.parent.glob(f"{glob.escape(log.name)}[.-][0-9]*")
    return [*sorted(rotated), *[log] * log.exists()]


def leases_at(log: Iterable[Path], question: Question, warn: Callable[[str], None]) -> list[Lease]:
    """`log` has the files of one worker. Its cores write a little out of order."""
    events = sorted(
        (event for file in log for event in _events_in(file, question, warn)),
        key=lambda event: event[0],
    )
    lasting: list[Lease] = []
    found: list[Lease] = []
    for index, (time, line) in enumerate(events):
        if line["event"] in _BEGINNINGS and any(_is_same(line, each.line) for each in lasting):
            continue
        ended = [each for each in lasting if _ends(line, each.line)]
        for lease in ended:
            lease.until, lease.was_cut_off = time, not _is_same(line, lease.line)
        lasting = [each for each in lasting if each.until is None]
        if line["event"] in _BEGINNINGS:
            lasting.append(Lease(line, since=time))
        elif line["event"] != "started" and not ended:
            # Its beginning was rotated away or lost, and came after the port's last other use.
            earlier = (events[before] for before in reversed(range(index)))
            since = next((at for at, other in earlier if _excludes(other, line)), None)
            ended = [Lease(line, since=since, until=time)]
        found += ended
    return [
        each
        for each in found + lasting
        if (each.since or question.last) <= question.last
        and (each.until or question.first) >= question.first
        and each.line.get("reason") != "refused"
    ]


def _is_same(line: dict[str, Any], other: dict[str, Any]) -> bool:
    keys = ("function", "protocol", "inside", "outside", "remote", "vlan", "pppoe_session")
    return all(line.get(key) == other.get(key) for key in keys)


def _ends(line: dict[str, Any], earlier: dict[str, Any]) -> bool:
    if line["event"] in ("started", *_BEGINNINGS):
        return _excludes(line, earlier)
    return _is_same(line, earlier)


def _excludes(line: dict[str, Any], other: dict[str, Any]) -> bool:
    """The other lease cannot last through a restart without flows, or another use of its port."""
    if line["event"] == "started":
        return bool(line["function"] == other["function"])
    # Only a port that serves one remote end may be in use in two address spaces.
    if "remote" in line and any(line.get(k) != other.get(k) for k in ("vlan", "pppoe_session")):
        return False
    shared = (key for key in ("protocol", "remote") if key in line and key in other)
    return all(line[key] == other[key] for key in shared)


def _events_in(
    file: Path, question: Question, warn: Callable[[str], None]
) -> Iterator[tuple[datetime, dict[str, Any]]]:
    """Few lines are of interest, and a search for bytes passes the others quickly."""
    port = f'"{question.address}","port":{question.port}}}'.encode()
    block = f'"{question.address}","first_port"'.encode()
    try:
        with _OPENERS.get(file.suffix, lambda path: path.open("rb"))(file) as lines:
            for number, text in enumerate(lines, 1):
                if port in text or block in text or b'"event":"started"' in text:
                    try:
                        if _concerns(line := json.loads(text), question):
                            yield datetime.fromisoformat(line["time"]), line
                    except (LookupError, TypeError, ValueError):
                        warn(f"{file}:{number}: this line is damaged, and was skipped")
    except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"{file}: {getattr(error, 'strerror', None) or error}") from None


def _concerns(line: dict[str, Any], question: Question) -> bool:
    """Other functions may write to the same file."""
    if line.get("event") == "started":
        return "function" in line
    if "outside" not in line or (outside := line["outside"])["address"] != question.address:
        return False
    if "first_port" in outside:
        return bool(outside["first_port"] <= question.port <= outside["last_port"])
    protocol = _PROTOCOLS.get(line["protocol"]) or int(line["protocol"])
    return outside["port"] == question.port and question.protocol in (None, protocol)
