"""Profiles and estimates, as people read them."""

import math
from collections.abc import Sequence

from flowshift.controller.messages import counted, print_fields
from flowshift.controller.sizing.estimate import Estimate
from flowshift.controller.sizing.profile import BASE_SIZE, Profile, TraceMeasurement
from flowshift.controller.sizing.wire import Wire
from flowshift.controller.sizing.workload import Workload
from flowshift.controller.units import MICROSECOND, format_duration, with_si_prefix

_TABLE_SIZES = (BASE_SIZE, 512, 1500)


def print_profile(profile: Profile) -> None:
    traces, curve = profile.traces, profile.generated
    print_fields([("Chains", ", ".join(profile.chains)), *_describe(traces)])
    if not curve.points:
        return
    print("\nCPU time per packet on one core, for generated traffic and scaled to match the traces")
    rows = [["flows", f"generated, {BASE_SIZE} B", *(f"{size} B" for size in _TABLE_SIZES)]]
    for point in curve.points:
        scaled = (profile.service_ns(point.flows, size) for size in _TABLE_SIZES)
        rows.append([f"{point.flows:,}", *map(format_duration, [point.service_ns, *scaled])])
    _print_table(rows)
    print(f"Scale {profile.scale:.2f}; each byte adds {profile.scale * curve.ns_per_byte:.3f}ns.")


def print_estimate(answer: Estimate, workload: Workload, source: str, pps: float | None) -> None:
    caps = answer.caps
    fields = [
        ("Cost from", source),
        *_describe(workload),
        ("Core filled to", f"{caps.working:.0%}, and {caps.priority:.0%} with priority traffic"),
    ]
    if pps is not None:
        rates = f"{_rate(pps, 'pps')}, {_rate(pps * 8 * workload.size, 'bps')}"
        fields.append(("Load", f"{rates}: {answer.load:,.2f} cores of work"))
    print_fields(fields)

    if allocation := answer.allocation:
        roles = f"{allocation.working} working, {allocation.offloading} offloading"
        print(f"\nEstimate: {counted(allocation.cores, 'core')} ({roles})")
    if answer.rates:
        print("\nEstimate of the highest rate that meets the SLOs")
        rows = [["cores", "packets", "bits"]]
        for cores, rate in enumerate(answer.rates, 1):
            bits = rate * 8 * workload.size
            rows.append([str(cores), _rate(_floor(rate), "pps"), _rate(_floor(bits), "bps")])
        _print_table(rows)
    if answer.ceiling:
        print(f"More cores would not help. Just above that rate, {answer.ceiling}.")


def print_wire(wire: Wire) -> None:
    bus = f"{_rate(wire.pcie_demand_bps, 'bps')} each way"
    if wire.pcie_bps is not None:
        verdict = "within" if wire.pcie_fits else "more than"
        bus += f", {verdict} the slot's {_rate(wire.pcie_bps, 'bps')}"
    ports = f"{counted(wire.ports, 'port')} of {_rate(wire.link_bps, 'bps')}"
    print(f"\nAt line rate: {ports}, frames of {wire.frame:,.0f} B")
    print_fields(
        [
            ("Packets", f"{wire.pps:,} a second on each port"),
            (f"Burst of {wire.burst}", f"arrives in {wire.burst_ns / MICROSECOND:,.4f}us"),
            ("PCIe", bus),
            ("Buffers", f"{wire.buffers:,} for PCI ports"),
        ]
    )


def _describe(traffic: TraceMeasurement | Workload) -> list[tuple[str, str]]:
    cost = f"{format_duration(traffic.service_ns)} a packet, cv^2 {traffic.service_cv2:.2f}"
    return [
        ("Service time", cost),
        ("Traffic", f"{counted(traffic.flows, 'flow')}, packets of {traffic.size:,.0f} B"),
        ("Priority share", f"{traffic.priority_share:.1%}"),
        ("Heaviest flow", f"{traffic.heaviest_flow:.2%}"),
    ]


def _print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True)))


def _floor(value: float) -> float:
    """To three digits. Rounding up would print a rate that needs another core."""
    step = 10.0 ** (math.floor(math.log10(value)) - 2)
    return math.floor(value / step) * step


def _rate(value: float, unit: str) -> str:
    number, prefix = with_si_prefix(value)
    return f"{number:.4g}{prefix}{unit}"
