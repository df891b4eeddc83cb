"""The kinds of value that keys take, and the checks on each."""

import re
from collections.abc import Callable, Iterable, Sized
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import (
    IPv4Address,
    IPv4Interface,
    IPv4Network,
    IPv6Address,
    IPv6Interface,
    IPv6Network,
    ip_interface,
)
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator

from flowshift.controller.address import host_and_port, is_unix
from flowshift.controller.errors import choose
from flowshift.controller.units import (
    GIB,
    HOUR,
    MIB,
    MILLISECOND,
    format_duration,
    parse_duration,
    parse_rate,
    parse_share,
    parse_size,
)

VERSION = 1
MAX_CORES = 64
MOST_ADDRESSES = 64

IpAddress = IPv4Address | IPv6Address
IpInterface = IPv4Interface | IPv6Interface
IpNetwork = IPv4Network | IPv6Network


# Policies and solvers are slow to import, so only a file that names one pays for it.
def policy_names() -> Iterable[str]:
    from flowshift.controller.policies import POLICIES

    return POLICIES


def solver_names() -> Iterable[str]:
    from flowshift.solver import BACKENDS

    return BACKENDS


# These are objects, not closures, so that the JSON Schema can read their limits.
@dataclass(frozen=True)
class Choice:
    what: str
    choices: Callable[[], Iterable[str]]

    def __call__(self, word: str) -> str:
        return choose(word, self.choices(), self.what)


@dataclass(frozen=True)
class Duration:
    least_ns: int
    most_ns: int

    def __call__(self, value: object) -> int:
        if not isinstance(value, str):
            raise ValueError("expected a duration such as 100ms")
        ns = parse_duration(value)
        if not self.least_ns <= ns <= self.most_ns:
            bounds = f"{format_duration(self.least_ns)} and {format_duration(self.most_ns)}"
            raise ValueError(f"must be between {bounds}, not {value}")
        return ns


@dataclass(frozen=True)
class DurationOrAuto:
    duration: Duration

    def __call__(self, value: object) -> int | None:
        if value is None or (isinstance(value, str) and value.casefold() == "auto"):
            return None
        return self.duration(value)


@dataclass(frozen=True)
class OneOrMore:
    parse: Callable[[object], object]

    def __call__(self, value: object) -> tuple[object, ...]:
        items = value if isinstance(value, list | tuple) else [] if value is None else [value]
        if len(items) > MOST_ADDRESSES:
            raise ValueError(f"takes at most {MOST_ADDRESSES} addresses, not {len(items)}")
        parsed = tuple(map(self.parse, items))
        if repeated := [each for each in parsed if parsed.count(each) > 1]:
            raise ValueError(f"{repeated[0]} is listed twice")
        return parsed


def one_of(what: str, choices: Callable[[], Iterable[str]]) -> AfterValidator:
    return AfterValidator(Choice(what, choices))


def duration(least_ns: int, most_ns: int) -> BeforeValidator:
    return BeforeValidator(Duration(least_ns, most_ns))


def duration_or_auto(least_ns: int, most_ns: int) -> BeforeValidator:
    return BeforeValidator(DurationOrAuto(Duration(least_ns, most_ns)))


def packet_rate(value: object) -> float:
    with suppress(ValueError):
        rate = parse_rate(value) if isinstance(value, str) else None
        if rate and rate.kind == "pps" and 1 <= rate.value <= 1e10:
            return rate.value
    raise ValueError(f"expected a rate from 1pps to 10Gpps, such as 10Mpps, not {value!r}")


def percentile(value: object) -> object:
    """Takes `p99`, `99%` and `99th` for 99."""
    if isinstance(value, str) and (match := re.fullmatch(r"\s*[pP]?([\d.]+)\s*(%|th)?\s*", value)):
        return match[1]
    return value


def not_a_fraction(percent: float) -> float:
    if percent < 1:
        raise ValueError(f"is in percent; did you mean {percent * 100:g}, and not {percent:g}?")
    return percent


def share(value: object) -> object:
    """Takes `80%` for 0.8."""
    return parse_share(value) if isinstance(value, str) and "%" in value else value


def arena_size(value: object) -> int:
    if not isinstance(value, str):
        raise ValueError("expected a size such as 128MiB")
    size = parse_size(value)
    if not 16 * MIB <= size <= 64 * GIB:
        raise ValueError(f"must be between 16MiB and 64GiB, not {value}")
    if size % (2 * MIB):
        raise ValueError(f"must be a whole number of 2MiB pages, not {value}")
    return size


def supported_version(version: int) -> int:
    if version != VERSION:
        raise ValueError(f"unsupported version {version}; this release reads version {VERSION}")
    return version


def power_of_two(number: int) -> int:
    if number.bit_count() != 1:
        above = 1 << number.bit_length()
        raise ValueError(f"must be a power of two, such as {above // 2} or {above}, not {number}")
    return number


def checked_name(name: str) -> str:
    # The slash is reserved, since counters are keyed "chain/function".
    if not re.fullmatch(r"[^/\x00-\x1f]{1,64}", name):
        raise ValueError(f"a name is one line of 1 to 64 characters without '/', not {name!r}")
    return name


def namespace_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,63}", name, re.ASCII):
        raise ValueError(f"expected up to 64 letters, digits, '.', '-' and '_', not {name!r}")
    return name


def one_line(text: str) -> str:
    if not text.isprintable():
        raise ValueError(f"must not contain control characters, as {text!r} does")
    return text


def checked_address(address: str) -> str:
    if not is_unix(address) and not host_and_port(address):
        raise ValueError(f"expected HOST:PORT or unix:PATH, not '{address}'")
    return address


def some_chains(chains: Sized) -> Sized:
    if not chains:
        raise ValueError("needs at least one chain")
    return chains


def pair(ports: tuple[str, ...]) -> tuple[str, ...]:
    if len(ports) != 2:
        raise ValueError("expected two ports, such as [inside, outside]")
    return ports


def _ip(value: object, length: str, example: str) -> IpInterface:
    if not isinstance(value, str):
        raise ValueError(f"expected {example}")
    with suppress(ValueError):
        if re.fullmatch(rf"[0-9a-fA-F.:]+{length}", value):
            return ip_interface(value)
    raise ValueError(f"expected {example}, not {value!r}")


def _one_host(address: IpAddress) -> IpAddress:
    first = address.packed[0]
    if first in (0, 0xFF) or (address.version == 4 and (first == 127 or first >= 224)):
        raise ValueError(f"{address} is not an address that a host can have")
    return address


def parse_host(value: object) -> IpAddress:
    return _one_host(_ip(value, "", "an address such as 10.0.0.254").ip)


def parse_interface(value: object) -> IpInterface:
    own = _ip(value, "/[0-9]+", "an address with its prefix length, such as 10.0.0.1/24")
    _one_host(own.ip)
    subnet = own.network
    ends = (subnet.network_address, subnet.broadcast_address)
    if own.version == 4 and subnet.num_addresses > 2 and own.ip in ends:
        raise ValueError(f"{own.ip} names all of {subnet}; choose one host, such as {subnet[1]}")
    return own


def parse_prefix(value: object) -> IpNetwork:
    written = _ip(value, "(/[0-9]+)?", "a prefix such as 10.0.0.0/8")
    if written.ip != written.network.network_address:
        raise ValueError(f"'{value}' has host bits set; did you mean {written.network}?")
    return written.network


def parse_ipv4_prefix(value: object) -> IPv4Network:
    if not isinstance(prefix := parse_prefix(value), IPv4Network):
        raise ValueError(f"ARP is only for IPv4, not {value!r}; route that prefix to the port")
    return prefix


Hosts = Annotated[tuple[IpAddress, ...], PlainValidator(OneOrMore(parse_host))]
Interfaces = Annotated[tuple[IpInterface, ...], PlainValidator(OneOrMore(parse_interface))]
Prefix = Annotated[IpNetwork, PlainValidator(parse_prefix)]
Ipv4Prefix = Annotated[IPv4Network, PlainValidator(parse_ipv4_prefix)]
Name = Annotated[str, AfterValidator(checked_name)]
FileName = Annotated[str, Field(min_length=1), AfterValidator(one_line)]
Cores = Annotated[int, Field(ge=1, le=MAX_CORES)]
Percentile = Annotated[
    float, Field(gt=0, lt=100), BeforeValidator(percentile), AfterValidator(not_a_fraction)
]
Share = Annotated[float, Field(gt=0, le=1), BeforeValidator(share)]
Period = Annotated[int, duration(MILLISECOND, HOUR)]
