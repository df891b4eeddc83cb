"""Refuses YAML that is too large or too deep, counting what aliases stand for."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

from flowshift.controller.config.problems import ConfigError, Position, Problem

MAX_MIB = 1
MAX_DEPTH = 24
#: These two count what aliases expand to.
MAX_VALUES = 100_000
MAX_CHARACTERS = 4 << 20

#: A shorter text is quick to parse, and need not pay for loading a second parser.
_LONG_TEXT = 4096


def refuse_early(text: str, file: Path) -> None:
    """Applies the limits with libyaml, since the parser in Python takes seconds to reach them.

    libyaml reads an older YAML, so it judges only size. Whatever it cannot read, and every text
    where PyYAML lacks it, meets the same limits in the slow parser.
    """
    if len(text) < _LONG_TEXT:
        return
    try:
        yaml = import_module("yaml")
        loader = yaml.CBaseLoader
    except (ImportError, AttributeError):
        return
    with suppress(yaml.YAMLError, UnicodeError):
        deque(within_limits(iter(loader(text).get_event, None), file), maxlen=0)


def within_limits(events: Iterable[Any], file: Path) -> Iterator[Any]:
    """The events of either parser, up to the first that passes a limit. That raises ConfigError."""
    values = characters = 0
    # The deepest level that the innermost open list or mapping has reached.
    depth = 0
    # Each open list or mapping: its anchor, and those three numbers before it.
    enclosing: list[tuple[str | None, int, int, int]] = []
    # What each repeat of an anchored value adds to them.
    costs: dict[str | None, tuple[int, int, int]] = {}

    for event in events:
        match type(event).__name__:
            case "ScalarEvent":
                values += 1
                characters += len(event.value)
                costs[event.anchor] = (1, len(event.value), 0)
            case "AliasEvent":
                more_values, more_characters, levels = costs.get(event.anchor, (1, 0, 0))
                values += more_values
                characters += more_characters
                depth = max(depth, len(enclosing) + levels)
            case "SequenceStartEvent" | "MappingStartEvent":
                enclosing.append((event.anchor, values, characters, depth))
                values += 1
                depth = len(enclosing)
            case "SequenceEndEvent" | "MappingEndEvent":
                anchor, old_values, old_characters, old_depth = enclosing.pop()
                levels = depth - len(enclosing)
                costs[anchor] = (values - old_values, characters - old_characters, levels)
                depth = max(depth, old_depth)

        if depth > MAX_DEPTH:
            _refuse(file, event, f"nested more than {MAX_DEPTH} levels deep")
        if values > MAX_VALUES:
            _refuse(file, event, f"more than {MAX_VALUES:,} values, with aliases expanded")
        if characters > MAX_CHARACTERS:
            _refuse(file, event, f"more than {MAX_CHARACTERS >> 20} MiB, with aliases expanded")
        yield event


def _refuse(file: Path, event: Any, cause: str) -> NoReturn:
    position = Position(event.start_mark.line + 1, event.start_mark.column + 1)
    raise ConfigError(file, [Problem(cause, position=position)])
