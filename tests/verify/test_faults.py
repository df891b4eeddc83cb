"""Each kind of fault is caught under its own name, and harmless changes are not."""

import json
import random
from collections import Counter

import pytest
from scapy.layers.l2 import Dot1Q

from tests.support import traffic
from tests.verify.support import (
    FAULTS,
    OUTSIDE,
    SERVER,
    on_ethernet,
    udp,
    verify,
    verify_frames,
    write_frames,
    write_pair,
)

_IP_CHECKSUM, _UDP_CHECKSUM = 24, 40


def flipped(frame, at):
    damaged = bytearray(frame)
    damaged[at] ^= 1
    return bytes(damaged)


def flow_results(flowshift):
    lines = (flowshift.folder / "flows.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def test_each_fault_is_charged_to_its_flow_through_nat(flowshift):
    altered = {"lost": 1, "unexpected": 1}
    moved = on_ethernet([udp(2, OUTSIDE, port=7777, id=10)])
    cases = [
        (lambda a, b, c: [a, b, c], {}),
        (lambda a, b, c: [b, c], {"lost": 1}),
        (lambda a, b, c: [], {"lost": 3}),
        (lambda a, b, c: [c, a, b], {"reordered": 2}),
        (lambda a, b, c: [b, c, a], {"reordered": 1}),
        (lambda a, b, c: [a, b, c, a], {"duplicated": 1}),
        (lambda a, b, c: [a, flipped(b, -1), c], altered),
        (lambda a, b, c: [a, flipped(b, _IP_CHECKSUM), c], altered),
        (lambda a, b, c: [a, flipped(b, _UDP_CHECKSUM), c], altered),
        (lambda a, b, c: [a, b[:-1], c], altered),
        (lambda a, b, c: [a, b, *moved], {"remapped": 1}),
    ]
    sent, received = [], []
    for flow, (damage, _) in enumerate(cases):
        sent += on_ethernet(udp(n, port=5000 + flow, id=flow) for n in range(3))
        received += damage(*on_ethernet(udp(n, OUTSIDE, 6000 + flow, id=flow) for n in range(3)))

    totals = sum((Counter(faults) for _, faults in cases), Counter())
    result = verify_frames(flowshift, sent, received, "--flows", "flows.jsonl", **totals)
    flows = flow_results(flowshift)
    found = [{name: flow[name] for name in FAULTS if flow[name]} for flow in flows]
    assert found == [faults for _, faults in cases]
    assert flows[0]["flow"] == f"udp 10.0.0.1:5000 > {SERVER}:9"
    assert flows[0]["translated_to"] == f"udp {OUTSIDE}:6000 > {SERVER}:9"
    assert result["worst_flows"][0] == flows[2]


def test_flows_may_overtake_each_other(flowshift):
    sent = [packet.data for packet in traffic.assorted(1000)]
    ipv4_first = sorted(sent, key=lambda frame: frame[12:14])
    assert verify_frames(flowshift, sent, ipv4_first)["matched"] == 1000


def test_a_duplicate_does_not_hide_the_loss_of_an_equal_packet_in_another_flow(flowshift):
    sent = on_ethernet(udp(n, port=port) for port in (1, 2) for n in (0, port))
    a0, a1, _, b2 = on_ethernet(udp(n, OUTSIDE, port) for port in (1, 2) for n in (0, port))
    verify_frames(flowshift, sent, [a0, a0, a1, b2], lost=1, duplicated=1)


def test_loss_among_repeated_packets_is_not_taken_for_reordering(flowshift):
    rng = random.Random(1)
    sent = rng.choices(on_ethernet(map(udp, range(3))), k=5000)
    received = [frame for frame in sent if rng.random() > 0.1]
    verify_frames(flowshift, sent, received, lost=len(sent) - len(received))


def test_kept_timestamps_reveal_a_swap_of_equal_packets(flowshift):
    frames = on_ethernet([udp(0)]) * 3
    sent = write_frames(flowshift.folder / "in.pcap", frames, [1, 2, 3])
    received = write_frames(flowshift.folder / "out.pcap", frames, [1, 3, 2])
    assert verify(flowshift, sent, received, reordered=1)["timestamps_kept"]


def test_kept_timestamps_need_not_be_in_order(flowshift):
    frames = on_ethernet([udp(0)]) * 3
    sent = write_frames(flowshift.folder / "in.pcap", frames, [3, 1, 2])
    received = write_frames(flowshift.folder / "out.pcap", frames, [1, 3, 2])
    assert verify(flowshift, sent, received, reordered=1)["timestamps_kept"]


def test_timestamps_that_coincide_are_not_taken_for_kept(flowshift):
    frames = on_ethernet(map(udp, range(3)))
    sent = write_frames(flowshift.folder / "in.pcap", frames, [1, 2, 3])
    received = write_frames(flowshift.folder / "out.pcap", frames[:2], [2, 3])
    assert not verify(flowshift, sent, received, lost=1)["timestamps_kept"]


def test_delay_variation_and_gap_with_a_clock_that_is_behind(flowshift):
    a0, a1, a2, a3, a4 = on_ethernet(map(udp, range(5)))
    b0, b1, b2 = on_ethernet(udp(n, port=1) for n in range(3))
    frames = [a0, a1, b0, a2, b1, b2, a3, a4]
    delays = [-50, -40, -7, -20, -7, -7, -60, -30]
    times = range(1000, 9000, 1000)
    sent = write_frames(flowshift.folder / "in.pcap", frames, times)
    later = map(sum, zip(times, delays, strict=True))
    received = write_frames(flowshift.folder / "out.pcap", frames, later)

    verify(flowshift, sent, received, "--flows", "flows.jsonl")
    flow = flow_results(flowshift)[0]
    assert list(flow["delay_ns"]) == ["min", "p25", "p50", "p75", "p99", "max"]
    assert list(flow["delay_ns"].values()) == [-60, -50, -40, -30, -20, -20]
    assert list(flow["delay_variation_ns"].values()) == [10, 10, 20, 30, 40, 40]
    assert list(flow["gap_packets"].values()) == [0, 0, 0, 1, 2, 2]


@pytest.mark.new_process
def test_the_summary_names_the_faults_and_the_flow(flowshift):
    a, b, c = on_ethernet(map(udp, range(3)))
    paths = write_pair(flowshift.folder, [a, b, c], [c, a])
    summary = flowshift.run("verify", *paths, status=1).stdout
    assert f"udp 10.0.0.1:5000 > {SERVER}:9: 1 lost, 1 reordered" in summary
    assert "min -19.2" in summary


def test_the_same_ports_on_two_vlans_are_two_flows(flowshift):
    first, second, third = on_ethernet(
        Dot1Q(vlan=vlan) / udp(number) for number, vlan in enumerate((7, 8, 7))
    )
    verify_frames(flowshift, [first, second, third], [second, first, third])
    verify_frames(flowshift, [first, second, third], [third, first, second], reordered=1)
