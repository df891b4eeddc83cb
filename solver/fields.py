"""Reads a case's JSON values, refusing bad ones by name."""

import reprlib
from collections.abc import Mapping


class CaseError(ValueError):
    """A case is not valid. The message names the key and the cause."""


class Field:
    """A JSON value that knows its place, for error messages."""

    def __init__(self, path: str, value: object) -> None:
        self.path = path
        self.value = value

    def __getitem__(self, key: str) -> "Field":
        if field := self.get(key):
            return field
        raise CaseError(f"{self._path_to(key)}: missing")

    def get(self, key: str) -> "Field | None":
        if not isinstance(self.value, Mapping):
            raise self.expected("an object")
        value = self.value.get(key)
        return None if value is None else Field(self._path_to(key), value)

    def items(self) -> list["Field"]:
        if not isinstance(self.value, list | tuple):
            raise self.expected("a list")
        return [Field(f"{self.path}[{i}]", item) for i, item in enumerate(self.value)]

    def one_per(self, thing: str, count: int) -> list["Field"]:
        items = self.items()
        if len(items) != count:
            raise self.error(f"expected one entry per {thing} ({count}), got {len(items)}")
        return items

    def integer(self, low: int, high: int) -> int:
        value = self.value
        if isinstance(value, bool) or not isinstance(value, int) or not low <= value <= high:
            raise self.expected(f"a whole number from {low} to {high}")
        return value

    def number(self, high: int) -> float:
        value = self.value
        if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= high:
            raise self.expected(f"a number from 0 to {high}")
        return float(value)

    def expected(self, what: str) -> CaseError:
        return self.error(f"expected {what}, got {reprlib.repr(self.value)}")

    def error(self, cause: str) -> CaseError:
        return CaseError(f"{self.path or 'the case'}: {cause}")

    def _path_to(self, key: str) -> str:
        return f"{self.path}.{key}" if self.path else key
