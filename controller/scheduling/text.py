"""The comparison's tables and conclusions, as people read them."""

import math
from collections.abc import Iterator

from flowshift.controller.config import Config
from flowshift.controller.lab.results import Results
from flowshift.controller.messages import in_columns
from flowshift.controller.scheduling.advice import advise, usual_bound_ns
from flowshift.controller.scheduling.curves import Curves
from flowshift.controller.scheduling.findings import findings_in, format_tail
from flowshift.controller.scheduling.sweep import OVERLOAD, OWN_CHAINS
from flowshift.controller.units import format_duration

_LEFT_OUT = "Not compared: memory-bound work and CPU placement, which the simulator does not model."


def conclusions(results: Results, own: Config | None) -> Iterator[str]:
    """`own` is the user's configuration, if its chains were swept."""
    curves = Curves.of(results)
    for sweep in results.campaign.design.sweeps:
        yield f"p99.9 latency ({results.campaign.mode}). {sweep.label}"
        yield from _table(curves, sweep.name)
        yield ""
    yield from _advice(results, curves, own) if own else _findings(curves)
    yield _LEFT_OUT


def _table(curves: Curves, workload: str) -> list[str]:
    designs = curves.readings[workload]
    loads = [load for load in next(iter(designs.values())) if load < OVERLOAD]
    rows = [["", *(f"{load}%" for load in loads), "peak Mpps"]]
    for design, curve in designs.items():
        tails = (format_tail(curve[load].tail_ns) for load in loads)
        rows.append([f"  {design}", *tails, f"{curves.peak_mpps(workload, design):.3g}"])
    return in_columns(rows)


def _findings(curves: Curves) -> Iterator[str]:
    for number, finding in enumerate(findings_in(curves), 1):
        yield f"{number}. {finding.text}: {finding.verdict}"
        for claim in finding.claims:
            yield f"   {'Yes' if claim.holds else 'No'}: {claim.text}"
            yield from (f"     {'+' if holds else '-'} {text}" for holds, text in claim.cases)
            if not claim.holds:
                yield f"     Likely cause: {claim.otherwise}"


def _advice(results: Results, curves: Curves, own: Config) -> Iterator[str]:
    designs = curves.readings[OWN_CHAINS]
    slos = [each.regular.slo.latency_ns for each in own.all_classes if each.regular.slo]
    bound_ns = min(slos) if slos else usual_bound_ns(designs)
    if bound_ns == math.inf:
        yield "No advice: the chains forwarded none of this traffic; give yours with --trace."
        return
    origin = "the tightest regular SLO" if slos else "ten times the best, for want of an SLO"
    bound = f"{format_duration(bound_ns)} ({origin})"
    advice = advise(designs, bound_ns)
    if advice is None:
        yield f"No design keeps p99.9 within {bound} at any of these loads."
        return
    yield (
        f"{advice.design} suits these chains: up to {advice.load}% load it keeps p99.9 within "
        f"{bound}, with {format_tail(advice.tail_ns)} there."
    )
    keys = (results.campaign.design.definition.series[advice.design] or {}).get("config", {})
    for section, values in keys.items():
        yield f"  {section}: {{{', '.join(f'{key}: {value}' for key, value in values.items())}}}"
    if not keys:
        yield "  It is the default, and needs no keys."
