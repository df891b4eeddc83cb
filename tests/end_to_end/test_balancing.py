"""The load balancer, the policer and `flowshift adjust`, through the command."""

import socket
import tempfile
from collections import Counter
from contextlib import contextmanager

import pytest
from scapy.layers.inet import ICMP, IP, TCP, UDP
from scapy.layers.inet6 import ICMPv6PacketTooBig, IPv6
from scapy.layers.l2 import Ether

from flowshift.controller.client import RefusedError, WorkerClient
from flowshift.controller.config import load_config
from flowshift.controller.config.message import to_message
from flowshift.controller.process import WorkerProcess
from flowshift.controller.target import find_worker
from flowshift.controller.units import MILLISECOND
from tests.support import traffic
from tests.support.captures import read_capture, whole, write_pcap
from tests.support.command import CHURN, drops, wait_until
from tests.support.tshark import checksum_verdicts

CONFIG = """
worker: {cores: 1, max_flows: 10000}
chains:
  - name: web
    functions:
      - policer: {rate: 200pps, burst: 20}
      - loadbalancer: {address: 192.0.2.1:9, backends: [10.1.0.1:7, 10.1.0.2:7]}
      - loadbalancer: {address: "[2001:db8:f::1]:9", backends: ["fd00::1", "fd00::2"]}
"""
BALANCER = "web/loadbalancer"


def requests(ports):
    return [
        traffic.ETHER / ip / header / b"hello"
        for port in ports
        for ip in (IP(src="198.51.100.7", dst="192.0.2.1"), IPv6(src="::7", dst="2001:db8:f::1"))
        for header in (TCP(sport=port, dport=9), UDP(sport=port, dport=9))
    ]


def reply_to(request):
    ip, header = request.payload, request.payload.payload
    reply = type(header)(sport=header.dport, dport=header.sport)
    return traffic.ETHER / type(ip)(src=ip.dst, dst=ip.src) / reply / b"hi"


def too_big(packet):
    """From the packet's receiver."""
    ip = packet.payload
    error = ICMP(type=3, code=4, nexthopmtu=1280) if IP in packet else ICMPv6PacketTooBig()
    return traffic.ETHER / type(ip)(src=ip.dst, dst=ip.src) / error / bytes(ip)


def forward(flowshift, frames, *options):
    trace = write_pcap(flowshift.folder / "in.pcap", [whole(frame) for frame in frames])
    config = flowshift.write("web.yaml", CONFIG)
    report = flowshift.replay(config, trace, "--out", "out.pcap", *options)
    return report, [packet.data for packet in read_capture(flowshift.folder / "out.pcap")]


def test_churn_and_another_seed_change_no_byte_and_no_verdict(flowshift):
    sent = requests(range(40000, 40010))
    flood = [bytes(packet) for packet in sent] * 500
    calm, passed = forward(flowshift, flood)
    served = [Ether(frame) for frame in passed[: len(sent)]]
    assert len({packet.payload.dst for packet in served}) == 4
    # Each flow has its burst, and what it earns in the 199.6 ms from its first packet to its last.
    assert set(Counter(passed).values()) == {20 + 39}

    answers = [reply_to(packet) for packet in served]
    outside = [reply_to(packet) for packet in sent]
    # Errors from the backends, which use the flows' other bucket.
    later = [*answers, *map(too_big, served)]
    report, churned = forward(flowshift, [*flood, *later], *CHURN, "--seed", 5)
    expected = [*passed, *map(bytes, [*outside, *map(too_big, sent)])]
    assert sorted(churned) == sorted(expected)
    assert drops(report) == drops(calm) == {"policer_exceeded": len(flood) - len(passed)}
    assert (report["flows"], report["reordered"]) == (len(sent), 0)
    assert checksum_verdicts(flowshift.folder / "out.pcap").keys() == {"good"}


@pytest.fixture
def running(flowshift, monkeypatch):
    """Starts a worker that replays without end, with its socket where `run` would have it."""
    monkeypatch.setattr(tempfile, "tempdir", str(flowshift.temp_dir))
    trace = write_pcap(flowshift.folder / "in.pcap", [*map(whole, requests(range(1, 11)))])
    config = to_message(load_config(flowshift.write("web.yaml", CONFIG)))
    arguments = ["--pps", "1000", "--loops", "1000000", str(trace)]

    @contextmanager
    def start():
        with WorkerProcess("replay", arguments) as worker, WorkerClient(worker.address) as client:
            client.configure(config)
            client.start(10 * MILLISECOND)
            yield worker, client

    return start


@pytest.mark.new_process
def test_adjust_moves_connections_off_a_backend_that_is_down(flowshift, running):
    def counters():
        latest = next(client.watch_telemetry())
        client.submit_plan(latest.tick, None)
        return latest.totals.functions[BALANCER].values

    with running() as (_, client):
        wait_until(lambda: counters()["10.1.0.1:7/opened"] + counters()["10.1.0.2:7/opened"] == 20)
        orphans = counters()["10.1.0.1:7/opened"]
        result = flowshift.run("adjust", BALANCER, "backends: {address: 10.1.0.1:7, state: down}")
        assert result.stdout == f"Adjusted {BALANCER}\n"
        wait_until(lambda: counters()["10.1.0.2:7/opened"] == 20)
        wait_until(lambda: counters()["10.1.0.1:7/closed"] == orphans)
        printed = dict(map(str.split, flowshift.run("adjust", BALANCER).stdout.splitlines()))
    assert printed["10.1.0.1:7/closed"] == printed["reassigned"] == str(orphans) != "0"


def test_adjust_says_what_is_wrong(flowshift, running):
    with running() as (worker, client):
        for arguments, message in [
            (["web/balancer", "a: b"], f"did you mean '{BALANCER}'?"),
            (
                ["web/policer", "rate: 1pps"],
                "web/policer: has nothing that `flowshift adjust` can change",
            ),
            ([BALANCER, "backends: {address: 10.1.0.1:7, weight: -1}"], "backends.weight: must be"),
            ([BALANCER, "backends: ["], "CHANGE:1:12: invalid YAML"),
            ([BALANCER, "drain"], "CHANGE: expected a mapping"),
        ]:
            assert message in flowshift.refuse("adjust", *arguments, "--worker", worker.address)
        with pytest.raises(RefusedError, match="unknown function 'nat'; choose from web/policer"):
            client.adjust_function("nat", {})
        with running():
            assert worker.address in flowshift.refuse("adjust", BALANCER)


def test_adjust_is_not_misled_by_a_dead_workers_socket(flowshift, monkeypatch):
    stale = flowshift.temp_dir / "flowshift-dead/grpc"
    stale.parent.mkdir()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(stale))
    monkeypatch.setattr("tempfile.tempdir", str(flowshift.temp_dir))
    assert find_worker(None, None, None).address == "127.0.0.1:7470"
    flowshift.run("adjust", BALANCER, "--worker", f"unix:{stale}", status=1)
