"""The kernel's own stack on both sides of a routed hop."""

import random
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.live.running import Run, config
from tests.support.command import TIMEOUT_S, drops

CHURN = ("--cores", 3, "--policy", "churn")
INSIDE = "type: af_packet, device: veth0, address: 10.0.0.1/24"
OUTSIDE = "type: af_packet, device: veth1, address: 203.0.113.1/24, gateway: 203.0.113.254"
SERVER = "198.51.100.1"

_IP_RECVERR, _IP_RECVTTL = 11, 12


def give_addresses(network):
    network.client.run(
        "ip address add 10.0.0.7/24 dev eth0",
        "ip route add default via 10.0.0.1",
    )
    network.server.run(
        "ip address add 203.0.113.254/24 dev eth0",
        f"ip address add {SERVER}/32 dev eth0",
    )


@pytest.fixture
def routed(network):
    give_addresses(network)
    return network


def udp_socket(namespace, address):
    with namespace.entered():
        made = socket.socket(type=socket.SOCK_DGRAM)
    made.bind((address, 0))
    made.settimeout(TIMEOUT_S / 10)
    return made


def error_for(sender, payload, destination):
    """The type, code and sender of the ICMP error that the kernel matched to this datagram."""
    sender.setsockopt(socket.IPPROTO_IP, _IP_RECVERR, 1)
    sender.sendto(payload, destination)
    _, ((_, _, note),), _, _ = sender.recvmsg(2048, 512, socket.MSG_ERRQUEUE)
    kind, code, source = struct.unpack_from("5xBB13x4s", note)
    return kind, code, socket.inet_ntoa(source)


def download_through(network):
    """Returns the client's address as the server saw it."""
    with network.server.entered():
        listener = socket.create_server((SERVER, 80))
    with network.client.entered():
        client = socket.create_connection((SERVER, 80), TIMEOUT_S / 10)
    server, (source, _) = listener.accept()
    data = random.Random(1).randbytes(2 << 20)
    with listener, client, server, client.makefile("rb") as stream, ThreadPoolExecutor() as pool:
        pool.submit(server.sendall, data)
        assert stream.read(len(data)) == data
    return source


def start_nat(flowshift, pool, outside=OUTSIDE):
    nat = f"{{nat: {{inside: [10.0.0.0/8], addresses: [{pool}]}}}}"
    return Run(flowshift, flowshift.write("c.yaml", config(INSIDE, outside, functions=nat)), *CHURN)


def test_an_mtu_below_the_devices_is_told_to_the_sender(flowshift, routed):
    text = config(f"{INSIDE}, mtu: 1400", f"{OUTSIDE}, mtu: 1400")
    run = Run(flowshift, flowshift.write("c.yaml", text))
    with udp_socket(routed.client, "10.0.0.7") as client:
        assert error_for(client, bytes(1450), (SERVER, 9)) == (3, 4, "10.0.0.1")
    run.stop()


def test_a_nats_pool_is_reachable_and_the_hop_speaks_icmp(flowshift, routed):
    routed.middle.run("ip link set veth1 mtu 1400")
    routed.server.run("ip link set eth0 mtu 1400", "ip address add 10.0.0.9/32 dev eth0")
    run = start_nat(flowshift, "203.0.113.16/32", f"{OUTSIDE}, proxy_arp: [203.0.113.16]")
    # The client's kernel lets a new datagram overtake those that waited for its own ARP.
    routed.client.run("ping -n -c 1 -W 30 10.0.0.1")

    with udp_socket(routed.client, "10.0.0.7") as client:
        with udp_socket(routed.server, "10.0.0.9") as impostor:
            impostor.sendto(b"spoofed", ("203.0.113.1", 9))
        # These wait for ARP, while their flow changes cores.
        with udp_socket(routed.server, SERVER) as server:
            server.setsockopt(socket.IPPROTO_IP, _IP_RECVTTL, 1)
            for number in range(50):
                client.sendto(bytes([number]), server.getsockname())
            for number in range(50):
                data, ((_, _, ttl),), _, (source, _) = server.recvmsg(1, 64)
                assert (data[0], ttl[0], source) == (number, 63, "203.0.113.16")

        assert error_for(client, bytes(1400), (SERVER, 9)) == (3, 4, "10.0.0.1")
        assert error_for(client, b"", ("10.0.0.1", 9)) == (3, 3, "10.0.0.1")
        client.sendto(b"", ("203.0.113.99", 9))
        client.setsockopt(socket.IPPROTO_IP, socket.IP_TTL, 1)
        assert error_for(client, b"", (SERVER, 9)) == (11, 0, "10.0.0.1")

    assert download_through(routed) == "203.0.113.16"
    _, report = run.stop()
    expected = {"reverse_path": 1, "too_long": 1, "ttl_exceeded": 1, "no_neighbour": 1}
    assert drops(report).items() >= expected.items()
    assert report["packets"]["local"].items() >= {"ping": 1, "host": 1}.items()
    assert report["reordered"] == 0


def test_a_nat_may_have_the_ports_own_address(flowshift, routed):
    run = start_nat(flowshift, "203.0.113.1/32")
    assert download_through(routed) == "203.0.113.1"
    routed.client.run(f"ping -c 1 -W 30 {SERVER}")
    routed.server.run("ping -c 1 -W 30 203.0.113.1")
    _, report = run.stop()
    assert report["packets"]["local"]["ping"] == 1
    assert not drops(report).keys() & {"arp", "ping", "for_router"}
