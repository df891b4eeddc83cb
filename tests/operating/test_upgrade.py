"""A new worker takes the flows and the ports from one that runs."""

import os
import re
import shlex
import shutil
import signal
import socket
import struct
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from flowshift.controller import programs
from flowshift.controller.locks import lock_address
from flowshift.v1.upgrade_pb2 import UpgradeOffer, UpgradeStep
from tests.live.numbered import Numbered
from tests.live.running import Run, config
from tests.live.traffic import End, Traffic
from tests.operating.daemons import (
    Daemon,
    as_json,
    flowing,
    start_controller,
    start_worker,
    telemetry,
    upgrade,
    wire,
)
from tests.operating.download import Download
from tests.operating.test_access import BIN, NOBODY
from tests.operating.test_change import edit, gateway
from tests.operating.users import as_user, connect
from tests.support.command import ROOT, TIMEOUT_S, wait_until

__all__ = ["gateway"]

BALANCER = "{loadbalancer: {address: '192.0.2.10:80', backends: ['10.1.0.2:80', '10.1.0.3:80']}}"


@pytest.fixture(params=["af_packet", "af_xdp", "tap"])
def ports(request, flowshift, network, traffic):
    """A file with ports of each type, and a function that gives their traffic once it runs."""
    kind = request.param
    devices = ("tap0", "tap1") if kind == "tap" else ("veth0", "veth1")
    cores = 1 if kind == "tap" else 2
    text = config(
        *(f"type: {kind}, device: {device}" for device in devices),
        rest=f"worker: {{cores: {cores}, max_flows: 1000}}",
    )
    with ExitStack() as cleanup:

        def traffic_of_worker():
            if kind != "tap":
                return traffic
            ends = (End(network.middle, device) for device in devices)
            return cleanup.enter_context(closing(Traffic(*ends)))

        yield flowshift.write("wire.yaml", text), traffic_of_worker


class Impostor:
    """A successor that goes only so far."""

    def __init__(self, interface):
        self._line = connect(lock_address(interface))
        self._line.settimeout(TIMEOUT_S)
        self._stream = self._line.makefile("rb")
        self.offer = self._receive(UpgradeOffer)

    def close(self):
        self._stream.close()
        self._line.close()

    def follow_until(self, last):
        kind = None
        while kind != last:
            if kind != "changes":
                self._line.sendall(bytes(4))
            kind = self._receive(UpgradeStep).WhichOneof("step")

    def _receive(self, message):
        return message.FromString(self._stream.read(*struct.unpack("<I", self._stream.read(4))))


def test_each_packet_crosses_once_and_is_counted_once(flowshift, ports):
    file, traffic_of_worker = ports
    worker = start_worker(flowshift, file)
    traffic = traffic_of_worker()
    with flowing(traffic):
        for _ in range(3):
            worker = upgrade(flowshift, worker, file)
    flows = as_json(flowshift, "flows")["flows"]
    counts = [flow["functions"]["monitor"] for flow in flows]
    assert sum(each["packets"] + each["reply_packets"] for each in counts) == traffic.sent
    totals = telemetry().totals
    assert totals.functions["c/monitor"].values["packets"] == traffic.sent
    assert not any(totals.dropped.values())
    worker.end()


def test_the_running_worker_goes_on_wherever_a_successor_fails(flowshift, ports):
    file, traffic_of_worker = ports
    worker = start_worker(flowshift, file)
    traffic = traffic_of_worker()
    interface = re.search(r"device: (\w+)", file.read_text())[1]
    with flowing(traffic):
        for failures, last in enumerate(("changes", "soon_ns", "handover", "go"), 1):
            with closing(Impostor(interface)) as successor:
                successor.follow_until(last)
            assert "this worker keeps forwarding" in worker.await_event(
                "warning", failures + earlier(worker)
            )
        with closing(Impostor(interface)) as successor:
            successor.follow_until("handover")
            assert "does not answer" in worker.await_event("warning", 5 + earlier(worker))
        upgrade(flowshift, worker, file)
    assert telemetry().totals.functions["c/monitor"].values["packets"] == traffic.sent


def earlier(worker):
    """The number of its warnings about other things."""
    return sum("upgrade" not in each for each in worker.messages("warning"))


@pytest.mark.parametrize("kind", ["af_packet", "af_xdp"])
def test_a_routed_gateway_keeps_its_connections_and_then_its_journal(
    flowshift, hosts, gateway, kind
):
    edit(gateway, "af_packet", kind)
    worker = start_worker(flowshift, gateway)
    controller = start_controller(flowshift, gateway, "--policy", "churn")
    with ExitStack() as cleanup:
        download, numbered = Download(hosts, cleanup, 20_000_000), Numbered(hosts, cleanup)
        with download.proceeding():
            edit(gateway, "cores: 2, max_flows: 100000", "cores: 1, max_flows: 5000")
            journal = (flowshift.folder / "flows.state.journal").open("rb")
            worker = upgrade(flowshift, worker, gateway)
        assert worker.await_event("restored").startswith("took over 17 flows")
        controller.await_event("leading", 2)
        numbered.exchange(2)

        with journal:
            wait_until(lambda: os.fstat(journal.fileno()).st_nlink == 0)
        worker.end(signal.SIGKILL)
        start_worker(flowshift, gateway)
        download.ask_and_proceed()
    assert "restart" not in (flowshift.folder / "mappings.json").read_text().split("\n", 1)[1]


def test_what_other_programs_have_put_in_the_namespace_stays(flowshift, network, hosts, gateway):
    worker = start_worker(flowshift, gateway)
    parent = worker.process.pid
    children = Path(f"/proc/{parent}/task/{parent}/children").read_text().split()
    (helper,) = (each for each in children if "netns" in Path(f"/proc/{each}/comm").read_text())
    network.middle.run(f"nsenter -n -t {helper} ip address add 10.0.0.77/24 dev inside")
    upgrade(flowshift, worker, gateway)
    hosts.call("ping -c 1 -W 30 10.0.0.77")


def test_a_drained_backend_stays_drained(flowshift, network):
    file = flowshift.write("wire.yaml", wire(BALANCER))
    worker = start_worker(flowshift, file)
    flowshift.run(
        "adjust", "c/loadbalancer", "backends: [{address: '10.1.0.2:80', state: draining}]"
    )
    for _ in range(2):
        worker = upgrade(flowshift, worker, file)
    assert [each["state"] for each in as_json(flowshift, "status")["backends"]] == [
        "draining",
        "active",
    ]


def test_a_file_that_the_new_worker_cannot_take_changes_nothing(flowshift, network, traffic):
    file = flowshift.write("wire.yaml", wire())
    assert "either none is running" in flowshift.run("upgrade", file, status=1).stderr
    start_worker(flowshift, file, "--socket", "local")
    with flowing(traffic):
        for text, cause in (
            (wire().replace("veth1", "veth1, queue_size: 64"), "ports: this list differs"),
            (wire(worker="state: flows"), "worker.state: differs"),
            (wire(rest="smartnic: {}"), "cannot share a SmartNIC"),
            (wire("monitor, firewall"), "a step of its own with `flowshift apply`"),
            (wire(worker="user: no-such-user"), "there is no user"),
        ):
            assert cause in flowshift.refuse(
                "upgrade", flowshift.write("new.yaml", text), "--socket=local"
            )
    flowshift.run("status", "--worker", f"unix:{flowshift.folder}/local")


def test_an_upgrade_that_would_lose_flows_is_refused(flowshift, network, traffic):
    file = flowshift.write("wire.yaml", wire())
    start_worker(flowshift, file)
    with flowing(traffic):
        wait_until(lambda: telemetry().totals.flows == 8)
        edit(file, "max_flows: 100000", "max_flows: 5")
        said = flowshift.run("upgrade", file, status=1).stderr
    assert "3 of its 8 flows would be lost; worker.max_flows may be too low" in said


def test_a_user_who_cannot_save_the_flows_is_refused(flowshift, network):
    (flowshift.folder / "own").mkdir()
    shutil.chown(flowshift.folder / "own", "nobody")
    start_worker(flowshift, flowshift.write("wire.yaml", wire(worker="state: own/flows")))
    other = flowshift.write("new.yaml", wire(worker="state: own/flows, user: daemon"))
    assert "cannot write" in flowshift.run("upgrade", other, status=1).stderr


def test_in_the_background_it_keeps_the_options_and_the_log(flowshift, network):
    flowshift.run("certificates", "pki", "127.0.0.1", "operator")
    file = flowshift.write("wire.yaml", wire())
    options = "--tls", "pki/127.0.0.1", "--socket", "local", "--cores", 1
    worker = start_worker(flowshift, file, *options)
    new = int(flowshift.run("upgrade", file).stdout.split()[-1])
    try:
        wait_until(lambda: len(worker.messages("started")) == 2)
        flowshift.run("status", status=1)
        flowshift.run("status", "--tls", "pki/operator")
        local = as_json(flowshift, "status", "--worker", f"unix:{flowshift.folder}/local")
        assert len(local["cores"]) == 1
    finally:
        os.kill(new, signal.SIGKILL)


def test_a_dead_backend_is_known_from_the_first_packet(flowshift, network):
    check = "health_check: {interval: 1500ms, timeout: 100ms}"
    file = flowshift.write("wire.yaml", wire(BALANCER.replace("backends:", f"{check}, backends:")))
    upgrade(flowshift, start_worker(flowshift, file), file)
    tick = telemetry()
    assert [each.value for each in tick.gauges if each.name == "backend_healthy"] == [0, 0]


def test_each_worker_of_a_pair_keeps_its_part(flowshift, network, traffic):
    network.middle.run("ip link add near up type veth peer name far", "ip link set far up")
    peer = "address: '127.0.0.1:{}', peer: {{address: '127.0.0.1:{}'}}".format
    first = flowshift.write("a.yaml", wire(worker=peer(7470, 7471)))
    text = wire(worker=peer(7471, 7470)).replace("veth0", "near").replace("veth1", "far")
    second = flowshift.write("b.yaml", text)

    def copies():
        return as_json(flowshift, "status", "--config", second)["peer"]["flows"]

    active, standby = start_worker(flowshift, first), start_worker(flowshift, second)
    with flowing(traffic):
        wait_until(lambda: copies() == 8)
        standby = upgrade(flowshift, standby, second)
        standby.await_event("peer_up")
    # The standby does not take the idle flows for ones that the active worker has lost.
    active = upgrade(flowshift, active, first)
    active.await_event("peer_up")
    standby.await_event("peer_up", 2)
    assert copies() == 8

    active.process.send_signal(signal.SIGSTOP)
    standby = upgrade(flowshift, standby, second)
    assert standby.await_event("restored").startswith("took over 8 flows")
    wait_until(lambda: copies() == 8)
    active.process.send_signal(signal.SIGCONT)
    standby.await_event("peer_up")
    standby.end()
    active.end()


def test_a_run_is_not_upgraded(flowshift, network):
    file = flowshift.write("wire.yaml", wire())
    run = Run(flowshift, file)
    assert "needs a restart" in flowshift.run("upgrade", file, status=1).stderr
    run.stop()


def test_the_workers_own_user_is_not_given_its_ports(flowshift, network):
    start_worker(flowshift, flowshift.write("wire.yaml", wire()))
    for user in (NOBODY, BIN):
        with closing(as_user(user, lambda: Impostor("veth0"))) as successor:
            assert successor.offer == UpgradeOffer(
                refusal="only root and the user who started it may replace it"
            )


def test_another_users_offer_is_not_taken(flowshift, network):
    def listen():
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(lock_address("veth0"))
        listener.listen()
        return listener

    with as_user(BIN, listen):
        said = flowshift.run("upgrade", flowshift.write("wire.yaml", wire()), status=1).stderr
    assert "was started by the user bin" in said


@pytest.mark.new_process
def test_the_systemd_units_reload_applies_the_file_and_starts_a_new_program(flowshift, network):
    unit = (ROOT / "deploy/systemd/flowshift-worker@.service").read_text()
    unit = re.sub("/(etc|run)/flowshift(/%i(?=/))?", os.fspath(flowshift.folder), unit)
    start, renew, apply = map(
        shlex.split,
        re.findall("^Exec(?:Start|Reload)=flowshift (.*)", unit.replace("%i", "wire"), re.M),
    )
    flowshift.run("certificates", "pki", "127.0.0.1")
    flowshift.write("wire.yaml", wire(worker="tls: pki/127.0.0.1"))
    old = Daemon(flowshift, *start)
    old.await_event("started")
    assert "Nothing has changed" in flowshift.run(*apply).stdout
    assert "Not upgraded" in flowshift.run(*renew).stdout

    edit(flowshift.folder / "wire.yaml", "monitor", "monitor, firewall")
    shutil.copy(programs.locate(programs.WORKER), flowshift.folder)
    flowshift.environment |= {"FLOWSHIFT_BIN": str(flowshift.folder), "NOTIFY_SOCKET": "@manager"}
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager, ExitStack() as cleanup:
        manager.bind("\0manager")
        manager.settimeout(TIMEOUT_S)
        assert "waits until this file is applied" in flowshift.run(*renew).stderr
        flowshift.run(*apply)
        command = Daemon(flowshift, *renew)
        new = int(manager.recv(100).removeprefix(b"MAINPID="))
        cleanup.callback(os.kill, new, signal.SIGKILL)
        assert command.process.wait(TIMEOUT_S) == old.process.wait(TIMEOUT_S) == 0
        assert f"Upgraded; the new worker is process {new}" in command.text()
        assert "Nothing has changed" in flowshift.run(*apply).stdout
        assert "Not upgraded" in flowshift.run(*renew).stdout


def test_settings_that_apply_refuses_need_an_upgrade(flowshift, network):
    file = flowshift.write("wire.yaml", wire())
    start_worker(flowshift, file)
    edit(file, "max_flows: 100000", "max_flows: 5000")
    assert "or try `flowshift upgrade`" in flowshift.refuse("apply", file)
    Daemon(flowshift, "upgrade", file, "--if-needed", "--foreground").await_event("started")
    assert as_json(flowshift, "status")["flows"]["limit"] == 5000


def test_a_failed_upgrade_spares_packets_that_wait_for_a_neighbour(flowshift, hosts, gateway):
    edit(gateway, "af_packet", "af_xdp")
    worker = start_worker(flowshift, gateway)
    with hosts.client.entered(), socket.socket(type=socket.SOCK_DGRAM) as sender:
        for _ in range(20):
            sender.sendto(b"?", ("203.0.113.99", 9))
    wait_until(lambda: as_json(flowshift, "flows")["flows"])
    with closing(Impostor("veth0")) as successor:
        successor.follow_until("handover")
    wait_until(lambda: telemetry().totals.dropped["no_neighbour"] == 20)
    with ExitStack() as cleanup:
        Numbered(hosts, cleanup).exchange(5)
    worker.end()


def test_run_does_not_stand_by(flowshift, network):
    file = flowshift.write("wire.yaml", wire(worker="peer: {address: '127.0.0.1:7471'}"))
    refusal = flowshift.refuse("run", file)
    assert "worker.peer: high availability needs `flowshift worker`" in refusal
