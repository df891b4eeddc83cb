"""Every key of the configuration, with its type, limits, default and description.

Editors and docs/configuration.md show the descriptions, with the limits and defaults added. One
that ends in "Default: ..." gives its default in words.
"""

import os
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    model_validator,
)

from flowshift.controller.config.address_space_keys import AddressSpace
from flowshift.controller.config.arena_keys import Arena
from flowshift.controller.config.cluster_keys import Cluster
from flowshift.controller.config.fields import (
    MAX_CORES,
    VERSION,
    Cores,
    FileName,
    Hosts,
    Interfaces,
    Ipv4Prefix,
    Name,
    Percentile,
    Period,
    Prefix,
    Share,
    checked_address,
    duration,
    namespace_name,
    one_line,
    one_of,
    packet_rate,
    pair,
    policy_names,
    power_of_two,
    solver_names,
    some_chains,
    supported_version,
)
from flowshift.controller.config.scheduling_keys import ChainCores, Polling, Rx, Scheduler
from flowshift.controller.config.section import Section
from flowshift.controller.units import HOUR, MICROSECOND, MILLISECOND, MINUTE, SECOND

# Names that other modules import from here, although they are defined elsewhere.
__all__ = [
    "MAX_CORES",
    "VERSION",
    "Cores",
    "FileName",
    "Name",
    "Period",
    "Prefix",
    "Section",
    "checked_address",
    "one_of",
    "policy_names",
    "solver_names",
    "supported_version",
]

HOSTS = ("standalone", "bess")
PORT_TYPES = ("af_packet", "af_xdp", "pci", "memif", "tap", "vdev", "pipe")
DPDK_PORT_TYPES = ("pci", "memif", "vdev")


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0))


class Reframer(Section):
    """The reframer delays regular packets briefly, so that each flow's packets go through the chain
    together after one lookup (Ghasemirahni et al., NSDI 2022). That slows a cheap chain
    (docs/figures.md#the-engine), so measure yours with `flowshift profile`. Priority flows skip it,
    its timeout counts against the regular SLO, and it empties before a hand-off. It saves lookups
    only for IPv4 TCP and UDP, and it does not merge segments as GRO does.
    """

    timeout_ns: Annotated[int, duration(MICROSECOND, 10 * MILLISECOND)] = Field(
        default=64 * MICROSECOND, alias="timeout", description="The longest that a packet waits."
    )
    burst: int = Field(
        default=32,
        ge=2,
        le=64,
        description="A flow's packets are released as soon as this many are waiting.",
    )
    capacity: int = Field(
        default=4096,
        ge=64,
        le=65_536,
        description="The most packets that wait on one core. Beyond that, the oldest are released "
        "early. At most half of `ring_size` is used, and less under back-pressure.",
    )


class Peer(Section):
    address: Annotated[str, AfterValidator(checked_address)] = Field(
        description="The other worker's `worker.address`, as this machine reaches it."
    )
    tls: FileName | None = Field(
        default=None,
        description="The folder with the certificate that this worker uses to call its peer. It "
        "has the same files as `worker.tls`, and the certificate has the role `peer`.",
    )


class Worker(Section):
    host: Annotated[str, one_of("host", lambda: HOSTS)] = Field(
        default="standalone",
        description="How the worker runs: as its own process (`standalone`), or inside BESS "
        "(docs/bess.md).",
    )
    address: Annotated[str, AfterValidator(checked_address)] = Field(
        default="127.0.0.1:7470",
        description="Where `flowshift worker` listens, and where `controller`, `apply`, `status`, "
        "`top`, `flows`, `move` and `adjust` look for it. `replay` and `run` use a private socket.",
    )
    cores: Cores = Field(
        default_factory=lambda: min(4, usable_cpus()),
        description="The most cores (packet threads) that the worker may use. Default: 4, or the "
        "usable CPUs if fewer.",
    )
    shards: Annotated[int, Field(ge=1, le=4096), AfterValidator(power_of_two)] = Field(
        default=128,
        description="The number of shards. A shard is a flow table, and load moves between "
        "cores a shard at a time.",
    )
    max_flows: int = Field(
        default=4_000_000,
        ge=1,
        le=2**30,
        description="The most flows (sessions, or conntrack entries) that the worker holds at "
        "once, over all shards.",
    )
    flow_timeout_ns: Annotated[int, duration(MILLISECOND, 14 * 24 * HOUR)] = Field(
        default=5 * MINUTE,
        alias="flow_timeout",
        description="A flow ends after it has been idle for this long, unless a function sets its "
        "own timeout.",
    )
    ring_size: int = Field(
        default=4096,
        ge=8,
        le=2**20,
        description="The most packets that may wait between two cores, or in a core's queue of "
        "regular packets.",
    )
    hold_size: int = Field(
        default=524_288,
        ge=8,
        le=2**22,
        description="The most packets that a core may hold back while it waits for hand-offs to "
        "finish.",
    )
    batch: int = Field(
        default=64,
        ge=1,
        le=64,
        description="The most packets that a core takes from a queue or a ring at once. A core "
        "never waits to fill a batch.",
    )
    rings: Annotated[str, one_of("ring policy", lambda: ("drop", "backpressure"))] = Field(
        default="drop",
        description="What happens when the worker holds too many packets. `drop` drops the "
        "excess. `backpressure` leaves new packets in their port, so that none is lost inside the "
        "worker. Priority packets then wait there too, and the RETA is not used.",
    )
    reframer: Reframer | None = Field(
        default=None, description="Batches each flow's packets. `{}` turns it on with its defaults."
    )
    cache_monitoring: bool = Field(
        default=False,
        description="Put a stand-alone worker in a resctrl monitoring group, and export how much "
        "of the last-level cache it fills (docs/metrics.md#cache-occupancy). `replay` ignores it.",
    )
    arena: Arena | None = Field(
        default=None,
        description="Keeps packet buffers in one block of memory. `{}` turns it on with its "
        "defaults.",
    )
    name: Name | None = Field(
        default=None,
        description="The worker's name in logs and metrics. "
        "Default: the file's name without its ending.",
    )
    tls: FileName | None = Field(
        default=None,
        description="A folder with `ca.pem`, `certificate.pem` and `key.pem`, for mutual TLS "
        "(docs/security.md). `flowshift certificates` makes them. A worker's has the "
        "role `serve`; callers give their own with `--tls`.",
    )
    insecure: bool = Field(
        default=False,
        description="Lets other machines reach `address` without TLS, so that anyone who reaches "
        "it can control the worker. It gives no more users of this machine access.",
    )
    user: Name | None = Field(
        default=None,
        description="The user that `flowshift worker` switches to once its ports are open, if it "
        "was started as root. That user and its group may call the worker. Default: `nobody`.",
    )
    namespace: Annotated[str, AfterValidator(namespace_name)] | None = Field(
        default=None,
        description="The name of the network namespace in which Linux acts as the routed hop's "
        "control plane. Run routing daemons such as BIRD there "
        "(docs/routing.md#the-control-plane). Setting it makes the worker a routed hop. Default: "
        "a namespace without a name.",
    )
    state: FileName | None = Field(
        default=None,
        description="A file in which the worker keeps its flows, so that connections survive a "
        "restart or a crash of `worker` or `run` (docs/operating.md#restarts).",
    )
    peer: Peer | None = Field(
        default=None,
        description="The other worker of a high-availability (HA) pair. This worker keeps copies "
        "of its connections, so that it can take them over (docs/high-availability.md). Only "
        "`flowshift worker` uses it.",
    )
    directories: tuple[FileName, ...] = Field(
        default=(),
        max_length=64,
        description="Folders in which `flowshift apply` may name new rule and log files. Outside "
        "them, a running worker opens only the files that it started with.",
    )


class Route(Section):
    to: Prefix = Field(description="The destination prefix.")
    via: Hosts = Field(
        default=(),
        description="The next hop, or a list of them to spread flows over (ECMP). Without one, "
        "the prefix is directly connected.",
    )


class Vlan(Section):
    """A routed hop's sub-interface (docs/routing.md#vlans). It has its port's side and MTU."""

    id: int = Field(ge=1, le=4094, description="The VLAN ID in the 802.1Q tag.")
    address: Interfaces = Field(
        default=(), description="The VLAN's addresses, written like a port's."
    )
    gateway: Hosts = Field(
        default=(), description="The next hop of the default route, on this VLAN."
    )
    routes: tuple[Route, ...] = Field(
        default=(), max_length=1024, description="The VLAN's static routes, written like a port's."
    )
    proxy_arp: tuple[Ipv4Prefix, ...] = Field(
        default=(),
        max_length=64,
        description="Prefixes for which the worker answers ARP on this VLAN.",
    )


KERNEL_PORT_TYPES = ("af_packet", "af_xdp", "tap")


class Port(Section):
    name: Name = Field(description="The port's name, which must be unique.")
    type: Annotated[str, one_of("port type", lambda: PORT_TYPES)] = Field(
        description="The driver that the port uses."
    )
    device: FileName = Field(
        description="What to open, which depends on `type`: a network interface, a memif socket, "
        "a PCI address, a DPDK virtual device with its arguments, or a pipe's shared-memory file."
    )
    queue_size: Annotated[int, Field(ge=64, le=32_768), AfterValidator(power_of_two)] = Field(
        default=4096, description="The number of packets that each receive queue holds."
    )
    mtu: int | None = Field(
        default=None,
        ge=68,
        le=16_000,
        description="The longest payload of a frame, such as 9000 for jumbo frames "
        "(docs/ports.md#mtu). Default: an interface's own, or else 1500.",
    )
    wire_order: bool = Field(
        default=True,
        description="With `true`, a flow moves to another core only after its earlier packets "
        "have left this port, so they stay in order on the wire. With `false`, they are processed "
        "in order but may leave out of order.",
    )
    side: Annotated[str, one_of("side", lambda: ("inside", "outside"))] | None = Field(
        default=None,
        description="Whether the port faces your own network or the outside, for `firewall` and "
        "`nat` (docs/ports.md#inside-and-outside). Default: the port's name if that is `inside` "
        "or `outside`, or else decided by the order of the ports or by their routes.",
    )
    address: Interfaces = Field(
        default=(),
        description="The port's address and prefix length, such as `10.0.0.1/24`, or a list of "
        "IPv4 and IPv6 ones. It makes the worker a routed hop (docs/routing.md).",
    )
    gateway: Hosts = Field(
        default=(),
        description="The default gateway, which must be on the port's link. A list may have one "
        "for IPv4 and one for IPv6, or several to spread flows over (ECMP).",
    )
    routes: tuple[Route, ...] = Field(
        default=(),
        max_length=1024,
        description="The port's static routes. Each is `{to: PREFIX, via: ADDRESS}`.",
    )
    proxy_arp: tuple[Ipv4Prefix, ...] = Field(
        default=(),
        max_length=64,
        description="Prefixes for which the port answers ARP, such as a load balancer's virtual "
        "IP address (VIP). A NAT's addresses need not be listed.",
    )
    check_source: bool = Field(
        default=True,
        description="Strict reverse-path filtering (uRPF). It drops a packet unless the route to "
        "its source uses the port and VLAN on which it arrived.",
    )
    vlans: tuple[Vlan, ...] = Field(
        default=(), max_length=4094, description="The port's VLAN sub-interfaces."
    )


class Function(BaseModel):
    """A network function. Only the worker knows which exist and what arguments they take."""

    model_config = ConfigDict(frozen=True)

    type: str
    arguments: dict[str, Any]

    @model_validator(mode="before")
    @classmethod
    def _from_name_or_mapping(cls, value: Any) -> Any:
        if isinstance(value, str):
            value = {value: None}
        if not isinstance(value, dict) or not value:
            raise ValueError("expected a function, such as 'monitor' or 'nat: {...}'")
        (name, arguments), *others = value.items()
        if others:
            raise ValueError(
                f"one function per list item: indent '{others[0][0]}' if it is an argument of "
                f"'{name}', or put '- ' before it if it is a function"
            )
        if not isinstance(arguments, dict | None):
            raise ValueError(f"the arguments of '{name}' must be a mapping, as in {{key: value}}")
        return {"type": name, "arguments": arguments or {}}


class Slo(Section):
    """A bound on the latency of a class's packets."""

    latency_ns: Annotated[int, duration(1, HOUR)] = Field(
        alias="latency", description="The highest latency that meets the SLO."
    )
    percentile: Percentile | None = Field(
        default=None,
        description="The percentile of the latency that must stay within the bound. Without one, "
        "the bound is on the mean.",
    )


class TrafficClass(Section):
    slo: Slo | None = Field(default=None, description="The class's latency objective.")


class ChainClasses(Section):
    priority: TrafficClass = Field(
        default=TrafficClass(), description="The chain's priority flows."
    )
    regular: TrafficClass = Field(default=TrafficClass(), description="The chain's regular flows.")


class Chain(Section):
    name: Name = Field(description="The chain's name, which must be unique.")
    match: str = Field(
        default="",
        description="A tcpdump-style filter that selects the chain's flows by their first "
        "packet. Default: everything.",
    )
    functions: tuple[Function, ...] = Field(
        max_length=32,
        description="The functions that packets pass through, in order. Each is `name` or `name: "
        "{arguments}`. docs/functions.md lists the functions and their arguments.",
    )
    ports: Annotated[tuple[str, ...], AfterValidator(pair)] = Field(
        default=(),
        description="Two names from `ports`, such as `[inside, outside]`. The chain takes only "
        "flows that begin on one of them, and forwards between the two "
        "(docs/ports.md#wires). `replay` ignores it.",
    )
    shard_key: Annotated[
        str, one_of("shard key", lambda: ("five_tuple", "inside_address", "subscriber"))
    ] = Field(
        default="five_tuple",
        description="What decides a flow's shard. `five_tuple` hashes its addresses, protocol and "
        "TCP or UDP ports. `inside_address` puts all flows of one inside host in one shard. "
        "`subscriber` treats all that a subscriber sends and receives as one flow "
        "(docs/functions/subscribers.md).",
    )
    inside: tuple[str, ...] = Field(
        default=(),
        description="The prefixes of the inside hosts, for `firewall` and for `inside_address`. "
        "Default: those of the chain's `nat`.",
    )
    classes: ChainClasses = Field(
        default=ChainClasses(),
        description="The chain's own SLOs, as in `{regular: {slo: {latency: 5ms}}}`. "
        "Default: those at the top level.",
    )
    cores: ChainCores = Field(
        default=ChainCores(),
        description="Limits on the cores that the chain gets with `scheduler.mode: hermes`.",
    )


class PriorityClass(Section):
    match: str = Field(
        default="",
        description="A tcpdump-style filter that selects the priority flows by their first "
        "packet. Default: no flow.",
    )
    slo: Slo | None = Field(default=None, description="The class's latency objective.")


class Classes(Section):
    priority: PriorityClass = Field(
        default=PriorityClass(), description="Flows that are served first and never offloaded."
    )
    regular: TrafficClass = Field(default=TrafficClass(), description="All other flows.")


class Control(Section):
    policy: Annotated[str, one_of("policy", policy_names)] = Field(
        default="slo",
        description="The algorithm that decides which core runs which flows (docs/control.md).",
    )
    long_ns: Period = Field(
        default=SECOND,
        alias="long",
        description="How often the controller chooses the number of cores.",
    )
    short_ns: Period = Field(
        default=100 * MILLISECOND,
        alias="short",
        description="How often load is measured and rebalanced. It must not exceed `long`.",
    )
    solver: Annotated[str, one_of("solver", solver_names)] = Field(
        default="ortools",
        description="The optimisation solver that the policy uses (docs/control.md#the-solver).",
    )
    initial_cores: Cores | None = Field(
        default=None,
        description="The number of cores to start with, for `rss++` and for `slo` without its "
        "reflex. At most `worker.cores`. Default: all, or 1 in a replay at `--rate max`.",
    )
    min_cores: Cores = Field(
        default=1,
        description="The number of cores that `slo` keeps awake however low the load is. At most "
        "`worker.cores`.",
    )
    reflex: bool = Field(
        default=True,
        description="Under `slo`, the worker wakes sleeping cores by itself when packets begin to "
        "wait (docs/control.md#the-reflex). With `false`, only the controller's plans add cores.",
    )
    max_utilisation: Share | None = Field(
        default=None,
        description="The highest share of a core's time that a plan may fill. Default: 0.99 with "
        "a regular SLO, else 0.85. Unless it is given, the reflex fills cores to at most 0.9.",
    )
    min_fan_in: int = Field(
        default=1,
        ge=1,
        le=2,
        description="The fewest working cores that each offloading core must serve.",
    )
    in_core_priority: bool = Field(
        default=True,
        description="With `true`, a core serves its priority packets first. With `false`, it "
        "serves both classes in order of arrival.",
    )


class SmartNic(Section):
    mode: Annotated[str, one_of("mode", lambda: ("software", "hardware", "hybrid"))] = Field(
        default="software",
        description="What the NIC does for the flows in its table. With `software` it only looks "
        "them up, and the cores run their chains. With `hardware` it also runs their chains, and "
        "with `hybrid` it does so only for priority flows.",
    )
    table: int = Field(
        default=12_000,
        ge=1,
        le=65_536,
        description="The number of flows that the NIC's table holds.",
    )
    updates: int = Field(
        default=2000,
        ge=1,
        le=10_000,
        description="The most entries of the NIC's table that may be added, removed or changed in "
        "a second.",
    )
    rate_pps: Annotated[float, BeforeValidator(packet_rate)] = Field(
        default=10e6,
        alias="rate",
        description="The highest packet rate at which the NIC can run chains. Default: `10Mpps`.",
    )
    offload: bool = Field(
        default=False,
        description="Runs the XDP program on the card, instead of in the card's driver.",
    )


class Config(Section):
    version: Annotated[int, AfterValidator(supported_version)] = Field(
        default=VERSION, description="The version of this format."
    )
    worker: Worker = Field(
        default_factory=Worker, description="The process that runs the chains on packets."
    )
    ports: tuple[Port, ...] = Field(
        default=(),
        max_length=16,
        description="The network interfaces on which the worker receives and sends packets "
        "(docs/ports.md). `run` needs at least one, and `replay` ignores them.",
    )
    address_spaces: tuple[AddressSpace, ...] = Field(
        default=(),
        max_length=4096,
        description="By default, packets with the same addresses and TCP or UDP ports are "
        "separate flows if they are on different VLANs, PPPoE sessions or wires. Each item of "
        "this list names some of those that share their flows instead "
        "(docs/functions.md#address-spaces).",
    )
    plugins: tuple[Annotated[str, AfterValidator(one_line)], ...] = Field(
        default=(),
        max_length=64,
        description="Shared libraries that add functions of your own (docs/sdk.md). Like every "
        "path, each is relative to the configuration file.",
    )
    chains: Annotated[tuple[Chain, ...], Field(max_length=64), AfterValidator(some_chains)] = Field(
        description="A list of chains. A flow takes the first chain that its first packet matches, "
        "and its replies run through the same chain backwards. An IP packet that matches none is "
        "dropped as `no_chain`, and a malformed one as `malformed`. Frames that are not IP pass "
        "without a chain."
    )
    classes: Classes = Field(
        default=Classes(),
        description="The two traffic classes, and their SLOs. A flow's first packet decides "
        "its class.",
    )
    control: Control = Field(
        default=Control(), description="How the controller spreads the load over cores."
    )
    smartnic: SmartNic | None = Field(
        default=None,
        description="Lets a SmartNIC do part of the work (docs/smartnic.md). `{}` turns it on "
        "with its defaults. Default: off.",
    )
    polling: Polling = Field(
        default=Polling(),
        description="Whether threads busy-poll or sleep between polls (docs/scheduling.md).",
    )
    rx: Rx = Field(
        default=Rx(), description="Whether threads share receive queues (docs/scheduling.md)."
    )
    scheduler: Scheduler = Field(
        default=Scheduler(), description="Which threads run the chains (docs/scheduling.md)."
    )
    cluster: Cluster | None = Field(
        default=None,
        description="Scales out by spreading the shards over workers on several machines "
        "(docs/cluster.md). Default: one worker has them all.",
    )
    _directory: Path = PrivateAttr(default=Path())

    @property
    def directory(self) -> Path:
        """Where relative paths start."""
        return self._directory

    @property
    def is_routed(self) -> bool:
        has_addresses = any(port.address or port.vlans for port in self.ports)
        return has_addresses or self.worker.namespace is not None

    @property
    def all_classes(self) -> list[Classes | ChainClasses]:
        """Those at the top level, and each chain's own."""
        return [self.classes, *(chain.classes for chain in self.chains)]

    def located_in(self, directory: Path) -> Self:
        located = self.model_copy()
        located._directory = directory
        return located

    def unscheduled(self) -> Self:
        """A copy with a polling thread for each core."""
        chains = tuple(
            Chain.model_construct(
                **{key: getattr(chain, key) for key in chain.model_fields_set - {"cores"}}
            )
            for chain in self.chains
        )
        defaults = {"polling": Polling(), "rx": Rx(), "scheduler": Scheduler()}
        return self.model_copy(update={"chains": chains, **defaults})

    def overridden(
        self, *, cores: int | None = None, policy: str | None = None, host: str | None = None
    ) -> Self:
        """A copy with values from the command line, which has checked them."""
        changes = {"cores": cores or self.worker.cores, "host": host or self.worker.host}
        worker = self.worker.model_copy(update=changes)
        control = self.control.model_copy(update={"policy": policy or self.control.policy})
        return self.model_copy(update={"worker": worker, "control": control})
