"""Every kind of capture passes through `monitor` under churn, unchanged and in order."""

import gzip
import json

import pytest

from tests.support import captures, corpus, traffic
from tests.support.captures import Packet, read_capture, whole, write_pcap, write_pcapng
from tests.support.command import CHURN, EVERY_FUNCTION, MONITOR, NAT, drops
from tests.support.exchange import as_file, json_lines, one_chain
from tests.support.order import damaged_flows
from tests.support.tshark import verdicts_by_time

pytestmark = pytest.mark.both_hosts

LINK_HEADERS = {
    captures.NULL: "02000000",
    captures.PPP: "ff03 0021",
    captures.RAW: "",
    captures.CISCO_HDLC: "0f00 0800",
    captures.COOKED: "0000 0001 0006 02000000000a0000 0800",
    captures.COOKED_2: "0800 0000 00000001 0001 00 06 02000000000a0000",
}


def assert_passes_unchanged(flowshift, sent, *arguments):
    report = flowshift.replay(MONITOR, *arguments, *CHURN, "--out", "out.pcap")
    assert report["packets"]["in"] == report["packets"]["out"] == len(sent)
    assert report["reordered"] == 0
    assert not damaged_flows(sent, read_capture(flowshift.folder / "out.pcap"))
    return report


@corpus.needed
@pytest.mark.parametrize("path", corpus.packet_counts(), ids=lambda path: path.name)
def test_real_capture(flowshift, path):
    sent = read_capture(path)
    assert len(sent) == corpus.packet_counts()[path]
    assert_passes_unchanged(flowshift, sent, path)
    summary = json.loads(flowshift.run("trace", "info", path, "--json").stdout)
    assert summary["packets"] == len(sent)

    # A five-tuple is several flows if it is on several VLANs, or is used again.
    monitor = {"monitor": {"export": "records.jsonl", "active_timeout": "24h"}}
    report = flowshift.replay(as_file(flowshift, one_chain(monitor)), path)
    records = json_lines(flowshift.folder / "records.jsonl")
    tuples = {
        (r["protocol"], frozenset((r[end], r[f"{end}_port"]) for end in ("source", "destination")))
        for r in records
    }
    assert summary["flows"] == len(tuples)
    assert report["flows"] == sum(each["end_reason"] != "active" for each in records)


@corpus.needed
@pytest.mark.long
def test_real_captures_under_sanitizers(sanitized):
    counts = corpus.packet_counts()
    sanitized.replay(MONITOR, *counts, "--cores", 1, "--out", "in.pcap")
    report = sanitized.replay(EVERY_FUNCTION, *counts, *CHURN, "--out", "out.pcap")
    assert report["packets"]["in"] == sum(counts.values())
    assert report["functions"]["all/nat"]["outbound"] > 100
    assert report["functions"]["all/policer"]["exceeded"] > 100
    before, after = (verdicts_by_time(sanitized.folder / name) for name in ("in.pcap", "out.pcap"))
    assert after.total() == report["packets"]["out"]
    assert not after - before


def test_every_encapsulation(flowshift):
    sent = traffic.assorted(50_000)
    trace = write_pcap(flowshift.folder / "in.pcap", sent)
    report = assert_passes_unchanged(flowshift, sent, trace)
    assert report["moves"]["shard"] > 0


def test_every_link_type(flowshift):
    datagrams = [p.data[14:] for p in traffic.assorted(2000) if p.data[12:14] == b"\x08\x00"]
    sent = [
        whole(bytes.fromhex(header) + datagram, link)
        for link, header in LINK_HEADERS.items()
        for datagram in datagrams
    ]
    assert_passes_unchanged(flowshift, sent, write_pcapng(flowshift.folder / "in.pcapng", sent))


def test_every_file_format_in_sequence_and_looped(flowshift):
    sent, folder = traffic.assorted(400), flowshift.folder
    traces = [
        write_pcap(folder / "big.pcap", sent[:100], order=">"),
        write_pcap(folder / "nano.pcap", sent[100:200], nanoseconds=True),
        write_pcapng(folder / "next.pcapng", sent[200:300]),
        zipped := write_pcap(folder / "zipped.pcap.gz", sent[300:]),
    ]
    zipped.write_bytes(gzip.compress(zipped.read_bytes()))
    assert_passes_unchanged(flowshift, sent * 3, *traces, "--loops", 3)


def test_header_only_packets_keep_their_wire_length(flowshift):
    sent = [Packet(packet.data[:42], 1500) for packet in traffic.assorted(1000)]
    trace = write_pcap(flowshift.folder / "in.pcap", sent)
    assert_passes_unchanged(flowshift, sent, trace)
    assert json.loads(flowshift.run("trace", "info", trace, "--json").stdout)["bytes"] == 1_500_000


def test_malformed_packets_are_counted(flowshift):
    good = traffic.shapes()[0]
    short_header, wrong_version = (good[:14] + byte + good[15:] for byte in (b"\x41", b"\x75"))
    sent = [whole(frame) for frame in (good, short_header, wrong_version, good[:20])]
    report = flowshift.replay(NAT, write_pcap(flowshift.folder / "in.pcap", sent))
    assert drops(report) == {"malformed": 3}


@pytest.mark.long
def test_mangled_packets_under_sanitizers(sanitized):
    sent = list(traffic.mangled())
    trace = write_pcap(sanitized.folder / "in.pcap", sent)
    report = sanitized.replay(
        EVERY_FUNCTION, trace, *CHURN, "--out", "out.pcap", "--flows", "flows.jsonl"
    )
    assert report["packets"]["in"] == len(sent)
    assert drops(report)["malformed"] > 0
    assert len(read_capture(sanitized.folder / "out.pcap")) == report["packets"]["out"]
    facts = json.loads(sanitized.run("trace", "info", trace, "--json").stdout)
    assert facts["malformed"] == drops(report)["malformed"]
