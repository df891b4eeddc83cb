"""Workers and controllers that a test starts, watches and kills."""

import json
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from flowshift.controller.client import WorkerClient
from tests.live.running import config
from tests.support.command import TIMEOUT_S, wait_until

ADDRESS = "127.0.0.1:7470"
WIRE_PORTS = ("type: af_packet, device: veth0", "type: af_packet, device: veth1")

_numbers = count()


def wire(functions="monitor", worker="", rest="", chains=None):
    settings = f"worker: {{cores: 2, max_flows: 100000, {worker}}}\n{rest}"
    return config(*WIRE_PORTS, functions=functions, chains=chains, rest=settings)


class Daemon:
    """A command that logs JSON lines."""

    def __init__(self, flowshift, *arguments):
        self._log = flowshift.folder / f"log-{next(_numbers)}"
        with self._log.open("w") as log:
            self.process = flowshift.start(*arguments, stdout=log, stderr=log)

    def text(self):
        return self._log.read_text()

    def messages(self, event):
        lines = self.text().split("\n")[:-1]
        # gRPC has a line of its own for each handshake that fails.
        records = [json.loads(line) for line in lines if line.startswith("{")]
        return [record["message"] for record in records if record["event"] == event]

    def await_event(self, event, times=1):
        def look():
            is_alive = self.process.poll() is None
            messages = self.messages(event)
            assert is_alive or len(messages) >= times, self.text()
            return messages[times - 1 :]

        try:
            return wait_until(look)[0]
        except AssertionError as error:
            error.add_note(self.text())
            raise

    def end(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        status = self.process.wait(TIMEOUT_S)
        assert status == (-number if number == signal.SIGKILL else 0), self.text()
        assert "Traceback" not in self.text()

    def status(self, field):
        text = Path(f"/proc/{self.process.pid}/status").read_text()
        return re.search(rf"^{field}:\s*(\S+)", text, re.MULTILINE)[1]


def start_worker(flowshift, file, *options):
    worker = Daemon(flowshift, "worker", file, *options)
    worker.await_event("started")
    return worker


def upgrade(flowshift, worker, file):
    """The new worker, once the old one has exited."""
    successor = Daemon(flowshift, "upgrade", file, "--foreground")
    successor.await_event("started")
    assert worker.process.wait(TIMEOUT_S) == 0, worker.text()
    return successor


def start_controller(flowshift, *arguments, workers=1):
    controller = Daemon(flowshift, "controller", "--log", "json", *arguments)
    controller.await_event("leading", workers)
    return controller


def telemetry(address=ADDRESS, tls=None):
    """A tick from after the call."""
    with WorkerClient(address, tls=tls) as worker:
        ticks = worker.watch_telemetry()
        next(ticks)
        return next(ticks)


def as_json(flowshift, *arguments):
    return json.loads(flowshift.run(*arguments, "--json").stdout)


@contextmanager
def flowing(traffic):
    """Packets cross meanwhile. Each must come out, once and in its flow's order."""
    done = threading.Event()

    def send():
        while not done.wait(0.002):
            traffic.send_burst()

    with ThreadPoolExecutor() as threads:
        sending = threads.submit(send)
        try:
            yield
        finally:
            done.set()
        sending.result()
    traffic.wait()
    assert traffic.sent
    assert _by_flow(traffic.client.sent) == _by_flow(traffic.server.received)
    assert _by_flow(traffic.server.sent) == _by_flow(traffic.client.received)


def _by_flow(records):
    return sorted((frame for _, frame in records), key=lambda frame: frame[34:38])
