"""What is wrong with a configuration file, and where."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from flowshift.controller.errors import InputError

#: The way from the top of a file to one value: keys, and indices into lists.
KeyPath = tuple[str | int, ...]

_MOST_SHOWN = 20


class Position(NamedTuple):
    """Both count from 1."""

    line: int
    column: int


@dataclass(frozen=True)
class Problem:
    cause: str
    path: KeyPath = ()
    position: Position | None = None

    @property
    def key(self) -> str:
        """The path, spelt like `chains[0].name`."""
        steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.path)
        return "".join(steps).removeprefix(".")

    def describe(self, file: Path) -> str:
        place = ":".join(map(str, (file, *(self.position or ()))))
        return ": ".join(part for part in (place, self.key, self.cause) if part)


class ConfigError(InputError):
    """Every problem found in one file, from top to bottom."""

    def __init__(self, file: Path, problems: Iterable[Problem]) -> None:
        self.problems = sorted(problems, key=lambda problem: problem.position or (0, 0))
        lines = [problem.describe(file) for problem in self.problems[:_MOST_SHOWN]]
        if hidden := len(self.problems[_MOST_SHOWN:]):
            lines.append(f"{file}: and {hidden} more")
        super().__init__("\n".join(lines))
