"""The controller's connection to one host, for its status and its maps."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from flowshift.controller.client import WorkerClient
from flowshift.controller.cluster.map import Report
from flowshift.controller.errors import FlowshiftError
from flowshift.controller.target import Target
from flowshift.v1 import cluster_pb2

_DEADLINE_S = 2.0
_RETRY_S = 0.1


class HostLink:
    """A host that is slow or gone holds up no other. Its Supervisor logs the cause."""

    def __init__(self, target: Target, on_news: Callable[[], None]) -> None:
        self.target = target
        self.report = Report(target.address, None, time.monotonic_ns())
        #: The map that the host had when this link last connected.
        self.found_map = cluster_pb2.ClusterMap()
        self._on_news = on_news
        self._worker: WorkerClient | None = None
        self.offered = cluster_pb2.ClusterMap()
        self._wants_map = False
        self._map_due, self._closed = threading.Event(), threading.Event()
        for task in (self._watch, self._send_maps):
            threading.Thread(target=task, name="host", daemon=True).start()

    def offer(self, message: cluster_pb2.ClusterMap) -> None:
        """It sends only the latest, and again until the host has it."""
        self.offered = message
        self._map_due.set()

    def fetch_map(self) -> None:
        """Refreshes `found_map`. Only a new stream carries the map, so this reconnects."""
        self._wants_map = True

    def close(self) -> None:
        self._closed.set()
        self._map_due.set()
        if worker := self._worker:
            worker.close()

    def _watch(self) -> None:
        while not self._closed.is_set():
            with suppress(FlowshiftError), self.target.connect(_DEADLINE_S) as worker:
                self._worker = worker
                for number, status in enumerate(worker.watch_host()):
                    if self._closed.is_set():
                        return
                    if number == 0:
                        self.found_map, self._wants_map = status.map, False
                    elif self._wants_map:
                        break
                    self.report = Report(self.target.address, status, time.monotonic_ns())
                    if status.epoch < self.offered.epoch:
                        self._map_due.set()
                    self._on_news()
            self._closed.wait(_RETRY_S)

    def _send_maps(self) -> None:
        while self._map_due.wait() and not self._closed.is_set():
            self._map_due.clear()
            worker, status, message = self._worker, self.report.status, self.offered
            if not (worker and status and status.epoch < message.epoch):
                continue
            with suppress(FlowshiftError):
                worker.set_cluster_map(message)
