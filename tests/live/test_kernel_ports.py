"""Real packets between network namespaces, through `flowshift run` on af_packet ports."""

import json
import random
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from flowshift.controller.journal import cores_in
from tests.live.network import CAP_BPF, CAP_SYS_ADMIN, without
from tests.live.running import WIRE, Run, config
from tests.live.traffic import udp_frame, write_capture
from tests.support.command import TIMEOUT_S, drops
from tests.support.traffic import shapes

CHURN = ("--cores", 3, "--policy", "churn")
VETHS = ("type: af_packet, device: veth0", "type: af_packet, device: veth1")


def send_until(traffic, condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        for _ in range(128):
            traffic.send_burst()
            time.sleep(0.0005)
    traffic.wait()


def require_reta(run):
    if any("CAP_BPF" in warning for warning in run.telemetry().warnings):
        pytest.skip("needs permission to load eBPF programs")


def assert_verified(flowshift, traffic):
    client, server = traffic.client, traffic.server
    sent = write_capture(flowshift.folder / "in.pcap", client.sent + server.sent)
    received = write_capture(flowshift.folder / "out.pcap", server.received + client.received)
    result = json.loads(flowshift.run("verify", sent, received, "--json").stdout)
    assert result["matched"] == traffic.sent
    assert result["lost"] == result["reordered"] == result["duplicated"] == 0
    assert len(server.received) == len(client.sent)


def test_nothing_is_lost_or_reordered_during_1000_reta_writes(flowshift, traffic):
    run = Run(flowshift, WIRE, *CHURN)
    require_reta(run)
    enough = run.telemetry().totals.steering.reta_writes + 1000
    send_until(traffic, lambda: run.telemetry().totals.steering.reta_writes >= enough)
    result, report = run.stop()

    assert_verified(flowshift, traffic)
    assert report["steering"]["reta_writes"] >= 1000
    assert report["steering"]["reta_failures"] == report["steering"]["strays"] == 0
    assert report["packets"]["in"] == report["packets"]["out"] == traffic.sent
    assert report["reordered"] == 0
    assert report["complete"]
    assert "RETA writes" in result.stdout
    assert "plan" not in result.stderr


def test_a_port_without_a_reta_says_so_and_still_moves_shards(flowshift, traffic):
    if Path("/proc/sys/kernel/unprivileged_bpf_disabled").read_text() == "0\n":
        pytest.skip("this kernel lets anyone load eBPF programs")
    run = without([CAP_BPF, CAP_SYS_ADMIN], Run, flowshift, WIRE, *CHURN)
    send_until(traffic, lambda: run.telemetry().totals.moves.shard >= 1000)
    result, report = run.stop(signal.SIGTERM)

    assert [line for line in result.stderr.splitlines() if "RETA" in line] == [
        "warning: port inside (veth0): steering packets to queues needs root or CAP_BPF; without a "
        "RETA, one core receives all packets and passes them to the cores that own their flows"
    ]
    assert f"{report['moves']['shard']:,} shard" in result.stdout
    assert report["steering"]["reta_writes"] == 0
    assert_verified(flowshift, traffic)


def test_the_reta_follows_the_slo_policy(flowshift, traffic):
    control = "control: {long: 100ms, short: 20ms, reflex: false}"
    run = Run(flowshift, flowshift.write("c.yaml", config(*VETHS, rest=control)), "--cores", 2)
    require_reta(run)
    # One core can take this load, so the other's half of the table has to move.
    send_until(traffic, lambda: cores_in(run.telemetry().plan) == 1)
    send_until(traffic, lambda: run.telemetry().totals.steering.buckets_moved >= 64)
    result, report = run.stop()
    assert report["cores"]["removed"] >= 1
    assert report["packets"]["out"] == traffic.sent
    assert "plan" not in result.stderr


def test_a_sleeping_cores_queue_is_read_by_another_without_a_reta_write(flowshift, traffic):
    run = Run(flowshift, flowshift.write("c.yaml", config(*VETHS)), "--cores", 3)
    require_reta(run)
    send_until(traffic, lambda: {core.polled_by for core in run.telemetry().cores} == {0})
    enough = traffic.sent + 2000
    send_until(traffic, lambda: traffic.sent >= enough)
    _, report = run.stop()

    assert_verified(flowshift, traffic)
    assert report["reflex"]["passes"] >= 2
    assert report["moves"]["shard"] == report["steering"]["reta_writes"] == 0


def test_frames_cross_unchanged_or_are_counted(flowshift, network, traffic):
    network.middle.run("ip link set veth1 mtu 1000")
    small_queues = (f"{port}, queue_size: 64, wire_order: false" for port in VETHS)
    file = flowshift.write("c.yaml", config(*small_queues))
    run = Run(flowshift, file, "--cores", 2, "--policy", "rss")
    traffic.client.send([*shapes(), udp_frame(0, 0, size=1014)])
    traffic.wait()
    assert sorted(frame for _, frame in traffic.server.received) == sorted(
        frame for _, frame in traffic.client.sent
    )

    # One flow overfills its queue while nobody reads it.
    with run.frozen():
        traffic.client.send(udp_frame(0, n, size=1015 if n == 0 else 64) for n in range(200))
    result, report = run.stop()

    assert report["packets"]["in"] == traffic.sent
    assert report["packets"]["out"] == traffic.collect()
    assert drops(report) == {"rx_queue_full": 200 - 64, "too_long": 1}
    assert "port p0 (veth0): dropping frames too long for an MTU of 1000" in result.stderr


@pytest.mark.parametrize("cores", [1, 2])
def test_a_flood_leaves_priority_packets_their_room_and_order(flowshift, traffic, cores):
    small_queues = (f"{port}, queue_size: 64" for port in VETHS)
    classes = "classes: {priority: {match: udp port 10001, slo: {latency: 10min}}}"
    file = flowshift.write("c.yaml", config(*small_queues, rest=classes))
    run = Run(flowshift, file, "--cores", cores, "--policy", "rss")
    require_reta(run)
    frames = [udp_frame(int(n % 10 == 0), n) for n in range(500)]
    with run.frozen():
        traffic.client.send(frames)
        traffic.server.send(udp_frame(int(n >= 100), n, reply=True) for n in range(110))
    _, report = run.stop()

    traffic.collect()
    assert report["classes"]["priority"]["packets"] == 50 + 10
    assert report["classes"]["priority"]["slo_met"]
    assert drops(report) == {"rx_queue_full": 450 - 64 + 100 - 64}
    received = [frame for _, frame in traffic.server.received]
    assert [frame for frame in received if frame in frames[::10]] == frames[::10]
    regular = [frame for frame in frames if frame not in frames[::10]]
    assert [frame for frame in received if frame in regular] == regular[:64]


def test_the_kernels_tcp_works_through_nat(flowshift, network):
    for end, address in ((network.client, "10.0.0.1"), (network.server, "198.51.100.1")):
        end.run(
            "ip link set eth0 address 02:00:00:00:00:01 arp off",
            f"ip address add {address} dev eth0",
            "ip route add default dev eth0",
        )
    nat = "{nat: {inside: [10.0.0.0/8], addresses: [203.0.113.1/32]}}"
    run = Run(flowshift, flowshift.write("c.yaml", config(*VETHS, functions=nat)), *CHURN)
    with network.server.entered():
        listener = socket.create_server(("198.51.100.1", 80))
    with network.client.entered():
        client = socket.create_connection(("198.51.100.1", 80), TIMEOUT_S)
    server, (source, _) = listener.accept()
    server.settimeout(TIMEOUT_S)
    data = random.Random(1).randbytes(4 << 20)
    with listener, client, server, server.makefile("rb") as stream, ThreadPoolExecutor() as pool:
        pool.submit(client.sendall, data)
        assert stream.read(len(data)) == data
    assert source == "203.0.113.1"
    assert run.stop()[1]["flows"] == 1
