"""One controller and two workers, each in a network namespace of its own, with mutual TLS."""

import signal
import time
from contextlib import ExitStack, closing
from random import Random

import grpc
import pytest

from flowshift.controller.client import OvertakenError, UnreachableError, WorkerClient
from flowshift.v1.worker_pb2 import DescribeRequest
from flowshift.v1.worker_pb2_grpc import WorkerStub
from tests.live.network import Network
from tests.live.traffic import End, Traffic
from tests.operating.daemons import (
    ADDRESS,
    Daemon,
    flowing,
    start_controller,
    start_worker,
    telemetry,
    wire,
)
from tests.support.command import TIMEOUT_S, wait_until


class Site:
    """A worker between a client and a server, with a link to the test's own namespace."""

    def __init__(self, flowshift, cleanup, home, number):
        self._flowshift, self.network = flowshift, Network(cleanup)
        host, middle = f"192.0.2.{4 * number + 2}", self.network.middle
        home.run(
            f"ip link add to{number} up type veth peer name management netns {middle.path}",
            f"ip address add 192.0.2.{4 * number + 1}/30 dev to{number}",
        )
        middle.run(f"ip address add {host}/30 dev management", "ip link set management up")
        self.address, self.tls = f"{host}:7470", flowshift.folder / "pki" / host
        text = wire(worker=f"address: '{self.address}', tls: {self.tls}")
        self.file = flowshift.write(f"site{number}.yaml", text)
        ends = End(self.network.client), End(self.network.server)
        self.traffic = cleanup.enter_context(closing(Traffic(*ends)))

    def start(self):
        with self.network.middle.entered():
            self.worker = start_worker(self._flowshift, self.file)

    def moves(self):
        return telemetry(self.address, self.tls.with_name("controller")).totals.moves.shard


@pytest.fixture
def sites(flowshift, network):
    flowshift.run("certificates", "pki", "192.0.2.2", "192.0.2.6", "controller")
    with ExitStack() as cleanup:
        sites = [Site(flowshift, cleanup, network.middle, number) for number in range(2)]
        for site in sites:
            site.start()
        yield sites


def control(flowshift, sites):
    options = ("--tls", "pki/controller", "--policy", "churn")
    return start_controller(flowshift, *(site.file for site in sites), *options, workers=2)


@pytest.mark.parametrize("kills", [2, pytest.param(50, marks=pytest.mark.long)])
def test_no_packet_is_lost_when_a_controller_or_another_worker_dies(flowshift, sites, kills):
    first, second = sites
    random = Random(1)
    with flowing(first.traffic):
        with flowing(second.traffic):
            for _ in range(kills):
                controller = control(flowshift, sites)
                moves = first.moves()
                wait_until(lambda before=moves: first.moves() > before)
                time.sleep(random.uniform(0, 0.1))
                controller.end(signal.SIGKILL)
            controller = control(flowshift, sites)
        print(f"{kills} kills; {first.moves()} and {second.moves()} shard moves")

        second.worker.end(signal.SIGKILL)
        controller.await_event("lost")
        moves = first.moves()
        wait_until(lambda: first.moves() > moves + 20)
        second.start()
        controller.await_event("leading", 3)
        wait_until(second.moves)
    print(f"{first.traffic.sent} and {second.traffic.sent} packets")
    assert len(first.worker.messages("led")) == kills + 1
    controller.end()
    first.worker.end()


def test_only_holders_of_the_authoritys_certificates_get_in(flowshift, sites):
    site = sites[0]
    flowshift.run("certificates", "other", "controller")
    ours, theirs = flowshift.folder / "pki/controller", flowshift.folder / "other/controller"
    authority = (ours / "ca.pem").read_bytes()

    def call(identity=None):
        keys = [
            (identity / name).read_bytes() for name in ("key.pem", "certificate.pem") if identity
        ]
        credentials = grpc.ssl_channel_credentials(authority, *keys)
        with grpc.secure_channel(
            site.address, credentials, [("grpc.enable_http_proxy", 0)]
        ) as line:
            return WorkerStub(line).Describe(DescribeRequest(), timeout=TIMEOUT_S)

    assert call(ours).daemon
    for identity in (None, theirs):
        with pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
            call(identity)
    with WorkerClient(site.address) as plain, pytest.raises(UnreachableError):
        plain.describe()
    said = flowshift.run("status", "-c", site.file, "--tls", theirs, status=1).stderr
    assert "certificates from one authority" in said


def test_a_second_controller_stands_by_and_then_adopts_the_plan(flowshift, network):
    file = flowshift.write("wire.yaml", wire())
    start_worker(flowshift, file)
    first = start_controller(flowshift, file, "--policy", "churn")
    second = Daemon(flowshift, "controller", file, "--log", "json", "--policy", "balance")
    assert "leads this worker" in second.await_event("standby")
    with WorkerClient(ADDRESS) as stranger, pytest.raises(OvertakenError):
        stranger.submit_plan(0, telemetry().plan)

    second.process.send_signal(signal.SIGSTOP)
    first.end()
    wait_until(lambda: telemetry().settled)
    before = telemetry()
    second.process.send_signal(signal.SIGCONT)
    second.await_event("leading")
    wait_until(lambda: telemetry().tick > before.tick + 10)
    after = telemetry()
    assert before.totals.moves.shard
    assert (after.plan, after.totals.moves.shard) == (before.plan, before.totals.moves.shard)


def test_a_lease_that_has_ended_is_worth_nothing(flowshift, network):
    worker = start_worker(flowshift, flowshift.write("wire.yaml", wire()))
    with WorkerClient(ADDRESS) as stale, WorkerClient(ADDRESS) as fresh:
        stale.lead("stale")
        stale.submit_plan(0, None)
        stale._leases.cancel()
        worker.await_event("unled")
        with pytest.raises(OvertakenError, match="its lease has ended"):
            stale.submit_plan(0, None)
        fresh.lead("fresh")
        with pytest.raises(OvertakenError, match="fresh leads"):
            stale.submit_plan(0, None)
