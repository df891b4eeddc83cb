"""The file in which a worker keeps its flows between runs."""

import signal
import time
import zlib
from functools import partial
from pathlib import Path

import pytest
from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.l2 import Dot1Q, Ether

from flowshift.v1.config_pb2 import SavedState
from tests.operating.daemons import as_json, start_worker, telemetry, wire
from tests.support.command import wait_until
from tests.support.traffic import ETHER

FUNCTIONS = (
    "{firewall: {default: allow}}, monitor,"
    " {nat: {inside: [10.0.0.0/8], addresses: [203.0.113.16/28]}}"
)
# As release 0.1.0 saved eight flows through FUNCTIONS.
VERSION_1 = bytes.fromhex(Path(__file__).with_name("state-v1.hex").read_text())


@pytest.fixture
def file(flowshift, network):
    return flowshift.write("wire.yaml", wire(FUNCTIONS, worker="state: flows.state"))


def sealed(content):
    return content + zlib.crc32(content).to_bytes(4, "little")


def saved_just_now(content):
    """Otherwise the flows would have timed out."""
    end = 24 + int.from_bytes(content[20:24], "little")
    head = SavedState.FromString(content[24:end])
    head.time_ns = time.time_ns()
    return sealed(content[:24] + head.SerializeToString() + content[end:-4])


def test_version_1_opens_whole(flowshift, file):
    (flowshift.folder / "flows.state").write_bytes(saved_just_now(VERSION_1))
    worker = start_worker(flowshift, file)
    assert worker.await_event("restored").startswith("restored 8 flows")
    flows = as_json(flowshift, "flows")["flows"]
    assert [flow["functions"]["monitor"]["packets"] for flow in flows] == [1] * 8


def reply_to(flow, link):
    server, port = flow["destination"].split(":")
    nat, header = flow["functions"]["nat"], {"tcp": partial(TCP, flags="A"), "udp": UDP}
    ip = IP(src=server, dst=nat["address"])
    return bytes(link / ip / header[flow["protocol"]](sport=int(port), dport=nat["port"]))


def test_a_flow_of_version_1_joins_the_vlan_of_its_first_reply_and_keeps_it(
    flowshift, file, traffic
):
    (flowshift.folder / "flows.state").write_bytes(saved_just_now(VERSION_1))
    closed = "{name: closed, match: vlan 8, functions: [firewall]}, "
    file.write_text(file.read_text().replace("chains: [", f"chains: [{closed}"))
    worker = start_worker(flowshift, file)
    flows = as_json(flowshift, "flows")["flows"]
    links = [ETHER, ETHER / Dot1Q(vlan=7)] * 4
    # Their own chain would not take these.
    traffic.server.send(reply_to(flow, ETHER / Dot1Q(vlan=8)) for flow in flows)
    wait_until(lambda: telemetry().totals.dropped["firewall_denied"] == 8)
    traffic.server.sent.clear()

    def answer_all():
        traffic.server.send(map(reply_to, flows, links))
        traffic.wait()
        replies = [Ether(frame) for _, frame in traffic.client.received[-8:]]
        assert {f"{each[IP].dst}:{each.dport}" for each in replies} == {f["source"] for f in flows}

    answer_all()
    worker.end()
    start_worker(flowshift, file)
    vlans = {flow["source"]: flow["vlan"] for flow in as_json(flowshift, "flows")["flows"]}
    assert [vlans[flow["source"]] for flow in flows] == [None, "7"] * 4
    answer_all()


def test_a_start_after_a_crash_has_the_journals_flows_or_warns(flowshift, file):
    (flowshift.folder / "flows.state").write_bytes(saved_just_now(VERSION_1))
    start_worker(flowshift, file).end(signal.SIGKILL)
    worker = start_worker(flowshift, file)
    assert worker.await_event("restored").startswith("restored 8 flows")
    worker.end(signal.SIGKILL)
    (flowshift.folder / "flows.state.journal").unlink()
    assert "its connections are lost" in start_worker(flowshift, file).await_event("warning")


def test_a_flow_that_gets_another_translation_does_not_count_as_restored(flowshift, file):
    (flowshift.folder / "flows.state").write_bytes(VERSION_1)
    file.write_text(file.read_text().replace("203.0.113.16", "203.0.113.32"))
    worker = start_worker(flowshift, file)
    assert "8 of 8 flows did not fit the chains" in worker.await_event("warning")
    said = worker.await_event("restored")
    assert said.startswith("restored 0 flows")
    assert "8 did not fit" in said


def test_a_damaged_file_is_refused_and_left_alone(flowshift, file):
    state, size = flowshift.folder / "flows.state", len(VERSION_1)
    for content, cause in (
        (b"", "it is empty"),
        (VERSION_1[:20], "cut short or damaged"),
        (VERSION_1[:-1], "cut short or damaged"),
        (sealed(VERSION_1[:-9]), "cut short or damaged"),
        (VERSION_1[: size // 2] + b"?" + VERSION_1[size // 2 + 1 :], "cut short or damaged"),
        (sealed(VERSION_1[:16] + b"\3" + VERSION_1[17:-4]), "it has version 3"),
        (file.read_bytes(), "not a state file"),
    ):
        state.write_bytes(content)
        said = flowshift.refuse("worker", file)
        assert f"{state}: cannot restore the flows" in said
        assert cause in said
        assert state.read_bytes() == content
    left = sorted(each.name for each in flowshift.folder.glob("*state*"))
    assert left == ["flows.state", "flows.state.lock"]


def test_a_file_of_another_user_is_to_be_given_to_the_worker(flowshift, file):
    (state := flowshift.folder / "flows.state").touch(0o600)
    assert f"chown nobody {state}" in flowshift.refuse("worker", file)


def test_a_place_that_cannot_be_written_is_refused_at_the_start(flowshift, network):
    (flowshift.folder / "roots").mkdir(0o755)
    file = flowshift.write("wire.yaml", wire(worker="state: roots/flows.state"))
    assert "roots/flows.state" in flowshift.run("worker", file, status=1).stderr
