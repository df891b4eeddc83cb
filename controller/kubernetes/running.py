"""A ClusterController that runs for as long as there are hosts."""

import threading
import time
from collections.abc import Callable, Sequence, Set
from dataclasses import replace

from flowshift.controller.cluster.controller import ClusterController
from flowshift.controller.config.loader import Source
from flowshift.controller.daemon.log import Log
from flowshift.controller.daemon.supervisor import Overrides
from flowshift.controller.daemon.view import ClusterView, WorkerView

# A new leader gets this long to reach the hosts, before it reports any as absent.
_CONNECTING_S = 5.0
_LONGEST_STOP_S = 1.0

#: It runs a task on a new thread.
Spawn = Callable[[Callable[[], None]], threading.Thread]


class RunningCluster:
    """Any thread may call any method."""

    def __init__(self, overrides: Overrides, log: Log, spawn: Spawn) -> None:
        self._overrides, self._log, self._spawn = overrides, log, spawn
        self._lock = threading.Lock()
        self._controller: ClusterController | None = None
        self._thread: threading.Thread | None = None
        self._given: object = None
        self._began = 0.0
        self._is_stopped = False

    @property
    def view(self) -> ClusterView:
        controller = self._controller
        return controller.view if controller else ClusterView()

    @property
    def is_connecting(self) -> bool:
        view, is_new = self.view, time.monotonic() < self._began + _CONNECTING_S
        has_all = view.is_leading and all(host.state != "absent" for host in view.hosts.values())
        return bool(self._controller) and is_new and not has_all

    def views(self) -> list[WorkerView]:
        controller = self._controller
        return controller.views() if controller else []

    def set_hosts(self, hosts: Sequence[Source], leaving: Set[str]) -> None:
        """Without hosts it forgets its map, since the next ones may have other shards."""
        with self._lock:
            if self._is_stopped or (hosts, leaving) == self._given:
                return
            if hosts:
                source = replace(hosts[0], hosts=hosts)
                controller = self._controller or ClusterController(
                    source, self._overrides, self._log
                )
                controller.set_source(source, leaving)
                if not self._controller:
                    self._controller, self._began = controller, time.monotonic()
                    self._thread = self._spawn(controller.run)
            else:
                self._end()
            self._given = hosts, leaving

    def stop(self) -> bool:
        """For good. False if its threads have not ended yet."""
        with self._lock:
            self._is_stopped = True
            self._end()
            if self._thread:
                self._thread.join(_LONGEST_STOP_S)
            return not (self._thread and self._thread.is_alive())

    def _end(self) -> None:
        if self._controller:
            self._controller.stop()
        self._controller = None
