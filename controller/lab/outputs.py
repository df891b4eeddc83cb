"""An experiment's result files must not replace a file that it or its chains use."""

from collections.abc import Sequence
from pathlib import Path

from flowshift.controller.config.other_files import CommandFiles, clashes, other_files
from flowshift.controller.errors import InputError
from flowshift.controller.lab.design import Design
from flowshift.controller.lab.figures import picture_names
from flowshift.controller.lab.results import TABLES

NOTEBOOK = "runs.jsonl"


def check_result_files(design: Design, folder: Path, inputs: Sequence[Path]) -> None:
    """Raises InputError. The folder must exist."""
    names = (NOTEBOOK, *TABLES, *picture_names(design.definition))
    command = CommandFiles(inputs, {f"--out ({name})": folder / name for name in names})
    # Starting the worker takes time, and most points have the same chains.
    configs = {repr(point.setup.config.chains): point.setup.config for point in design.points}
    for config in configs.values():
        if problems := clashes(config, other_files(design.file, config, command)):
            raise InputError("\n".join(f"{each.key}: {each.cause}" for each in problems))
