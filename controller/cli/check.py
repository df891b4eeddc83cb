"""`flowshift check`"""

import json
from typing import TYPE_CHECKING

from flowshift.controller.cli.messages import counted, printable
from flowshift.controller.cli.options import AsJson, ConfigFile

if TYPE_CHECKING:
    from collections.abc import Sequence
    from pathlib import Path

    from flowshift.controller.config.problems import Problem


def check(file: ConfigFile, as_json: AsJson = False) -> None:
    """Validate a configuration without running it."""
    from flowshift.controller.config import ConfigError, load_config

    try:
        config = load_config(file)
    except ConfigError as error:
        if as_json:
            _print_verdict(file, error.problems)
        raise
    if as_json:
        _print_verdict(file, [])
        return

    size = f"up to {counted(config.worker.cores, 'core')}, {counted(config.worker.shards, 'shard')}"
    print(printable(f"{file} is valid: {size}, policy {config.control.policy}"))
    for chain in config.chains:
        functions = " -> ".join(function.type for function in chain.functions)
        print(printable(f"  {chain.name}: {functions or 'no functions'}"))


def _print_verdict(file: "Path", problems: "Sequence[Problem]") -> None:
    listed = [
        {
            "line": problem.position.line if problem.position else None,
            "column": problem.position.column if problem.position else None,
            "key": problem.key,
            "cause": problem.cause,
        }
        for problem in problems
    ]
    print(json.dumps({"file": str(file), "valid": not problems, "problems": listed}, indent=2))
