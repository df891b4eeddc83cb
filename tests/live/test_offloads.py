"""Devices keep every offload that the kernel gives them, and the wire still gets right frames."""

import random
import shutil
import socket
import struct
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
from scapy.layers.inet import IP, TCP
from scapy.layers.l2 import Ether

from tests.live.hosts import POOL, SERVER, Hosts
from tests.live.network import Namespace
from tests.live.running import Run, config
from tests.live.traffic import End, udp_frame, write_capture
from tests.support.command import CHURN, ROOT, TIMEOUT_S, drops
from tests.support.tshark import checksum_verdicts

EVERY_OFFLOAD = "tx on sg on tso on gso on gro on tx-udp-segmentation on"
_UDP_SEGMENT = 103
VETHS = ("type: af_packet, device: veth0", "type: af_packet, device: veth1")


def start_gateway(flowshift, network, kind, cleanup):
    """configs/gateway.yaml, with ports of that type."""
    shutil.copy(ROOT / "configs/example.rules", flowshift.folder)
    text = (ROOT / "configs/gateway.yaml").read_text().replace("af_packet", kind)
    if kind == "tap":
        text = text.replace("veth", "tap")
    run = Run(flowshift, flowshift.write("c.yaml", text), *CHURN)
    if kind == "tap":
        ends = [cleanup.enter_context(closing(Namespace())) for _ in range(2)]
        for number, end in enumerate(ends):
            network.middle.run(f"ip link set tap{number} netns {end.path}")
            end.run(f"ip link set tap{number} name eth0", "ip link set eth0 up")
        network = SimpleNamespace(client=ends[0], server=ends[1])
    hosts = Hosts(network, cleanup)
    for end in (network.client, network.server):
        end.run(f"ethtool -K eth0 {EVERY_OFFLOAD}")
    # The provider's kernel then cuts and sums what it passes on, as a NIC would for a wire.
    network.server.run("ethtool -K eth1 tx off")
    hosts.server.run("ethtool -K eth0 tx off")
    return run, hosts


def ask_dns(hosts):
    question = bytes.fromhex("123401000001000000000000") + b"\7example\3org\0\0\1\0\1"
    with hosts.server.entered():
        server = socket.socket(type=socket.SOCK_DGRAM)
    with hosts.client.entered():
        client = socket.socket(type=socket.SOCK_DGRAM)
    with server, client:
        server.settimeout(TIMEOUT_S / 10)
        client.settimeout(TIMEOUT_S / 10)
        server.bind((SERVER, 53))
        client.sendto(question, (SERVER, 53))
        received, sender = server.recvfrom(512)
        answer = received[:2] + b"\x81\x83" + received[4:]
        server.sendto(answer, sender)
        assert (received, client.recv(512)) == (question, answer)
        assert sender[0] in POOL


@pytest.mark.parametrize("kind", ["af_packet", "tap", "af_xdp"])
def test_everyday_programs_work_with_every_offload_on(flowshift, network, kind):
    with ExitStack() as cleanup:
        run, hosts = start_gateway(flowshift, network, kind, cleanup)
        wire = cleanup.enter_context(closing(End(hosts.server)))
        ask_dns(hosts)
        content = random.Random(1).randbytes(1_000_000)
        (flowshift.folder / "large").write_bytes(content)
        with hosts.serving(flowshift.folder):
            assert hosts.curl("large") == content
        assert hosts.iperf("-n 2M")["sum_sent"]["bytes"] >= 2 << 20
        wire.collect()
        result, report = run.stop()

    verdicts = checksum_verdicts(write_capture(flowshift.folder / "wire.pcap", wire.received))
    assert verdicts["good"] > 2000 and not verdicts["bad"]
    assert "too_long" not in drops(report)
    assert "ethtool" not in result.stderr


@pytest.mark.parametrize("kind", ["af_packet", "af_xdp"])
@pytest.mark.parametrize("tunnel", [None, "vxlan id 7 dstport 4789 udpcsum"])
def test_functions_count_the_frames_of_the_wire(flowshift, network, tunnel, kind):
    network.client.run(
        "ip link set eth0 arp off",
        "ip address add 10.0.0.1/24 dev eth0",
        f"ethtool -K eth0 {EVERY_OFFLOAD}",
    )
    destination, outer_bytes = "10.0.0.2", 0
    if tunnel:
        network.client.run(
            f"ip link add tunnel up arp off type {tunnel} local 10.0.0.1 remote 10.0.0.2",
            "ip address add 10.1.0.1/24 dev tunnel",
        )
        destination, outer_bytes = "10.1.0.2", 50
    ports = (port.replace("af_packet", kind) for port in VETHS)
    run = Run(flowshift, flowshift.write("c.yaml", config(*ports)), *CHURN)
    payload = random.Random(2).randbytes(40_500)
    with closing(End(network.server)) as wire:
        with network.client.entered(), socket.socket(type=socket.SOCK_DGRAM) as client:
            cut = (socket.IPPROTO_UDP, _UDP_SEGMENT, struct.pack("H", 1000))
            client.sendmsg([payload], [cut], 0, (destination, 9))
        wire.await_frames(41)
    _, report = run.stop()

    frames = [frame for _, frame in wire.received]
    assert b"".join(frame[outer_bytes + 42 :] for frame in frames) == payload
    assert report["packets"]["in"] == report["packets"]["out"] == 41
    assert report["ports"][1]["bytes_out"] == sum(map(len, frames))
    verdicts = checksum_verdicts(write_capture(flowshift.folder / "wire.pcap", wire.received))
    assert verdicts["good"] >= 2 * 41 and not verdicts["bad"]


@pytest.mark.parametrize("tso", ["on", "off"])
def test_segments_leave_as_they_came_and_a_bad_checksum_stays_bad(flowshift, network, traffic, tso):
    network.middle.run(f"ethtool -K veth1 tx {tso} tso {tso}")
    run = Run(flowshift, flowshift.write("c.yaml", config(*VETHS)), *CHURN)
    frames = [tcp_segment(number, 1 if number % 7 == 3 else None) for number in range(20)]
    with run.frozen():
        traffic.client.send(frames)
    traffic.wait()
    assert [frame for _, frame in traffic.server.received] == frames


def tcp_segment(number, checksum):
    """It follows the one before, so it could be merged with it."""
    ip = IP(src="10.0.0.1", dst="10.0.0.2", id=number)
    ethernet = Ether(src="02:00:00:00:00:0a", dst="02:00:00:00:00:0b")
    return bytes(ethernet / ip / TCP(seq=1000 * number, flags="A", chksum=checksum) / bytes(1000))


def test_jumbo_frames_follow_the_ports_mtu(flowshift, network, traffic):
    for space, device in (
        *((network.middle, f"veth{side}") for side in (0, 1)),
        *((end, "eth0") for end in (network.client, network.server)),
    ):
        space.run(f"ip link set {device} mtu 9100")
    ports = (f"{port}, mtu: 9000" for port in VETHS)
    run = Run(flowshift, flowshift.write("c.yaml", config(*ports)), *CHURN)
    frames = [udp_frame(0, 0, size=9015), udp_frame(0, 1, size=9014)]
    traffic.client.send(frames)
    traffic.server.await_frames(1)
    _, report = run.stop()
    assert [frame for _, frame in traffic.server.received] == frames[1:]
    assert drops(report) == {"too_long": 1}
    assert [port["mtu"] for port in report["ports"]] == [9000, 9000]
