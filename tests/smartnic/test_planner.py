"""The controller's choice of flows for the NIC."""

from flowshift.controller.policies.smartnic import plan_nic
from flowshift.v1.config_pb2 import SmartNic
from flowshift.v1.plan_pb2 import NIC_PLACE_OUTSIDE as OUTSIDE
from flowshift.v1.plan_pb2 import NIC_PLACE_RUN as RUN
from flowshift.v1.plan_pb2 import NIC_PLACE_TAGGED as TAGGED
from flowshift.v1.telemetry_pb2 import NicFlow, NicLoad


def flow(place, pps, error=0, priority=False):
    """Its rate is its name."""
    return NicFlow(id=pps, place=place, pps=pps, error_pps=error, priority=priority)


def changes(*flows, mode="SOFTWARE", free=0, leaving=0, allowed=100):
    load = NicLoad(
        settings=SmartNic(mode=f"MODE_{mode}", rate_pps=1000),
        free_slots=free,
        leaving=leaving,
        changes_allowed=allowed,
        run_pps=sum(each.pps for each in flows if each.place == RUN),
        flows=flows,
    )
    return {change.flow: change.place for change in plan_nic(load).changes}


def test_free_slots_go_to_the_heaviest_within_the_update_rate():
    flows = [flow(OUTSIDE, pps) for pps in (10, 30, 20)]
    assert changes(*flows, free=2) == {30: TAGGED, 20: TAGGED}
    assert changes(*flows, free=3, allowed=1) == {30: TAGGED}


def test_one_sample_earns_no_slot():
    assert changes(flow(OUTSIDE, 100, error=100), free=1) == {}


def test_a_resident_yields_only_to_a_flow_that_is_surely_much_heavier():
    residents = flow(TAGGED, 100), flow(TAGGED, 110)
    assert changes(*residents, flow(OUTSIDE, 140)) == {}
    assert changes(*residents, flow(OUTSIDE, 200, error=60)) == {}
    assert changes(*residents, flow(OUTSIDE, 200, error=40)) == {100: OUTSIDE}


def test_a_flow_displaces_no_second_resident_while_the_first_is_leaving():
    assert changes(flow(TAGGED, 100), flow(OUTSIDE, 900), leaving=1) == {}


def test_the_mode_says_which_flows_the_nic_runs():
    flows = flow(OUTSIDE, 10, priority=True), flow(OUTSIDE, 20)
    assert changes(*flows, free=2) == {10: TAGGED, 20: TAGGED}
    assert changes(*flows, free=2, mode="HYBRID") == {10: RUN, 20: TAGGED}
    assert changes(*flows, free=2, mode="HARDWARE") == {10: RUN, 20: RUN}


def test_in_hybrid_mode_priority_comes_before_weight():
    flows = flow(TAGGED, 500), flow(OUTSIDE, 1, error=1, priority=True)
    assert changes(*flows, mode="HYBRID") == {500: OUTSIDE}
    assert changes(*flows, mode="HARDWARE") == {500: RUN}


def test_the_nic_gets_no_more_than_it_can_run():
    assert changes(flow(RUN, 500), flow(TAGGED, 400), flow(TAGGED, 250), mode="HARDWARE") == {
        250: RUN
    }
    assert changes(flow(RUN, 500), flow(RUN, 350), mode="HARDWARE") == {}
    assert changes(flow(RUN, 600), flow(RUN, 350), mode="HARDWARE") == {600: TAGGED}
