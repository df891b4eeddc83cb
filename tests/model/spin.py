"""Compiles and runs Spin's verifier for a model in this folder."""

import os
import re
import resource
import shutil
import subprocess
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

from tests.support import tools

FOLDER = Path(__file__).parent

# For one search. CPU time, so that a busy machine fails none.
MOST_SECONDS = 60
MOST_MEGABYTES = 1900


@dataclass(frozen=True)
class Search:
    """What Spin's verifier printed."""

    output: str

    @property
    def passed(self) -> bool:
        cut_short = re.search("Search not completed|depth too small|out of memory", self.output)
        return "errors: 0" in self.output and not cut_short

    @property
    def states(self) -> int:
        return int(float(re.findall(r"(\S+) states, stored", self.output)[0]))

    @property
    def found_counterexample(self) -> bool:
        return "assertion violated" in self.output and "invalid array index" not in self.output


def limit_cpu_time() -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_SECONDS, MOST_SECONDS))


class Verifier:
    """Compiled for one configuration. Each search chooses its mutation and its property."""

    def __init__(
        self, folder: Path, model: str, options: str, *, large: bool = False, cycles: bool = False
    ):
        self._folder = folder
        self._options = ["-n", "-w24" if large else "-w20", *(["-l"] if cycles else [])]
        shutil.copytree(FOLDER, folder, ignore=shutil.ignore_patterns("*.py*"), dirs_exist_ok=True)
        defines = (f"-D{option}" for option in [*options.split(), "RUN_TIME_CHOICE"])
        self._run(tools.require("spin"), *defines, "-a", model)
        # A small search takes less time than optimising its verifier would.
        flags = ["-O1", "-DCOLLAPSE"] if large else ["-O0"]
        flags += ["-DNP" if cycles else "-DSAFETY", f"-DMEMLIM={MOST_MEGABYTES}"]
        flags += ["-DNOREDUCE", "-DNOFAIR", "-w"]
        self._run("gcc", *flags, "-o", "pan", "pan.c")
        # Spin numbers the names of an mtype, and writes a function that prints them.
        cases = re.findall(r'case (\d+): Printf\("(\w+)"\)', (folder / "pan.c").read_text())
        self._numbers = {name: number for number, name in cases}

    def search(self, mutation: str = "NONE", checked: str = "ALL") -> Search:
        choice = {"MUTATION": self._numbers[mutation], "PROPERTY": self._numbers[checked]}
        return Search(self._run("./pan", *self._options, **choice))

    def _run(self, *command: str, **environment: str) -> str:
        done = subprocess.run(
            command,
            cwd=self._folder,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            preexec_fn=limit_cpu_time,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


@dataclass(frozen=True)
class Model:
    """A model's file, and its options in each of its configurations."""

    file: str
    small: Mapping[str, str]
    long: Mapping[str, str]

    def verifiers(self, folders: pytest.TempPathFactory) -> Callable[[str], Verifier]:
        @cache
        def compiled(name: str) -> Verifier:
            options = {**self.small, **self.long}[name]
            return Verifier(folders.mktemp(name), self.file, options, large=name in self.long)

        return compiled

    def marks(self, name: str) -> list[pytest.MarkDecorator]:
        """They keep a configuration's tests in one process, where they share a verifier."""
        group = pytest.mark.xdist_group(f"{self.file}-{name}")
        return [group, pytest.mark.long] if name in self.long else [group]

    def configurations(self) -> list:
        return [pytest.param(name, marks=self.marks(name)) for name in (*self.small, *self.long)]

    def mutations(self, table: Mapping[str, tuple[str, str]]) -> list:
        return [pytest.param(each, marks=self.marks(name)) for each, (name, _) in table.items()]


def declared_mutations(options: str) -> list[str]:
    """The names that follow NONE in a model's file of options."""
    (declared,) = re.findall(r"NONE,(.*?)};", (FOLDER / options).read_text(), re.DOTALL)
    return re.findall(r"^  (\w+)", declared, re.MULTILINE)
