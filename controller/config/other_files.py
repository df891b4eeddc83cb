"""The files that a command uses besides the functions' own, so that no log overwrites one."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from flowshift.controller.config.message import check_with_worker
from flowshift.controller.config.problems import Problem
from flowshift.controller.config.schema import Config
from flowshift.controller.files import check_outputs, is_descriptor, lasting_name
from flowshift.v1.config_pb2 import OtherFile


@dataclass(frozen=True)
class CommandFiles:
    """The files that the command line names."""

    inputs: Sequence[Path] = ()
    #: By option.
    outputs: Mapping[str, Path] = field(default_factory=dict)
    #: The folder of --tls.
    tls: Path | None = None


def other_files(file: Path, config: Config, command: CommandFiles) -> list[OtherFile]:
    """Raises InputError if an output cannot be written, or would replace one of the others."""
    worker, folder = config.worker, config.directory
    endings = ("", ".used", ".journal") if worker.state else ()
    state = [folder / f"{worker.state}{end}" for end in endings]
    own_keys = _keys_in(folder / worker.tls) if worker.tls else []
    peer_keys = _keys_in(folder / worker.peer.tls) if worker.peer and worker.peer.tls else []
    if config.cluster and config.cluster.tls:
        peer_keys += _keys_in(folder / config.cluster.tls)
    given_keys = _keys_in(command.tls) if command.tls else []
    keys = [*own_keys, *peer_keys, *given_keys]
    check_outputs(command.outputs, [file, *command.inputs, *state, *keys])
    caller = "cluster" if config.cluster else "worker.peer"
    uses = [
        (lasting_name(file), "the configuration", False),
        *((lasting_name(path), "an input of this command", False) for path in command.inputs),
        *((path, "in worker.tls", False) for path in own_keys),
        *((path, f"in {caller}.tls", False) for path in peer_keys),
        *((path, "in the folder of --tls", False) for path in given_keys),
        *((path, "the file of worker.state", True) for path in state),
        *((path, f"the output of {option}", True) for option, path in command.outputs.items()),
    ]
    return [
        OtherFile(name=os.fsencode(path.absolute()), role=role, is_written=is_written)
        for path, role, is_written in uses
        # The worker would take such a name for one of its own descriptors.
        if not is_descriptor(path)
    ]


def clashes(config: Config, others: Sequence[OtherFile]) -> list[Problem]:
    """The objections that the worker has only because of `others`."""
    objections = check_with_worker(config, other_files=others).objections
    unrelated = check_with_worker(config).objections if objections else []
    return [each for each in objections if each not in unrelated]


def _keys_in(folder: Path) -> list[Path]:
    from flowshift.controller.tls import FILES  # Slow to import.

    return [folder / name for name in FILES]
