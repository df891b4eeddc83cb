"""One file for all hosts of a cluster, and what it means to each."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from typing import Any

from flowshift.controller.address import is_local
from flowshift.controller.config.cluster_keys import Cluster
from flowshift.controller.config.document import Document
from flowshift.controller.config.problems import KeyPath, Problem
from flowshift.controller.config.schema import Config
from flowshift.controller.errors import suggest
from flowshift.controller.units import parse_count


def document_for_host(shared: Document, index: int) -> Document:
    """Puts one host's values in place of the shared ones. Call `host_list_problems` first."""
    data: Any = deepcopy(shared.data)
    positions = dict(shared.positions)
    host, origin = data["cluster"]["hosts"][index], ("cluster", "hosts", index)

    def move(source: Any, at: KeyPath, target: Any, to: KeyPath, *keys: str) -> None:
        for key in (key for key in keys if source.get(key) is not None):
            target[key] = source[key]
            if position := shared.positions.get((*at, key)):
                positions[(*to, key)] = position

    # A YAML alias may have made two of these one mapping.
    data["worker"] = dict(data.get("worker") or {})
    move(host, origin, data["worker"], ("worker",), "name", "address", "tls")
    for number, own in enumerate(host.get("ports") or ()):
        place = _place_of(data["ports"], "name", own["name"])
        port, at, to = data["ports"][place], (*origin, "ports", number), ("ports", place)
        move(own, at, port, to, "device", "address")
        for position, vlan in enumerate(own.get("vlans") or ()):
            port["vlans"] = vlans = list(map(dict, port["vlans"]))
            which = _place_of(vlans, "id", vlan["id"])
            move(vlan, (*at, "vlans", position), vlans[which], (*to, "vlans", which), "address")
    return replace(shared, data=data, positions=positions)


def chains_of(config: Config) -> object:
    """The settings that decide what happens to a packet, which must be the same on all hosts."""
    return config.chains, config.address_spaces


def _place_of(items: list[dict[str, str]], key: str, value: str) -> int:
    """The index of the item with that value. VLAN ids are compared as numbers, not as text."""
    read = parse_count if key == "id" else str
    return next(place for place, item in enumerate(items) if read(item[key]) == read(value))


def host_list_problems(config: Config, cluster: Cluster) -> Iterator[Problem]:
    if not cluster.hosts:
        example = "hosts: [{name: a, address: '192.0.2.1:7470'}]"
        yield Problem(f"needs its workers, as in '{example}'", ("cluster",))
    ports = {port.name: port for port in config.ports}
    users: dict[object, int] = {}
    for index, host in enumerate(cluster.hosts):
        path: KeyPath = ("cluster", "hosts", index)
        claims: list[tuple[object, KeyPath]] = [
            (host.name, (*path, "name")),
            (host.address, (*path, "address")),
        ]
        for number, own in enumerate(host.ports):
            at = (*path, "ports", number)
            claims += ((address.ip, (*at, "address")) for address in own.address)
            if own.name not in ports:
                advice = suggest(own.name, list(ports)) if ports else "declare it under 'ports'"
                yield Problem(f"unknown port '{own.name}'; {advice}", (*at, "name"))
                continue
            for position, vlan in enumerate(own.vlans):
                claims += ((each.ip, (*at, "vlans", position, "address")) for each in vlan.address)
                if vlan.id not in (each.id for each in ports[own.name].vlans):
                    cause = f"port '{own.name}' has no VLAN {vlan.id} under 'ports'"
                    yield Problem(cause, (*at, "vlans", position, "id"))
        for value, place in claims:
            if (first := users.setdefault(value, index)) != index:
                user = (
                    "an earlier host"
                    if place[-1] == "name"
                    else f"host '{cluster.hosts[first].name}'"
                )
                yield Problem(f"{user} has {value} too", place)
    yield from _shared_addresses(config, cluster)


def _shared_addresses(config: Config, cluster: Cluster) -> Iterator[Problem]:
    for index, port in enumerate(config.ports):
        own = [each for host in cluster.hosts for each in host.ports if each.name == port.name]
        if port.address and sum(bool(each.address) for each in own) < len(cluster.hosts) - 1:
            cause = "several hosts would have this address; give each its own under 'cluster.hosts'"
            yield Problem(cause, ("ports", index, "address"))
        if port.address or not any(each.address for each in own):
            continue
        for number, host in enumerate(cluster.hosts):
            if not any(each.address for each in host.ports if each.name == port.name):
                cause = f"host '{host.name}' needs an address on port '{port.name}', as others have"
                yield Problem(cause, ("cluster", "hosts", number))


def cluster_problems(config: Config) -> Iterator[Problem]:
    """Checks one host's settings against what a cluster needs."""
    cluster, worker = config.cluster, config.worker
    if cluster is None:
        return
    if config.ports and not config.is_routed:
        cause = "needs a routed hop, so each host must give each port an 'address'"
        yield Problem(cause, ("cluster", "hosts"))
    for key in ("peer", "state"):
        if getattr(worker, key):
            cause = "cannot be used in a cluster, whose hosts keep copies for each other"
            yield Problem(cause, ("worker", key))
    if worker.host == "bess":
        yield Problem("a cluster needs the stand-alone worker", ("worker", "host"))
    if not (cluster.tls or worker.insecure or is_local(worker.address)):
        cause = "needs 'tls' for the hosts' calls (see `flowshift certificates --role peer`)"
        yield Problem(cause, ("cluster",))
