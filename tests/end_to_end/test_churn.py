"""Five million packets through `nat` and `monitor`, while everything that can move does."""

import json
from ipaddress import ip_address, ip_network

import pytest

from tests.support import bulk
from tests.support.command import CHURN, NAT, drops
from tests.support.tshark import checksum_verdicts

pytestmark = pytest.mark.both_hosts

PACKETS = 5_000_000
CHECKSUMMED_PACKETS = 50_000


@pytest.fixture
def large_files(flowshift):
    """Removes 800 MB that pytest would keep."""
    yield
    for path in flowshift.folder.glob("*.pcap"):
        path.unlink()


def counts_by_flow(path):
    identity = ("protocol", "source", "source_port", "destination", "destination_port")
    flows = map(json.loads, path.read_text().splitlines())
    return {tuple(flow[key] for key in identity): flow["functions"]["monitor"] for flow in flows}


@pytest.mark.usefixtures("large_files")
def test_nothing_is_lost_reordered_or_miscounted(flowshift):
    folder = flowshift.folder
    trace = flowshift.generate("--packets", PACKETS, "--flows", 20_000, "--zipf", 1, "--size", 64)
    sent = bulk.make_timestamps_unique(trace)
    churned = flowshift.replay(NAT, trace, *CHURN, "--out", "out.pcap", "--flows", "churned.jsonl")
    alone = flowshift.replay(NAT, trace, "--cores", 1, "--policy", "rss", "--flows", "alone.jsonl")

    assert churned["packets"]["out"] == PACKETS
    assert not drops(churned)
    assert churned["reordered"] == 0
    assert churned["moves"]["shard"] >= 1000
    assert churned["moves"]["ratio"] >= 1000
    assert churned["moves"]["flow"] >= 100
    assert churned["offloaded_packets"] > 0

    counts = counts_by_flow(folder / "churned.jsonl")
    assert counts == counts_by_flow(folder / "alone.jsonl")
    assert len(counts) == churned["flows"] == alone["flows"]
    assert sum(count["packets"] for count in counts.values()) == PACKETS

    received = bulk.map_records(folder / "out.pcap")
    assert bulk.find_faults(sent, received) == bulk.Faults()
    assert {*map(ip_address, bulk.source_addresses(received))} <= {*ip_network("203.0.113.0/28")}
    verdicts = checksum_verdicts(folder / "out.pcap", first=CHECKSUMMED_PACKETS)
    assert verdicts == {"good": 2 * CHECKSUMMED_PACKETS}
