"""Numbers, durations, sizes and rates as people write them.

Letter case matters only where it tells bytes from bits. workers/nf/argument.cc reads the
functions' arguments by the same rules.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

MICROSECOND = 10**3
MILLISECOND = 10**6
SECOND = 10**9
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
KIB = 2**10
MIB = 2**20
GIB = 2**30
#: The most times that a replay plays its traces, which is as good as for ever.
MOST_LOOPS = 2**32 - 1

_DURATIONS = {"ns": 1, "us": MICROSECOND, "ms": MILLISECOND, "s": SECOND, "min": MINUTE, "h": HOUR}
_PACKET_RATES = {"pps": 1, "kpps": 10**3, "Mpps": 10**6, "Gpps": 10**9}
_BIT_RATES = {"bps": 1, "kbps": 10**3, "Mbps": 10**6, "Gbps": 10**9, "Tbps": 10**12}
_SIZES = {"B": 1, "KiB": KIB, "MiB": MIB, "GiB": GIB}
_DECIMAL_SIZES = {"kB": 10**3, "MB": 10**6, "GB": 10**9}
_MULTIPLES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": KIB, "mi": MIB, "gi": GIB}
_SI_PREFIXES = {"T": 10**12, "G": 10**9, "M": 10**6, "k": 10**3}
_SPELLINGS = {"\N{GREEK SMALL LETTER MU}s": "us", "sec": "s", "m": "min"}
_QUANTITY = re.compile(
    r"(?P<number>(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?)\s*(?P<unit>[^\W\d]*(/[sS])?)"
)
_LONGEST_COUNT = 64
_LARGEST = 2**63 - 1


@dataclass(frozen=True)
class Rate:
    """A replay's pace: a multiple of the trace's own clock, or packets or bits per second."""

    kind: Literal["speed", "pps", "bps"]
    value: float


@dataclass(frozen=True)
class LoadStep:
    pps: int
    duration_ns: int
    #: For a ramp: the rate at its end.
    final_pps: int | None = None

    def argument(self) -> str:
        return f"{_ramp(self.pps, self.final_pps)}:{self.duration_ns}"


@dataclass(frozen=True)
class BitLoadStep:
    """Like `LoadStep`, by wire length."""

    bps: int
    duration_ns: int
    final_bps: int | None = None

    def argument(self) -> str:
        return f"{_ramp(self.bps, self.final_bps)}bps:{self.duration_ns}"


Load = Sequence[LoadStep | BitLoadStep]


def parse_count(text: str) -> int | None:
    """A whole number, from text such as `4096`, `4M`, `64Ki` or `1e6`. None for any other text."""
    written = text.strip()
    if re.fullmatch(r"[1-9]\d{0,2}\.000", written):
        one = written.removesuffix(".000")
        raise ValueError(f"'{written}' could be {one} or {one}000; write one of those")
    digits = written.removeprefix("+").replace("_", "")
    match = _QUANTITY.fullmatch(digits) if len(digits) <= _LONGEST_COUNT else None
    if not match or (multiple := _MULTIPLES.get(match["unit"].casefold())) is None:
        return None
    count = Fraction(match["number"]) * multiple
    return int(count) if count.denominator == 1 else None


def parse_duration(text: str) -> int:
    """Nanoseconds, from text such as `200us` or `1.5 s`."""
    return round(_measure(text, _DURATIONS | {"d": 24 * HOUR}, "a duration such as 100ms")[0])


def format_duration(ns: float) -> str:
    """`ns` in the largest unit that it fills."""
    unit = next((unit for unit, size in reversed(_DURATIONS.items()) if ns >= size), "ns")
    return f"{ns / _DURATIONS[unit]:.4g}{unit}"


def parse_size(text: str) -> int:
    """Bytes, from text such as `128MiB`."""
    size, _ = _measure(text, _SIZES | _DECIMAL_SIZES, "a size such as 128MiB")
    if size.denominator != 1:
        raise ValueError(f"'{text}' is not a whole number of bytes")
    return int(size)


def format_size(size: int) -> str:
    """Bytes, in the largest unit that they fill."""
    unit = next((unit for unit, one in reversed(_SIZES.items()) if size >= one), "B")
    return f"{size / _SIZES[unit]:.4g} {unit}"


def with_si_prefix(value: float) -> tuple[float, str]:
    """`(2.5, "M")` for 2,500,000."""
    prefix = next((prefix for prefix, size in _SI_PREFIXES.items() if value >= size), "")
    return value / _SI_PREFIXES.get(prefix, 1), prefix


def parse_rate(text: str) -> Rate | None:
    """A pace from text such as `10x`, `2Mpps` or `10Gbps`; None for `max`."""
    if text.strip().casefold() == "max":
        return None
    units = {"x": 1, **_PACKET_RATES, **_BIT_RATES}
    value, unit = _measure(text, units, "a rate such as max, 1x, 2Mpps or 10Gbps")
    if unit == "x":
        rate = Rate("speed", float(value))
    else:
        rate = Rate("pps" if unit in _PACKET_RATES else "bps", round(value))
    if rate.value == 0:
        raise ValueError(f"'{text}' is too slow to send anything")
    return rate


def parse_load(text: str) -> Load:
    """The steps of a profile such as `10kpps:3s,1Mpps..5Mpps:10s,2.5Gbps:5s`."""
    return [_parse_step(step) for step in text.split(",")]


def load_argument(steps: Load) -> str:
    """As the native programs take it."""
    return ",".join(step.argument() for step in steps)


def parse_share(text: str) -> float:
    """From 0 to 1, from text such as `0.1%` or `0.001`."""
    number = text.strip().removesuffix("%")
    match = _QUANTITY.fullmatch(number.casefold())
    if not match or match["unit"]:
        raise ValueError(f"expected a share such as 0.1%, not '{text}'")
    share = Fraction(match["number"]) / (100 if "%" in text else 1)
    if share > 1:
        raise ValueError(f"must be between 0% and 100%, not '{text}'")
    return float(share)


def _parse_step(text: str) -> LoadStep | BitLoadStep:
    rates, colon, duration = text.partition(":")
    if not colon:
        raise ValueError(f"expected RATE:DURATION such as 10kpps:3s, not '{text}'")
    ends = [
        _measure(rate, _PACKET_RATES | _BIT_RATES, "a rate such as 10kpps or 2.5Gbps")
        for rate in rates.split("..", 1)
    ]
    kinds = {LoadStep if unit in _PACKET_RATES else BitLoadStep for _, unit in ends}
    if len(kinds) > 1:
        raise ValueError(f"'{rates}' mixes packets and bits")
    first, *final = (round(value) for value, _ in ends)
    return kinds.pop()(first, parse_duration(duration), *final)


def _ramp(first: int, final: int | None) -> str:
    return str(first) if final is None else f"{first}..{final}"


def _measure(text: str, units: Mapping[str, int], expected: str) -> tuple[Fraction, str]:
    """The quantity in `text`, scaled to the base unit, and the unit that it was written in."""
    match = _QUANTITY.fullmatch(text.strip())
    if not match:
        raise ValueError(f"expected {expected}, not '{text}'")
    written, factor = _plain_unit(match["number"], match["unit"])
    unit = next((unit for unit in units if unit.casefold() == written), None)
    if unit is None:
        fault = "has an unknown unit" if written else "needs a unit"
        raise ValueError(f"'{text}' {fault}; use one of: {', '.join(units)}")
    value = Fraction(match["number"]) * factor * units[unit]
    if value > _LARGEST:
        raise ValueError(f"'{text}' is too large")
    return value, unit


def _plain_unit(number: str, unit: str) -> tuple[str, int]:
    """The unit as the tables spell it, in lower case, and how many of those it is."""
    if doubt := re.fullmatch(r"([kKmMgGtT]?)Bps", unit):
        amount = number + doubt[1]
        raise ValueError(
            f"'{number}{unit}' could be bits or bytes; write {amount}bit/s or {amount}B/s"
        )
    if re.fullmatch(r"[KMG]i?b", unit):
        raise ValueError(
            f"'{number}{unit}' could be bits or bytes; write {number}{unit[0]}iB for bytes"
        )
    plain = re.sub(r"(bits?(/s)?|b/s)$", "bps", unit.casefold())
    return _SPELLINGS.get(plain, plain), 8 if unit.endswith(("B/s", "B/S")) else 1
