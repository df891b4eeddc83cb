"""Bringing the hosts that run to a configuration."""

from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from flowshift.controller.cluster.apply import apply_to_hosts, log_change
from flowshift.controller.config.changes import differences, needing_restart
from flowshift.controller.config.cluster import chains_of
from flowshift.controller.config.cluster_keys import MAX_HOSTS
from flowshift.controller.config.kept import KeptFile
from flowshift.controller.config.loader import Source
from flowshift.controller.config.problems import Problem
from flowshift.controller.config.schema import Config
from flowshift.controller.daemon.log import Log
from flowshift.controller.errors import FlowshiftError
from flowshift.controller.kubernetes.spec import naming_keys
from flowshift.controller.target import Target

_DEADLINE_S = 2.0


@dataclass
class Outcome:
    """Nothing is known about a host that is in neither field."""

    current: list[str] = field(default_factory=list)
    #: By host, the keys that it takes only as it starts.
    to_restart: dict[str, list[str]] = field(default_factory=dict)


def roll_out(
    hosts: Mapping[str, Source], tls: Path, log: Log, *, new_to: Collection[str]
) -> Outcome:
    """Raises FlowshiftError if a host refuses it.

    It goes to those in `new_to` even if their settings match, since a rule file may have changed.
    """
    with ThreadPoolExecutor(MAX_HOSTS) as threads:
        running = list(threads.map(lambda source: _settings_of(source, tls), hosts.values()))
    outcome, due = Outcome(), []
    with naming_keys():
        for (name, source), old in zip(hosts.items(), running, strict=True):
            if old is None:
                continue
            new, is_new = KeptFile.of(source, has_ports=True), name in new_to
            if conflicts := _conflicts(old.config, new.config):
                raise source.error(conflicts)
            if keys := sorted(each.key for each in needing_restart(old.config, new.config)):
                # A pod that restarted with other chains could not join those that have yet to.
                if is_new and chains_of(old.config) != chains_of(new.config):
                    cause = (
                        f"cannot change while {name} needs a restart to change {', '.join(keys)}"
                    )
                    raise source.error(
                        [Problem(f"{cause}; make the two changes one after the other", ("chains",))]
                    )
                outcome.to_restart[name] = keys
            elif is_new or differences(old.data, new.data):
                due.append(source)
            else:
                outcome.current.append(name)
        changes = apply_to_hosts(due, tls)
    for name, change in changes.items():
        if change:
            outcome.current.append(name)
            log_change(log, name, change, differences=change.differences)
    return outcome


def _settings_of(source: Source, tls: Path) -> KeptFile | None:
    """The host's Supervisor logs why it cannot be reached."""
    with suppress(FlowshiftError), Target.of(source.config, tls).connect(_DEADLINE_S) as worker:
        return KeptFile.parse(worker.describe().settings)
    return None


def _conflicts(old: Config, new: Config) -> list[Problem]:
    """A pod that restarted with one of these changes could not join the others."""
    advice = "must be the same on all hosts, so scale the workers to 0 before you change it"
    if old.worker.shards != new.worker.shards:
        return [Problem(advice, ("worker", "shards"))]
    if len(old.ports) != len(new.ports):
        return [Problem(f"the number of ports {advice}", ("ports",))]
    return []
