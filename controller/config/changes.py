"""How two configurations differ, and which differences a running worker cannot take."""

import json
import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator
from itertools import count

from flowshift.controller.config.document import Value
from flowshift.controller.config.problems import Problem
from flowshift.controller.config.routing import ROUTING_KEYS
from flowshift.controller.config.schema import Config, Worker
from flowshift.controller.config.vacation import vacation_for
from flowshift.controller.units import format_duration

#: The keys of `worker` that name what a worker shares with its successor.
FIXED_IN_UPGRADE = ("namespace", "state")

_NEEDS_RESTART = "cannot change while the worker runs; restart it (worker.state keeps flows)"
_NEEDS_UPGRADE = f"{_NEEDS_RESTART}, or try `flowshift upgrade`"
_NEEDS_HOST_RESTART = "cannot change while the worker runs; restart the hosts"


def needing_restart(old: Config, new: Config) -> Iterator[Problem]:
    if _devices(old) != _devices(new) or old.is_routed != new.is_routed:
        yield Problem(f"apart from their addresses and routes, ports {_NEEDS_RESTART}", ("ports",))
    if (old.cluster is None) != (new.cluster is None):
        yield Problem("cannot be added or removed while the worker runs; restart it", ("cluster",))
    for key in ("smartnic", "polling", "rx", "scheduler"):
        if getattr(old, key) != getattr(new, key):
            yield Problem(_NEEDS_RESTART if key == "smartnic" else _NEEDS_UPGRADE, (key,))
    for key in Worker.model_fields.keys() - {"flow_timeout_ns"}:
        if getattr(old.worker, key) != getattr(new.worker, key):
            cause = _NEEDS_RESTART if key in FIXED_IN_UPGRADE else _NEEDS_UPGRADE
            yield Problem(_NEEDS_HOST_RESTART if new.cluster else cause, ("worker", key))
    if new.polling.mode == "metronome" and new.polling == old.polling:
        before, after = (vacation_for(each, live=True) for each in (old, new))
        if after.ns < before.ns and before.is_possible:
            cause = f"{after.limit} needs a vacation of {format_duration(after.ns)}, and that"
            yield Problem(f"{cause} {_NEEDS_RESTART}", ("polling",))


def _devices(config: Config) -> list[dict[str, object]]:
    return [port.model_dump(exclude=set(ROUTING_KEYS)) for port in config.ports]


def differences(old: Value, new: Value) -> list[str]:
    """Lines such as '- control.long: 1s' and '+ control.long: 2s'."""
    before, after = list(_lines("", old)), list(_lines("", new))
    # Otherwise a repeated line could be taken for an earlier one that has gone.
    while before and after and before[-1] == after[-1]:
        del before[-1], after[-1]
    lines: list[str] = []
    start = new_start = 0
    for end, new_end in [*_common(before, after), (len(before), len(after))]:
        lines += (f"- {line}" for line in before[start:end])
        lines += (f"+ {line}" for line in after[new_start:new_end])
        start, new_start = end + 1, new_end + 1
    return lines


def _common(before: list[str], after: list[str]) -> list[tuple[int, int]]:
    """The old and new places of the most lines that keep their order, by patience sorting.
    difflib would take quadratic time over a long list of rules."""
    places = {line: place for place, line in enumerate(_numbered(before))}
    pairs = [(places[line], new) for new, line in enumerate(_numbered(after)) if line in places]
    tops: list[tuple[int, int]] = []
    earlier = {}
    for pair in pairs:
        pile = bisect(tops, pair)
        earlier[pair] = tops[pile - 1] if pile else None
        tops[pile : pile + 1] = [pair]
    common = tops[-1:]
    while common and (previous := earlier[common[-1]]):
        common.append(previous)
    return common[::-1]


def _numbered(lines: list[str]) -> list[tuple[str, int]]:
    repeats: defaultdict[str, Iterator[int]] = defaultdict(count)
    return [(line, next(repeats[line])) for line in lines]


def _lines(path: str, value: Value) -> Iterator[str]:
    """Items go by name, not by position, so that one more does not seem to change the rest."""
    if isinstance(value, dict):
        for key in sorted(value):
            yield from _lines(f"{path}.{key}".removeprefix("."), value[key])
    elif isinstance(value, list):
        for item in value:
            name, rest = _named(path, item)
            if name is None:
                yield f"{path}: {_inline(item)}"
            else:
                yield f"{path}: {name}"
                yield from _lines(f"{path}.{name}", rest)
    elif value is not None:
        yield f"{path}: {_inline(value)}"


def _named(path: str, item: Value) -> tuple[str | None, Value]:
    if isinstance(item, dict) and path in ("chains", "ports"):
        return str(item["name"]), {key: item[key] for key in item if key != "name"}
    if isinstance(item, dict) and len(item) == 1 and path.endswith(".functions"):
        return next(iter(item.items()))
    return None, None


def _inline(value: Value) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_inline(value[key])}" for key in sorted(value)) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline, value)) + "]"
    is_plain = isinstance(value, str) and re.fullmatch(r"[^\s\"][^,{}\[\]\n]*", value)
    return str(value) if is_plain else json.dumps(value)
