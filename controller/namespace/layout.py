"""The VLANs, addresses and routes that a configuration asks of the namespace."""

from dataclasses import dataclass, field
from ipaddress import ip_address, ip_interface, ip_network
from typing import Any, NamedTuple, Self

from flowshift.controller.config.fields import IpAddress, IpInterface, IpNetwork


class Link(NamedTuple):
    port: int
    #: 0 for the port's own tap.
    vlan: int


@dataclass
class Layout:
    addresses: dict[Link, list[IpInterface]] = field(default_factory=dict)
    routes: dict[IpNetwork, list[tuple[Link, IpAddress | None]]] = field(default_factory=dict)

    @classmethod
    def of(cls, ports: list[list[dict[str, Any]]]) -> Self:
        """From each port's interfaces, as the worker sends them."""
        layout = cls()
        for port, interfaces in enumerate(ports):
            for interface in interfaces:
                link = Link(port, int(interface["vlan"]))
                layout.addresses[link] = list(map(ip_interface, interface["addresses"]))
                for route in interface["routes"]:
                    hops = layout.routes.setdefault(ip_network(route["to"]), [])
                    hops += [(link, ip_address(via)) for via in route["via"]] or [(link, None)]
        return layout
