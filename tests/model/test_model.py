"""Searches handoff.pml exhaustively, and checks that each of its precautions is needed.

`pytest -m long` runs the larger configurations. `pytest -s` shows the number of states in each.
"""

import os
import re
import resource
import shutil
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

from tests.support import tools

MODEL = Path(__file__).parent

# For one search. CPU time, so that a busy machine fails none.
MOST_SECONDS = 60
MOST_MEGABYTES = 1900

# Options of options.pml.
SMALL = {
    "handoff": "HANDOFFS=2 QUEUES=2 OFFLOAD=1 EXPIRY=1 WIRE=1",
    "classes": "HANDOFFS=1 FLOWS=2 PARKED=1 OFFLOAD=1 EXPIRY=1",
    "backlog": "HANDOFFS=1 REHOMES=1 QUEUES=2 FLOWS=2 PARKED=1 BACKLOG=1",
    "full": "HANDOFFS=2 QUEUES=2 OFFLOAD=1 PACKETS=3 ROOM=1",
    "lossless": "HANDOFFS=2 QUEUES=2 OFFLOAD=1 PACKETS=3 ROOM=2 LOSSLESS=1",
    "shards": "HANDOFFS=2 SHARDS=2 FLOWS=2 ROOM=1",
    "pass": "PASSES=1 HANDOFFS=1 CORES=3 FLOWS=2 NOT_IP=1 WIRE=1",
    "rehome": "REHOMES=2 QUEUES=2 FLOWS=2 NOT_IP=1 WIRE=1",
    "rehome-in-move": "REHOMES=1 HANDOFFS=1 CORES=3 QUEUES=2",
    "shared-bucket": "REHOMES=1 QUEUES=2 SHARDS=2 FLOWS=2",
    "split-shard": "REHOMES=1 QUEUES=2 BUCKETS=2 FLOWS=2",
    "late": "REHOMES=1 HANDOFFS=1 QUEUES=2 NIC=LATE",
    "random": "REHOMES=1 HANDOFFS=1 QUEUES=2 NIC=RANDOM",
}
LONG = {
    "three-cores": "HANDOFFS=3 CORES=3 QUEUES=2 OFFLOAD=1 EXPIRY=1 WIRE=1",
    "classes-on-the-wire": "HANDOFFS=1 QUEUES=2 FLOWS=2 PARKED=1 OFFLOAD=1 WIRE=1",
    "classes-in-rehome": "HANDOFFS=1 REHOMES=1 QUEUES=2 FLOWS=2 PARKED=1",
    "backlog-offloaded": "HANDOFFS=1 CORES=3 FLOWS=2 PARKED=1 OFFLOAD=1 BACKLOG=1 PACKETS=3",
    "classes-twice": "HANDOFFS=2 FLOWS=2 PARKED=1 OFFLOAD=1 EXPIRY=1 PACKETS=3",
    "shards-offloaded": "HANDOFFS=2 SHARDS=2 FLOWS=2 QUEUES=2 OFFLOAD=1",
    "pass-two-queues": "PASSES=2 HANDOFFS=2 CORES=3 QUEUES=2 WIRE=1",
    "shared-bucket-in-move": "REHOMES=1 HANDOFFS=1 QUEUES=2 SHARDS=2 FLOWS=2 PACKETS=3",
    "split-shard-in-move": "REHOMES=1 HANDOFFS=1 QUEUES=2 BUCKETS=2 FLOWS=2",
    "lossless-rehome": "REHOMES=1 HANDOFFS=1 QUEUES=2 PACKETS=3 ROOM=2 LOSSLESS=1",
    "all-changes": "REHOMES=1 HANDOFFS=1 PASSES=1 QUEUES=2 OFFLOAD=1 ROOM=1",
}

# For each: a configuration that passes without it, and a property that it breaks.
MUTATIONS = {
    "NO_MARK": ("handoff", "EXCLUSIVE_TABLE"),
    "NO_ACK": ("handoff", "EXCLUSIVE_STATE"),
    "NO_PRIORITY_FENCE": ("classes", "EXCLUSIVE_STATE"),
    "EARLY_RELEASE": ("classes", "EXCLUSIVE_STATE"),
    "LATE_GRANT": ("backlog", "PRIORITY_PASSES"),
    "NO_HOLD": ("handoff", "EXCLUSIVE_STATE"),
    "NO_OWN_FENCE": ("classes", "EXCLUSIVE_STATE"),
    "NO_TX_WAIT": ("handoff", "IN_WIRE_ORDER"),
    "OVERTAKE": ("handoff", "IN_ORDER"),
    "OVERLAP": ("handoff", "EXCLUSIVE_TABLE"),
    "DROP_MARK": ("full", "ALL_FINISHED"),
    "NO_ALLOWANCE": ("lossless", "NOTHING_LOST"),
    "EARLY_FREE": ("handoff", "ENTRY_ALIVE"),
    "SWEEP_HOLDING": ("handoff", "EXCLUSIVE_TABLE"),
    "PASS_NO_RINGS": ("pass", "IN_ORDER"),
    "PASS_NO_TX": ("pass", "IN_WIRE_ORDER"),
    "PASS_IN_MOVE": ("pass", "EXCLUSIVE_TABLE"),
    "NO_ARM": ("rehome", "IN_ORDER"),
    "NO_GRACE": ("rehome", "IN_ORDER"),
    "NO_DRAIN": ("rehome", "IN_ORDER"),
    "DRAIN_NO_RINGS": ("rehome", "IN_ORDER"),
    "DRAIN_NO_TX": ("rehome", "IN_WIRE_ORDER"),
    "RELEASE_IN_MOVE": ("rehome-in-move", "IN_ORDER"),
    "BUCKET_OVERTAKE": ("rehome", "IN_ORDER"),
}

CONFIGURATIONS = SMALL | LONG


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

    def __init__(self, folder: Path, options: str, *, large: bool = False, cycles: bool = False):
        self._folder = folder
        self._options = ["-n", "-w24" if large else "-w20", *(["-l"] if cycles else [])]
        for source in MODEL.glob("*.pml"):
            shutil.copy(source, folder)
        defines = (f"-D{option}" for option in [*options.split(), "RUN_TIME_CHOICE"])
        self._run(tools.require("spin"), *defines, "-a", "handoff.pml")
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


@pytest.fixture(scope="session")
def verifier(tmp_path_factory):
    @cache
    def compiled(name: str) -> Verifier:
        return Verifier(tmp_path_factory.mktemp(name), CONFIGURATIONS[name], large=name in LONG)

    return compiled


def using(name: str) -> list[pytest.MarkDecorator]:
    """The marks that keep a configuration's tests in one process, where they share a verifier."""
    return [pytest.mark.xdist_group(name), *([pytest.mark.long] if name in LONG else [])]


@pytest.mark.parametrize("name", [pytest.param(name, marks=using(name)) for name in CONFIGURATIONS])
def test_every_property_holds(name, verifier):
    result = verifier(name).search()
    assert result.passed, result.output
    print(f"{name}: {result.states:,} states")


def test_no_run_goes_on_forever(tmp_path):
    """So the checks at rest apply to every run. Nothing is labelled progress: any cycle fails."""
    result = Verifier(tmp_path, "HANDOFFS=1 PASSES=1 REHOMES=1 PACKETS=1", cycles=True).search()
    assert result.passed, result.output


@pytest.mark.parametrize(
    "mutation", [pytest.param(each, marks=using(name)) for each, (name, _) in MUTATIONS.items()]
)
def test_mutation_is_caught(mutation, verifier):
    name, broken = MUTATIONS[mutation]
    result = verifier(name).search(mutation, broken)
    assert result.found_counterexample, result.output


@pytest.mark.xdist_group("handoff")
def test_a_search_checks_the_chosen_property_or_all(verifier):
    search = verifier("handoff").search
    assert search("NO_TX_WAIT", "ALL").found_counterexample
    assert search("NO_TX_WAIT", "IN_ORDER").passed


def test_every_mutation_is_tried():
    declared = re.search(r"NONE,(.*?)};", (MODEL / "options.pml").read_text(), re.DOTALL)[1]
    assert re.findall(r"^  (\w+)", declared, re.MULTILINE) == list(MUTATIONS)
