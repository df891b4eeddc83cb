"""The kinds of traffic that users have, besides one direction of established IPv4 UDP."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Mix:
    #: Percentages of the packets.
    replies: int = 0
    new_flows: int = 0
    denied: int = 0
    is_tcp: bool = False
    is_ipv6: bool = False
    is_tagged: bool = False
    #: A tenth of the flows have priority.
    has_class: bool = False
    #: The second core gets nothing, or with a pin and a ratio, a few flows.
    has_second_core: bool = False
    has_pin_and_ratio: bool = False
    #: The tasks that it has a meaning for.
    tasks: tuple[str, ...] = ("nat", "chain", "balancer")
    #: The other contenders that can run it, by the start of their names.
    peers: tuple[str, ...] = ()

    @property
    def times_the_core_alone(self) -> bool:
        """A second core mostly spins, and a growing table keeps the kernel clearing pages."""
        return self.has_second_core or self.new_flows == 100


PLAIN = Mix(peers=("bess", "fastclick", "rte_hash", "floor"))
MIXES = {
    "plain": PLAIN,
    "replies": Mix(replies=50),
    "tcp": Mix(is_tcp=True, peers=("bess",)),
    "class": Mix(has_class=True),
    "pin": Mix(has_second_core=True, has_pin_and_ratio=True),
    "vlan": Mix(is_tagged=True),
    "new": Mix(new_flows=5, peers=("bess", "rte_hash")),
    "connections": Mix(new_flows=100, peers=("bess", "rte_hash")),
    "ipv6": Mix(is_ipv6=True, tasks=("balancer",)),
    "denied": Mix(denied=100, tasks=("chain", "balancer"), peers=("bess",)),
}
