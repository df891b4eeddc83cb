"""Runs `flowshift` as a user would."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from tests.support import forked

ROOT = Path(__file__).parents[2]
MONITOR = ROOT / "configs/monitor.yaml"
NAT = ROOT / "configs/nat.yaml"
DEMO = ROOT / "configs/demo.yaml"
EVERY_FUNCTION = ROOT / "tests/support/every_function.yaml"
CHURN = ("--cores", 4, "--policy", "churn")

# Only a hang reaches this.
TIMEOUT_S = 300


class Flowshift:
    #: False during a test marked `new_process`.
    may_fork = True

    def __init__(self, folder, host=None, **environment):
        self.host = host
        self.folder = folder
        self._cleanup = ExitStack()
        self.temp_dir = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()))
        self.environment = {**os.environ, "TMPDIR": str(self.temp_dir), **environment}

    def __enter__(self):
        return self

    def __exit__(self, *_exception):
        self._cleanup.close()

    def start(self, *arguments, **options):
        """Starts the command as the leader of a process group, as a shell does."""
        if self.host and arguments[0] in ("replay", "run"):
            arguments = (arguments[0], "--host", self.host, *arguments[1:])
        command = [Path(sys.executable).with_name("flowshift"), *map(str, arguments)]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        if self.may_fork and forked.can_start(self.environment, options):
            process = forked.ForkedProcess(command, self.folder, self.environment, **options)
        else:
            process = subprocess.Popen(
                command,
                cwd=self.folder,
                env=self.environment,
                text=True,
                process_group=0,
                **options,
            )
        self._cleanup.enter_context(process)
        self._cleanup.callback(process.kill)
        return process

    def finish(self, process, status=0):
        stdout, stderr = process.communicate(timeout=TIMEOUT_S)
        assert process.returncode == status, stderr
        assert "Traceback" not in stderr
        assert "internal error" not in stderr
        return subprocess.CompletedProcess(process.args, status, stdout, stderr)

    def run(self, *arguments, status=0):
        return self.finish(self.start(*arguments), status)

    def refuse(self, *arguments):
        """What the command says about bad input."""
        return self.run(*arguments, status=2).stderr

    def replay(self, *arguments):
        self.run("replay", *arguments, "--json", "report.json")
        return self.report()

    def report(self):
        """The report in report.json, which must account for every packet."""
        report = json.loads((self.folder / "report.json").read_text())
        packets = report["packets"]
        assert packets["in"] == packets["out"] + sum(packets["dropped"].values())
        return report

    def generate(self, *options, name="generated.pcap"):
        self.run("trace", "generate", name, *options)
        return self.folder / name

    def write(self, name, text):
        (self.folder / name).write_text(text)
        return self.folder / name

    def workers(self):
        """The ids of the living workers that this object's commands started."""
        socket = f"unix:{self.temp_dir}/".encode()
        return [int(entry.name) for entry in Path("/proc").glob("[0-9]*") if _has(entry, socket)]


def _has(process_folder, argument):
    try:
        return argument in (process_folder / "cmdline").read_bytes()
    except OSError:
        return False


def wait_until(condition, complaint="it never happened", seconds=TIMEOUT_S):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, complaint
        time.sleep(0.01)
    return result


def drops(report):
    return {reason: count for reason, count in report["packets"]["dropped"].items() if count}
