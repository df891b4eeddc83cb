"""Turns the hosts' reports into maps. It does no I/O, and has no clock of its own."""

import random
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from flowshift.controller.cluster.failover import fail_over
from flowshift.controller.cluster.liveness import (
    TOTAL_SILENCE_NS,
    CopyWatch,
    Liveness,
    Statuses,
    answering,
    obstacle_to_joining,
    other_chains,
)
from flowshift.controller.cluster.map import ClusterMap, Host, Report, Shard, State
from flowshift.controller.cluster.placement import MOST_MOVES, balanced_owners, next_shards
from flowshift.controller.cluster.sizing import HostCounter, HostLoad, shard_loads
from flowshift.controller.config import Config
from flowshift.controller.config.cluster_keys import MAX_HOSTS, Cluster
from flowshift.controller.config.policy_settings import policy_settings
from flowshift.controller.daemon.log import Level
from flowshift.controller.messages import counted
from flowshift.controller.units import SECOND
from flowshift.v1.cluster_pb2 import HostStatus
from flowshift.v1.telemetry_pb2 import Telemetry

#: An event's level, its name and its message.
Say = Callable[[Level, str, str], None]

# A host that has left the list must first have had time to hear that it is fenced.
_FORGET_AFTER_NS = 60 * SECOND
# Only then is a host's failure to join worth a warning.
_LONG_WAIT_NS = 5 * SECOND
# A move is given up once its packets have waited this long, or once it has taken this long in all.
_LONGEST_HOLD_NS, _LONGEST_MOVE_NS = 3 * SECOND, 120 * SECOND


class ClusterPlanner:
    def __init__(self, config: Config, seed: int, say: Say) -> None:
        self.map = ClusterMap()
        #: How many hosts the load needs, which may be more than there are.
        self.hosts_needed = 0
        #: Shards moved between hosts so far, not counting those taken from dead hosts.
        self.moves = 0
        #: Why each host that answers has not joined, or is not used.
        self.obstacles: dict[str, str] = {}
        self._say, self._random = say, random.Random(seed)
        self._liveness, self._copy_watch = Liveness(), CopyWatch()
        self._changed_ns: int | None = None
        self._warnings: set[str] = set()
        self._active: list[str] = []
        self._goal: list[str] = []
        self._goal_due_ns = 0
        #: The live hosts, and the willing ones, that the goal was made for.
        self._choice: tuple[set[str], set[str]] | None = None
        #: By a host's run: when it was first found unable to join.
        self._joining_ns: dict[int, int] = {}
        self.configure(config)

    def configure(self, config: Config) -> None:
        self._config, self._settings = config, policy_settings(config, 0)
        self._counter = HostCounter(config.cluster or Cluster(), config.worker.max_flows)
        self._loads: dict[str, HostLoad] = {}

    def adopt(self, other: ClusterMap) -> None:
        """Goes on from a map that another controller has made, if that is later than its own."""
        if other.epoch > self.map.epoch:
            self.map, self._goal, self._loads, self._changed_ns = other, [], {}, None
            self._active = [name for name, host in other.hosts.items() if host.is_next_hop]

    def observe(self, host: str, tick: Telemetry) -> None:
        self._load_of(host).observe(tick)

    def decide(self, now_ns: int, reports: Mapping[str, Report], least_epoch: int = 0) -> bool:
        """True if there is a new map. `reports` are in the order in which hosts are to be used."""
        epoch = max(self.map.epoch + 1, least_epoch)
        self._changed_ns = now_ns if self._changed_ns is None else self._changed_ns
        statuses: Statuses = answering(reports)
        if self._has_ended(now_ns, reports, statuses):
            self.map, self._goal, self._active, self._loads = ClusterMap(self.map.epoch), [], [], {}
        statuses = self._fitting(statuses)
        if not statuses or (not self.map.shards and self._awaits_answers(now_ns, reports)):
            return False
        hosts, shards = dict(self.map.hosts), self.map.shards
        dead, has_broken_pair = self._liveness.check(now_ns, self.map, reports)
        for name, cause in dead.items():
            last = reports[name].status if name in reports else None
            if last and last.wants_drain and last.is_drained:
                self._say("info", "host_left", f"Host {name} was drained, and has left the cluster")
            else:
                self._say(
                    "warning",
                    "host_down",
                    f"Host {name} is fenced (taken out of service), since {cause}",
                )
            hosts[name] = replace(hosts[name], state=State.FENCED, is_next_hop=False)
            self._loads.pop(name, None)
        self._admit(now_ns, hosts, reports, statuses)
        live = [name for name, host in hosts.items() if host.state == State.LIVE]
        if not live:
            return False
        if not shards:
            shards = (Shard(live[0], epoch),) * self._settings.shards
            self._counter.begin_anew()
        elif (is_stuck := self._is_stuck(now_ns - self._changed_ns, statuses)) or dead:
            shards = self._fail_over(live, dead, statuses, epoch, ends_moves=is_stuck)
            self._goal = []
        elif self._is_settled(statuses):
            self._promote(now_ns, hosts, reports, statuses)
            live = [name for name, host in hosts.items() if host.state == State.LIVE]
            self._plan(now_ns, hosts, {name: reports[name] for name in reports if name in live})
            # No shard moves while two hosts miss each other's hellos, since a move waits for them.
            goal = [shard.owner for shard in shards] if has_broken_pair else self._goal
            shards = next_shards(shards, goal, self._active, statuses, epoch)

        if (hosts, shards) == (self.map.hosts, self.map.shards):
            return False
        self.map, self._changed_ns = ClusterMap(epoch, hosts, shards), now_ns
        self.moves += sum(shard.former is not None and shard.since == epoch for shard in shards)
        return True

    @property
    def hosts_in_use(self) -> int:
        """Those that have a shard or a copy, or that routers send packets to."""
        named = {name for shard in self.map.shards for name in (shard.owner, *shard.standbys)}
        return len(named.union(self._active))

    def is_at_rest(self, reports: Mapping[str, Report]) -> bool:
        """All hosts have joined, and each shard is where it should be."""
        owners = [shard.owner for shard in self.map.shards]
        return (
            self.map.names_in(State.LIVE) == list(reports)
            and self._is_settled(answering(reports))
            and owners == self._goal
            and all(len(shard.standbys) <= 1 for shard in self.map.shards)
        )

    def _load_of(self, host: str) -> HostLoad:
        if host not in self._loads:
            shards = len(self.map.shards) or self._settings.shards
            self._loads[host] = HostLoad(replace(self._settings, shards=shards))
        return self._loads[host]

    def _has_ended(self, now_ns: int, reports: Mapping[str, Report], statuses: Statuses) -> bool:
        """All hosts of the map have stopped, and others have started with another shape."""
        if not self.map.hosts or any(self._fits(each) for each in statuses.values()):
            return False
        return bool(statuses) and all(
            statuses[name].run != host.run
            if name in statuses
            else name not in reports or now_ns - reports[name].heard_ns > TOTAL_SILENCE_NS
            for name, host in self.map.hosts.items()
        )

    def _fits(self, status: HostStatus) -> bool:
        shape = self._settings.shards, len(self._config.ports) or 1
        if hosts := self.map.hosts.values():
            shape = len(self.map.shards), len(next(iter(hosts)).macs)
        return (len(status.copies), len(status.links)) == shape

    def _fitting(self, statuses: Statuses) -> Statuses:
        """The hosts with the cluster's number of shards and ports. No other can follow a map."""
        fitting = {name: status for name, status in statuses.items() if self._fits(status)}
        self.obstacles = {name: each for name, each in self.obstacles.items() if name in statuses}
        for name in statuses.keys() - fitting.keys():
            self.obstacles[name] = "it has a different number of shards or ports from the cluster"
            self._warn_once(f"host {name} cannot join, since {self.obstacles[name]}")
        return fitting

    @staticmethod
    def _awaits_answers(now_ns: int, reports: Mapping[str, Report]) -> bool:
        """A host that has yet to answer may have the map of a cluster that runs."""
        return any(
            each.status is None and now_ns - each.heard_ns < TOTAL_SILENCE_NS
            for each in reports.values()
        )

    def _admit(
        self, now_ns: int, hosts: dict[str, Host], reports: Mapping[str, Report], statuses: Statuses
    ) -> None:
        for name in self.map.names_in(State.FENCED):
            report = reports.get(name)
            if not report or (report.is_leaving and now_ns - report.heard_ns > _FORGET_AFTER_NS):
                del hosts[name]
        for name, status in statuses.items():
            if known := self.map.hosts.get(name):
                # One that was only cut off must first have dropped its shards.
                is_back = known.state == State.FENCED and status.epoch == self.map.epoch
                may_join = is_back or known.run != status.run
            else:
                may_join = len(hosts) < MAX_HOSTS
            if may_join:
                hosts[name] = Host.joining(reports[name].address, status)
        if not any(host.state == State.LIVE for host in hosts.values()):
            for name in [name for name in statuses if name in hosts][:1]:
                hosts[name] = replace(hosts[name], state=State.LIVE)

    def _fail_over(
        self,
        live: list[str],
        dead: Collection[str],
        statuses: Statuses,
        epoch: int,
        *,
        ends_moves: bool,
    ) -> tuple[Shard, ...]:
        if ends_moves:
            message = (
                "Moving shards between hosts took too long, and was abandoned; check that all "
                "hosts can reach each other"
            )
            self._say("warning", "warning", message)
        shards, lost = fail_over(
            self.map.shards, dead, live, statuses, epoch, ends_moves=ends_moves
        )
        if lost:
            message = (
                f"The flows in {counted(lost, 'shard')} are lost, since no other host had a copy "
                "of them"
            )
            self._say("error", "shards_lost", message)
        return shards

    def _is_stuck(self, age_ns: int, statuses: Statuses) -> bool:
        if not self.map.moves or self._is_settled(statuses):
            return False
        current = [each for each in statuses.values() if each.epoch == self.map.epoch]
        held_ns = max((each.holding_ns for each in current), default=0)
        return held_ns > _LONGEST_HOLD_NS or age_ns > _LONGEST_MOVE_NS

    def _is_settled(self, statuses: Statuses) -> bool:
        return all(
            name in statuses
            and statuses[name].epoch == self.map.epoch
            and statuses[name].is_settled
            for name in self.map.names_in(State.LIVE)
        )

    def _promote(
        self, now_ns: int, hosts: dict[str, Host], reports: Mapping[str, Report], statuses: Statuses
    ) -> None:
        live = {name: statuses[name] for name in self.map.names_in(State.LIVE)}
        for name in self.map.names_in(State.JOINING):
            status = statuses.get(name)
            if not status or status.run != self.map.hosts[name].run:
                continue
            chains = {other: reports[other].chains for other in live}
            if obstacle := obstacle_to_joining(status, live) or other_chains(reports[name], chains):
                self.obstacles[name] = obstacle
                if now_ns - self._joining_ns.setdefault(status.run, now_ns) > _LONG_WAIT_NS:
                    self._warn_once(f"host {name} cannot join, since {obstacle}")
                continue
            self.obstacles.pop(name, None)
            self._joining_ns.pop(status.run, None)
            hosts[name], live[name] = replace(hosts[name], state=State.LIVE), status
            self._say("info", "host_up", f"Host {name} has joined")

    def _plan(self, now_ns: int, hosts: dict[str, Host], live: Mapping[str, Report]) -> None:
        """Chooses the hosts to use, and each shard's owner among them."""
        unable = self._copy_watch.find_unable(now_ns, self.map, answering(live))
        for name in live:
            self.obstacles.pop(name, None)
            if name in unable:
                self.obstacles[name] = (
                    "it cannot copy shards from the other hosts; check its cluster.tls"
                )
                self._warn_once(f"host {name} is not used, since {self.obstacles[name]}")
        willing = [name for name in live if not live[name].wants_drain and name not in unable]
        # Those in use stay so, and the last of the list is the first to be emptied.
        in_use = [name for name in live if name in self._active]
        usable = sorted(willing or in_use or live, key=lambda name: name not in in_use)
        is_due = now_ns >= self._goal_due_ns or self._config.control.policy == "churn"
        choice = set(live), set(willing)
        if self._goal and not is_due and choice == self._choice:
            return
        self._choice, self._goal_due_ns = choice, now_ns + self._settings.long_ns
        loads = {name: self._load_of(name) for name in live}
        demand = shard_loads(list(loads.values()), len(self.map.shards))
        flows = sum(loads[shard.owner].flows[n] for n, shard in enumerate(self.map.shards))
        capacities = {name: loads[name].capacity for name in usable}
        total = float(demand.sum())
        needed = self._counter.needed(now_ns, total, flows, capacities, len(in_use))
        self.hosts_needed = needed
        active = usable[:needed] if self._config.control.policy == "slo" else usable
        if set(active) != set(self._active):
            use = f"Using {', '.join(active)} for a load of {total:.2f} cores"
            self._say("info", "hosts_planned", use)
        self._active = active
        for name, report in live.items():
            is_stuck = report.wants_drain and name in active
            obstacle = "no other host can take its shards" if is_stuck else ""
            hosts[name] = replace(hosts[name], is_next_hop=name in active, drain_obstacle=obstacle)

        owners = [shard.owner for shard in self.map.shards]
        start = self._goal or owners
        if self._config.control.policy != "churn":
            self._goal = balanced_owners(start, demand, {name: capacities[name] for name in active})
        else:
            self._goal = [name if name in active else self._random.choice(active) for name in start]
            if self._goal == owners:
                for shard in self._random.choices(range(len(owners)), k=MOST_MOVES):
                    self._goal[shard] = self._random.choice(active)

    def _warn_once(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            self._say("warning", "warning", message)
