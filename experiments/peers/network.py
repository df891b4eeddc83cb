"""What every contender is asked to do. network.h has the same addresses."""

from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address

from flowshift.experiments.peers.mixes import PLAIN, Mix

INSIDE = IPv4Network("10.0.0.0/8")
#: Enough that no NAT has to search long for a free port.
OUTSIDE = IPv4Network("198.18.0.0/22")
SERVER = IPv4Address("192.0.2.10")
SERVER_PORT = 443
BACKENDS = [IPv4Address("198.51.100.1") + index for index in range(4)]
DENIED_PORT = 23
DEVICE = "net_null0"
#: The functions of each task.
TASKS = {
    "nat": ("nat",),
    "chain": ("firewall", "nat", "loadbalancer", "monitor"),
    "balancer": ("firewall", "loadbalancer", "monitor"),
}


def as_ipv6(address: IPv4Address) -> IPv6Address:
    return IPv6Address("2001:db8::") + int(address)


@dataclass(frozen=True)
class Task:
    name: str
    flows: int
    mix: Mix = PLAIN
    #: Room for the flows that begin during the race.
    spare_flows: int = 0

    @property
    def functions(self) -> tuple[str, ...]:
        return TASKS[self.name]

    @property
    def whole_chain(self) -> bool:
        return self.name == "chain"

    @property
    def most_flows(self) -> int:
        return self.flows + self.spare_flows
