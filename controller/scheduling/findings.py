"""Whether the data show what the thesis found."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from flowshift.controller.scheduling.curves import Curves
from flowshift.controller.scheduling.sweep import BUSY
from flowshift.controller.scheduling.workloads import BIMODAL, LONG, SHORT, Workload
from flowshift.controller.units import format_duration

# Figures this close count as equal: a histogram's buckets alone are 3% wide.
_MARGIN = 1.05
# A tail this many times cFCFS's counts as blocking.
_BLOCKED = 1.5
_INLINE = ("cFCFS", "Stealing", "dFCFS")


class Case(NamedTuple):
    holds: bool
    evidence: str


@dataclass(frozen=True)
class Claim:
    text: str
    cases: Sequence[Case]
    #: `all`, or `any` for a claim about some service time that is short enough.
    needs: Callable[[Iterable[bool]], bool]
    #: What it means if the claim fails.
    otherwise: str

    @property
    def holds(self) -> bool:
        return self.needs(case.holds for case in self.cases)


@dataclass(frozen=True)
class Finding:
    text: str
    claims: Sequence[Claim]

    @property
    def verdict(self) -> str:
        held = [claim.holds for claim in self.claims]
        return "appears" if all(held) else "appears in part" if any(held) else "does not appear"


def findings_in(curves: Curves) -> list[Finding]:
    def tails(
        workloads: Sequence[Workload], test: Callable[[float, float, float], bool]
    ) -> list[Case]:
        """`test` takes the tails of cFCFS, stealing and dFCFS."""
        cases = []
        for name in swept(workloads):
            values = [curves.tail_ns(name, design, BUSY) for design in _INLINE]
            shown = ", ".join(f"{d} {format_tail(v)}" for d, v in zip(_INLINE, values, strict=True))
            cases.append(Case(test(*values), f"{name}, p99.9 at {BUSY}% load: {shown}"))
        return cases

    def peaks(designs: Sequence[str], test: Callable[..., bool]) -> list[Case]:
        cases = []
        for name in swept(SHORT):
            values = [curves.peak_mpps(name, design) for design in designs]
            shown = ", ".join(f"{d} {v:.3g}" for d, v in zip(designs, values, strict=True))
            cases.append(Case(test(*values), f"{name}, peak Mpps: {shown}"))
        return cases

    def swept(workloads: Sequence[Workload]) -> Iterator[str]:
        return (each.name for each in workloads if each.name in curves.readings)

    best_tail = Claim(
        "its tail is the lowest, or within 5%",
        tails((*LONG, *BIMODAL), lambda c, s, d: c <= _MARGIN * min(s, d) and c < math.inf),
        all,
        "sharing the queue costs more here than it saves in waiting",
    )
    lock = Claim(
        "its peak falls below dFCFS's at a short service time",
        peaks(("cFCFS", "dFCFS"), lambda c, d: _MARGIN * c < d),
        any,
        "the shared queue is taken once for a whole batch, which costs too little to limit it",
    )
    scales = Claim(
        "its peak is the highest at short service times, or within 5%",
        peaks(_INLINE, lambda c, s, d: _MARGIN * d >= max(c, s)),
        all,
        "the hash loads its cores unevenly, which costs more than sharing does",
    )
    blocking = Claim(
        f"with bimodal service its tail is {_BLOCKED:g} times cFCFS's or more",
        tails(BIMODAL, lambda c, _, d: d >= _BLOCKED * c and c < math.inf),
        all,
        "packets wait behind long ones under cFCFS too, since a shard keeps its order",
    )
    between = Claim(
        "its tail lies between theirs, or within 5%",
        tails((*LONG, *BIMODAL), lambda c, s, d: c / _MARGIN <= s <= _MARGIN * d and s < math.inf),
        all,
        "it moves whole shards, as cFCFS does, so their costs decide the order",
    )
    dispatcher = Claim(
        "1+7 has a lower peak than 2+6 at a short service time, despite its extra worker",
        peaks(("1+7 dFCFS", "2+6 dFCFS"), lambda one, two: _MARGIN * one < two),
        any,
        "one dispatcher receives faster than seven workers serve; the thesis's stack costs 2us",
    )
    return [
        Finding("cFCFS has the best tail, until its lock limits throughput", [best_tail, lock]),
        Finding("dFCFS scales best, but suffers head-of-line blocking", [scales, blocking]),
        Finding("Work stealing lies between them", [between]),
        Finding("A lone dispatcher is the bottleneck at short service times", [dispatcher]),
    ]


def format_tail(ns: float) -> str:
    return format_duration(float(f"{ns:.3g}")) if ns < math.inf else "loss"
