"""Failures that a user sees as a few lines of text and an exit status."""

from collections.abc import Iterable
from difflib import get_close_matches


class FlowshiftError(Exception):
    """Something failed while running. Each line of the message stands on its own."""

    exit_status = 1


class InputError(FlowshiftError):
    """The command line, the configuration or an input file is at fault."""

    exit_status = 2


def suggest(word: str, choices: Iterable[str]) -> str:
    """What to tell someone who wrote `word` where only `choices` are allowed."""
    choices = list(choices)
    if close := get_close_matches(word.lower(), choices, n=1):
        return f"did you mean '{close[0]}'?"
    return f"expected one of: {', '.join(choices)}"


def choose(word: str, choices: Iterable[str], what: str) -> str:
    """The one of `choices` that `word` spells, in any letter case."""
    choices = list(choices)
    if word.lower() not in choices:
        raise ValueError(f"unknown {what} '{word}'; {suggest(word, choices)}")
    return word.lower()
