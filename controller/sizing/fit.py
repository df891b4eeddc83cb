"""Chooses what to measure, and fits a profile to the results."""

from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import linear_regression

from flowshift.controller.config import Config
from flowshift.controller.errors import InputError
from flowshift.controller.sizing.bench import MOST_DROPPED, MOST_FLOWS, Bench, mean_size
from flowshift.controller.sizing.meter import WARM_UP_NS, Reading
from flowshift.controller.sizing.profile import (
    BASE_SIZE,
    Curve,
    Point,
    Profile,
    TraceMeasurement,
    fingerprints,
)
from flowshift.controller.units import format_duration

FLOW_COUNTS = (1_000, 10_000, 100_000, MOST_FLOWS)
SIZES = (512, 1500)
# Beyond this factor, the traces and the generated packets hardly do the same work.
_LARGEST_SCALE = 3
_FEW_DROPS = 0.01

Measure = Callable[[int, int], Reading | None]
Note = Callable[[str], None]


def profile_chains(config: Config, traces: Sequence[Path]) -> Profile:
    notes: list[str] = []
    bench = Bench(config, notes.append)
    # The traces go first, so that a bad one is refused at once.
    measured = _trace_measurement(bench.measure_traces(traces), traces, notes.append)
    curve = fit_curve(bench.measure_generated, config.worker.max_flows, notes.append)
    profile = Profile(chains=fingerprints(config.chains), traces=measured, generated=curve)
    if curve.points and not 1 / _LARGEST_SCALE <= profile.scale <= _LARGEST_SCALE:
        notes.append(
            f"the traces cost {profile.scale:.2g} times what generated traffic does, "
            "so trust the profile only near their flow count and size"
        )
    return profile.model_copy(update={"notes": tuple(dict.fromkeys(notes))})


def fit_curve(measure: Measure, max_flows: int, note: Note) -> Curve:
    """`measure` takes a flow count and a packet size."""
    points = _points(measure, max_flows, note)
    if not points:
        note("without generated traffic, the cost is taken not to depend on flows or size")
        return Curve(points=(), ns_per_byte=0)

    fewest = points[0]
    costs = {BASE_SIZE: fewest.service_ns}
    for size in SIZES:
        result = _cost(measure(fewest.flows, size), fewest.flows)
        if isinstance(result, str):
            note(f"skipped packets of {size:,} B: {result}")
        else:
            costs[size] = result
    slope = linear_regression(list(costs), list(costs.values())).slope if len(costs) > 1 else 0
    # Longer packets are never cheaper; that is noise.
    return Curve(points=tuple(points), ns_per_byte=max(slope, 0))


def _points(measure: Measure, max_flows: int, note: Note) -> list[Point]:
    points: list[Point] = []
    for flows in sorted({min(count, max_flows) for count in FLOW_COUNTS}):
        result: float | str
        if points and (opening_ns := flows * points[-1].service_ns) > WARM_UP_NS:
            result = f"opening them would take {format_duration(opening_ns)}"
        else:
            result = _cost(measure(flows, BASE_SIZE), flows)
        if isinstance(result, str):
            note(f"skipped {flows:,} flows and more: {result}")
            return points
        points.append(Point(flows=flows, service_ns=result))
    if max_flows < MOST_FLOWS:
        note(f"the curve ends at worker.max_flows, which is {max_flows:,}")
    return points


def _cost(reading: Reading | None, flows: int) -> float | str:
    """The reading's cost, or why it does not show what these flows cost."""
    if reading is None or not reading.warm:
        return f"they did not open within {format_duration(WARM_UP_NS)}"
    if reading.dropped_share > MOST_DROPPED:
        return f"of the generated packets, {reading.describe_drops()}"
    if reading.flows < flows / 2:
        return f"only {reading.flows:,} flows stayed open"
    return reading.service_ns


def _trace_measurement(reading: Reading, traces: Sequence[Path], note: Note) -> TraceMeasurement:
    if not reading.flows and not reading.chains:
        cause = reading.describe_drops() if reading.dropped else "they are not IP"
        raise InputError(f"{', '.join(map(str, traces))}: no packet passed a chain; {cause}")
    if not reading.warm:
        note("only the start of the traces was measured, while flows were still opening")
    size = reading.size
    if reading.dropped_share > _FEW_DROPS:
        note(f"of the traces' packets, {reading.describe_drops()}; the mean cost includes them")
        size = mean_size(traces)
    return TraceMeasurement(
        service_ns=reading.service_ns,
        service_cv2=reading.service_cv2,
        flows=max(reading.flows, 1),
        size=size,
        priority_share=reading.priority_share,
        heaviest_flow=reading.heaviest_flow,
        heaviest_is_priority=reading.heaviest_is_priority,
    )
