"""`qos` and `bras` at full size, through the command."""

import gzip
import json
import shutil
import struct

import numpy as np
import pytest

from tests.support import subscribers
from tests.support.bulk import map_records
from tests.support.captures import read_capture, whole, write_pcap
from tests.support.command import CHURN, drops
from tests.support.subscribers import BROADBAND, SUBSCRIBERS, datagram, tagged, tunnelled, upstream
from tests.support.tshark import checksum_verdicts

PIPES = """
chains:
  - name: edge
    shard_key: subscriber
    functions:
      - qos: {rate: 10Gbps, plans: {all: 1Mbps}, subscribers: {outer: 1-128, inner: 1-256}}
"""


def by_subscriber(frames, where):
    """A stable sort, so each subscriber's frames stay in their order."""
    return sorted(frames, key=lambda frame: frame[where])


def replay(flowshift, frames, *options, config=BROADBAND):
    trace = write_pcap(flowshift.folder / "in.pcap", [whole(frame) for frame in frames])
    report = flowshift.replay(config, trace, "--out", "out.pcap", *options)
    return report, [each.data for each in read_capture(flowshift.folder / "out.pcap")]


@pytest.fixture(scope="module")
def conversations():
    """Two datagrams from each subscriber, back to back, and the two answers."""
    pairs = [(number, serial) for number in range(SUBSCRIBERS) for serial in (1, 2)]
    return [
        [(n, datagram(n, serial, 54 + 2 * (n % 16), reply=reply)) for n, serial in pairs]
        for reply in (False, True)
    ]


@pytest.mark.both_hosts
def test_every_subscriber_makes_the_round_trip_while_shards_move(flowshift, conversations):
    questions, answers = conversations
    sent = [tagged(*each).ljust(60, b"\0") for each in questions]
    strangers = [upstream(SUBSCRIBERS + number) for number in range(100)]
    _, tunnel = replay(flowshift, sent, *CHURN)
    assert by_subscriber(tunnel, slice(38, 42)) == [tunnelled(*each) for each in questions]

    echoes = map(subscribers.reflected, tunnel)
    report, out = replay(flowshift, [*sent, *strangers, *echoes], *CHURN)
    back = [frame for frame in out if frame[12:14] == b"\x88\xa8"]
    assert by_subscriber(back, slice(0, 6)) == [tagged(*each, reply=True) for each in answers]
    assert drops(report) == {"unknown_subscriber": len(strangers)}
    assert report["reordered"] == 0
    assert report["moves"]["shard"] >= 100
    assert report["functions"]["broadband/bras"]["hosts_learned"] == SUBSCRIBERS


@pytest.mark.parametrize(
    "options",
    [("--simulate", "--rate", "1x"), ("--metadata", "copy"), ("--metadata", "overlay")],
    ids=lambda options: options[-1],
)
def test_frames_grow_and_shrink_in_every_kind_of_buffer(flowshift, options):
    sizes = (60, 192, 1522)
    sent = [
        make(n, 1, size)
        for n, size in enumerate(sizes)
        for make in (upstream, subscribers.downstream)
    ]
    _, out = replay(flowshift, sent, "--cores", 1, *options)
    assert out[::2] == [tunnelled(n, datagram(n, 1, size)) for n, size in enumerate(sizes)]
    assert [len(frame) for frame in out[1::2]] == list(sizes)
    assert checksum_verdicts(flowshift.folder / "out.pcap") == {"good": 3 * (3 + 2)}


def test_frames_grow_into_an_arenas_headroom(flowshift):
    arena = "worker: {arena: {size: 16MiB, slice_aware: haswell-8}}\nscheduler: {placement: cores}"
    text = BROADBAND.read_text().replace(
        ": subscribers.csv", f": {BROADBAND.parent}/subscribers.csv"
    )
    sent = [upstream(n, 1, 192) for n in range(64)]
    _, out = replay(flowshift, sent, "--cores", 1, config=flowshift.write("c.yaml", text + arena))
    assert sorted(out) == sorted(tunnelled(n, datagram(n, 1, 192)) for n in range(64))


def background_and_one_heavy_sender(path, seconds):
    """Headers alone: 0.5 Mpps over 32,767 subscribers, and 2 Mbps from the first."""
    count = int(seconds * 500_000)
    frame = np.frombuffer(upstream(0), "u1")[:50]
    header = struct.pack("<IHHiIII", 0xA1B23C4D, 2, 4, 0, 0, 65535, 1)
    records = np.zeros(count, [("time", "<u4", 2), ("lengths", "<u4", 2), ("frame", "u1", 50)])
    is_heavy = np.arange(count) % 500 == 0
    numbers = np.where(is_heavy, 0, np.random.default_rng(1).integers(1, 32_768, count))
    records["time"] = np.stack(np.divmod(np.arange(count) * 2000, 10**9), axis=1)
    records["lengths"][:, 0] = len(frame)
    records["lengths"][:, 1] = np.where(is_heavy, 250 - 24, 64)
    records["frame"] = frame
    for at, tag in zip((14, 18), subscribers.tags_of(numbers), strict=True):
        records["frame"][:, at : at + 2] = tag.astype(">u2").view("u1").reshape(-1, 2)
    path.write_bytes(header + records.tobytes())
    return count - np.count_nonzero(is_heavy)


@pytest.mark.parametrize("seconds", [3, pytest.param(10, marks=pytest.mark.long)])
def test_a_heavy_sender_gets_its_rate_and_harms_nobody(flowshift, seconds):
    conforming = background_and_one_heavy_sender(flowshift.folder / "in.pcap", seconds)
    config = flowshift.write("c.yaml", PIPES)
    report = flowshift.replay(
        config, "in.pcap", "--simulate", "--rate", "1x", *CHURN, "--out", "out.pcap"
    )

    out = map_records(flowshift.folder / "out.pcap")
    lines = np.ascontiguousarray(out["frame"][:, 12:20]).view("u8").ravel()
    heavy = np.count_nonzero(out["lengths"] >> 32 != 64)
    mbps = heavy * 250 * 8 / seconds / 1e6
    print(f"{mbps:.4f} Mbps, over {report['moves']['shard']} shard moves (simulated)")
    assert mbps == pytest.approx(1, rel=0.02)
    assert len(out) - heavy == conforming
    assert drops(report).keys() == {"qos_queue_full"}
    order = np.argsort(lines, kind="stable")
    times = (out["seconds"].astype(np.int64) * 10**9 + out["ns"])[order]
    assert not np.any((np.diff(lines[order]) == 0) & (np.diff(times) <= 0))
    assert report["reordered"] == 0
    assert report["moves"]["shard"] >= 100


def test_a_spreadsheets_export_of_every_subscriber(flowshift):
    rows = [
        f'"Müller; Nr. {n}";{outer};{inner};{"BASIC" if n % 2 else "Home"};north'
        for n in range(SUBSCRIBERS)
        for outer, inner in [subscribers.tags_of(n)]
    ]
    lines = ["Kundenliste;;;;", "Kunde;S-VLAN;C-VLAN;Plan;Group", *rows, ";;;;"]
    table = flowshift.folder / "subscribers.csv"
    table.write_bytes(gzip.compress("\r\n".join(lines).encode("cp1252"), 1))
    config = shutil.copy(BROADBAND, flowshift.folder)
    replay(
        flowshift, [upstream(0), upstream(SUBSCRIBERS - 1)], "--flows", "flows.json", config=config
    )
    flows = map(json.loads, (flowshift.folder / "flows.json").read_text().splitlines())
    assert {each["subscriber"]: each["functions"]["qos"]["plan"] for each in flows} == {
        "1.1": "home",
        "256.256": "basic",
    }

    table.write_bytes("\r\n".join([*lines, "Müller;7;9;home;"]).encode("cp1252"))
    said = flowshift.refuse("check", config)
    assert (
        "subscribers.csv:65540: duplicate subscriber 7.9; subscribers.csv:1547 already has it"
        in said
    )


def test_an_unpaced_replay_is_warned(flowshift):
    trace = write_pcap(flowshift.folder / "in.pcap", [whole(upstream(0))])
    assert "try `--rate 1x`" in flowshift.run("replay", BROADBAND, trace).stderr
    assert not flowshift.run("replay", BROADBAND, trace, "--rate", "1x").stderr


def test_too_many_buffers_are_noticed_with_a_suffix(flowshift):
    trace = write_pcap(flowshift.folder / "in.pcap", [whole(upstream(0))])
    config = flowshift.write("c.yaml", PIPES.replace("rate: 10Gbps", "buffers: 20k"))
    said = flowshift.run("replay", config, trace, "--rate", "1x").stderr
    assert "a replay can spare 16,384 buffers" in said


def test_what_would_mislead_is_said(flowshift):
    trace = write_pcap(flowshift.folder / "in.pcap", [whole(upstream(0))])
    refusal = flowshift.refuse("replay", BROADBAND, trace, "--fresh-flows")
    assert "rewrite the subscribers' tunnel headers" in refusal
    assert "need --trace" in flowshift.refuse("experiment", "handoff", "--config", BROADBAND)
    deep = PIPES.replace("rate: 10Gbps", "buffers: 20000, groups: {north: 1Gbps}")
    config = flowshift.write("c.yaml", deep + "ports: [{name: a, type: vdev, device: net_null0}]")
    said = flowshift.run("replay", config, trace, "--rate", "1x").stderr
    assert "a replay can spare 16,384 buffers" in said
    assert "virtual devices can spare 16,384 buffers" in said
    assert "no subscriber is in any of these groups" in said


def test_verify_follows_both_directions(flowshift):
    sent = [make(n, n) for n in range(50) for make in (upstream, subscribers.downstream)]
    replay(flowshift, sent, *CHURN)
    flowshift.run("verify", "in.pcap", "out.pcap", "--matcher", "vlan", "--matcher", "gre")


TWO_PORTS = "ports: [{name: a, type: tap, device: t0}, {name: b, type: tap, device: t1}]"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PIPES + TWO_PORTS, "with the one that faces the subscribers first, as in 'ports: [a, b]'"),
        (PIPES + "ports: [{name: a, type: tap, device: t, address: 10.0.0.1/24}]", "a routed hop"),
        (
            PIPES + "  - {name: other, shard_key: subscriber, functions: []}",
            "'edge' takes the subscribers",
        ),
        (
            PIPES.replace("10Gbps", "512kbps"),
            "upstream rate of 1Mbps is above the 512kbps of the port",
        ),
        (PIPES + "rx: {mode: shared, ordering: none}", "'qos' keeps state in each flow"),
    ],
)
def test_check_refuses(flowshift, text, cause):
    assert cause in flowshift.refuse("check", flowshift.write("c.yaml", text))
