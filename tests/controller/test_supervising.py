"""A controller in this process, with stand-ins for its workers."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import timedelta
from itertools import count

import grpc
import pytest

from flowshift.controller.authority import Authority
from flowshift.controller.config.kept import KeptFile
from flowshift.controller.config.loader import load_source
from flowshift.controller.daemon.fleet import Fleet
from flowshift.controller.daemon.supervisor import Overrides
from flowshift.controller.errors import InputError
from flowshift.v1 import worker_pb2, worker_pb2_grpc
from flowshift.v1.telemetry_pb2 import Telemetry
from tests.support.command import wait_until

# A call to a worker that hangs takes 20 s.
SOON_S = 10


class StandIn(worker_pb2_grpc.WorkerServicer):
    """It takes any configuration but one whose chain is named `unfit`."""

    def __init__(self):
        self.description = worker_pb2.Description()
        self.refusals = 0
        self.is_up = True

    def run(self, settings):
        telemetry = Telemetry(state=Telemetry.STATE_RUNNING, cores=[{}], shards=[{}])
        self.description = worker_pb2.Description(settings=settings, telemetry=telemetry)

    def Describe(self, request, context):  # noqa: N802
        if not self.is_up:
            context.abort(grpc.StatusCode.UNAVAILABLE, "it is restarting")
        return self.description

    def Lead(self, request, context):  # noqa: N802
        yield worker_pb2.Lease(epoch=1)

    def Configure(self, request, context):  # noqa: N802
        if request.config.chains[0].name == "unfit":
            self.refusals += 1
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "it does not fit")
        self.run(request.settings)
        return worker_pb2.ConfigureResponse()

    def Reconfigure(self, request, context):  # noqa: N802
        return worker_pb2.ReconfigureResponse()

    def SubmitPlan(self, request, context):  # noqa: N802
        return worker_pb2.SubmitPlanResponse()

    def WatchTelemetry(self, request, context):  # noqa: N802
        while context.is_active():
            yield self.description.telemetry
            time.sleep(0.01)


def sources(*files):
    return [load_source(file, check_functions=False) for file in files]


class Site:
    """Also the controller's log."""

    def __init__(self, folder, cleanup):
        self.folder, self._cleanup = folder, cleanup
        self._records = []
        self._numbers = count()

    def address(self):
        return f"unix:{self.folder}/{next(self._numbers)}"

    def serve(self, address):
        server = grpc.server(self._cleanup.enter_context(ThreadPoolExecutor(4)))
        worker_pb2_grpc.add_WorkerServicer_to_server(worker := StandIn(), server)
        server.add_insecure_port(address)
        server.start()
        self._cleanup.callback(server.stop, None)
        return worker

    def hang(self, address):
        listener = self._cleanup.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(address.removeprefix("unix:"))
        listener.listen()

    def file(self, name, address, chain="c"):
        (file := self.folder / f"{name}.yaml").write_text(
            f"worker: {{address: '{address}', cores: 1}}\ncontrol: {{policy: rss}}\n"
            f"chains: [{{name: {chain}, functions: [monitor]}}]\n"
        )
        return file

    def control(self, *files, tls=None, is_dynamic=False):
        fleet = Fleet(sources(*files), Overrides(seed=1, tls=tls), self, is_dynamic=is_dynamic)
        self.running = self._cleanup.enter_context(ThreadPoolExecutor(1)).submit(fleet.run)
        self._cleanup.callback(fleet.stop)
        return fleet

    def write(self, level, worker, event, message, **fields):
        self._records.append((worker, event, message))

    def said(self, worker, event):
        return [record[2] for record in self._records if record[:2] == (worker, event)]

    def await_event(self, worker, event, times=1):
        deadline = time.monotonic() + SOON_S
        wait_until(lambda: self.said(worker, event)[times - 1 :] or time.monotonic() > deadline)
        assert len(self.said(worker, event)) >= times, self._records
        return self.said(worker, event)[times - 1]


@pytest.fixture
def site(flowshift):
    with ExitStack() as cleanup:
        yield Site(flowshift.temp_dir, cleanup)


def test_a_hung_worker_delays_neither_reloads_nor_the_end(site):
    site.hang(hung := site.address())
    site.serve(sound := site.address())
    fleet = site.control(site.file("hung", hung), site.file("sound", sound))
    site.await_event("sound", "leading")
    began = time.monotonic()
    for times in (1, 2):
        fleet.reload()
        site.await_event("sound", "reloaded", times)
    fleet.stop()
    assert site.running.result() == [None, None]
    assert time.monotonic() - began < SOON_S
    assert not site.said("hung", "not_reloaded")


def test_an_unfit_file_waits_for_a_reload_and_ends_only_a_controller_of_one(site):
    worker = site.serve(address := site.address())
    site.control(file := site.file("a", address, chain="unfit"))
    with pytest.raises(InputError, match="it does not fit"):
        site.running.result(SOON_S)

    site.serve(other := site.address())
    fleet = site.control(file, site.file("b", other))
    assert "it does not fit" in site.await_event("a", "unfit")
    site.await_event("b", "leading")
    site.file("a", address)
    fleet.reload()
    site.await_event("a", "leading")
    assert worker.refusals == 2


def test_a_new_address_is_taken_before_a_worker_answers_there(site):
    site.serve(old := site.address())
    fleet = site.control(site.file("a", old))
    site.await_event("a", "leading")
    site.file("a", new := site.address())
    fleet.reload()
    assert f"waiting for the worker at {new}" in site.await_event("a", "reloaded")
    site.serve(new)
    assert site.await_event("a", "leading", 2).endswith(new)


@pytest.mark.parametrize(("in_file", "warnings"), [("applied", 0), ("c", 1), ("[", 1)])
def test_a_worker_is_compared_with_the_file_as_it_is_now(site, in_file, warnings):
    worker = site.serve(address := site.address())
    worker.is_up = False
    site.control(site.file("a", address))
    site.await_event("a", "lost")
    applied = load_source(site.file("a", address, chain="applied"), check_functions=False)
    worker.run(KeptFile.of(applied, has_ports=False).text())
    site.file("a", address, chain=in_file)
    worker.is_up = True
    site.await_event("a", "leading")
    assert sum("differs" in each for each in site.said("a", "warning")) == warnings


def test_an_expired_certificate_is_named_and_so_is_the_next_fault(site):
    authority = Authority(site.folder / "pki")
    folder = authority.issue("controller", timedelta(minutes=-1))
    site.control(site.file("a", site.address()), tls=folder)
    assert f"{folder}/certificate.pem expired on" in site.await_event("a", "lost")
    authority.issue("controller", timedelta(days=1))
    wait_until(lambda: "lost the connection" in site.said("a", "lost")[-1])


def test_workers_join_move_and_leave_while_the_rest_go_on(site):
    addresses = [site.address() for _ in range(3)]
    stays, *_ = [site.serve(address) for address in addresses]
    fleet = site.control(is_dynamic=True)
    fleet.set_sources(sources(site.file("a", addresses[0]), site.file("b", addresses[1])))
    site.await_event("a", "leading")
    site.await_event("b", "leading")
    settings = stays.description.settings

    edited = site.file("a", addresses[0], chain="edited")
    fleet.set_sources(sources(site.file("b", addresses[2]), edited))
    assert site.await_event("b", "leading", 2).endswith(addresses[2])
    with pytest.raises(InputError, match="is already used by"):
        fleet.set_sources(sources(edited, site.file("c", addresses[0])))
    assert [(view.name, view.connections) for view in fleet.views()] == [("b", 1), ("a", 1)]
    assert stays.description.settings == settings
    assert not site.said("a", "reloaded")

    fleet.set_sources([])
    assert not fleet.views()
    fleet.set_sources(sources(edited))
    site.await_event("a", "leading", 2)
    fleet.stop()
    assert site.running.result(SOON_S) == [None]


def test_a_dynamic_fleet_outlasts_its_one_unfit_worker_and_offers_it_the_next_source(site):
    site.serve(address := site.address())
    fleet = site.control(site.file("a", address, chain="unfit"), is_dynamic=True)
    site.await_event("a", "unfit")
    fleet.set_sources(sources(site.file("a", address)))
    site.await_event("a", "leading")
