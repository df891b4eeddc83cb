"""`flowshift check`"""

import json
from typing import TYPE_CHECKING

from flowshift.controller.cli.options import AsJson, ConfigFile
from flowshift.controller.messages import counted, print_warning, printable
from flowshift.controller.units import format_duration

if TYPE_CHECKING:
    from collections.abc import Sequence
    from pathlib import Path

    from flowshift.controller.config import Config
    from flowshift.controller.config.problems import Problem


def check(file: ConfigFile, as_json: AsJson = False) -> None:
    """Validate a configuration without running it.

    It reports each mistake with its line and key, including those in the functions' arguments. To
    check that this machine can run the file, use `flowshift doctor`.
    """
    from flowshift.controller.config import ConfigError, load_config

    warnings: list[Problem] = []
    try:
        config = load_config(file, warn=warnings.append)
    except ConfigError as error:
        if as_json:
            _print_verdict(file, error.problems, warnings)
        raise
    if as_json:
        _print_verdict(file, [], warnings)
        return

    for warning in warnings:
        print_warning(warning.describe(file))

    size = f"up to {counted(config.worker.cores, 'core')}, {counted(config.worker.shards, 'shard')}"
    print(printable(f"{file} is valid: {size}, policy {config.control.policy}"))
    for chain in config.chains:
        functions = " -> ".join(function.type for function in chain.functions)
        print(printable(f"  {chain.name}: {functions or 'no functions'}"))
    if scheduling := _scheduling(config):
        print(f"Scheduling: {scheduling}")


def _scheduling(config: "Config") -> str | None:
    from flowshift.controller.config.scheduling import mode_of, planned_cores
    from flowshift.controller.config.vacation import vacation_for

    cores, planned = config.worker.cores, planned_cores(config)
    match mode := mode_of(config):
        case "metronome" if (vacation := vacation_for(config, live=bool(config.ports))).is_possible:
            return f"{mode}, with a vacation of {format_duration(vacation.ns)} ({vacation.limit})"
        case "shared":
            return (
                f"{mode}, in {counted(planned, 'group')} of {counted(cores // planned, 'thread')}"
            )
        case "stealing":
            return f"{mode}, among {counted(cores, 'thread')}"
        case "dispatcher" | "hermes":
            return f"{mode}, with {planned} receiving and {cores - planned} running chains"
        case _:
            return None


def _print_verdict(
    file: "Path", problems: "Sequence[Problem]", warnings: "Sequence[Problem]"
) -> None:
    verdict = {
        "file": str(file),
        "valid": not problems,
        "problems": _listed(problems),
        "warnings": _listed(warnings),
    }
    print(json.dumps(verdict, indent=2))


def _listed(problems: "Sequence[Problem]") -> list[dict[str, object]]:
    return [
        {
            "line": problem.position.line if problem.position else None,
            "column": problem.position.column if problem.position else None,
            "key": problem.key,
            "cause": problem.cause,
        }
        for problem in problems
    ]
