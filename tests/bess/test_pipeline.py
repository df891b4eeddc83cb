"""The modules among stock ones, in a bessd that the test drives."""

import os
import signal
from pathlib import Path

import pytest

from flowshift.controller.bess.pipeline import MAIN_MODULE, Pipeline
from flowshift.controller.client import WorkerClient
from flowshift.controller.config import load_config
from flowshift.controller.config.message import to_message
from flowshift.v1.plan_pb2 import Plan
from flowshift.v1.telemetry_pb2 import Telemetry
from tests.bess.pipelines import CORES, ROOM, Controller, Gated, buffers_in_use
from tests.support import bess, corpus, traffic
from tests.support.captures import read_capture, whole, write_pcap
from tests.support.command import MONITOR, NAT, drops, wait_until
from tests.support.order import as_ethernet, damaged_flows, flow_of

pytestmark = bess.needed

LONGEST_FRAME = 1514


@pytest.fixture
def gated(flowshift, bessd, address):
    return Gated(bessd.api, flowshift.folder, address)


def in_two(packets):
    """Each pair of hosts in one of two lists, so no fragment overtakes its datagram's first."""
    halves, pairs = ([], []), {}
    for packet in packets:
        halves[pairs.setdefault(flow_of(packet.data)[0], len(pairs) % 2)].append(packet)
    return halves


def real_packets():
    frames = (as_ethernet(p).data for path in corpus.packet_counts() for p in read_capture(path))
    return [whole(frame) for frame in frames if len(frame) <= LONGEST_FRAME][:40_000]


@corpus.needed
def test_real_captures_give_the_same_bytes_on_both_hosts(flowshift):
    outputs, counts = {}, corpus.packet_counts()
    # How far a priority packet overtakes those of other flows depends on timing.
    one_class = flowshift.write("one-class.yaml", NAT.read_text().partition("classes:")[0])
    for host in ("standalone", "bess"):
        options = ("--host", host, "--cores", 1, "--policy", "rss", "--out", "out.pcap")
        report = flowshift.replay(one_class, *counts, *options)
        assert report["functions"]["edge/nat"]["outbound"] > 0
        outputs[host] = (report["packets"], (flowshift.folder / "out.pcap").read_bytes())
    assert outputs["bess"] == outputs["standalone"]


@corpus.needed
def test_real_captures_cross_stock_modules_and_three_cores(flowshift, bessd, address, gated):
    sent = real_packets()
    controller = Controller(flowshift, address, "--policy", "churn", config=MONITOR)
    gated.feed(*in_two(sent), pps=20_000)
    gated.await_input(len(sent))
    wait_until(lambda: sorted(gated.summary().roles) == ["offloading", "working", "working"])
    bessd.api.command("agent", "stop")
    controller.finish()

    report = flowshift.report()
    assert report["complete"]
    assert report["moves"]["shard"] > 0
    assert report["offloaded_packets"] > 0
    assert not drops(report)
    assert not damaged_flows(sent, gated.dismantle())


def test_pausing_in_the_middle_of_hand_offs_loses_nothing(flowshift, bessd, address):
    api, sent, out = bessd.api, traffic.assorted(5000), flowshift.folder / "out.pcap"
    trace = write_pcap(flowshift.folder / "in.pcap", sent)
    replay = {"traces": [bytes(trace)], "loops": 60, "out": bytes(out)}
    Pipeline(cores=3, replay=replay).lay_out(api, address)
    controller = Controller(flowshift, address, "--policy", "churn", config=MONITOR)
    pauses = 0
    while api.command(MAIN_MODULE, "get_summary").state != "finished":
        api.call("PauseAll")
        api.call("ResumeAll")
        pauses += 1
    controller.finish()

    assert pauses > 1
    assert flowshift.report()["moves"]["shard"] > 0
    assert not damaged_flows(sent * 60, read_capture(out))
    assert buffers_in_use(api) == 0


@pytest.mark.parametrize("victim", ["agent", *CORES])
def test_destroying_a_module_in_the_middle_of_a_hand_off(bessd, address, gated, victim):
    sent, config = traffic.assorted(4000), to_message(load_config(MONITOR), seed=0)
    config.cores, config.shards, config.ring_size = len(CORES), 2, ROOM
    with WorkerClient(address) as worker:
        worker.configure(config, Plan(owners=[2, 2], readers=[0, 1]))
        worker.start(tick_ns=1_000_000)
        ticks = worker.watch_telemetry()
        gated.feed(*in_two(sent), pps=4000)
        # The old owner never answers, so the new one holds its packets.
        bessd.api.call("PauseWorker", wid=2)
        worker.submit_plan(0, Plan(owners=[0, 1], readers=[0, 1]))
        while (tick := next(ticks)).totals.packets_in < len(sent):
            worker.submit_plan(tick.tick, None)
        assert not tick.settled
        assert tick.totals.packets_out < len(sent)

        bessd.api.call("DestroyModule", name=victim)
        *_, last = ticks
    assert last.state == Telemetry.STATE_FINISHED
    assert last.failure.message == f"the BESS module '{victim}' was destroyed"
    assert last.totals.moves.shard == 2
    assert not damaged_flows(sent, gated.dismantle())


def test_a_reset_under_churn_leaks_nothing(flowshift, bessd, address, gated):
    controller = Controller(flowshift, address, "--policy", "churn")
    gated.feed(*in_two(traffic.assorted(20_000)), pps=5000)
    wait_until(lambda: gated.summary().packets_in > 0)
    gated.dismantle()
    assert "the BESS module 'agent' was destroyed" in controller.finish(1).stderr
    assert not flowshift.report()["complete"]


def test_the_last_packets_cross_a_queue_that_was_connected_in_that_pause(
    flowshift, bessd, address, gated
):
    api, sent = bessd.api, traffic.assorted(6000)
    Controller(flowshift, address, "--policy", "rss", config=MONITOR)
    gated.feed(sent, pps=6000)
    api.call("PauseWorker", wid=2)
    gated.await_input(len(sent))
    api.call("PauseAll")
    api.call("DestroyModule", name="writer")
    api.add_module("queue", "Queue", size=256)
    api.add_module("late", "PortOut", port="out")
    api.connect("after", "queue")
    api.connect("queue", "late")
    api.call("DestroyModule", name="offloading")
    assert not damaged_flows(sent, gated.dismantle())


def test_cores_wait_for_a_queue_that_asks_for_back_pressure(flowshift, bessd, address, gated):
    api, sent = bessd.api, traffic.assorted(3000)
    Controller(flowshift, address, "--policy", "rss", config=MONITOR)
    api.call("PauseAll")
    api.call("DisconnectModules", name="after")
    api.add_module("queue", "Queue", size=2048, backpressure=True)
    api.connect("after", "queue")
    api.connect("queue", "writer")
    api.call("AddWorker", wid=4, core=0)
    api.attach("queue", 4)
    gated.feed(sent, pps=3000)
    api.call("PauseWorker", wid=4)
    wait_until(lambda: api.call("GetPortStats", name="in0").inc.packets == len(sent))
    assert gated.summary().packets_out < len(sent)
    api.call("DestroyModule", name="agent")
    assert not damaged_flows(sent, gated.dismantle())


def test_the_worker_forwards_between_two_controllers(flowshift, bessd, address, gated):
    first = Controller(flowshift, address, "--policy", "churn", config=MONITOR)
    os.killpg(first.process.pid, signal.SIGINT)
    assert "keeps forwarding" in first.finish().stdout
    sent = traffic.assorted(2000)
    gated.feed(sent)
    gated.await_input(len(sent))

    moves = gated.summary().shard_moves
    second = Controller(flowshift, address, "--policy", "churn", config=MONITOR)
    wait_until(lambda: gated.summary().shard_moves > moves + 200)
    bessd.api.command("agent", "stop")
    second.finish()
    assert not damaged_flows(sent, gated.dismantle())


def test_cores_without_work_sleep(flowshift, bessd, address, gated):
    def threads_that_sleep(times):
        statuses = Path(f"/proc/{bessd.pid}/task").glob("*/status")
        fields = (
            dict(line.split(":\t", 1) for line in s.read_text().splitlines()) for s in statuses
        )
        workers = (each for each in fields if each["Cpus_allowed_list"] == "0")
        return sum(int(each["voluntary_ctxt_switches"]) > times for each in workers)

    Controller(flowshift, address, "--policy", "rss")
    wait_until(lambda: threads_that_sleep(times=1000) >= len(CORES))
    # The summary is of the latest tick.
    wait_until(lambda: gated.summary().state == "running")
    bessd.api.call("DestroyModule", name="agent")
    wait_until(lambda: threads_that_sleep(times=3000) >= len(CORES))
