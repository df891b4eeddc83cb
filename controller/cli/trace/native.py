"""Runs `flowshift-trace`, which reads and writes the packets."""

import json
import subprocess
from collections.abc import Sequence
from typing import Any

from flowshift.controller import programs
from flowshift.controller.files import descriptors_of
from flowshift.controller.messages import print_warning
from flowshift.controller.signals import Interrupted, StopSignals


def run(arguments: Sequence[str]) -> dict[str, Any]:
    output = programs.run(programs.TRACE, arguments)
    for warning in output.warnings:
        print_warning(warning)
    facts: dict[str, Any] = json.loads(output.stdout)
    return facts


def run_until_stopped(arguments: Sequence[str], signals: StopSignals) -> dict[str, Any]:
    """Shows warnings as they come, and passes a signal on, so that the program can report."""
    with subprocess.Popen(
        [programs.locate(programs.TRACE), *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        errors="replace",
        pass_fds=tuple(descriptors_of(arguments) - {0}),
    ) as process:
        assert process.stdout
        assert process.stderr
        said = []
        try:
            with signals.calling(process.terminate):
                for line in process.stderr:
                    said.append(line)
                    for warning in programs.warnings_in(line):
                        print_warning(warning)
                status = process.wait()
        finally:
            process.kill()
        if status < 0 and signals.received:  # It had not begun to send.
            raise Interrupted
        if status != 0:
            raise programs.failure(programs.TRACE, status, "".join(said))
        facts: dict[str, Any] = json.load(process.stdout)
        return facts
