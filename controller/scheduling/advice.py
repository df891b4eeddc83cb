"""Which design suits a user's chains."""

import math
from collections.abc import Mapping
from itertools import takewhile
from typing import NamedTuple

from flowshift.controller.scheduling.curves import Reading
from flowshift.controller.scheduling.sweep import OVERLOAD

DEFAULT = "dFCFS"
# Without an SLO, the tail may grow to this many times the best of the whole sweep.
_SLOWDOWN = 10
# The default design works with every host and feature, so another must beat it by this much.
_WORTH_A_CHANGE = 1.1
_SATURATED = 0.98

Designs = Mapping[str, Mapping[int, Reading]]


class Advice(NamedTuple):
    design: str
    #: The highest load, in percent, up to which its tail stays within the bound.
    load: int
    tail_ns: float


def usual_bound_ns(designs: Designs) -> float:
    return _SLOWDOWN * min(each.tail_ns for curve in designs.values() for each in curve.values())


def advise(designs: Designs, bound_ns: float) -> Advice | None:
    """The design that carries most within the bound, and of those the one with the best tail."""
    options = filter(None, (_reach(name, curve, bound_ns) for name, curve in designs.items()))
    return min(options, key=_rank, default=None)


def _reach(design: str, curve: Mapping[int, Reading], bound_ns: float) -> Advice | None:
    # At a design's peak the tail only shows how long the run was.
    loads = sorted(load for load in curve if curve[load].mpps < _SATURATED * curve[OVERLOAD].mpps)
    held = list(takewhile(lambda load: curve[load].tail_ns <= bound_ns < math.inf, loads))
    return Advice(design, held[-1], curve[held[-1]].tail_ns) if held else None


def _rank(advice: Advice) -> tuple[int, float]:
    return -advice.load, advice.tail_ns / (_WORTH_A_CHANGE if advice.design == DEFAULT else 1)
