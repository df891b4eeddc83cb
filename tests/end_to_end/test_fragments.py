"""Fragments reach the host that their datagram is for, and rules see that datagram whole."""

import random
from collections import defaultdict

import pytest
from scapy.layers.inet import IP, TCP, UDP, defragment, fragment
from scapy.layers.inet6 import IPv6, IPv6ExtHdrFragment, fragment6
from scapy.layers.l2 import Ether

from tests.support.command import CHURN, drops
from tests.support.exchange import both_ways, forward, json_lines, one_chain
from tests.support.traffic import ETHER
from tests.support.tshark import checksum_verdicts

NAT = {"nat": {"inside": "10.0.0.0/8", "addresses": "203.0.113.1"}}
SERVER = "198.51.100.1"


def pieces(ip, transport, size=64):
    if IPv6 in ip:
        return [ETHER / p for p in fragment6(ip / IPv6ExtHdrFragment(id=9) / transport, 48 + size)]
    return [ETHER / each for each in fragment(ip / transport, fragsize=size)]


@pytest.mark.parametrize("earlier_is_complete", [True, False])
def test_a_tail_does_not_follow_an_earlier_datagram_with_its_id(flowshift, earlier_is_complete):
    hosts = ("10.0.0.1", "10.0.0.2")
    requests = [ETHER / IP(src=host, dst=SERVER) / UDP(sport=5000, dport=9) for host in hosts]
    ports = [Ether(f)[UDP].sport for f in forward(flowshift, one_chain(NAT), requests)[1]]
    back = IP(src=SERVER, dst="203.0.113.1", id=7)
    earlier, later = (
        pieces(back, UDP(sport=9, dport=port) / (letter * 100))
        for port, letter in zip(ports, (b"a", b"b"), strict=True)
    )
    sent = [*requests, *earlier[: 2 if earlier_is_complete else 1]]
    seconds = [0] * len(sent) + [0.001 if earlier_is_complete else 5] * 2
    report, frames = forward(flowshift, one_chain(NAT), sent + later[::-1], seconds=seconds)
    assert not drops(report)
    assert [Ether(frame)[IP].dst for frame in frames if frame.endswith(b"bbbb")] == [hosts[1]] * 2


def test_two_hosts_fragments_with_one_id_are_not_joined_at_the_server(flowshift):
    datagrams = [
        pieces(IP(src=f"10.0.0.{host}", dst=SERVER, id=7), UDP(dport=9) / bytes([host] * 200))
        for host in range(1, 21)
    ]
    interleaved = [piece for same_offset in zip(*datagrams, strict=True) for piece in same_offset]
    _, frames = forward(flowshift, one_chain(NAT), interleaved, *CHURN)
    by_id = defaultdict(list)
    for frame in frames:
        by_id[Ether(frame)[IP].id].append(Ether(frame)[IP])
    joined = [bytes(defragment(each)[0])[28:] for each in by_id.values()]
    assert sorted(joined) == [bytes([host] * 200) for host in range(1, 21)]


def test_that_holds_after_more_datagrams_than_there_are_ids(flowshift):
    rng, hosts = random.Random(1), range(1, 201)
    halves = {
        host: [
            *map(bytes, pieces(IP(src=f"10.0.0.{host}", dst=SERVER), UDP(dport=9) / bytes(8), 8))
        ]
        for host in hosts
    }

    def burst():
        ids = {host: rng.randbytes(2) for host in hosts}
        return [halves[h][n][:18] + ids[h] + halves[h][n][20:] for n in (0, 1) for h in hosts]

    sent = [frame for _ in range(700) for frame in burst()]
    seconds = [number // 400 / 10 for number in range(len(sent))]
    _, frames = forward(flowshift, one_chain(NAT), sent, "--cores", 1, seconds=seconds)
    ids = [frame[18:20] for frame in frames]
    assert len(ids) == len(sent)
    for start in range(0, len(ids), 400):
        assert ids[start : start + 200] == ids[start + 200 : start + 400]
        assert len(set(ids[start : start + 200])) == 200


@pytest.mark.parametrize("version", [4, 6])
@pytest.mark.parametrize("order", [1, -1], ids=["in order", "backwards"])
def test_rules_see_a_datagram_whole(flowshift, version, order):
    flowshift.write(
        "a.rules",
        "alert udp any any -> any any (dsize:3000; sid:1;)\n"
        "alert udp any any -> any any (dsize:<2000; sid:2;)\n"
        'alert udp any any -> any any (content:"needle"; offset:1013; depth:6; sid:3;)\n'
        'alert udp any any -> any any (content:"nee"; endswith; sid:4;)\n'
        'alert udp any any -> any any (pcre:"/nee$/"; sid:5;)\n',
    )
    payload = (b"." * 1013 + b"needle").ljust(3000, b".")
    sent = pieces(both_ways(version)[0], UDP(dport=9) / payload, 1024)[::order]
    forward(flowshift, one_chain({"ids": {"rules": "a.rules", "log": "eve.json"}}), sent)
    alerts = json_lines(flowshift.folder / "eve.json")
    assert sorted(each["alert"]["signature_id"] for each in alerts) == [1, 3]


def test_a_first_fragment_that_ends_inside_the_tcp_header_is_translated(flowshift):
    sent = pieces(IP(src="10.0.0.1", dst=SERVER), TCP(sport=5000, dport=9) / bytes(12), 8)
    report, frames = forward(flowshift, one_chain(NAT), sent)
    assert not drops(report)
    assert [Ether(frame[:34])[IP].src for frame in frames] == ["203.0.113.1"] * 4
    assert checksum_verdicts(flowshift.folder / "out.pcap") == {"good": 5}
