"""Which hosts are dead, and which are fit to join."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations, permutations
from typing import NamedTuple

from flowshift.controller.cluster.map import ClusterMap, Report, State
from flowshift.controller.units import MILLISECOND, SECOND
from flowshift.v1.cluster_pb2 import HostStatus

#: The time in which a host sends five status messages.
SILENCE_NS = 500 * MILLISECOND
#: For a first answer, which needs a connection.
FIRST_SILENCE_NS = 2 * SECOND
#: While most hosts are silent, the controller is more likely cut off than they are dead.
TOTAL_SILENCE_NS = 5 * SECOND
# How long each sign must last. After a stall of the controller, messages come in any order.
_SILENT_FOR_NS = 150 * MILLISECOND
_PORT_DOWN_FOR_NS = 300 * MILLISECOND
_UNHEARD_FOR_NS = 700 * MILLISECOND
_PARTLY_UNHEARD_FOR_NS = 1500 * MILLISECOND
# How long a new host may take to get its first copy, and how long until it may try again.
_FIRST_COPY_NS, _RETRY_NS = 15 * SECOND, 60 * SECOND

Statuses = Mapping[str, HostStatus]


def answering(reports: Mapping[str, Report]) -> dict[str, HostStatus]:
    """Silence is measured against the other hosts, so that a stalled controller finds none."""
    latest = max((each.heard_ns for each in reports.values() if each.status), default=0)
    return {
        name: report.status
        for name, report in reports.items()
        if report.status and latest - report.heard_ns < SILENCE_NS
    }


def obstacle_to_joining(status: HostStatus, live: Statuses) -> str | None:
    for name, other in live.items():
        if status.steering != other.steering:
            return f"its NAT or shard_key settings differ from those of {name}"
        if _lacks_ports_of(status, other):
            return f"one of its ports is down, while the same port is up on {name}"
        if not _hear_each_other(status, other):
            return (
                f"it and {name} do not receive each other's hellos; each port must be on the same "
                "link on all hosts"
            )
    return None


def other_chains(report: Report, live: Mapping[str, object]) -> str | None:
    """A host that missed an `apply` could pass what others deny. Unknown chains are None."""
    known = {name: chains for name, chains in live.items() if chains is not None}
    if not known or report.chains in known.values():
        return None
    return f"its chains differ from those of {next(iter(known))}; run `flowshift apply`"


def _broken_pairs(live: Statuses) -> list[tuple[str, str]]:
    """The pairs of hosts that do not receive each other's hellos on every port."""
    return [
        pair for pair in combinations(live, 2) if not _hear_each_other(*map(live.__getitem__, pair))
    ]


def _hear_each_other(one: HostStatus, other: HostStatus) -> bool:
    return one.run in other.hears and other.run in one.hears


def _worst_connected(live: Statuses, broken: Sequence[tuple[str, str]]) -> str | None:
    """The host in the most broken pairs, unless it is cut off from all the others."""
    counts = Counter(name for pair in broken for name in pair)
    # Of two that are as bad, the earlier in the list stays.
    worst = max(reversed([*live]), key=counts.__getitem__, default=None)
    return worst if worst and 0 < counts[worst] < len(live) - 1 else None


def _lacks_ports_of(status: HostStatus, other: HostStatus) -> bool:
    ours, theirs = ({n for n, link in enumerate(s.links) if link.is_up} for s in (status, other))
    return ours < theirs


class CopyWatch:
    """Finds hosts that cannot call the others. Shards that are meant for one would never move."""

    def __init__(self) -> None:
        #: By run: since when it has been a standby without a copy, and when it may try again.
        self._waits: dict[int, int] = {}
        self._retries: dict[int, int] = {}

    def find_unable(self, now_ns: int, cluster: ClusterMap, live: Statuses) -> set[str]:
        standbys = {name for shard in cluster.shards for name in shard.standbys}
        runs = [
            each.run for name, each in live.items() if name in standbys and not any(each.copies)
        ]
        self._waits = {run: self._waits.get(run, now_ns) for run in runs}
        self._retries = {run: due_ns for run, due_ns in self._retries.items() if due_ns > now_ns}
        for run, since_ns in self._waits.items():
            if now_ns - since_ns > _FIRST_COPY_NS:
                self._retries[run] = now_ns + _RETRY_NS
        return {name for name, each in live.items() if each.run in self._retries}


class Health(NamedTuple):
    #: The hosts to fence now, each with the cause.
    dead: dict[str, str]
    #: Some two live hosts do not receive each other's hellos.
    has_broken_pair: bool


class Liveness:
    def __init__(self) -> None:
        #: By host and cause: since when it has seemed so.
        self._suspicions: dict[tuple[str, str], int] = {}

    def check(self, now_ns: int, cluster: ClusterMap, reports: Mapping[str, Report]) -> Health:
        statuses = answering(reports)
        live = {
            name: statuses[name]
            for name in cluster.names_in(State.LIVE)
            if name in statuses and statuses[name].run == cluster.hosts[name].run
        }
        signs = {
            (name, sign[0]): sign[1]
            for name, host in cluster.hosts.items()
            if host.state != State.FENCED
            and (sign := _sign_of_death(name, cluster, reports, statuses, live))
        }
        broken = _broken_pairs(live)
        if not signs and (worst := _worst_connected(live, broken)):
            signs[worst, "it and another host do not receive each other's hellos"] = (
                _PARTLY_UNHEARD_FOR_NS
            )
        self._suspicions = {key: self._suspicions.get(key, now_ns) for key in signs}
        dead = {
            name: cause
            for (name, cause), since_ns in self._suspicions.items()
            if now_ns - since_ns >= signs[name, cause]
        }
        return Health(dead, bool(broken))


def _sign_of_death(
    name: str,
    cluster: ClusterMap,
    reports: Mapping[str, Report],
    statuses: Statuses,
    live: Statuses,
) -> tuple[str, int] | None:
    """Why the host seems dead, and how long that must last before it is fenced."""
    host = cluster.hosts[name]
    if name not in statuses:
        # A controller that reaches only a few must not take the traffic from the many.
        majority = 2 * len(live) - len(cluster.names_in(State.LIVE))
        if not statuses or (
            majority <= 0 and any(host.run in each.hears for each in live.values())
        ):
            return None
        last = reports[name].status if name in reports else None
        patience_ns = _SILENT_FOR_NS + last.pause_ns if last else FIRST_SILENCE_NS
        return "it has stopped answering the controller", max(
            patience_ns, TOTAL_SILENCE_NS * (majority < 0)
        )
    if statuses[name].run != host.run:
        return "it has restarted", 0
    if host.state != State.LIVE:
        return None
    others = [status for other, status in live.items() if other != name]
    if any(_lacks_ports_of(live[name], other) for other in others):
        return "one of its ports is down", _PORT_DOWN_FOR_NS
    is_heard = any(host.run in other.hears for other in others)
    if not is_heard and any(one.run in other.hears for one, other in permutations(others, 2)):
        return "its hellos do not reach the other hosts on every port", _UNHEARD_FOR_NS
    return None
