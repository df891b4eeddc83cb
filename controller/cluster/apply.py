"""Changing all hosts of a cluster to match a file."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from flowshift.controller.apply import Change, apply_file
from flowshift.controller.client import OutOfTurnError, UnreachableError, WorkerClient
from flowshift.controller.config.loader import Source
from flowshift.controller.daemon.log import Log
from flowshift.controller.errors import FlowshiftError
from flowshift.controller.target import Target

_DEADLINE_S = 5.0
# A host takes no change while shards move to or from it.
_PATIENCE_S, _RETRY_S = 30.0, 0.05


def apply_to_hosts(
    hosts: Sequence[Source],
    tls: Path | None,
    *,
    dry_run: bool = False,
    show: Callable[[list[str]], None] | None = None,
) -> dict[str, Change | None]:
    """Each host's change, or None if it does not answer. No host changes unless all accept it.

    `show` gets each set of differences once.
    """
    changes: dict[str, Change | None] = {}
    shown: list[list[str]] = []

    def show_once(lines: list[str]) -> None:
        if show and lines not in shown:
            shown.append(lines)
            show(lines)

    with ExitStack() as connections:
        reached: dict[str, tuple[WorkerClient, Source]] = {}
        for source in hosts:
            name = str(source.config.worker.name)
            worker = connections.enter_context(Target.of(source.config, tls).connect(_DEADLINE_S))
            try:
                changes[name] = apply_file(worker, source, dry_run=True, show=show_once)
                reached[name] = worker, source
            except UnreachableError:
                changes[name] = None
        for name, (worker, source) in () if dry_run else reached.items():
            try:
                changes[name] = _apply_between_moves(worker, source)
            except FlowshiftError as error:
                done = list(reached)[: list(reached).index(name)]
                sequel = (
                    f"\nthe change is in force only on {', '.join(done)}; apply the file again"
                    if done
                    else ""
                )
                raise FlowshiftError(f"host {name}: {error}{sequel}") from None
    return changes


def log_change(log: Log, host: str, change: Change, **fields: object) -> None:
    log.write("info", host, "reloaded", str(change), **fields)
    for warning in change.warnings:
        log.write("warning", host, "warning", warning)


def _apply_between_moves(worker: WorkerClient, source: Source) -> Change:
    deadline = time.monotonic() + _PATIENCE_S
    while True:
        try:
            return apply_file(worker, source)
        except OutOfTurnError:
            if time.monotonic() > deadline:
                raise
            time.sleep(_RETRY_S)
