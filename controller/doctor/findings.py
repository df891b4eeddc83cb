"""What a check has to say."""

from dataclasses import dataclass
from enum import StrEnum


class Status(StrEnum):
    OK = "ok"
    #: The worker runs, but worse than it could.
    WARNING = "warning"
    #: The worker cannot run as configured.
    PROBLEM = "problem"
    #: The check could not tell.
    UNAVAILABLE = "unavailable"


@dataclass(frozen=True)
class Finding:
    status: Status
    seen: str
    fix: str | None = None
    #: The fix as a line for root's shell.
    command: str | None = None


class UnavailableError(Exception):
    """What a check needs to read is missing, or makes no sense."""


def ok(seen: str) -> Finding:
    return Finding(Status.OK, seen)


def warning(seen: str, fix: str, command: str | None = None) -> Finding:
    return Finding(Status.WARNING, seen, fix, command)


def problem(seen: str, fix: str, command: str | None = None) -> Finding:
    return Finding(Status.PROBLEM, seen, fix, command)


def unavailable(seen: str, fix: str | None = None) -> Finding:
    return Finding(Status.UNAVAILABLE, seen, fix)
