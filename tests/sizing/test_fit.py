"""The meter and the fit, on numbers made up here. Nothing is timed."""

import math

import pytest

from flowshift.controller.config import Config
from flowshift.controller.errors import FlowshiftError
from flowshift.controller.sizing.bench import Bench
from flowshift.controller.sizing.fit import fit_curve
from flowshift.controller.sizing.meter import Meter, Reading
from flowshift.controller.sizing.profile import Profile, TraceMeasurement
from flowshift.controller.sizing.workload import Given, from_measurement
from flowshift.controller.units import MOST_LOOPS
from flowshift.v1.telemetry_pb2 import Telemetry

PLENTY = 4_000_000


def cost(flows, size):
    return 50 + 20 * math.log10(flows) + 0.25 * (size - 64)


def fit(model=cost, max_flows=PLENTY, dropped=lambda _flows: {}):
    asked, notes = [], []

    def measure(flows, size):
        asked.append(flows)
        return Reading(model(flows, size), 0, flows, size, 0, 0, False, dropped(flows), {}, True)

    return fit_curve(measure, max_flows, notes.append), max(asked), "\n".join(notes)


def anchored(curve, service_ns):
    anchor = TraceMeasurement(
        service_ns=service_ns,
        service_cv2=0,
        flows=30_000,
        size=700,
        priority_share=0,
        heaviest_flow=0,
        heaviest_is_priority=False,
    )
    return Profile(chains={}, traces=anchor, generated=curve)


@pytest.mark.parametrize(("flows", "size"), [(1000, 64), (4321, 900), (10**6, 9000)])
def test_the_fit_recovers_a_known_model_scaled_through_the_traces(flows, size):
    curve, _, notes = fit()
    profile = anchored(curve, 1.5 * cost(30_000, 700))
    assert profile.service_ns(flows, size) == pytest.approx(1.5 * cost(flows, size))
    assert not notes


def test_the_curve_is_level_beyond_its_ends():
    curve, _, _ = fit()
    assert curve.at(1, 54) == pytest.approx(cost(1000, 64))
    assert curve.at(10**8, 64) == pytest.approx(cost(10**6, 64))


def test_longer_packets_never_cost_less():
    assert fit(lambda _, size: 100 - size / 1000)[0].ns_per_byte == 0


@pytest.mark.parametrize("max_flows", [500, 50_000])
def test_it_stays_within_max_flows(max_flows):
    _, most, notes = fit(max_flows=max_flows)
    assert most == max_flows
    assert "worker.max_flows" in notes


def test_slow_points_are_skipped():
    _, most, notes = fit(lambda *_: 100_000)
    assert most == 10_000
    assert "skipped 100,000 flows and more: opening them would take 10s" in notes


def test_points_whose_packets_are_dropped_are_left_out():
    curve, _, notes = fit(dropped=lambda flows: {"nat_ports_exhausted": 0.4 * (flows > 10_000)})
    assert [point.flows for point in curve.points] == [1000, 10_000]
    assert "40% were dropped (nat_ports_exhausted)" in notes


def test_without_generated_traffic_the_traces_stand_alone():
    curve, _, notes = fit(dropped=lambda _: {"firewall_denied": 1})
    assert anchored(curve, 123).service_ns(5, 1500) == 123
    assert "not to depend on flows or size" in notes


def test_a_brief_measurement_of_dropped_packets_is_refused(monkeypatch):
    denied = Reading(20, 0, 1000, 0, 0, 0, False, {"firewall_denied": 1}, {}, warm=True)
    monkeypatch.setattr(Bench, "measure_generated", lambda *_: denied)
    config = Config.model_validate({"chains": [{"name": "edge", "functions": []}]})
    with pytest.raises(FlowshiftError, match=r"100% were dropped \(firewall_denied\)"):
        from_measurement(config, Given(), print)


@pytest.mark.parametrize("warm_up_packets", [1000, None])
def test_the_meter_leaves_out_the_opening_of_flows(warm_up_packets):
    meter = Meter(window_ns=20, warm_up_packets=warm_up_packets)
    ticks = [
        (1000, 900_000),
        (2000, 1_200_000),
        *((n, 1_000_000 + 100 * n) for n in (4000, 5000, 6000)),
    ]
    for number, (packets, busy_ns) in enumerate(ticks):
        assert not meter.has_enough()
        meter.ticked(
            Telemetry(
                state=Telemetry.STATE_RUNNING,
                time_ns=10 * number,
                progress=packets / 999 / MOST_LOOPS,
                totals={"packets_out": packets, "bytes_out": 80 * packets, "busy_ns": busy_ns},
                shards=[{"cycles": 100, "priority_cycles": 25, "flows": 7}],
                heavy_flows=[{"id": 1, "cycles": 40}, {"id": 2, "cycles": 20, "priority": True}],
            )
        )
    assert meter.has_enough()
    assert meter.reading() == Reading(100, 1, 7, 80, 0.25, 0.4, False, {}, {}, warm=True)
