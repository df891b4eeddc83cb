"""Plain lines for people and logs."""

import sys
from collections.abc import Iterable


def printable(text: str) -> str:
    """`text` with control characters spelt out, so that no input can drive the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def print_error(message: str) -> None:
    for line in message.split("\n"):
        print(f"error: {printable(line)}", file=sys.stderr)


def print_warning(message: str) -> None:
    print(f"warning: {printable(message)}", file=sys.stderr)


def print_fields(fields: Iterable[tuple[str, str]]) -> None:
    """Prints labels and values in two columns."""
    fields = list(fields)
    width = max(len(label) for label, _ in fields)
    for label, value in fields:
        print(printable(f"{label:{width}}  {value}"))
