"""Exact counts among very many packets. Quadratic time here would run into the time-out."""

import numpy as np
import pytest

from tests.support import bulk
from tests.support.command import CHURN, NAT
from tests.verify.support import OUTSIDE, on_ethernet, udp, verify, verify_frames

_FILE_HEADER = 24
_FIVE_TUPLE = [23, *range(26, 38)]
_SOURCE_PORT = 34


def neighbours_in_flows(records):
    """Disjoint pairs of positions, each of a packet and the next one of its flow."""
    tuples = np.ascontiguousarray(records["frame"][:, _FIVE_TUPLE]).view("S13").ravel()
    pairs = np.argsort(tuples, kind="stable").reshape(-1, 2)
    return pairs[tuples[pairs[:, 0]] == tuples[pairs[:, 1]]]


def with_faults(records, *, drops, swaps, duplicates):
    """The positions of the records that a faulty device would send. No two faults overlap."""
    rng = np.random.default_rng(1)
    pairs = rng.choice(neighbours_in_flows(records), drops + swaps + duplicates, replace=False)
    dropped, swapped, duplicated = np.split(pairs, [drops, drops + swaps])
    positions = np.arange(len(records))
    positions[swapped] = swapped[:, ::-1]
    copies = np.ones(len(records), int)
    copies[dropped[:, 0]] = 0
    copies[duplicated[:, 0]] = 2
    return np.repeat(positions, copies)


def write_like(model, path, records):
    with model.open("rb") as source, path.open("wb") as target:
        target.write(source.read(_FILE_HEADER))
        records.tofile(target)
    return path


@pytest.mark.long
def test_a_million_packets_through_nat_with_faults_and_a_clock_offset(flowshift):
    trace = flowshift.generate("--packets", 1_000_000, "--flows", 10_000)
    bulk.make_timestamps_unique(trace).flush()
    flowshift.replay(NAT, trace, *CHURN, "--out", "nat.pcap")
    translated = bulk.map_records(flowshift.folder / "nat.pcap")
    received = translated[with_faults(translated, drops=1000, swaps=500, duplicates=100)]
    received["ns"] += np.random.default_rng(2).integers(1, 1000, len(received), np.uint32)

    def check(records):
        out = write_like(trace, flowshift.folder / "out.pcap", records)
        return verify(flowshift, trace, out, lost=1000, reordered=500, duplicated=100)

    result = check(received)
    assert (result["matched"], result["ambiguous"]) == (999_000, 0)
    assert result["flows"] == result["translated_flows"] == 10_000
    assert (result["delay_ns"]["min"], result["delay_ns"]["max"]) == (1, 999)

    received["seconds"] += 5
    offset = check(received)
    assert offset["delay_variation_ns"] == result["delay_variation_ns"]
    assert offset["delay_ns"] == {rank: ns + 5 * 10**9 for rank, ns in result["delay_ns"].items()}


def test_many_identical_packets_in_one_flow(flowshift):
    same, first, second = on_ethernet(map(udp, range(3)))
    sent = [same] * 300_000 + [first, second]
    received = [same] * 299_000 + [second, first]
    result = verify_frames(flowshift, sent, received, lost=1000, reordered=1)
    assert result["ambiguous"] == 299_000


def test_many_identical_flows_through_nat(flowshift):
    def flows(source, numbers):
        # Without a UDP checksum, the port can change alone.
        return [
            frame[:_SOURCE_PORT] + port.to_bytes(2) + frame[_SOURCE_PORT + 2 :]
            for frame in on_ethernet(udp(number, source, checksum=0) for number in numbers)
            for port in range(1, 60_001)
        ]

    sent, received = flows("10.0.0.1", [0, 1, 2]), flows(OUTSIDE, [0, 2])
    result = verify_frames(flowshift, sent, received, lost=60_000)
    assert result["ambiguous"] == 120_000
