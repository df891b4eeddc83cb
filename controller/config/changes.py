"""How two configurations differ, and which differences a running worker cannot take."""

import json
import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from flowshift.controller.config.document import Value
from flowshift.controller.config.problems import Problem
from flowshift.controller.config.schema import Config, Worker

_NEEDS_RESTART = "cannot change while the worker runs; restart it (worker.state keeps flows)"


def needing_restart(old: Config, new: Config) -> Iterator[Problem]:
    for key in ("ports", "smartnic"):
        if getattr(old, key) != getattr(new, key):
            yield Problem(_NEEDS_RESTART, (key,))
    for key in Worker.model_fields.keys() - {"flow_timeout_ns"}:
        if getattr(old.worker, key) != getattr(new.worker, key):
            yield Problem(_NEEDS_RESTART, ("worker", key))


def differences(old: Value, new: Value) -> list[str]:
    """Lines such as '- control.long: 1s' and '+ control.long: 2s'."""
    before, after = list(_lines("", old)), list(_lines("", new))
    lines: list[str] = []
    for tag, start, end, new_start, new_end in SequenceMatcher(None, before, after).get_opcodes():
        if tag != "equal":
            lines += (f"- {line}" for line in before[start:end])
            lines += (f"+ {line}" for line in after[new_start:new_end])
    return lines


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
