"""What every contender is asked to do. network.h has the same addresses."""

from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network

INSIDE = IPv4Network("10.0.0.0/8")
#: Enough that no NAT has to search long for a free port.
OUTSIDE = IPv4Network("198.18.0.0/22")
SERVER = IPv4Address("192.0.2.10")
SERVER_PORT = 443
BACKENDS = [IPv4Address("198.51.100.1") + index for index in range(4)]
DENIED_PORT = 23
DEVICE = "net_null0"


@dataclass(frozen=True)
class Task:
    flows: int
    #: Firewall, NAT, load balancer and monitor. Otherwise NAT alone.
    whole_chain: bool

    @property
    def name(self) -> str:
        return "chain" if self.whole_chain else "nat"
