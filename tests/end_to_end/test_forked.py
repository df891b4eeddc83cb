"""Most tests start a command as a fork (tests/support/forked.py). It must be like a new process."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.command import MONITOR, Flowshift, wait_until
from tests.support.forked import ForkedProcess


@pytest.fixture(autouse=True)
def forking(monkeypatch):
    monkeypatch.setattr(Flowshift, "may_fork", True)


@pytest.mark.parametrize(
    ("arguments", "status"), [(["check", MONITOR], 0), (["check", "é.yaml"], 2), (["chek"], 2)]
)
def test_both_say_the_same(flowshift, arguments, status):
    fork = flowshift.start(*arguments)
    flowshift.may_fork = False
    new = flowshift.start(*arguments)
    assert (type(fork), type(new)) == (ForkedProcess, subprocess.Popen)
    assert vars(flowshift.finish(fork, status)) == vars(flowshift.finish(new, status))


def test_a_fork_has_its_own_folders_and_group_and_can_be_killed(flowshift):
    trace = flowshift.generate("--packets", 1000)
    fork = flowshift.start("replay", MONITOR, trace, "--rate", "1pps")
    wait_until(flowshift.workers)
    assert Path(f"/proc/{fork.pid}/cwd").samefile(flowshift.folder)
    assert os.getpgid(fork.pid) == fork.pid
    with pytest.raises(subprocess.TimeoutExpired):
        fork.communicate(timeout=0.01)
    fork.kill()
    assert fork.wait() == -signal.SIGKILL
    wait_until(lambda: not flowshift.workers())


def test_a_variable_that_start_up_reads_gets_a_new_process(flowshift):
    flowshift.environment["PYTHONPROFILEIMPORTTIME"] = "1"
    assert "typer" in flowshift.run("--version").stderr
