"""Leads all hosts of one cluster."""

import threading
import time
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial

from flowshift.controller.cluster.apply import apply_to_hosts, log_change
from flowshift.controller.cluster.host_link import HostLink
from flowshift.controller.cluster.liveness import answering
from flowshift.controller.cluster.map import ClusterMap, Report, State
from flowshift.controller.cluster.planner import ClusterPlanner
from flowshift.controller.config import Config
from flowshift.controller.config.cluster import chains_of
from flowshift.controller.config.loader import Source
from flowshift.controller.daemon.fleet import Fleet
from flowshift.controller.daemon.log import Level, Log, log_differences
from flowshift.controller.daemon.supervisor import Overrides, name_of
from flowshift.controller.daemon.view import ClusterView, HostView, WorkerView
from flowshift.controller.errors import InputError
from flowshift.controller.target import Target

_LONGEST_WAIT_S = 0.05
# Planning leaves the policies at least this many times its own CPU time.
_REST_PER_STEP = 4


class ClusterController:
    """Places shards on hosts, while a Fleet plans each host's cores. It is thread-safe."""

    def __init__(self, source: Source, overrides: Overrides, log: Log) -> None:
        self._overrides, self._log = overrides, log
        self._fleet = Fleet([], overrides, log, is_dynamic=True)
        self._planner = ClusterPlanner(source.config, overrides.seed, self._say)
        self._links: dict[str, HostLink] = {}
        self._news, self._stopping = threading.Event(), threading.Event()
        self._planned = source.config
        self._message = self._planner.map.message()
        self.view = ClusterView()
        self.set_source(source)

    def views(self) -> list[WorkerView]:
        return self._fleet.views()

    def set_source(self, source: Source, leaving: Collection[str] = ()) -> None:
        """Takes its list of hosts, and applies nothing to them.

        Those that are `leaving` are drained, and so are those that it no longer lists.
        """
        self._fleet.set_sources(source.hosts)
        self._wanted = source, frozenset(leaving)
        self._news.set()

    def apply(self, source: Source) -> None:
        """`set_source`, once the hosts have taken the file. An error leaves the former in force."""
        if not source.hosts:
            raise InputError(
                f"{source.file}: cluster.hosts is missing, but this controller leads a cluster"
            )
        show = partial(log_differences, self._log, "cluster")
        changes = apply_to_hosts(source.hosts, self._overrides.tls, show=show)
        self.set_source(source)
        for name, change in changes.items():
            if change:
                log_change(self._log, name, change)
            else:
                message = (
                    "This host does not answer, so it was not changed; it can join only once it "
                    "runs the new chains"
                )
                self._log.write("warning", name, "reloaded", message)

    def run(self) -> None:
        """Until `stop`. The hosts then keep to their last map."""
        failures: list[BaseException] = []

        def plan() -> None:
            try:
                self._plan_until_stopped()
            except BaseException as error:
                failures.append(error)
                self.stop()

        thread = threading.Thread(target=plan, name="cluster")
        thread.start()
        try:
            self._fleet.run()
        finally:
            self.stop()
            thread.join()
            for link in self._links.values():
                link.close()
        if failures:
            raise failures[0]

    def stop(self) -> None:
        self._stopping.set()
        self._news.set()
        self._fleet.stop()

    def _say(self, level: Level, event: str, message: str) -> None:
        self._log.write(level, "cluster", event, message)

    def _plan_until_stopped(self) -> None:
        while not self._stopping.is_set():
            self._news.wait(_LONGEST_WAIT_S)
            self._news.clear()
            began = time.thread_time()
            self._step()
            self._stopping.wait(_REST_PER_STEP * (time.thread_time() - began))

    def _step(self) -> None:
        planner, (source, leaving) = self._planner, self._wanted
        views = self._fleet.views()
        running = {view.name: view.config for view in views if view.config and view.telemetry}
        # `flowshift apply` reaches only the hosts, so their settings come before our file's.
        live = (running[name] for name in planner.map.names_in(State.LIVE) if name in running)
        self._follow(next(live, source.config))
        listed = {
            name_of(each): Target.of(each.config, self._overrides.tls) for each in source.hosts
        }
        self._connect(listed)
        reports = {
            name: replace(
                link.report,
                is_leaving=name in leaving or name not in listed,
                chains=chains_of(running[name]) if name in running else None,
            )
            for name, link in self._links.items()
        }
        if is_leading := _leads(views):
            for view in views:
                if view.telemetry:
                    planner.observe(view.name, view.telemetry)
            self._decide(reports)
        self.view = self._describe(reports, is_leading=is_leading)

    def _follow(self, config: Config) -> None:
        if config is not self._planned:
            old, new = (
                each.overridden(policy=self._overrides.policy) for each in (self._planned, config)
            )
            self._planned = config
            if _planned_part(new) != _planned_part(old):
                self._planner.configure(new)

    def _connect(self, listed: Mapping[str, Target]) -> None:
        """A host that is no longer listed is kept for as long as the map has it."""
        targets, example = dict(listed), next(iter(listed.values()))
        for name, host in self._planner.map.hosts.items():
            if name not in targets:
                link = self._links.get(name)
                targets[name] = link.target if link else replace(example, address=host.address)
        former, self._links = self._links, {}
        for name, target in targets.items():
            is_kept = name in former and former[name].target == target
            self._links[name] = former.pop(name) if is_kept else HostLink(target, self._news.set)
        for link in former.values():
            link.close()

    def _decide(self, reports: Mapping[str, Report]) -> None:
        planner, now_ns = self._planner, time.monotonic_ns()
        for link in self._links.values():
            if link.found_map.epoch > planner.map.epoch:
                planner.adopt(ClusterMap.parse(link.found_map))
        # Another controller has made a later map, and one from here would undo it.
        epochs = {name: status.epoch for name, status in answering(reports).items()}
        if max(epochs.values(), default=0) > planner.map.epoch:
            self._links[max(epochs, key=epochs.__getitem__)].fetch_map()
            return
        if not planner.map.hosts.keys() <= reports.keys():
            return
        # By the clock, so that a map is later than any of an earlier cluster.
        planner.decide(now_ns, reports, least_epoch=time.time_ns() // 1000)
        if self._message.epoch != planner.map.epoch:
            self._message = planner.map.message()
        for name, link in self._links.items():
            if name in planner.map.hosts and link.offered is not self._message:
                link.offer(self._message)

    def _describe(self, reports: Mapping[str, Report], *, is_leading: bool) -> ClusterView:
        planner = self._planner
        owned = Counter(shard.owner for shard in planner.map.shards)
        copied = Counter(name for shard in planner.map.shards for name in shard.standbys)
        hosts = {}
        for name, report in reports.items():
            host = planner.map.hosts.get(name)
            hosts[name] = HostView(
                host.state.name.lower() if host else "absent",
                owned[name],
                copied[name],
                report.wants_drain,
                planner.obstacles.get(name) or (host.drain_obstacle if host else ""),
            )
        return ClusterView(is_leading, hosts, planner.hosts_needed, planner.moves)


def _planned_part(config: Config) -> tuple[object, ...]:
    """A new list of hosts must not make the planner forget the load."""
    cluster = config.cluster and config.cluster.model_dump(exclude={"hosts", "tls"})
    shape = config.worker.shards, config.worker.max_flows, len(config.ports)
    return cluster, shape, config.control, config.classes, config.chains


def _leads(views: Collection[WorkerView]) -> bool:
    """If two controllers each have the leases of some hosts, only one may make maps."""
    ours = sorted(view.name for view in views if view.telemetry)
    theirs = sorted(view.name for view in views if view.is_standby)
    return len(ours) > len(theirs) or (len(ours) == len(theirs) and ours < theirs)
