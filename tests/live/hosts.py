"""Machines on both sides of a routed hop in the middle namespace.

client 10.0.0.2 -- (the hop) -- 203.0.113.254 provider -- 198.51.100.2 server
"""

import json
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from tests.live.network import Namespace
from tests.support.command import TIMEOUT_S

GATEWAY, PROVIDER, SERVER = "10.0.0.1", "203.0.113.254", "198.51.100.2"
POOL = {f"203.0.113.{n}" for n in range(16, 32)}


class Hosts:
    def __init__(self, network, cleanup):
        self.client, provider, self.server = network.client, network.server, Namespace()
        cleanup.callback(self.server.close)
        provider.run(
            f"ip link add eth1 up type veth peer name eth0 netns {self.server.path}",
            f"ip address add {PROVIDER}/24 dev eth0",
            "ip address add 198.51.100.1/24 dev eth1",
            "sysctl net.ipv4.ip_forward=1 net.ipv4.icmp_ratelimit=0",
        )
        for host, address, router in (
            (self.client, "10.0.0.2", GATEWAY),
            (self.server, SERVER, "198.51.100.1"),
        ):
            host.run(
                "ip link set eth0 up",
                f"ip address add {address}/24 dev eth0",
                f"ip route add default via {router}",
            )

    def call(self, command, status=0):
        """What a program on the client prints."""
        with self.client.entered():
            done = subprocess.run(command.split(), capture_output=True, timeout=TIMEOUT_S)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    def curl(self, path, options="", status=0):
        return self.call(f"curl -q --noproxy * -sSf {options} http://{SERVER}/{path}", status)

    def iperf(self, options):
        """The totals of a test from the client."""
        command = ["iperf3", "-s", "-1", "--forceflush"]
        with self.server.entered():
            server = subprocess.Popen(command, stdout=subprocess.PIPE)
        with server, ExitStack() as cleanup:
            cleanup.callback(server.kill)
            assert any(b"listening" in line for line in server.stdout)
            result = json.loads(self.call(f"iperf3 -c {SERVER} {options} --json"))
        assert "error" not in result
        return result["end"]

    @contextmanager
    def serving(self, folder):
        """Yields the addresses that requests have come from."""
        visitors = []

        class Handler(SimpleHTTPRequestHandler):
            def log_message(self, *_arguments):
                visitors.append(self.client_address[0])

        class Server(ThreadingHTTPServer):
            def server_bind(self):  # Its parent's would look up the address's name.
                self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                self.socket.bind(self.server_address)

        with self.server.entered():
            server = Server((SERVER, 80), partial(Handler, directory=folder))
        with server:
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            try:
                yield visitors
            finally:
                server.shutdown()
