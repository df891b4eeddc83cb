"""YAML text to plain data, remembering where each value stands.

Scalars stay text until the schema says what they mean, so that `name: 010` and `device: no` are
what they look like. The data is built straight from the parser's events, which lets an oversized
file be refused before it is expanded.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, TypeAlias

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from flowshift.controller.config.limits import MAX_MIB, refuse_early, within_limits
from flowshift.controller.config.problems import ConfigError, KeyPath, Position, Problem
from flowshift.controller.files import UnreadableTextError, read_text

Value: TypeAlias = "str | list[Value] | dict[str, Value] | None"

_NULLS = {"", "~", "null", "Null", "NULL"}
_MERGE_KEY = "<<"


@dataclass(frozen=True)
class Document:
    data: Value
    positions: dict[KeyPath, Position]
    #: Faults that left the rest of the file readable.
    problems: list[Problem]

    def place(self, problem: Problem) -> Problem:
        """`problem` at its key or, if the file lacks that, at the nearest ancestor."""
        path = problem.path
        while path not in self.positions:
            path = path[:-1]
        return Problem(problem.cause, problem.path, problem.position or self.positions[path])


def read_document(file: Path, needs: str = "'chains'") -> Document:
    try:
        text = read_text(file, MAX_MIB)
    except UnreadableTextError as error:
        raise ConfigError(file, [Problem(error.cause)]) from error
    document = parse_document(text, file)
    if document.data is None:
        cause = f"the file is empty; it needs at least {needs}"
        raise ConfigError(file, [Problem(cause, position=Position(1, 1))])
    return document


def parse_document(text: str, file: Path) -> Document:
    """`file` only names the text in errors."""
    refuse_early(text, file)
    try:
        stream = YAML(typ="safe", pure=True).parse(text)
        return _Builder(file, within_limits(stream, file)).document()
    except MarkedYAMLError as error:
        raise ConfigError(file, [_syntax_problem(error, text)]) from error
    except ReaderError as error:
        before = text[: error.position].split("\n")
        position = Position(len(before), len(before[-1]) + 1)
        cause = f"not YAML text: it holds the control character {error.character:#04x}"
        raise ConfigError(file, [Problem(cause, position=position)]) from error
    except (AssertionError, ValueError) as error:
        # The parser's answer to an unknown %YAML version, and to an escape beyond Unicode.
        raise ConfigError(file, [Problem(f"invalid YAML: {error}")]) from error


def _position(mark: Any) -> Position:
    return Position(mark.line + 1, mark.column + 1)


def _syntax_problem(error: MarkedYAMLError, text: str) -> Problem:
    cause = f"invalid YAML: {error.problem}"
    if text.startswith("\t", error.problem_mark.index):
        cause = "invalid YAML: found a tab; use spaces"
    elif error.context and error.context_mark:
        cause += f" ({error.context} from line {error.context_mark.line + 1})"
    # Text pasted from a web page looks right, and fails a line or more after the fault.
    if (pasted := text.rfind("\N{NO-BREAK SPACE}", 0, error.problem_mark.index)) >= 0:
        line = text.count("\n", 0, pasted) + 1
        cause += f"; line {line} holds a no-break space, which YAML does not read as a space"
    return Problem(cause, position=_position(error.problem_mark))


class _Builder:
    def __init__(self, file: Path, stream: Iterator[events.Event]) -> None:
        self._file = file
        self._events = stream
        self._positions: dict[KeyPath, Position] = {}
        self._problems: list[Problem] = []
        self._anchors: dict[str, Value] = {}

    def document(self) -> Document:
        data: Value = None
        for event in self._events:
            if isinstance(event, events.NodeEvent):
                value = self._value(event, ())
                if data is None:
                    data = value
                elif value is not None:
                    self._refuse(event, (), "a second YAML document; remove the '---' before it")
        return Document(data, self._positions, self._problems)

    def _value(self, event: Any, path: KeyPath) -> Value:
        self._positions.setdefault(path, _position(event.start_mark))
        if isinstance(event, events.AliasEvent):
            return self._alias(event, path)
        if event.tag is not None:
            self._refuse(event, path, "YAML tags are not supported; quote text that starts with !")

        value: Value
        if isinstance(event, events.ScalarEvent):
            value = None if event.style is None and event.value in _NULLS else self._text(event)
        elif isinstance(event, events.SequenceStartEvent):
            value = [self._value(item, (*path, i)) for i, item in enumerate(self._children())]
        else:
            value = self._mapping(path)

        self._remember(event, value)
        return value

    def _remember(self, event: Any, value: Value) -> None:
        if event.anchor is not None:
            self._anchors[event.anchor] = value

    def _text(self, event: events.ScalarEvent) -> str:
        # JSON writers spell a character beyond U+FFFF as two escapes, which this joins.
        text: str = event.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return text

    def _mapping(self, path: KeyPath) -> dict[str, Value]:
        mapping: dict[str, Value] = {}
        for event in self._children():
            if not isinstance(event, events.ScalarEvent):
                self._refuse(event, path, "a key must be a plain word")
            key = self._text(event)
            self._remember(event, key)
            position = _position(event.start_mark)
            first = self._positions.setdefault((*path, key), position)
            value = self._value(next(self._events), (*path, key))
            if key in mapping:
                cause = f"duplicate key; it is already set on line {first.line}"
                self._problems.append(Problem(cause, (*path, key), position))
            else:
                mapping[key] = value

        merged = mapping.pop(_MERGE_KEY, [])
        sources: Sequence[Value] = merged if isinstance(merged, list) else [merged]
        inherited: dict[str, Value] = {}
        for source in reversed(sources):
            if isinstance(source, dict):
                inherited |= source
            else:
                self._problems.append(Problem("only mappings can be merged", (*path, _MERGE_KEY)))
        return inherited | mapping

    def _alias(self, event: events.AliasEvent, path: KeyPath) -> Value:
        if event.anchor not in self._anchors:
            self._refuse(event, path, f"no complete value above is marked '&{event.anchor}'")
        return self._anchors[event.anchor]

    def _children(self) -> Iterator[events.Event]:
        while not isinstance(event := next(self._events), events.CollectionEndEvent):
            yield event

    def _refuse(self, event: Any, path: KeyPath, cause: str) -> NoReturn:
        raise ConfigError(self._file, [Problem(cause, path, _position(event.start_mark))])
