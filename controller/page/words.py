"""Quantities as the page writes them."""

from flowshift.controller.policies.base import Slo
from flowshift.controller.units import (
    HOUR,
    MICROSECOND,
    MILLISECOND,
    MINUTE,
    SECOND,
    with_si_prefix,
)

_TIME_UNITS = {"h": HOUR, "min": MINUTE, "s": SECOND, "ms": MILLISECOND, "µs": MICROSECOND, "ns": 1}


def time_unit(ns: float) -> tuple[str, int]:
    """The name and size of the unit that suits `ns`. 90 s reads better than 1.5 min."""
    for name, size in _TIME_UNITS.items():
        if ns >= (3 * size if size > SECOND else size):
            return name, size
    return "ns", 1


def duration(ns: float) -> str:
    name, size = time_unit(ns)
    return f"{_rounded(ns / size)} {name}"


def moment(ns: int) -> str:
    """A time in the run, to the millisecond however late it is."""
    return f"{ns / SECOND:,.3f} s"


def rate(per_second: float, unit: str = "pps") -> str:
    number, prefix = with_si_prefix(per_second)
    return f"{_rounded(number)} {prefix}{unit}"


def share(part: int, whole: int) -> str:
    """Never rounds some to none, or most to all."""
    percent = 100 * part / whole if whole else 0
    if 0 < percent < 0.01:
        return "under 0.01%"
    return "over 99.9%" if 99.9 < percent < 100 else f"{_rounded(percent)}%"


def statistic(percentile: float | None) -> str:
    return f"p{percentile:g}" if percentile else "mean"


def objective(slo: Slo | None) -> str:
    return f"{statistic(slo.percentile)} ≤ {duration(slo.latency_ns)}" if slo else "none"


def _rounded(number: float) -> str:
    """To three figures, without an exponent."""
    return f"{float(f'{number:.3g}'):,g}"
