"""Real, empty, damaged and missing captures."""

import gzip
import re

import pytest

from tests.support import corpus, traffic
from tests.support.captures import read_capture, write_pcap, write_pcapng
from tests.support.command import CHURN, MONITOR, NAT, drops
from tests.verify.support import on_ethernet, udp, verify, verify_frames, write_pair


@corpus.needed
@pytest.mark.parametrize("path", corpus.packet_counts(), ids=lambda path: path.name)
def test_real_capture_against_itself(flowshift, path):
    assert verify(flowshift, path, path)["matched"] == corpus.packet_counts()[path]


@corpus.needed
@pytest.mark.parametrize("config", [MONITOR, NAT], ids=lambda path: path.stem)
def test_real_captures_against_their_replay(flowshift, config):
    packets = [packet for path in corpus.packet_counts() for packet in read_capture(path)]
    trace = write_pcapng(flowshift.folder / "all.pcapng", packets)
    report = flowshift.replay(config, trace, *CHURN, "--out", "out.pcap")
    verify(flowshift, trace, "out.pcap", lost=sum(drops(report).values()))


def test_pcapng_against_gzip(flowshift):
    packets = traffic.assorted(500)
    sent = write_pcapng(flowshift.folder / "in.pcapng", packets)
    received = write_pcap(flowshift.folder / "out.pcap.gz", packets, order=">")
    received.write_bytes(gzip.compress(received.read_bytes()))
    assert "no difference in 500 packets" in flowshift.run("verify", sent, received).stdout


def test_mangled_packets(flowshift):
    packets = list(traffic.mangled())
    sent = write_pcap(flowshift.folder / "in.pcap", packets)
    verify(flowshift, sent, write_pcap(flowshift.folder / "out.pcap", packets[1:]), lost=1)


def test_captures_without_packets(flowshift):
    frames = on_ethernet([udp(0)])
    assert verify_frames(flowshift, frames, [], lost=1)["delay_ns"] is None
    verify_frames(flowshift, [], frames, unexpected=1)
    warning = flowshift.run("verify", *write_pair(flowshift.folder, [], [])).stderr
    assert "no packets to compare" in warning


def test_a_capture_that_is_cut_off_warns_once(flowshift):
    frames = on_ethernet(map(udp, range(2)))
    sent, received = write_pair(flowshift.folder, frames, frames)
    received.write_bytes(received.read_bytes()[:-1])
    assert flowshift.run("verify", sent, received, status=1).stderr.count("out.pcap") == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.pcap", "out.pcap"], r"missing.pcap: .*No such file"),
        (["in.pcap", "notes.txt"], r"notes.txt: .*not a"),
        (["-", "out.pcap"], r"-: it is read twice"),
        (["in.pcap", "out.pcap", "--filter", "udp and"], r"--filter: 'udp and' is not"),
        (["in.pcap", "out.pcap", "--matcher", "vlna"], r"--matcher: .*vlan"),
        (["in.pcap", "out.pcap", "--flows", "in.pcap"], r"--flows.* in.pcap.*input"),
    ],
)
def test_bad_input_is_named(flowshift, arguments, message):
    write_pair(flowshift.folder, [], [])
    flowshift.write("notes.txt", "These are not the packets that went out.")
    assert re.search(message, flowshift.refuse("verify", *arguments))
