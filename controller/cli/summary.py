"""A report in a dozen lines."""

import json
from collections.abc import Iterator
from pathlib import Path

from flowshift.controller.drops import lost_in
from flowshift.controller.files import write_atomically
from flowshift.controller.messages import (
    counted,
    describe_reflex,
    describe_scheduling,
    describe_smartnic,
    listed,
    print_fields,
)
from flowshift.controller.page import Page
from flowshift.controller.report import Report
from flowshift.controller.run import Outcome
from flowshift.controller.units import MICROSECOND, format_duration

_VERDICTS = {True: "; SLO met", False: "; SLO missed", None: ""}


def conclude(
    outcome: Outcome, report_file: Path | None, verb: str = "Replayed", page: Page | None = None
) -> None:
    """A run that failed is reported like any other, and then its error is raised."""
    if report_file:
        write_atomically(report_file, json.dumps(outcome.report, indent=2) + "\n")
    try:
        # Before printing, which fails if the reader of a pipe has left.
        if page:
            page.write(outcome)
    finally:
        print_summary(outcome.report, verb=verb)
    if outcome.error:
        raise outcome.error


def print_summary(report: Report, verb: str = "Replayed") -> None:
    ending = verb if report["complete"] else "Stopped early, after"
    packets = counted(report["packets"]["in"], "packet")
    print(
        f"{ending} {packets} in {report['duration_s']:.2f} s "
        f"(policy {report['policy']}, {report['mode']})"
    )
    print_fields((f"  {label}", value) for label, value in _fields(report))


def _fields(report: Report) -> Iterator[tuple[str, str]]:
    packets, cores, throughput = report["packets"], report["cores"], report["throughput"]
    drops = {reason: count for reason, count in packets["dropped"].items() if count}
    outcomes = {
        "out": packets["out"],
        "dropped": sum(drops.values()),
        "reordered": report["reordered"],
        "offloaded": report["offloaded_packets"],
    }
    if report["input_reordered"]:
        outcomes["arrived out of order"] = report["input_reordered"]
    yield "packets", listed(outcomes)
    if drops:
        yield "drops", listed(drops)
    if packets["local"]:
        yield "to the router", listed(packets["local"])
    yield "flows", f"{report['flows']:,}"
    yield (
        "throughput",
        f"{throughput['mpps']:.3g} Mpps, {throughput['gbps']:.3g} Gbps, "
        f"{format_duration(report['cpu_ns_per_packet'])} of CPU per packet",
    )
    yield (
        "cores",
        f"{cores['mean']:.2f} on average, {cores['max']} at most; "
        f"{cores['added']:,} added, {cores['removed']:,} removed",
    )
    if report["reflex"]:
        yield "reflex", describe_reflex(report["reflex"])
    yield "moves", listed(report["moves"])
    if (steering := report["steering"])["reta_writes"]:
        line = "{reta_writes:,} RETA writes, {reta_failures:,} failed, {strays:,} stray packets"
        yield "steering", line.format_map(steering)
    if report["smartnic"]:
        yield "NIC", describe_smartnic(report["smartnic"])
    if report["scheduling"]:
        yield "scheduling", describe_scheduling(report["scheduling"])
    if solves := report["solver"]["solves"]:
        yield "solver", f"{counted(solves, 'solve')}, p99 {report['solver']['p99_ms']:.1f}ms"
    for name, traffic in report["classes"].items():
        if traffic["packets"] or lost_in(traffic["dropped"]):
            yield name, _latency(traffic)
    for name, counters in report["functions"].items():
        if counters:
            yield name, listed(counters)


def _latency(traffic: Report) -> str:
    statistics = ", ".join(
        f"{name} {format_duration(traffic['latency_us'][name] * MICROSECOND)}"
        for name in ("mean", "p50", "p99", "max")
    )
    verdict = _VERDICTS[traffic["slo_met"]]
    lost = lost_in(traffic["dropped"])
    packets = counted(traffic["packets"], "packet") + (f", {lost:,} more lost" if lost else "")
    return f"{packets}; latency {statistics}{verdict}"
