"""The kernel's TCP through a load balancer, while `flowshift adjust` takes a backend away."""

import socket
from contextlib import ExitStack

import pytest

from tests.live.running import Run, config
from tests.support.command import CHURN, TIMEOUT_S

VETHS = ("type: af_packet, device: veth0", "type: af_packet, device: veth1")
BALANCER = """{loadbalancer: {address: 192.0.2.1:80,
                backends: [10.1.0.1:8080, {address: 10.1.0.2:8080, state: down}]}}"""


def test_a_connection_outlives_draining_and_is_reset_once_its_backend_is_down(flowshift, network):
    for end, address in ((network.client, "198.51.100.7"), (network.server, "10.1.0.1")):
        end.run(
            "ip link set eth0 address 02:00:00:00:00:01 arp off",
            f"ip address add {address} dev eth0",
            "ip route add default dev eth0",
        )
    network.server.run("ip address add 10.1.0.2 dev eth0")
    run = Run(flowshift, flowshift.write("c.yaml", config(*VETHS, functions=BALANCER)), *CHURN)

    def connect():
        with network.client.entered():
            client = sockets.enter_context(socket.create_connection(("192.0.2.1", 80), TIMEOUT_S))
        server = sockets.enter_context(listener.accept()[0])
        server.settimeout(TIMEOUT_S)
        return client, server

    def adjust(backends):
        flowshift.run("adjust", "c/loadbalancer", f"backends: [{backends}]")

    with ExitStack() as sockets:
        with network.server.entered():
            listener = sockets.enter_context(socket.create_server(("", 8080)))
        client, server = connect()
        assert server.getsockname()[0] == "10.1.0.1"

        adjust("{address: 10.1.0.1:8080, state: draining}, {address: 10.1.0.2:8080, state: active}")
        assert connect()[1].getsockname()[0] == "10.1.0.2"
        for sender, receiver in ((server, client), (client, server)):
            sender.sendall(b"!")
            assert receiver.recv(1) == b"!"

        adjust("{address: 10.1.0.1:8080, state: down}")
        with pytest.raises(ConnectionResetError):
            client.sendall(b"?")
            client.recv(1)
    assert run.stop()[1]["functions"]["c/loadbalancer"]["reassigned"] == 1
