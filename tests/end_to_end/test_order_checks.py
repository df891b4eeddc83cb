"""The checks that the other tests rely on must catch seeded faults."""

import pytest

from tests.support import bulk, traffic
from tests.support.captures import read_capture, whole, write_pcap
from tests.support.order import damaged_flows, flow_of
from tests.support.tshark import checksum_verdicts

SENT = traffic.assorted(200)


def test_interleaving_flows_another_way_is_no_fault():
    regrouped = sorted(SENT, key=lambda packet: repr(flow_of(packet.data)))
    assert regrouped != SENT
    assert not damaged_flows(SENT, regrouped)


@pytest.mark.parametrize("shape", range(len(traffic.shapes())))
def test_a_swap_is_caught_in_every_kind_of_ip_flow(shape):
    frame = traffic.shapes()[shape]
    first, second = whole(frame), whole(frame[:-1] + b"!")
    is_arp = frame[12:14] == b"\x08\x06"
    assert len(damaged_flows([first, second], [second, first])) == (0 if is_arp else 1)


@pytest.mark.parametrize(
    "received",
    [
        pytest.param(SENT[1:], id="loss"),
        pytest.param([SENT[0], *SENT], id="duplicate"),
        pytest.param([whole(SENT[0].data[:-1] + b"!"), *SENT[1:]], id="altered byte"),
        pytest.param([SENT[0]._replace(wire_length=999), *SENT[1:]], id="wire length"),
    ],
)
def test_damage_is_caught(received):
    assert damaged_flows(SENT, received) == [flow_of(SENT[0].data)]


def test_the_bulk_check_catches_each_fault(flowshift):
    sent = bulk.make_timestamps_unique(flowshift.generate("--packets", 100, "--flows", 1))

    def flipped(byte):
        received = sent.copy()
        received["frame"][-1, byte] ^= 1
        return received

    assert bulk.find_faults(sent, sent) == bulk.Faults()
    assert bulk.find_faults(sent, sent[[1, 0, *range(2, 100)]]) == bulk.Faults(reordered=1)
    assert bulk.find_faults(sent, sent[1:]) == bulk.Faults(lost=1)
    assert bulk.find_faults(sent, sent[[0, *range(100)]]) == bulk.Faults(duplicated=1)
    assert bulk.find_faults(sent, flipped(63)) == bulk.Faults(altered=1)
    assert bulk.find_faults(sent, flipped(35)) == bulk.Faults(remapped=1)


def test_tshark_catches_a_bad_checksum(flowshift):
    good, other = read_capture(flowshift.generate("--packets", 2, "--size", 64))
    bad = whole(other.data[:55] + bytes([other.data[55] ^ 1]) + other.data[56:])
    trace = write_pcap(flowshift.folder / "seeded.pcap", [good, bad])
    assert checksum_verdicts(trace) == {"good": 3, "bad": 1}
