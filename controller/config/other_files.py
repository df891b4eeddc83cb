"""The files that a command uses besides those of the functions, which no log may destroy."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from flowshift.controller.config.schema import Config
from flowshift.controller.files import check_outputs, is_descriptor, lasting_name
from flowshift.v1.config_pb2 import OtherFile


@dataclass(frozen=True)
class CommandFiles:
    """Those that the command line names."""

    inputs: Iterable[Path] = ()
    #: By option.
    outputs: Mapping[str, Path] = field(default_factory=dict)


def other_files(file: Path, config: Config, command: CommandFiles) -> list[OtherFile]:
    """Raises InputError if an output would replace one of the worker's own files."""
    worker, folder = config.worker, config.directory
    state = [folder / f"{worker.state}{end}" for end in ("", ".used")] if worker.state else []
    keys: list[Path] = []
    if worker.tls:
        from flowshift.controller.tls import AUTHORITY, CERTIFICATE, KEY  # Slow to import.

        keys = [folder / worker.tls / name for name in (AUTHORITY, CERTIFICATE, KEY)]
    check_outputs(command.outputs, [*state, *keys])
    uses = [
        (lasting_name(file), "the configuration", False),
        *((lasting_name(path), "an input of this command", False) for path in command.inputs),
        *((path, "in worker.tls", False) for path in keys),
        *((path, "the file of worker.state", True) for path in state),
        *((path, f"the output of {option}", True) for option, path in command.outputs.items()),
    ]
    return [
        OtherFile(name=os.fsencode(path.absolute()), role=role, is_written=is_written)
        for path, role, is_written in uses
        # The worker would take such a name for one of its own descriptors.
        if not is_descriptor(path)
    ]
