"""`flowshift compile`"""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from flowshift.controller.cli.options import AsJson, ConfigFile, load_overridden
from flowshift.controller.errors import InputError
from flowshift.controller.messages import print_warning

if TYPE_CHECKING:
    from flowshift.controller.compiler import Compiled
    from flowshift.controller.config import Config


def compile_(file: ConfigFile, as_json: AsJson = False) -> None:
    """Build a worker that is optimised for your chains.

    It compiles each chain's functions into one loop for this machine's CPU, and prints the
    program's path. The result is cached, and --compiled makes `replay`, `run` and `worker` use it.
    It needs g++.
    """
    compiled = _compile(load_overridden(file, cores=None, policy=None))
    if as_json:
        fields = {"fused": compiled.fused, "cached": compiled.was_cached}
        print(json.dumps({"version": 1, "program": str(compiled.program), **fields}, indent=2))
    else:
        print(compiled.program)


def program_for(config: "Config", compiled: bool) -> Path | None:
    """The program to run for --compiled, or None to run the installed worker."""
    return _compile(config).program if compiled else None


def _compile(config: "Config") -> "Compiled":
    from flowshift.controller.compiler import compile_worker

    if config.worker.host != "standalone":
        raise InputError(f"only the stand-alone worker can be compiled, not '{config.worker.host}'")
    compiled = compile_worker(config)
    for chain in config.chains:
        if chain.functions and chain.name not in compiled.fused:
            print_warning(f"chain '{chain.name}' has a plugin's function, so it is not fused")
    return compiled
