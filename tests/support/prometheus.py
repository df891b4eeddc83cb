"""A real Prometheus on the loopback interface, and promtool."""

import json
import re
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

from tests.support import tools
from tests.support.command import TIMEOUT_S


def promtool(*arguments, text=""):
    """Asserts that promtool finds no fault."""
    done = subprocess.run(
        [tools.require("promtool"), *arguments],
        input=text,
        capture_output=True,
        encoding="utf-8",
        timeout=TIMEOUT_S,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def check_metrics(text):
    """Asserts that a scrape's text parses, and follows the naming rules."""
    promtool("check", "metrics", text=text)


@contextmanager
def free_address(host="127.0.0.1"):
    """HOST:PORT for a server that sets SO_REUSEADDR. Nobody else is given the port meanwhile."""
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((host, 0))
        port = holder.getsockname()[1]
        yield f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def scrape(address, path="/metrics"):
    with build_opener(ProxyHandler({})).open(f"http://{address}{path}", timeout=TIMEOUT_S) as reply:
        return reply.read().decode()


@contextmanager
def prometheus(target):
    """Scrapes HOST:PORT five times a second, as job "flowshift".

    The first scrape takes some 5 s to come, so start this early and let `wait_for` wait for it.
    """
    job = {"job_name": "flowshift", "static_configs": [{"targets": [target]}]}
    config = {"global": {"scrape_interval": "200ms"}, "scrape_configs": [job]}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "config.yaml").write_text(json.dumps(config))
        command = [
            tools.require("prometheus"),
            f"--config.file={folder}/config.yaml",
            f"--storage.tsdb.path={folder}/data",
            "--web.listen-address=127.0.0.1:0",
        ]
        with (folder / "log").open("w") as log, subprocess.Popen(command, stderr=log) as process:
            try:
                yield Prometheus(process, folder / "log")
            finally:
                process.kill()


class Prometheus:
    def __init__(self, process, log):
        self._process = process
        self._log = log
        listening = re.compile(r'"Listening on".* address=(127\.0\.0\.1:\d+)\s')
        self._address = self._until(lambda: listening.search(log.read_text()), "a port")[1]
        self._until(lambda: "Server is ready" in log.read_text(), "the start")

    def query(self, expression):
        """The instant vector now, as a list of (labels, value). Empty before the first scrape."""
        try:
            answer = scrape(self._address, "/api/v1/query?" + urlencode({"query": expression}))
        except HTTPError as error:
            raise AssertionError(f"{expression}: {error.read().decode()}") from None
        result = json.loads(answer)["data"]["result"]
        return [(each["metric"], float(each["value"][1])) for each in result]

    def wait_for(self, expression):
        """Like `query`, once the result is not empty."""
        return self._until(lambda: self.query(expression), expression)

    def _until(self, attempt, what):
        deadline = time.monotonic() + TIMEOUT_S
        while not (result := attempt()):
            is_waiting = self._process.poll() is None and time.monotonic() < deadline
            assert is_waiting, f"waited in vain for {what}\n{self._log.read_text()}"
            time.sleep(0.05)
        return result
