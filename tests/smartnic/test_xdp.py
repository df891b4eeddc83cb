"""The real XDP program, in the veth driver."""

import json
import signal
import socket
import time
from collections import Counter
from contextlib import ExitStack, closing
from itertools import islice

import pytest

from flowshift.controller.client import WorkerClient
from flowshift.v1.config_pb2 import SmartNic
from flowshift.v1.plan_pb2 import NIC_PLACE_OUTSIDE, NIC_PLACE_RUN, NIC_PLACE_TAGGED, NicPlan
from flowshift.v1.worker_pb2 import Ticks
from tests.live.conftest import hosts, network, traffic
from tests.live.hosts import SERVER
from tests.live.network import CAP_BPF, CAP_SYS_ADMIN, without
from tests.live.running import Run, config
from tests.live.traffic import End, udp_frame, write_capture
from tests.operating.conftest import flowshift
from tests.operating.daemons import (
    ADDRESS,
    flowing,
    start_controller,
    start_worker,
    telemetry,
    wire,
)
from tests.operating.download import Download
from tests.smartnic import kernel
from tests.support.command import ROOT, wait_until

__all__ = ["flowshift", "hosts", "network", "traffic"]

NAT = "{nat: {inside: [10.0.0.0/8], addresses: [203.0.113.16/28]}}"


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


def with_nic(flowshift, settings="", functions="monitor", kind="af_packet"):
    text = wire(functions, rest=f"smartnic: {{{settings}}}")
    return flowshift.write("wire.yaml", text.replace("af_packet", kind))


def nic():
    return telemetry().totals.nic


def place(client, where):
    """Every flow of the worker."""
    changes = [{"flow": f.id, "shard": f.shard, "place": where} for f in client.list_flows().flows]
    client.submit_plan(0, None, nic=NicPlan(changes=changes))


def only_warning(worker):
    worker.await_event("warning")
    telemetry()
    (line,) = worker.messages("warning")
    return line


def test_tags_and_steering_keep_order_while_everything_moves(flowshift, traffic):
    file = with_nic(flowshift)
    worker = start_worker(flowshift, file)
    start_controller(flowshift, file, "--policy", "churn")
    with flowing(traffic):
        wait_until(lambda: nic().removals > 10 and telemetry().totals.steering.buckets_moved > 100)
        wait_until(lambda: nic().tagged_packets > 100)
    totals = telemetry().totals
    assert totals.nic.backend == "xdp"
    assert totals.nic.tagged_packets > 100
    assert totals.steering.strays == 0

    assert kernel.devices_with_programs() == ["veth0", "veth1"]
    worker.end(signal.SIGKILL)
    wait_until(lambda: not kernel.devices_with_programs())


@pytest.mark.parametrize("kind", ["af_packet", "af_xdp"])
def test_flows_come_back_with_their_counts_for_new_chains(
    flowshift, network, traffic, cleanup, kind
):
    kernel.prepare_for_redirects(network, cleanup)
    file = with_nic(flowshift, "mode: hardware", kind=kind)
    run = Run(flowshift, file)

    def await_nic():
        before = run.telemetry().totals.nic.forwarded_packets
        wait_until(
            lambda: (
                traffic.send_burst() or run.telemetry().totals.nic.forwarded_packets > before + 100
            )
        )
        traffic.wait()

    await_nic()
    with_nic(flowshift, "mode: hardware", "monitor, {firewall: {default: allow}}", kind)
    run.hang_up()
    wait_until(lambda: run.telemetry().revision == 2)
    await_nic()
    result, report = run.stop()
    assert "NIC         xdp; packets:" in result.stdout
    assert report["packets"]["out"] == report["functions"]["c/monitor"]["packets"] == traffic.sent


def test_a_flow_on_the_nic_counts_what_a_dead_link_drops(flowshift, network, traffic, cleanup):
    kernel.prepare_for_redirects(network, cleanup)
    file = with_nic(flowshift, "mode: hardware")
    worker = start_worker(flowshift, file)
    start_controller(flowshift, file)
    wait_until(lambda: traffic.send_burst() or nic().forwarded_packets > 100)
    traffic.wait()

    network.server.run("ip link set eth0 down")
    worker.await_event("port_down")
    # That event may be an earlier one, of a link that was slow to come up.
    wait_until(lambda: (port := telemetry().ports[1]).state != port.STATE_UP)
    traffic.client.send(frame for _, frame in traffic.client.sent[:100])
    wait_until(lambda: telemetry().totals.dropped["link_down"] >= 100, worker.text())
    assert telemetry().totals.dropped["link_down"] == 100
    worker.end()


@pytest.mark.parametrize("moves", [30, pytest.param(1000, marks=pytest.mark.long)])
def test_a_download_through_the_nat_moves_to_the_nic_and_back(
    flowshift, network, hosts, cleanup, moves
):
    kernel.prepare_for_redirects(network, cleanup)
    lines = (ROOT / "configs/gateway.yaml").read_text().splitlines(keepends=True)
    text = "".join(line for line in lines if "- ids:" not in line)
    settings = "worker: {cores: 1, max_flows: 1000}\nsmartnic: {mode: hardware}"
    worker = start_worker(flowshift, flowshift.write("gateway.yaml", text + settings))
    provider, client_end = (
        cleanup.enter_context(closing(End(each))) for each in (network.server, network.client)
    )
    client = cleanup.enter_context(WorkerClient(ADDRESS))
    client.submit_plan(0, None, ticks=Ticks(tick_ns=1_000_000))

    def move(where, running):
        place(client, where)
        for tick in islice(client.watch_telemetry(), 30_000):
            provider.collect()
            client_end.collect()
            client.submit_plan(tick.tick, None)
            # However the machine stalls, the flow stays until the NIC has had its share.
            has_share = tick.totals.nic.forwarded_packets > tick.totals.packets_out / 3
            if tick.totals.nic.flows_run == running and (has_share or not running):
                break
        assert tick.totals.nic.flows_run == running
        time.sleep(0.003)

    with ExitStack() as connection:
        download = Download(hosts, connection, bytes_per_second=5_000_000)
        download.proceed(1)
        with download.proceeding(blocks_after=1):
            for number in range(moves):
                move(NIC_PLACE_RUN, 1)
                move((NIC_PLACE_TAGGED, NIC_PLACE_OUTSIDE)[number % 2], 0)
    provider.collect()
    client.submit_plan(0, None, ticks=Ticks(tick_ns=300_000_000))
    totals = telemetry().totals
    client_end.collect()
    assert all("stale" in line for line in worker.messages("warning"))
    assert totals.nic.moves_to_nic >= moves
    assert totals.nic.forwarded_packets > totals.packets_out / 20

    for name, end in (("in.pcap", provider), ("out.pcap", client_end)):
        inward = [each for each in end.received if each[1][26:30] == socket.inet_aton(SERVER)]
        write_capture(flowshift.folder / name, inward)
    verify = flowshift.start("verify", "in.pcap", "out.pcap", "--json")
    found = json.loads(verify.communicate()[0])
    print({key: found[key] for key in ("matched", "lost", "reordered", "duplicated")}, totals.nic)
    assert found["matched"] > 1000
    assert found["duplicated"] == 0
    dropped = sum(totals.dropped.values()) - totals.dropped["arp"]
    # Not `reordered`: a packet that the NIC forwards can overtake those that wait for a core.
    assert found["lost"] <= dropped + kernel.drops_on_sending(network.server, network.middle)


def test_a_vlan_tag_that_xdp_cannot_see_keeps_flows_on_the_cores(
    flowshift, network, traffic, cleanup
):
    kernel.prepare_for_redirects(network, cleanup)
    # The bridge takes the tag out of the frame, and the veth carries it alongside.
    network.client.run(
        "ip link add bridge up type bridge mcast_snooping 0",
        "ip link add near up type veth peer name far",
        "ip link set far up master bridge",
        "ip link set eth0 master bridge",
    )
    sender = cleanup.enter_context(closing(End(network.client, "near")))
    worker = start_worker(flowshift, with_nic(flowshift, "mode: hardware"))
    frame = udp_frame(0, 0)
    wait_until(
        lambda: (
            sender.send([frame[:12] + bytes.fromhex("8100 0005") + frame[12:]])
            or worker.messages("warning")
        )
    )
    assert "txvlan off" in only_warning(worker)
    assert telemetry().nic.settings.mode == SmartNic.MODE_SOFTWARE


def test_false_tags_and_a_table_that_fails_leave_the_work_to_the_cores(flowshift, traffic, cleanup):
    worker = start_worker(flowshift, with_nic(flowshift, "table: 8"))
    table = kernel.Table(worker.process.pid, cleanup)
    client = cleanup.enter_context(WorkerClient(ADDRESS))
    with flowing(traffic):
        table.write(udp_frame(0, 0), 0x1_0000, sealed=False)
        wait_until(lambda: len(client.list_flows().flows) == 8)
        assert not any(nic().fallbacks.values())

        table.write(udp_frame(0, 0), 0x1_0000)
        wait_until(lambda: nic().fallbacks["bad_tag"])
        for stranger in range(100, 115):
            table.write(udp_frame(stranger, 0), 1)
        place(client, NIC_PLACE_TAGGED)
        wait_until(lambda: nic().fallbacks["table_full"] and not nic().flows)
        assert telemetry().nic.free_slots < 8
        table.freeze()
        place(client, NIC_PLACE_TAGGED)
        wait_until(lambda: nic().fallbacks["update_failed"] and not nic().flows)
    worker.await_event("warning", 3)
    assert worker.messages("warning") == [
        "smartnic: the NIC gave some packets stale or wrong tags, "
        "so the cores looked up their flows",
        "smartnic: the NIC holds fewer flows than `table`; "
        "the cores look up the flows that do not fit",
        "smartnic: cannot update the table: Operation not permitted; new flows stay on the cores",
    ]

    # From the wire, what looks like the program's own header is a frame like any other.
    mimic = bytes.fromhex("00000100 0000000000000000 88b5 0000") + udp_frame(0, 0)
    traffic.client.send([mimic])
    traffic.wait()
    assert traffic.server.received[-1][1] == mimic


@pytest.mark.parametrize(
    ("settings", "lacking", "cause", "line"),
    [
        ("", [CAP_BPF, CAP_SYS_ADMIN], "unavailable", "XDP needs root, or CAP_NET_ADMIN, CAP_BPF"),
        ("offload: true", [], "unavailable", "the card does not accept the XDP program"),
        ("mode: hybrid", [], "cannot_run", "run `ethtool -K veth0 rxvlan off`"),
        ("mode: hardware", [], "cannot_run", "XDP cannot forward through this device"),
    ],
)
def test_without_what_it_needs_it_says_so_and_forwards(
    flowshift, network, traffic, settings, lacking, cause, line
):
    if "forward" in line:
        network.middle.run("ethtool -K veth0 rxvlan off")
    file = with_nic(flowshift, settings)
    file.write_text(file.read_text().replace("cores: 2", "cores: 1"))
    worker = without(lacking, start_worker, flowshift, file)
    with flowing(traffic):
        assert line in only_warning(worker)
    assert nic().fallbacks[cause] == 1


def test_a_dpdk_device_that_cannot_mark_is_used_without(flowshift, network):
    text = config(
        "type: vdev, device: 'net_null0,no-rx=1'", rest="worker: {cores: 1}\nsmartnic: {}"
    )
    worker = start_worker(flowshift, flowshift.write("null.yaml", text))
    assert "cannot mark flows" in only_warning(worker)


@pytest.mark.long
def test_the_table_covers_what_it_can_and_changes_no_packet(flowshift, network, cleanup):
    flows, packets, rate = 100_000, 1_000_000, "50kpps"
    trace = flowshift.generate("--packets", packets, "--flows", flows, "--zipf", 1.1, "--size", 64)
    content = trace.read_bytes()
    sizes = Counter(content[at + 26 : at + 38] for at in range(24 + 16, len(content), 16 + 64))
    ideal = sum(size for _, size in sizes.most_common(flows // 100)) / packets
    kernel.prepare_for_redirects(network, cleanup)
    server = cleanup.enter_context(closing(End(network.server)))

    def send_through(settings):
        text = wire(f"{NAT}, monitor", rest=settings).replace("100000", "200000")
        text = text.replace("af_packet,", "af_packet, queue_size: 32768,")
        worker = start_worker(flowshift, flowshift.write("wire.yaml", text), "--seed", 1)
        controller = start_controller(flowshift, "wire.yaml")
        with network.client.entered():
            sender = flowshift.start("trace", "send", trace, "--port", "eth0", "--rate", rate)
        halfway = None
        while sender.poll() is None:
            server.collect()
            if not halfway and len(server.received) > packets / 2:
                halfway = telemetry().totals
            time.sleep(0.01)
        last = telemetry().totals
        server.collect()
        output = sorted(frame for _, frame in server.received)
        server.received.clear()
        controller.end()
        worker.end()
        return output, halfway, last

    expected, _, _ = send_through("")
    assert len(expected) == packets
    for mode in ("software", "hardware"):
        output, halfway, last = send_through(f"smartnic: {{mode: {mode}, table: {flows // 100}}}")
        covered = [each.nic.tagged_packets + each.nic.forwarded_packets for each in (halfway, last)]
        share = (covered[1] - covered[0]) / (last.packets_in - halfway.packets_in)
        swaps = last.nic.insertions - halfway.nic.insertions
        print(f"{mode}: {share:.1%} of the second half, ideally {ideal:.1%}; {swaps} swaps")
        is_same = output == expected
        assert is_same
        assert share > ideal - 0.05
