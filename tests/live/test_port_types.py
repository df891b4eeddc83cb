"""af_xdp, tap and memif ports, ports of mixed types, and more than two."""

import subprocess
from contextlib import closing

import pytest

from tests.live.running import Run, config
from tests.live.test_kernel_ports import CHURN, VETHS, assert_verified, require_reta, send_until
from tests.live.test_routed_hop import OUTSIDE, download_through, give_addresses
from tests.live.traffic import End, Traffic, udp_frame
from tests.support.arena import assert_placed_if_allowed
from tests.support.command import Flowshift, drops, wait_until
from tests.support.traffic import shapes

XDP = ("type: af_xdp, device: veth0", "type: af_xdp, device: veth1")
TAPS = ("type: tap, device: tap0", "type: tap, device: tap1")


def assert_every_shape_crosses(traffic):
    traffic.client.send(shapes())
    traffic.wait()
    sent, received = traffic.client.sent, traffic.server.received
    assert sorted(frame for _, frame in received) == sorted(frame for _, frame in sent)


def overfill(run, end, count):
    with run.frozen():
        end.send(udp_frame(0, number) for number in range(count))


@pytest.mark.parametrize("network", [4], indirect=True)
def test_af_xdp_reads_every_queue_and_counts_its_drops(flowshift, network, traffic):
    file = flowshift.write("c.yaml", config(*(f"{port}, queue_size: 1024" for port in XDP)))
    run = Run(flowshift, file, *CHURN)
    send_until(traffic, lambda: run.telemetry().totals.moves.shard >= 500)
    assert len(run.telemetry().queues) == 4
    assert_verified(flowshift, traffic)
    assert_every_shape_crosses(traffic)
    overfill(run, traffic.client, 1024 + 100)
    result, report = run.stop()

    assert report["packets"]["in"] == traffic.sent
    assert drops(report) == {"rx_queue_full": 100}
    assert "VLAN" not in result.stderr
    assert "xdp" not in subprocess.check_output(["ip", "link"], text=True)


def test_taps_follow_a_reta_beside_a_second_wire(flowshift, network, traffic):
    chains = "[{name: a, ports: [p0, p2], functions: []}, "
    chains += "{name: b, ports: [p3, p1], functions: []}]"
    taps = [f"{port}, queue_size: 1024" for port in TAPS]
    text = config(VETHS[0], taps[0], VETHS[1], taps[1], chains=chains)
    run = Run(flowshift, flowshift.write("c.yaml", text), *CHURN)
    require_reta(run)
    with closing(Traffic(End(network.middle, "tap0"), End(network.middle, "tap1"))) as tapped:
        enough = run.telemetry().totals.steering.reta_writes + 50
        send_until(tapped, lambda: run.telemetry().totals.steering.reta_writes >= enough)
        assert_verified(flowshift, tapped)
        assert_every_shape_crosses(tapped)
        assert_every_shape_crosses(traffic)
        overfill(run, tapped.client, 1024 + 100)
        _, report = run.stop()

    assert report["steering"]["strays"] == 0
    assert report["packets"]["in"] == traffic.sent + tapped.sent
    assert drops(report).keys() == {"rx_queue_full"}
    assert "tap" not in subprocess.check_output(["ip", "link"], text=True)


def test_kernel_ports_forward_from_a_slice_aware_arena(flowshift, traffic):
    rest = "worker: {arena: {size: 64MiB, slice_aware: haswell-8}}\nscheduler: {placement: cores}"
    run = Run(flowshift, flowshift.write("c.yaml", config(*VETHS, rest=rest)), *CHURN)
    send_until(traffic, lambda: run.telemetry().totals.moves.shard >= 100)
    assert_verified(flowshift, traffic)
    assert_every_shape_crosses(traffic)
    _, report = run.stop()
    assert drops(report) == {}
    assert_placed_if_allowed(report, "haswell-8")


def wait_for_link(run, sender, receiver):
    def refused():
        return run.telemetry().totals.dropped["link_down"]

    while not receiver.received:
        before = refused()
        sender.send([udp_frame(0, 0)])
        wait_until(lambda n=before: receiver.collect() or receiver.received or refused() > n)
    sender.sent.clear()
    receiver.received.clear()


def test_two_workers_joined_by_memif(flowshift, traffic, tmp_path_factory):
    socket = tmp_path_factory.mktemp("memif") / "s"
    memif = f"type: memif, device: '{socket},queues=2"
    near = Run(flowshift, flowshift.write("c.yaml", config(VETHS[0], f"{memif}'")), *CHURN)
    traffic.client.send([udp_frame(0, 0)])
    wait_until(lambda: near.telemetry().totals.dropped["link_down"] == 1)

    with Flowshift(tmp_path_factory.mktemp("far")) as other:
        file = other.write("c.yaml", config(f"{memif},role=client'", VETHS[1]))
        far = Run(other, file, "--cores", 1, "--policy", "rss")
        # Each end learns in its own time that the link is up, and drops packets until then.
        wait_for_link(near, traffic.client, traffic.server)
        wait_for_link(far, traffic.server, traffic.client)
        enough = near.telemetry().totals.moves.shard + 500
        send_until(traffic, lambda: near.telemetry().totals.moves.shard >= enough)
        far.stop()
    result, _ = near.stop()
    assert_verified(flowshift, traffic)
    assert "DPDK ports and kernel ports cannot share a RETA" in result.stderr
    assert not socket.exists()


def test_a_hop_between_three_types_of_port(flowshift, network):
    give_addresses(network)
    network.server.run("ip route add default via 203.0.113.1")
    ports = (f"{XDP[0]}, address: 10.0.0.1/24", OUTSIDE, f"{TAPS[0]}, address: 192.0.2.1/24")
    run = Run(flowshift, flowshift.write("c.yaml", config(*ports)), *CHURN)
    network.middle.run(
        "ip address add 192.0.2.7/24 dev tap0",
        "ip route add 10.0.0.0/24 via 192.0.2.1",
        "ping -c 1 -W 30 10.0.0.7",
    )
    assert download_through(network) == "10.0.0.7"
    assert run.stop()[1]["reordered"] == 0
