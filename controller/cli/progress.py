"""What a user sees while a replay runs."""

import sys
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from flowshift.controller.journal import DecisionRecord, cores_in
from flowshift.controller.messages import counted, print_warning, printable
from flowshift.controller.units import SECOND
from flowshift.v1.telemetry_pb2 import Telemetry

_REDRAWS_PER_SECOND = 5


class LiveView:
    """A line for each decision and, on a terminal, a progress bar."""

    def __init__(self, *, show_decisions: bool) -> None:
        self._show_decisions = show_decisions
        self._next_update_ns = 0
        self._on_terminal = sys.stdout.isatty()
        self._bar = Progress(
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(),
            TextColumn("{task.description}", markup=False),
            console=Console(markup=False, emoji=False, highlight=False),
            refresh_per_second=_REDRAWS_PER_SECOND,
            transient=True,
            # Lines printed meanwhile go above the bar, unless they are bound for a file.
            redirect_stderr=sys.stderr.isatty(),
        )
        self._task = self._bar.add_task("starting", total=None)

    def __enter__(self) -> Self:
        if self._on_terminal:
            self._bar.start()
        return self

    def __exit__(self, *_exception: object) -> None:
        if self._on_terminal:
            self._bar.stop()

    def ticked(self, telemetry: Telemetry) -> None:
        if not self._on_terminal or telemetry.time_ns < self._next_update_ns:
            return
        self._next_update_ns = telemetry.time_ns + SECOND // _REDRAWS_PER_SECOND
        packets = counted(telemetry.totals.packets_in, "packet")
        self._bar.update(
            self._task,
            description=f"{packets}, {counted(cores_in(telemetry.plan), 'core')}",
            total=1.0 if telemetry.HasField("progress") else None,
            completed=telemetry.progress,
        )

    def decided(self, decision: DecisionRecord) -> None:
        if not self._show_decisions:
            return
        change = decision.cores - decision.cores_before
        action = f"{'added' if change > 0 else 'removed'} {counted(abs(change), 'core')}, now"
        line = (
            f"{decision.time_ns / SECOND:6.1f} s  {action if change else 'still'} {decision.cores}"
        )
        print(f"{line}: {printable(decision.reason)}", flush=True)

    def warned(self, message: str) -> None:
        print_warning(message)
