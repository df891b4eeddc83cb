"""Changing a running worker to match a file."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from flowshift.controller.client import WorkerClient
from flowshift.controller.config import Config
from flowshift.controller.config.changes import differences, needing_restart
from flowshift.controller.config.kept import KeptFile
from flowshift.controller.config.loader import Source
from flowshift.controller.config.message import check_result_in, to_message
from flowshift.controller.errors import FlowshiftError
from flowshift.controller.units import format_duration
from flowshift.v1 import config_pb2


@dataclass(frozen=True)
class Change:
    differences: list[str]
    warnings: list[str]
    #: The chains were built anew, or would be, from the file or from the rule files that it names.
    rebuilt: bool
    flows_kept: int
    flows_ended: int
    pause_ns: int
    #: The flows were carried over while packets ran.
    in_place: bool

    def __str__(self) -> str:
        if not self.rebuilt:
            return (
                "Applied without a pause in forwarding"
                if self.differences
                else "Nothing has changed"
            )
        return (
            f"Applied; flows: {self.flows_kept:,} kept and {self.flows_ended:,} ended; "
            f"packets waited for {format_duration(self.pause_ns)}"
        )


def failed_reload(error: FlowshiftError) -> str:
    """The message for a reload that failed, in a command that keeps running."""
    return f"{error}\nthe running configuration stays in force"


def message_for(
    config: Config, other_files: Iterable[config_pb2.OtherFile], seed: int = 0, *, has_ports: bool
) -> config_pb2.Config:
    """The worker's configuration message, including what the policy asks of the worker."""
    from flowshift.controller.policies import POLICIES  # Slow to import.

    message = to_message(config, seed, live=has_ports, other_files=other_files)
    POLICIES[config.control.policy].constrain(message)
    return message


def apply_file(
    worker: WorkerClient,
    source: Source,
    *,
    dry_run: bool = False,
    show: Callable[[list[str]], None] | None = None,
) -> Change:
    """All of it or nothing. `show` gets the differences before anything is changed."""
    description = worker.describe()
    old = KeptFile.parse(description.settings)
    if old is None:
        raise FlowshiftError(f"the worker at {worker.address} was not configured from a file")
    new = KeptFile.of(source, has_ports=old.has_ports, policy=old.policy)
    lines = differences(old.data, new.data)
    if show:
        show(lines)
    if problems := list(needing_restart(old.config, new.config)):
        raise source.error(problems)

    config = source.config.overridden(policy=old.policy)
    message = message_for(config, source.other_files, has_ports=old.has_ports)
    outcome = worker.reconfigure(message, new.text(), description.revision, check_only=dry_run)
    objections, warnings, _ = check_result_in(outcome.problems)
    if objections:
        raise source.error(objections)
    return Change(
        lines,
        [source.document.place(each).describe(source.file) for each in warnings],
        outcome.rebuilt,
        outcome.flows_kept,
        outcome.flows_ended,
        outcome.pause_ns,
        outcome.in_place,
    )
