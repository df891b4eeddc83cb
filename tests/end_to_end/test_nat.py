"""NAT as the hosts on its two sides see it."""

import json
import os
import re
from ipaddress import ip_address, ip_network
from pathlib import Path

import pytest
from scapy.layers.inet import ICMP, IP, TCP, UDP, fragment
from scapy.layers.l2 import Ether

from tests.support import corpus, traffic
from tests.support.captures import read_capture, whole, write_pcap
from tests.support.command import CHURN, NAT, drops
from tests.support.exchange import forward
from tests.support.order import damaged_flows
from tests.support.tshark import checksum_verdicts

SERVER = "198.51.100.7"
ROUTER = "192.0.2.99"
POOL = ip_network("203.0.113.0/28")


def configure(flowshift, worker=None, shard_key="five_tuple", **arguments):
    nat = {"inside": "10.0.0.0/8", "addresses": str(POOL), **arguments}
    chain = {"name": "edge", "shard_key": shard_key, "functions": [{"nat": nat}]}
    return flowshift.write("nat.yaml", json.dumps({"worker": worker or {}, "chains": [chain]}))


def requests(hosts):
    """Each host opens a TCP, a UDP and an echo flow. The payload names the flow."""
    return [
        traffic.ETHER / IP(src=f"10.0.0.{host}", dst=SERVER) / header / f"{host} {header.name}"
        for host in range(1, hosts + 1)
        for header in (TCP(sport=40000, dport=9), UDP(sport=40000, dport=9), ICMP(id=40000))
    ]


def reply_to(request):
    ip = request[IP]
    if ICMP in ip:
        header = ICMP(type="echo-reply", id=ip[ICMP].id)
    elif TCP in ip:
        header = TCP(sport=ip.dport, dport=ip.sport, flags="SA")
    else:
        header = UDP(sport=ip.dport, dport=ip.sport)
    return traffic.ETHER / IP(src=ip.dst, dst=ip.src) / header / ip.load


def error_about(packet, sender=None):
    ip = packet[IP]
    header = IP(src=sender or ip.dst, dst=ip.src)
    return traffic.ETHER / header / ICMP(type="time-exceeded") / bytes(ip)


def take_log(flowshift):
    path = flowshift.folder / "mappings.jsonl"
    records = [json.loads(line) for line in path.read_text().splitlines()]
    path.unlink()
    return records


@pytest.mark.both_hosts
@pytest.mark.parametrize("shard_key", ["five_tuple", "inside_address"])
def test_field_report_9_replies_and_errors_find_their_way_under_churn(flowshift, shard_key):
    config = configure(flowshift, shard_key=shard_key)
    sent = requests(hosts=30)
    translated = [Ether(frame) for frame in forward(flowshift, config, sent, "--cores", 1)[1]]
    assert all(ip_address(packet[IP].src) in POOL for packet in translated)

    # The same seed and the same first packets give the same mapping, on any number of cores.
    offered, expected = [*sent], [*translated]
    for inside, outside in zip(sent, translated, strict=True):
        offered += reply_to(outside), error_about(outside, ROUTER), error_about(reply_to(inside))
        expected += reply_to(inside), error_about(inside, ROUTER), error_about(reply_to(outside))
    report, received = forward(flowshift, config, offered, *CHURN)
    assert sorted(received) == sorted(map(bytes, expected))
    assert report["flows"] == len(sent)

    # Wireshark leaves some checksums inside an error unchecked, so the quotes also go on their own.
    quotes = [frame[:14] + frame[42:] for frame in received if frame[23] == 1 and frame[34] == 11]
    assert len(quotes) == 2 * len(sent)
    checked = write_pcap(flowshift.folder / "checked.pcap", [*map(whole, received + quotes)])
    verdicts = checksum_verdicts(checked)
    assert verdicts["bad"] == 0
    assert verdicts["good"] >= 2 * len(received) + 3 * len(quotes)


def test_static_mappings_hairpins_fragments_and_the_log_are_the_same_under_churn(flowshift):
    config = configure(
        flowshift,
        log="mappings.jsonl",
        static=[{"protocol": "udp", "outside": "203.0.113.1:8080", "inside": "10.0.0.80:80"}],
    )
    sent = []
    for host in range(1, 21):
        for source in (f"10.0.0.{host}", f"192.0.2.{host}"):
            # Hosts share outside addresses, and Wireshark must still tell their datagrams apart.
            ip = IP(src=source, dst="203.0.113.1", id=host)
            datagram = ip / UDP(sport=7, dport=8080) / bytes(64)
            pieces = [traffic.ETHER / piece for piece in fragment(datagram, fragsize=24)]
            sent += reversed(pieces) if host % 2 else pieces  # Field report 8.

    def outcome(*options):
        report, received = forward(flowshift, config, sent, *options)
        assert not drops(report)
        assert report["functions"]["edge/nat"]["hairpinned"] == len(sent) // 2
        log = take_log(flowshift)
        return sorted(received), sorted(json.dumps({**record, "time": 0}) for record in log)

    received, log = outcome("--cores", 1)
    assert outcome(*CHURN) == (received, log)
    # One for each fragment's header, and one for each datagram that Wireshark puts together.
    assert checksum_verdicts(flowshift.folder / "out.pcap") == {"good": len(sent) * 4 // 3}
    assert {Ether(frame)[IP].dst for frame in received} == {"10.0.0.80"}

    records = [json.loads(line) for line in log]
    firsts = [packet[IP] for packet in map(Ether, received) if UDP in packet]
    assert {(r["outside"]["address"], r["outside"]["port"]) for r in records} == {
        (ip.src, ip.sport) for ip in firsts if ip_address(ip.src) in POOL
    }
    common = {
        "version": 1,
        "time": 0,
        "function": "edge/nat",
        "protocol": "UDP",
        "inside": {"address": "10.0.0.1", "port": 7},
        "remote": {"address": "203.0.113.1", "port": 8080},
    }
    created, ended = (record for record in records if record["inside"] == common["inside"])
    assert created == {**common, "outside": created["outside"], "event": "created"}
    assert ended == {**created, "event": "ended", "reason": "shutdown"}


@corpus.needed
def test_field_report_8_on_a_real_capture(flowshift):
    path = corpus.FOLDER / "ipv4-fragments.pcap"
    sender = "131.151.1.146"  # Of every fragment.
    report = flowshift.replay(
        configure(flowshift, inside=sender), path, *CHURN, "--out", "out.pcap"
    )
    assert not drops(report)
    sources = {ip_address(p.data[26:30]) for p in read_capture(flowshift.folder / "out.pcap")}
    assert ip_address(sender) not in sources
    assert any(source in POOL for source in sources)
    assert checksum_verdicts(flowshift.folder / "out.pcap") == checksum_verdicts(path)


@pytest.mark.both_hosts
def test_traffic_that_is_not_its_business_passes_unchanged(flowshift):
    outsiders = IP(src="192.0.2.1", dst=SERVER)
    sent = [traffic.ETHER / ip / UDP(sport=1, dport=9) for ip in (traffic.IPV6, outsiders)]
    _, received = forward(flowshift, NAT, sent)
    assert not damaged_flows(map(whole, sent), map(whole, received))


@pytest.mark.both_hosts
def test_field_report_6_running_out_of_ports_drops_only_the_flows_without_one(flowshift):
    config = configure(flowshift, {"shards": 1}, addresses="203.0.113.1", ports="2000-2003")
    five_flows = [request for request in requests(hosts=5) if UDP in request]
    report, received = forward(flowshift, config, five_flows * 2)
    assert sorted(Ether(frame).sport for frame in received) == sorted([*range(2000, 2004)] * 2)
    assert drops(report) == {"nat_ports_exhausted": 2}


def replay_with_peak_memory(flowshift, *arguments):
    """The report, the worker's peak resident bytes, and how many flows it had at the end."""
    listing = flowshift.folder / "flows.pipe"
    os.mkfifo(listing)
    options = "--cores", 1, "--out", "out.pcap", "--json", "report.json", "--flows", listing
    process = flowshift.start("replay", *arguments, *options)
    with listing.open() as lines:
        # The rest does not fit the pipe, so the worker has to stay.
        assert lines.readline()
        (worker,) = flowshift.workers()
        peak = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{worker}/status").read_text())
        flows = 1 + sum(1 for _ in lines)
    listing.unlink()
    flowshift.finish(process)
    return flowshift.report(), int(peak[1]) * 1024, flows


def test_a_flood_of_ten_times_max_flows_takes_no_memory_and_no_connection(flowshift):
    limit = 20_000
    # This shard key adds the NAT's own tables to the engine's.
    config = configure(flowshift, {"max_flows": limit}, "inside_address")
    sent = requests(hosts=30)
    translated = [Ether(frame) for frame in forward(flowshift, config, sent, "--cores", 1)[1]]
    talk = [whole(packet) for packet in (*sent, *map(reply_to, translated))]
    talk_trace = write_pcap(flowshift.folder / "talk.pcap", talk)

    def talk_around(new_flows):
        between = flowshift.generate("--flows", new_flows, "--packets", new_flows)
        return replay_with_peak_memory(flowshift, config, talk_trace, between, talk_trace)

    calm, calm_peak, calm_flows = talk_around(limit - len(sent))
    flood, flood_peak, flood_flows = talk_around(10 * limit)
    assert not drops(calm)
    assert drops(flood) == {"flow_limit": 9 * limit + len(sent)}
    assert flood_flows == calm_flows == limit
    assert flood["table_bytes"] < 1.1 * calm["table_bytes"]
    # The refused flows would have taken 30 MB.
    assert flood_peak < calm_peak + 10_000_000
    received = [packet.data for packet in read_capture(flowshift.folder / "out.pcap")]
    assert sorted(received[-len(talk) :]) == sorted(map(bytes, [*translated, *map(reply_to, sent)]))
