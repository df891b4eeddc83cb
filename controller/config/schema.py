"""Every key of the configuration, with its type, limits and default."""

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Interface, IPv4Network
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

from flowshift.controller.errors import choose
from flowshift.controller.units import (
    HOUR,
    MICROSECOND,
    MILLISECOND,
    MINUTE,
    SECOND,
    format_duration,
    parse_duration,
)

VERSION = 1
HOSTS = ("standalone", "bess")
MAX_CORES = 64
EVERYWHERE = IPv4Network("0.0.0.0/0")


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0))


# Policies and solvers are slow to import, so only a file that names one pays for it.
def policy_names() -> Iterable[str]:
    from flowshift.controller.policies import POLICIES

    return POLICIES


def solver_names() -> Iterable[str]:
    from flowshift.solver import BACKENDS

    return BACKENDS


def one_of(what: str, choices: Callable[[], Iterable[str]]) -> AfterValidator:
    return AfterValidator(lambda word: choose(word, choices(), what))


def _duration(least: int, most: int) -> BeforeValidator:
    def to_ns(value: object) -> int:
        if not isinstance(value, str):
            raise ValueError("expected a duration such as 100ms")
        ns = parse_duration(value)
        if not least <= ns <= most:
            bounds = f"{format_duration(least)} and {format_duration(most)}"
            raise ValueError(f"must be between {bounds}, not {value}")
        return ns

    return BeforeValidator(to_ns)


def supported_version(version: int) -> int:
    if version != VERSION:
        raise ValueError(f"unsupported version {version}; this release reads version {VERSION}")
    return version


def _power_of_two(number: int) -> int:
    if number.bit_count() != 1:
        above = 1 << number.bit_length()
        raise ValueError(f"must be a power of two, such as {above // 2} or {above}, not {number}")
    return number


def _name(name: str) -> str:
    # The slash is taken: counters are keyed "chain/function".
    if not re.fullmatch(r"[^/\x00-\x1f]{1,64}", name):
        raise ValueError(f"a name is one line of 1 to 64 characters without '/', not {name!r}")
    return name


def _one_line(text: str) -> str:
    if not text.isprintable():
        raise ValueError(f"must not contain control characters, as {text!r} does")
    return text


def checked_address(address: str) -> str:
    match = re.fullmatch(r"unix:.+|(?:\[[\w:.%]+\]|[\w.-]+):(?P<port>[0-9]{1,5})", address)
    if not match or not 1 <= int(match["port"] or 1) <= 65535:
        raise ValueError(f"expected HOST:PORT or unix:PATH, not '{address}'")
    return address


def _pair(ports: tuple[str, ...]) -> tuple[str, ...]:
    if len(ports) != 2:
        raise ValueError("expected two ports, such as [inside, outside]")
    return ports


def _ipv4(value: object, form: str, example: str) -> IPv4Interface:
    if not isinstance(value, str):
        raise ValueError(f"expected {example}")
    if ":" in value:
        raise ValueError(f"only IPv4 is routed, not {value!r}")
    with suppress(ValueError):
        if re.fullmatch(form, value):
            return IPv4Interface(value)
    raise ValueError(f"expected {example}, not {value!r}")


def _one_host(address: IPv4Address) -> IPv4Address:
    if address.packed[0] in (0, 127) or address.packed[0] >= 224:
        raise ValueError(f"{address} is not an address that a host can have")
    return address


def _host(value: object) -> IPv4Address:
    return _one_host(_ipv4(value, r"[0-9.]+", "an address such as 10.0.0.254").ip)


def _interface(value: object) -> IPv4Interface:
    own = _ipv4(value, r"[0-9.]+/[0-9]+", "an address with its prefix length, such as 10.0.0.1/24")
    _one_host(own.ip)
    subnet = own.network
    if subnet.num_addresses > 2 and own.ip in (subnet.network_address, subnet.broadcast_address):
        raise ValueError(f"{own.ip} names all of {subnet}; choose one host, such as {subnet[1]}")
    return own


def _prefix(value: object) -> IPv4Network:
    written = _ipv4(value, r"[0-9.]+(/[0-9]+)?", "a prefix such as 10.0.0.0/8")
    if written.ip != written.network.network_address:
        raise ValueError(f"'{value}' has host bits set; did you mean {written.network}?")
    return written.network


Host = Annotated[IPv4Address, BeforeValidator(_host)]
Prefix = Annotated[IPv4Network, BeforeValidator(_prefix)]
Name = Annotated[str, AfterValidator(_name)]
FileName = Annotated[str, Field(min_length=1), AfterValidator(_one_line)]
Cores = Annotated[int, Field(ge=1, le=MAX_CORES)]
Period = Annotated[int, _duration(MILLISECOND, HOUR)]


class Section(BaseModel):
    """A mapping in the file. A field that ends in `_ns` is a duration under its alias."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _empty_means_defaults(cls, value: Any) -> Any:
        return {} if value is None else value


class Reframer(Section):
    timeout_ns: Annotated[int, _duration(MICROSECOND, 10 * MILLISECOND)] = Field(
        default=64 * MICROSECOND, alias="timeout"
    )
    burst: int = Field(default=32, ge=2, le=64)
    capacity: int = Field(default=4096, ge=64, le=65_536)


class Worker(Section):
    host: Annotated[str, one_of("host", lambda: HOSTS)] = "standalone"
    address: Annotated[str, AfterValidator(checked_address)] = "127.0.0.1:7470"
    cores: Cores = Field(default_factory=lambda: min(4, usable_cpus()))
    shards: Annotated[int, Field(ge=1, le=4096), AfterValidator(_power_of_two)] = 128
    max_flows: int = Field(default=4_000_000, ge=1, le=2**30)
    flow_timeout_ns: Annotated[int, _duration(MILLISECOND, 14 * 24 * HOUR)] = Field(
        default=5 * MINUTE, alias="flow_timeout"
    )
    ring_size: int = Field(default=4096, ge=8, le=2**20)
    hold_size: int = Field(default=524_288, ge=8, le=2**22)
    batch: int = Field(default=64, ge=1, le=64)
    rings: Annotated[str, one_of("ring policy", lambda: ("drop", "backpressure"))] = "drop"
    reframer: Reframer | None = None
    name: Name | None = None
    tls: FileName | None = None
    insecure: bool = False
    user: Name | None = None
    state: FileName | None = None
    directories: tuple[FileName, ...] = Field(default=(), max_length=64)


class Route(Section):
    to: Prefix
    via: Host | None = None


class Port(Section):
    name: Name
    type: Annotated[
        str, one_of("port type", lambda: ("af_packet", "af_xdp", "pci", "memif", "tap", "vdev"))
    ]
    device: Annotated[str, Field(min_length=1), AfterValidator(_one_line)]
    queue_size: Annotated[int, Field(ge=64, le=32_768), AfterValidator(_power_of_two)] = 4096
    wire_order: bool = True
    address: Annotated[IPv4Interface, BeforeValidator(_interface)] | None = None
    gateway: Host | None = None
    routes: tuple[Route, ...] = Field(default=(), max_length=1024)
    proxy_arp: tuple[Prefix, ...] = Field(default=(), max_length=64)
    check_source: bool = True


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
    latency_ns: Annotated[int, _duration(1, HOUR)] = Field(alias="latency")
    percentile: float | None = Field(default=None, gt=0, lt=100)


class TrafficClass(Section):
    slo: Slo | None = None


class ChainClasses(Section):
    priority: TrafficClass = TrafficClass()
    regular: TrafficClass = TrafficClass()


class Chain(Section):
    name: Name
    match: str = ""
    functions: tuple[Function, ...] = Field(max_length=32)
    ports: Annotated[tuple[str, ...], AfterValidator(_pair)] = ()
    shard_key: Annotated[str, one_of("shard key", lambda: ("five_tuple", "inside_address"))] = (
        "five_tuple"
    )
    inside: tuple[str, ...] = ()
    classes: ChainClasses = ChainClasses()


class PriorityClass(Section):
    match: str = ""
    slo: Slo | None = None


class Classes(Section):
    priority: PriorityClass = PriorityClass()
    regular: TrafficClass = TrafficClass()


class Control(Section):
    policy: Annotated[str, one_of("policy", policy_names)] = "slo"
    long_ns: Period = Field(default=SECOND, alias="long")
    short_ns: Period = Field(default=100 * MILLISECOND, alias="short")
    solver: Annotated[str, one_of("solver", solver_names)] = "ortools"
    initial_cores: Cores | None = None
    max_utilisation: float | None = Field(default=None, gt=0, le=1)
    min_fan_in: int = Field(default=1, ge=1, le=2)
    in_core_priority: bool = True


def _not_empty(chains: tuple[Chain, ...]) -> tuple[Chain, ...]:
    if not chains:
        raise ValueError("needs at least one chain")
    return chains


class Config(Section):
    version: Annotated[int, AfterValidator(supported_version)] = VERSION
    worker: Worker = Field(default_factory=Worker)
    ports: tuple[Port, ...] = Field(default=(), max_length=16)
    plugins: tuple[Annotated[str, AfterValidator(_one_line)], ...] = Field(
        default=(), max_length=64
    )
    chains: Annotated[tuple[Chain, ...], Field(max_length=64), AfterValidator(_not_empty)]
    classes: Classes = Classes()
    control: Control = Control()
    _directory: Path = PrivateAttr(default=Path())

    @property
    def directory(self) -> Path:
        """Where relative paths start."""
        return self._directory

    def located_in(self, directory: Path) -> Self:
        located = self.model_copy()
        located._directory = directory
        return located

    def overridden(
        self, *, cores: int | None = None, policy: str | None = None, host: str | None = None
    ) -> Self:
        """A copy with values from the command line, which has checked them."""
        changes = {"cores": cores or self.worker.cores, "host": host or self.worker.host}
        worker = self.worker.model_copy(update=changes)
        control = self.control.model_copy(update={"policy": policy or self.control.policy})
        return self.model_copy(update={"worker": worker, "control": control})
