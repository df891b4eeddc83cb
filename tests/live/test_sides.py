"""On live ports, a packet's side comes from its port and not from what it claims."""

import pytest
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import ICMPv6ND_NA, IPv6
from scapy.layers.l2 import Ether

from tests.live.running import Run, config
from tests.live.test_routed_hop import INSIDE, OUTSIDE, SERVER, download_through, give_addresses
from tests.operating.daemons import WIRE_PORTS, start_worker
from tests.support.command import drops, wait_until
from tests.support.exchange import both_ways
from tests.support.traffic import ETHER

NAT = "{nat: {inside: [10.0.0.0/8], addresses: [203.0.113.16]}}"
FIREWALL = "{firewall: {rules: [{allow: src net 10.0.0.0/8 or src net fd00::/8}]}}"


def crossing(flowshift, traffic, text, *steps):
    """Each step is an end and a packet. Returns the packets that crossed, and the drops."""
    run = Run(flowshift, flowshift.write("c.yaml", text))

    def settled():
        totals = run.telemetry().totals
        return totals.packets_out + sum(totals.dropped.values()) == traffic.sent

    for end, packet in steps:
        end.send([bytes(ETHER / packet)])
        wait_until(settled)
    _, report = run.stop()
    traffic.collect()
    received = sorted(traffic.client.received + traffic.server.received)
    return [Ether(frame).payload for _, frame in received], drops(report)


def test_a_nat_lets_no_outsider_reach_an_inside_address(flowshift, traffic):
    out, back = both_ways(4)
    crossed, dropped = crossing(
        flowshift,
        traffic,
        config(*WIRE_PORTS, functions=NAT),
        (traffic.server, back / UDP(dport=9)),
        (traffic.server, IP(src="10.0.0.9", dst=out.src) / UDP(dport=9)),
        (traffic.client, out / UDP(dport=9)),
        (traffic.client, IP(src=out.src, dst="224.0.0.251") / UDP(dport=9)),
        (traffic.client, IP(src=out.src, dst="255.255.255.255") / UDP(dport=9)),
    )
    assert [packet.src for packet in crossed] == ["203.0.113.16", out.src, out.src]
    assert dropped == {"nat_direct_inbound": 1, "spoofed_source": 1}


@pytest.mark.parametrize("version", [4, 6])
@pytest.mark.parametrize("side", ["", ", side: outside"], ids=["default", "swapped"])
def test_an_inside_source_from_outside_does_not_pass_the_firewall(
    flowshift, traffic, version, side
):
    inside, outside = (traffic.client, traffic.server)[:: -1 if side else 1]
    out, back = both_ways(version)
    request, reply = out / UDP(sport=5000, dport=9), back / UDP(sport=9, dport=5000)
    crossed, dropped = crossing(
        flowshift,
        traffic,
        config(WIRE_PORTS[0] + side, WIRE_PORTS[1], functions=FIREWALL),
        (outside, request),
        (inside, request),
        (outside, reply),
        (outside, request),
    )
    assert [*map(bytes, crossed)] == [bytes(request), bytes(reply)]
    assert dropped == {"spoofed_source": 2}


def test_an_uplink_in_the_inside_prefix_is_still_outside(flowshift, traffic, network):
    halves = "[{to: 0.0.0.0/1, via: 10.99.0.1}, {to: 128.0.0.0/1, via: 10.99.0.1}]"
    uplink = f"type: af_packet, device: veth1, address: 10.99.0.2/24, routes: {halves}"
    network.middle.run(f"ip link set veth1 address {ETHER.dst}")
    text = config(INSIDE, uplink, functions=NAT)
    steps = [(traffic.server, IP(src=s, dst="10.0.0.7") / UDP()) for s in ("10.99.0.1", "10.7.7.7")]
    crossed, dropped = crossing(flowshift, traffic, text, *steps)
    assert all(each.name == "ARP" and each.psrc == each.pdst for each in crossed)
    assert dropped == {"nat_direct_inbound": 1, "spoofed_source": 1}


@pytest.mark.parametrize("function", ["{firewall: {default: allow}}", NAT])
def test_hosts_on_a_wire_reach_a_gateway_on_their_own_subnet(flowshift, traffic, function):
    host, gateway = "10.0.0.7", "10.0.0.1"
    discover = IP(src="0.0.0.0", dst="255.255.255.255") / UDP(sport=68, dport=67)
    advertisement = IPv6(src="fd00::fe", dst="fd00::1") / ICMPv6ND_NA(tgt="fd00::fe")
    passing = [
        (traffic.client, discover),
        (traffic.server, discover),
        (traffic.server, IP(src=gateway, dst=host) / UDP(sport=67, dport=68)),
        (traffic.server, advertisement),
        (traffic.client, IP(src=host, dst=gateway) / UDP(sport=5000, dport=9)),
        (traffic.server, IP(src=gateway, dst=host) / UDP(sport=9, dport=5000)),
    ]
    unasked = traffic.server, IP(src=gateway, dst=host) / UDP(sport=9, dport=5001)
    chains = f"[{{name: c, inside: [10.0.0.0/8, 'fd00::/8'], functions: [{function}]}}]"
    text = config(*WIRE_PORTS, chains=chains)
    crossed, dropped = crossing(flowshift, traffic, text, *passing, unasked)
    assert [*map(bytes, crossed)] == [bytes(packet) for _, packet in passing]
    assert dropped == {"spoofed_source": 1}


def test_a_port_named_outside_is_outside_wherever_it_is_listed(flowshift, traffic):
    firewall = "{firewall: {default: allow, rules: [{deny: inbound}]}}"
    text = config(*WIRE_PORTS, functions=firewall).replace("p0", "outside")
    out, back = (ip / UDP(sport=5000, dport=9) for ip in both_ways(4))
    steps = (traffic.client, back), (traffic.server, out), (traffic.client, out)
    crossed, dropped = crossing(flowshift, traffic, text, *steps)
    assert ([*map(bytes, crossed)], dropped) == ([bytes(out)], {"firewall_denied": 2})


@pytest.mark.parametrize(("spaces", "flows"), [("", 2), ("{ports: [p0, p1]}", 1)])
def test_two_wires_are_two_address_spaces_unless_declared(flowshift, traffic, spaces, flows):
    chains = [f"{{name: c{n}, ports: [p{n}, p{n + 2}], functions: [monitor]}}" for n in (0, 1)]
    taps = (f"type: tap, device: tap{n}" for n in (0, 1))
    text = config(
        *WIRE_PORTS, *taps, chains=f"[{', '.join(chains)}]", rest=f"address_spaces: [{spaces}]"
    )
    packet = both_ways(4)[0] / UDP(dport=9)
    crossing(flowshift, traffic, text, (traffic.client, packet), (traffic.server, packet))
    assert flowshift.report()["flows"] == flows


def test_a_routers_inside_address_does_not_answer_outside(flowshift, hosts, network):
    run = Run(flowshift, flowshift.write("c.yaml", config(INSIDE, OUTSIDE, functions=NAT)))
    network.server.run("ip route add 10.0.0.0/8 via 203.0.113.1", "ping -c 1 -W 30 203.0.113.1")
    hosts.call("ping -c 1 -W 30 10.0.0.1")
    hosts.client = network.server
    hosts.call("ping -c 1 -W 0.5 10.0.0.1", status=1)
    assert run.stop()[1]["packets"]["local"]["ping"] == 2


def test_a_pool_that_is_applied_later_is_reachable_without_proxy_arp(flowshift, network):
    give_addresses(network)
    file = flowshift.write("c.yaml", config(INSIDE, OUTSIDE, functions=NAT))
    start_worker(flowshift, file)
    assert download_through(network) == "203.0.113.16"
    file.write_text(file.read_text().replace("203.0.113.16", "203.0.113.32"))
    flowshift.run("apply", file)
    network.client.run(f"ping -c 1 -W 30 {SERVER}")
