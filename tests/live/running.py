"""A `flowshift run` that a test watches and stops."""

import os
import signal
from contextlib import contextmanager
from pathlib import Path

from flowshift.controller.client import WorkerClient
from tests.support.command import ROOT, wait_until

WIRE = ROOT / "configs/wire.yaml"


class Run:
    """Begins once the command says that it forwards."""

    def __init__(self, flowshift, *arguments):
        self._flowshift = flowshift
        self._process = flowshift.start("run", *arguments, "--json", "report.json")
        greeting = self._process.stdout.readline()
        assert greeting.startswith("Forwarding"), self._process.stderr.read()

    def telemetry(self):
        (address,) = self._flowshift.temp_dir.glob("*/grpc")
        with WorkerClient(f"unix:{address}") as worker:
            return next(worker.watch_telemetry())

    @contextmanager
    def frozen(self):
        """Nobody reads the ports meanwhile."""
        (worker,) = self._flowshift.workers()
        os.kill(worker, signal.SIGSTOP)
        threads = list(Path(f"/proc/{worker}/task").glob("*/status"))
        wait_until(lambda: all(map(_is_still, threads)))
        try:
            yield
        finally:
            os.kill(worker, signal.SIGCONT)

    def hang_up(self):
        self._process.send_signal(signal.SIGHUP)

    def stop(self, number=signal.SIGINT):
        """What the command printed, and its report."""
        os.killpg(self._process.pid, number)
        result = self._flowshift.finish(self._process)
        assert not self._flowshift.workers()
        assert not list(self._flowshift.temp_dir.iterdir())
        return result, self._flowshift.report()


def _is_still(status):
    try:
        return "T (stopped)" in status.read_text()
    except OSError:  # The thread has ended.
        return True


def config(*ports, functions="monitor", chains=None, rest=""):
    chains = chains or f"[{{name: c, functions: [{functions}]}}]"
    lines = [f"  - {{name: p{index}, {port}}}\n" for index, port in enumerate(ports)]
    return f"ports:\n{''.join(lines)}chains: {chains}\n{rest}"
