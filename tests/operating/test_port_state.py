"""Links and devices fail under a worker that has given up its privileges."""

import subprocess
from contextlib import closing

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tests.live.hosts import PROVIDER, SERVER
from tests.live.running import config
from tests.live.test_routed_hop import INSIDE, OUTSIDE
from tests.live.traffic import End, Traffic, udp_frame
from tests.operating.daemons import (
    ADDRESS,
    as_json,
    flowing,
    start_controller,
    start_worker,
    telemetry,
)
from tests.support.command import wait_until

WORKER = "worker: {cores: 2, max_flows: 1000}\ncontrol: {short: 20ms}"


def is_serving():
    with grpc.insecure_channel(ADDRESS) as channel:
        answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    return answer.status == answer.SERVING


def start_wire(flowshift, kind, device="veth"):
    ports = (f"type: {kind}, device: {device}{side}" for side in (0, 1))
    file = flowshift.write("c.yaml", config(*ports, rest=WORKER))
    worker = start_worker(flowshift, file)
    assert worker.status("Uid") != "0"
    assert int(worker.status("CapEff"), 16) == 0
    return worker, file


def cross(client, server):
    with closing(Traffic(client, server)) as traffic, flowing(traffic):
        wait_until(lambda: traffic.sent >= 200)


@pytest.mark.parametrize("kind", ["af_packet", "af_xdp"])
def test_a_dead_link_shows_everywhere_and_comes_back(flowshift, network, kind):
    worker, file = start_wire(flowshift, kind)
    controller = start_controller(flowshift, file)
    assert is_serving()

    network.server.run("ip link set eth0 down")
    for daemon in (worker, controller):
        assert daemon.await_event("port_down") == "port p1 is down: it has no carrier"
    wait_until(lambda: not is_serving())
    with closing(End(network.client)) as client:
        client.send(udp_frame(0, number) for number in range(10))
    wait_until(lambda: telemetry().totals.dropped["link_down"] == 10)
    status = as_json(flowshift, "status")
    assert status["packets"]["out"] == 0
    counts = [(each["state"], each["packets_in"], each["tx_dropped"]) for each in status["ports"]]
    assert counts == [("up", 10, 0), ("down", 0, 10)]
    assert "DOWN (it has no carrier)" in flowshift.run("status").stdout

    network.server.run("ip link set eth0 up")
    assert worker.await_event("port_up") == "port p1 is up"
    wait_until(is_serving)
    cross(End(network.client), End(network.server))
    worker.end()


@pytest.mark.parametrize("kind", ["af_packet", "af_xdp"])
def test_a_device_is_deleted_and_made_again(flowshift, network, kind):
    worker, _ = start_wire(flowshift, kind)
    for times in (1, 2):
        network.middle.run("ip link delete veth1")
        wait_until(lambda: as_json(flowshift, "status")["ports"][1]["state"] == "gone")
        network.middle.run(
            f"ip link add veth1 type veth peer name eth0 netns {network.server.path}"
        )
        network.server.run("ip link set eth0 up")
        network.middle.run("ip link set veth1 up")
        worker.await_event("port_up", times)
        cross(End(network.client), End(network.server))
    totals = telemetry().totals
    assert totals.packets_in == totals.packets_out
    if kind == "af_packet":
        rules = subprocess.check_output(["nft", "list", "ruleset"], text=True)
        assert 'iif "veth1" drop' in rules
    worker.end()


def test_af_xdp_reads_the_queues_that_a_device_gets_later(flowshift, network):
    network.middle.run(
        "ip link delete veth0",
        "ip link add veth0 up numrxqueues 4 numtxqueues 4 type veth peer name eth0"
        f" numrxqueues 4 numtxqueues 4 netns {network.client.path}",
        "ethtool -L veth0 rx 1 tx 1",
    )
    network.client.run("ethtool -L eth0 rx 4 tx 1", "ip link set eth0 up")
    worker, _ = start_wire(flowshift, "af_xdp")
    network.middle.run("ethtool -L veth0 rx 4")
    network.client.run("ethtool -L eth0 tx 4")
    wait_until(lambda: telemetry().ports[0].state_changes >= 2 and is_serving())
    cross(End(network.client), End(network.server))
    worker.end()


def test_a_tap_is_made_again_with_its_mtu(flowshift, network):
    for tap in ("tap0", "tap1"):
        network.middle.run(
            f"ip tuntap add {tap} mode tap multi_queue", f"ip link set {tap} mtu 9000"
        )
    worker, _ = start_wire(flowshift, "tap", "tap")
    wait_until(is_serving)
    before = telemetry().ports[1].state_changes
    network.middle.run("ip link delete tap1")
    wait_until(lambda: telemetry().ports[1].state_changes > before and is_serving())
    assert "mtu 9000" in subprocess.check_output(["ip", "link", "show", "tap1"], text=True)
    cross(End(network.middle, "tap0"), End(network.middle, "tap1"))
    worker.end()


def test_a_next_hop_dies_and_answers_again(flowshift, network, hosts):
    worker = start_worker(
        flowshift, flowshift.write("c.yaml", config(INSIDE, OUTSIDE, rest=WORKER))
    )
    network.server.run("ip link set eth0 arp off")
    hosts.call(f"ping -n -c 1 -W 1 {SERVER}", status=1)
    said = worker.await_event("next_hop_down")
    assert said == f"port p1: the next hop {PROVIDER} does not answer ARP"
    assert as_json(flowshift, "status")["ports"][1]["dead_next_hops"] == [PROVIDER]

    # It is asked again without any traffic.
    network.server.run("ip link set eth0 arp on")
    worker.await_event("next_hop_up")
    assert as_json(flowshift, "status")["ports"][1]["dead_next_hops"] == []
