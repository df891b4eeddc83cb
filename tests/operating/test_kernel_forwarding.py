"""The kernel forwards nothing that a port receives, and still serves its own host."""

import signal
import socket
from contextlib import ExitStack

import pytest

from tests.live.network import without
from tests.live.running import Run, config
from tests.operating.daemons import start_worker
from tests.support.command import TIMEOUT_S

CAP_NET_ADMIN = 12
FORWARD = "sysctl net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1"
PREFIXES = {"10.0.{}.{}": 24, "fd00:{}::{}": 64}
PORT = 9000
DENY = "{firewall: {rules: [{deny: udp}, {deny: icmp}, {deny: icmp6}]}}"


def denying(flowshift, port="type: af_packet, device: veth0"):
    """The chain lets nothing through to veth1, so whatever arrives has gone past it."""
    text = config(port, functions=DENY, rest="worker: {cores: 1, max_flows: 1000}")
    return flowshift.write("c.yaml", text)


class Lan:
    """client 10.0.0.2 -- 10.0.0.1 middle 10.0.1.1 -- 10.0.1.2 server, and the same in IPv6."""

    def __init__(self, network, inside="veth0"):
        self._network = network
        for side, (end, device) in enumerate([(network.client, inside), (network.server, "veth1")]):
            for host, space, name in ((1, network.middle, device), (2, end, "eth0")):
                mac = f"02:00:00:00:0{side}:0"
                space.run(f"ip link set {name} address {mac}{host}")
                space.run(f"sysctl net.ipv6.conf.{name}.disable_ipv6=0")
                for form, length in PREFIXES.items():
                    own, other = form.format(side, host), form.format(side, 3 - host)
                    space.run(
                        f"ip address add {own}/{length} dev {name} {'nodad' * (':' in own)}",
                        f"ip neighbour add {other} lladdr {mac}{3 - host} dev {name}",
                        *[f"ip route add default via {other}"] * (host == 2),
                    )

    def _socket(self, space, host):
        with space.entered():
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            line = socket.socket(family, socket.SOCK_DGRAM)
        line.settimeout(TIMEOUT_S)
        line.bind((host, PORT))
        return line

    def forwarded(self):
        """For IPv4 and IPv6, whether a datagram from the client reaches the server.

        The host gets a later one and passes it on, so nothing waits for a timeout.
        """
        network, results = self._network, []
        for form in PREFIXES:
            places = (network.client, 0, 2), (network.middle, 0, 1), (network.server, 1, 2)
            with ExitStack() as scope:
                client, host, server = (
                    scope.enter_context(self._socket(space, form.format(*numbers)))
                    for space, *numbers in places
                )
                client.sendto(b"routed", server.getsockname())
                client.sendto(b"own", host.getsockname())
                host.sendto(host.recv(100), server.getsockname())
                results.append(server.recv(100) == b"routed")
        return results


@pytest.fixture
def lan(network):
    return Lan(network)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_nothing_is_routed_while_a_worker_lives(flowshift, network, lan, number):
    worker = start_worker(flowshift, denying(flowshift))
    network.middle.run(FORWARD)
    assert lan.forwarded() == [False, False]
    worker.end(number)
    assert lan.forwarded() == [True, True]


@pytest.mark.both_hosts
@pytest.mark.parametrize(
    "port", ["type: af_packet, device: veth0", "type: vdev, device: 'net_af_packet0,iface=veth0'"]
)
def test_nor_while_run_does(flowshift, network, lan, host, port):
    flowshift.host = host
    network.middle.run(FORWARD)
    run = Run(flowshift, denying(flowshift, port))
    assert lan.forwarded() == [False, False]
    run.stop()
    assert lan.forwarded() == [True, True]


@pytest.mark.parametrize(
    "commands",
    [
        ["ip link add upper up link veth0 type macvlan"],
        ["ip link add upper up type bridge", "ip link set veth0 master upper"],
    ],
    ids=["macvlan", "bridge"],
)
def test_nor_through_a_device_that_is_put_on_top(flowshift, network, commands):
    worker = start_worker(flowshift, denying(flowshift))
    network.middle.run(FORWARD, *commands)
    lan = Lan(network, inside="upper")
    assert lan.forwarded() == [False, False]
    worker.end()
    assert lan.forwarded() == [True, True]


def test_nothing_is_bridged(flowshift, network):
    worker = start_worker(flowshift, denying(flowshift))
    network.middle.run("ip link add br0 up type bridge")
    network.middle.run(*(f"ip link set veth{n} master br0" for n in (0, 1)))
    with ExitStack() as scope:
        lines = []
        for space, name in (
            (network.client, "eth0"),
            (network.middle, "br0"),
            (network.server, "eth0"),
        ):
            with space.entered():
                lines.append(
                    scope.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM))
                )
            lines[-1].bind((name, 0x88B5))
            lines[-1].settimeout(TIMEOUT_S)
        client, host, server = lines

        def first_at_server():
            client.sendto(b"bridged", ("eth0", 0x88B5, 0, 0, b"\xff" * 6))
            host.recv(100)
            host.sendto(b"own", ("br0", 0x88B5, 0, 0, b"\xff" * 6))
            return server.recv(100)

        assert first_at_server() == b"own"
        worker.end()
        assert first_at_server() == b"bridged"


@pytest.mark.parametrize("command", ["worker", "run"])
@pytest.mark.parametrize(
    ("commands", "remedy"),
    [
        (["sysctl net.ipv4.ip_forward=1"], "sysctl -w net/ipv4/conf/veth0/forwarding=0"),
        (
            ["sysctl net.ipv6.conf.veth0.disable_ipv6=0 net.ipv6.conf.all.forwarding=1"],
            "sysctl -w net/ipv6/conf/all/forwarding=0",
        ),
        (
            ["ip link add top link veth0 type macvlan", "sysctl net.ipv4.conf.top.forwarding=1"],
            "sysctl -w net/ipv4/conf/top/forwarding=0",
        ),
        (
            ["ip link add br0 type bridge", "ip link set veth0 master br0"],
            "ip link set dev veth0 nomaster",
        ),
    ],
    ids=["ipv4", "ipv6", "macvlan", "bridge"],
)
def test_without_the_guard_forwarding_must_be_off(flowshift, network, command, commands, remedy):
    # A new namespace takes the machine's own settings for IPv4.
    network.middle.run("sysctl net.ipv4.ip_forward=0", *commands)
    said = without([CAP_NET_ADMIN], flowshift.refuse, command, denying(flowshift))
    assert f"needs root or CAP_NET_ADMIN to prevent that, or else run `{remedy}`" in said


def test_without_the_guard_and_without_forwarding_it_runs(flowshift, network):
    network.middle.run("sysctl net.ipv4.ip_forward=0")
    result, _ = without([CAP_NET_ADMIN], Run, flowshift, denying(flowshift)).stop()
    assert "keep the kernel's forwarding off" in result.stderr
