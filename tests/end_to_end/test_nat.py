"""NAT as the hosts on its two sides see it."""

from ipaddress import ip_address, ip_network

import pytest
from scapy.layers.inet import ICMP, IP, TCP, UDP
from scapy.layers.l2 import Ether

from tests.support import traffic
from tests.support.captures import read_capture, whole, write_pcap
from tests.support.command import CHURN, NAT, drops
from tests.support.order import damaged_flows
from tests.support.tshark import checksum_verdicts

pytestmark = pytest.mark.both_hosts

SERVER = "198.51.100.7"
POOL = ip_network("203.0.113.0/28")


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


def forward(flowshift, config, packets, *options):
    trace = write_pcap(flowshift.folder / "in.pcap", [whole(packet) for packet in packets])
    report = flowshift.replay(config, trace, "--out", "out.pcap", *options)
    return report, [Ether(packet.data) for packet in read_capture(flowshift.folder / "out.pcap")]


@pytest.mark.parametrize("shard_key", ["five_tuple", "inside_address"])
def test_replies_find_their_way_back_under_churn(flowshift, shard_key):
    text = NAT.read_text().replace("    functions:", f"    shard_key: {shard_key}\n    functions:")
    config = flowshift.write("nat.yaml", text)
    sent = requests(hosts=100)

    _, translated = forward(flowshift, config, sent, "--cores", 1)
    assert len(translated) == len(sent)
    assert all(ip_address(packet[IP].src) in POOL for packet in translated)

    # The same seed and the same first packets give the same mapping, on any number of cores.
    report, both_ways = forward(flowshift, config, [*sent, *map(reply_to, translated)], *CHURN)
    assert not drops(report)
    assert report["flows"] == len(sent)
    replies = [bytes(packet) for packet in both_ways if packet[IP].src == SERVER]
    assert sorted(replies) == sorted(bytes(reply_to(request)) for request in sent)
    assert checksum_verdicts(flowshift.folder / "out.pcap") == {"good": 4 * len(sent)}


def test_traffic_that_is_not_its_business_passes_unchanged(flowshift):
    outsiders = IP(src="192.0.2.1", dst=SERVER)
    sent = [traffic.ETHER / ip / UDP(sport=1, dport=9) for ip in (traffic.IPV6, outsiders)]
    _, received = forward(flowshift, NAT, sent)
    assert not damaged_flows(map(whole, sent), map(whole, received))


def test_running_out_of_ports_drops_only_the_flows_without_one(flowshift):
    config = flowshift.write(
        "small.yaml",
        """
        worker: {shards: 1}
        chains:
          - name: edge
            functions:
              - nat: {inside: [10.0.0.0/8], addresses: [203.0.113.1/32], ports: 2000-2003}
        """,
    )
    five_flows = [request for request in requests(hosts=5) if UDP in request]
    report, received = forward(flowshift, config, five_flows * 2)
    assert sorted(packet.sport for packet in received) == sorted([2000, 2001, 2002, 2003] * 2)
    assert list(drops(report).values()) == [2]
