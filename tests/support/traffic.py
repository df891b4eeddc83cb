"""Packets of every shape that the parser knows, built with Scapy."""

import random
from functools import cache

from scapy.contrib.mpls import MPLS
from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_NOP, fragment
from scapy.layers.inet6 import (
    ICMPv6EchoRequest,
    IPv6,
    IPv6ExtHdrDestOpt,
    IPv6ExtHdrFragment,
    IPv6ExtHdrHopByHop,
)
from scapy.layers.l2 import ARP, Dot1AD, Dot1Q, Ether
from scapy.layers.ppp import PPP, PPPoE

from tests.support.captures import Packet, whole

# Every address is given, or Scapy would consult the network for it.
ETHER = Ether(src="02:00:00:00:00:0a", dst="02:00:00:00:00:0b")
IPV4 = IP(src="10.0.0.1", dst="198.51.100.1")
IPV6 = IPv6(src="2001:db8::1", dst="2001:db8::2")


@cache
def shapes():
    """One frame of each encapsulation and protocol. Each ends in bytes that no header needs."""
    options = IP(src="10.0.0.2", dst="198.51.100.1", options=[IPOption_NOP()] * 8)
    arp = ARP(hwsrc=ETHER.src, psrc="10.0.0.1", pdst="10.0.0.2")
    headers = [
        IPV4 / TCP(sport=1000),
        IPV4 / UDP(sport=1001, dport=9),
        IPV4 / ICMP(id=7),
        IPV4 / ICMP(type="time-exceeded") / IPV4 / UDP(sport=1001, dport=9),
        options / TCP(sport=1002),
        Dot1Q(vlan=5) / IPV4 / TCP(sport=1003),
        Dot1AD(vlan=5) / Dot1Q(vlan=6) / IPV4 / UDP(sport=1004, dport=9),
        MPLS(label=100, s=0) / MPLS(label=200) / IPV4 / TCP(sport=1005),
        PPPoE() / PPP(b"\x00\x21" + bytes(IPV4 / UDP(sport=1006, dport=9) / bytes(8))),
        IPV6 / TCP(sport=1007),
        IPV6 / IPv6ExtHdrHopByHop() / IPv6ExtHdrDestOpt() / UDP(sport=1008, dport=9),
        IPV6 / IPv6ExtHdrFragment(m=1, id=9) / UDP(sport=1009, dport=9),
        IPV6 / ICMPv6EchoRequest(id=8),
        arp,
    ]
    fragments = fragment(IPV4 / UDP(sport=1010, dport=9) / bytes(64), fragsize=24)
    return [bytes(ETHER / h / bytes(8)) for h in headers] + [bytes(ETHER / f) for f in fragments]


def assorted(count):
    """Packets of all shapes, interleaved, each numbered in its last bytes."""
    frames = random.Random(1).choices(shapes(), k=count)
    return [whole(frame[:-4] + number.to_bytes(4)) for number, frame in enumerate(frames)]


def mangled():
    """Each shape cut at every length, by the capture and on the wire, and with random damage."""
    rng = random.Random(2)
    for frame in shapes():
        for length in range(1, len(frame)):
            yield Packet(frame[:length], len(frame))
            yield Packet(frame[:length], length)
        for _ in range(300):
            damaged = bytearray(frame)
            for _ in range(rng.randint(1, 4)):
                damaged[rng.randrange(12, len(frame))] = rng.choice([0, 255, rng.randrange(256)])
            yield Packet(bytes(damaged[: rng.randint(14, len(frame) + 30)]), len(frame))
