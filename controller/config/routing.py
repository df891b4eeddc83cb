"""Rules for the ports of a routed hop."""

from collections.abc import Iterator
from ipaddress import IPv4Network, IPv6Network

from flowshift.controller.config.fields import IpAddress, IpNetwork
from flowshift.controller.config.problems import KeyPath, Problem
from flowshift.controller.config.schema import Config, Port, Vlan

#: The keys of a port that `apply` can change.
ROUTING_KEYS = ("address", "gateway", "routes", "proxy_arp", "check_source", "vlans")

_EVERYWHERE = (IPv4Network("0.0.0.0/0"), IPv6Network("::/0"))
_LEAST_IPV6_MTU = 1280


def routes_of(interface: Port | Vlan) -> Iterator[tuple[IpNetwork, list[IpAddress], KeyPath]]:
    """Each prefix, its next hops, and where it is written."""
    for everywhere in _EVERYWHERE:
        if hops := [hop for hop in interface.gateway if hop.version == everywhere.version]:
            yield everywhere, hops, ("gateway",)
    for index, route in enumerate(interface.routes):
        yield route.to, list(route.via), ("routes", index, "via" if route.via else "to")


def routing_problems(config: Config) -> Iterator[Problem]:
    addressed = next((port for port in config.ports if port.address or port.vlans), None)
    for index, port in enumerate(config.ports):
        path: KeyPath = ("ports", index)
        if not config.is_routed:
            for key in ROUTING_KEYS:
                if key in port.model_fields_set and key not in ("address", "vlans"):
                    yield Problem("has no effect without 'address'", (*path, key))
        elif port.type == "pipe":
            cause = "a pipe cannot be part of a routed hop, so no port may have an 'address'"
            yield Problem(cause, (*path, "address" if port.address else "type"))
        elif addressed and not (port.address or port.vlans or config.worker.namespace):
            cause = f"needs an 'address', since port '{addressed.name}' has one: all ports or none"
            yield Problem(cause, path)
        else:
            yield from _port_problems(port, path)
    yield from _conflicting_routes(config)


def _interfaces(port: Port, path: KeyPath) -> Iterator[tuple[Port | Vlan, KeyPath]]:
    yield port, path
    for index, vlan in enumerate(port.vlans):
        yield vlan, (*path, "vlans", index)


def _port_problems(port: Port, path: KeyPath) -> Iterator[Problem]:
    ids: set[int] = set()
    for index, vlan in enumerate(port.vlans):
        if vlan.id in ids:
            yield Problem(f"VLAN {vlan.id} is listed twice", (*path, "vlans", index, "id"))
        ids.add(vlan.id)
    for interface, place in _interfaces(port, path):
        has_ipv6 = any(own.version == 6 for own in interface.address)
        if has_ipv6 and (port.mtu or _LEAST_IPV6_MTU) < _LEAST_IPV6_MTU:
            yield Problem(f"IPv6 needs an 'mtu' of at least {_LEAST_IPV6_MTU}", (*place, "address"))
        for prefix, hops, key in routes_of(interface):
            if cause := _route_problem(interface, prefix, hops):
                yield Problem(cause, (*place, *key))


def _route_problem(interface: Port | Vlan, prefix: IpNetwork, hops: list[IpAddress]) -> str | None:
    subnets = [own.network for own in interface.address if own.version == prefix.version]
    if not subnets:
        return f"needs an IPv{prefix.version} 'address' on the same port or VLAN"
    for hop in hops:
        if hop.version != prefix.version:
            return f"{hop} is not of the same version of IP as {prefix}"
        if any(hop == own.ip for own in interface.address):
            return f"{hop} is this port's own address"
        if not any(hop in each for each in subnets) and not (
            hop.version == 6 and hop.is_link_local
        ):
            return f"{hop} is not in this port's subnet, {' or '.join(map(str, subnets))}"
        if any(hop in proxied for proxied in interface.proxy_arp):
            return f"{hop} is in 'proxy_arp', so this port would answer for it"
    return None


def _conflicting_routes(config: Config) -> Iterator[Problem]:
    """Routes through next hops may share a prefix, if they are on different links."""
    owners: dict[IpNetwork, tuple[str, KeyPath, bool]] = {}
    for index, port in enumerate(config.ports):
        for interface, path in _interfaces(port, ("ports", index)):
            for prefix, has_hops, key in _destinations(interface):
                if rival := owners.get(prefix):
                    name, place, rival_has_hops = rival
                    if place == path or not (has_hops and rival_has_hops):
                        cause = f"port '{name}' already has a route to {prefix}"
                        yield Problem(cause, (*path, *key))
                owners[prefix] = port.name, path, has_hops


def _destinations(interface: Port | Vlan) -> Iterator[tuple[IpNetwork, bool, KeyPath]]:
    for subnet in dict.fromkeys(own.network for own in interface.address):
        if not (subnet.version == 6 and subnet.is_link_local):
            yield subnet, False, ("address",)
    for prefix, hops, key in routes_of(interface):
        yield prefix, bool(hops), key if len(key) == 1 else (*key[:-1], "to")
