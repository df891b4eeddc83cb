"""The C++ that a specialised worker is built from."""

from collections.abc import Iterable, Sequence

from flowshift.controller.config.schema import Chain

#: The built-in functions: the file that defines each, and its class.
_FUNCTIONS = {
    "bras": ("bras/bras.cc", "bras::Bras"),
    "firewall": ("firewall/firewall.cc", "firewall::Firewall"),
    "ids": ("ids/ids.cc", "ids::Ids"),
    "loadbalancer": ("loadbalancer/loadbalancer.cc", "loadbalancer::LoadBalancer"),
    "monitor": ("monitor/monitor.cc", "monitor::Monitor"),
    "nat": ("nat/nat.cc", "nat::Nat"),
    "policer": ("policer/policer.cc", "policer::Policer"),
    "qos": ("qos/qos.cc", "qos::Qos"),
    "synthetic": ("synthetic.cc", "synthetic::Synthetic"),
}
_PACKET_PATH = (
    *(f"engine/{name}" for name in ("core", "receiver", "transmitter", "handoff/ring_writer")),
    *(f"engine/slow_path/{name}" for name in ("executor", "flow_ager", "lookup", "owner")),
    *(f"engine/slow_path/{name}" for name in ("sharder", "slow_lookup")),
    *(f"engine/stages/{name}" for name in ("fragment_steering", "reframer", "tag_lookup")),
    "sched/poller",
)


def can_fuse(chain: Chain) -> bool:
    """Only built-in functions can be fused, since a plugin comes without its source."""
    return bool(chain.functions) and all(each.type in _FUNCTIONS for each in chain.functions)


def chains_source(chains: Sequence[Chain]) -> str:
    """It depends only on the kinds of function and their order, and has none of the user's text."""
    shapes = sorted({tuple(each.type for each in c.functions) for c in chains if can_fuse(c)})
    files = sorted({f"modules/{_FUNCTIONS[name][0]}" for shape in shapes for name in shape})
    fusions = [
        f"const Fusion<{', '.join(_FUNCTIONS[name][1] for name in shape)}> kChain{number};"
        for number, shape in enumerate(shapes)
    ]
    includes = _includes([*files, "workers/chain/fusion.h"])
    return "\n".join([includes, "namespace flowshift { namespace {", *fusions, "}}", ""])


def engine_source() -> str:
    return _includes(f"workers/{name}.cc" for name in _PACKET_PATH)


def _includes(files: Iterable[str]) -> str:
    return "".join(f'#include "{file}"\n' for file in files)
