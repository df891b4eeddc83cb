"""`apply`, SIGHUP and restarts, under a TCP download through the NAT."""

import shutil
import signal
from contextlib import ExitStack

import pytest

from flowshift.controller.apply import apply_file
from flowshift.controller.client import WorkerClient
from flowshift.controller.config import ConfigError
from flowshift.controller.config.loader import load_source
from tests.live.hosts import POOL
from tests.live.running import Run
from tests.operating.daemons import (
    ADDRESS,
    as_json,
    flowing,
    start_controller,
    start_worker,
    telemetry,
    wire,
)
from tests.operating.download import Download
from tests.support.command import ROOT, wait_until


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


@pytest.fixture
def gateway(flowshift):
    shutil.copy(ROOT / "configs/example.rules", flowshift.folder)
    settings = "worker: {cores: 2, max_flows: 100000, state: flows.state}\n"
    return flowshift.write("gateway.yaml", (ROOT / "configs/gateway.yaml").read_text() + settings)


def test_a_download_survives_changes_and_a_restart(flowshift, hosts, gateway):
    worker = start_worker(flowshift, gateway)
    controller = start_controller(flowshift, gateway, "--policy", "churn")
    with ExitStack() as cleanup:
        download = Download(hosts, cleanup)
        assert download.seen_as[0] in POOL

        with download.proceeding():
            edit(gateway, "tcp dst port 23", "tcp dst port 2323")
            edit(gateway, "      - nat:", "      - monitor\n      - nat:")
            said = flowshift.run("apply", gateway).stdout
        assert "+ chains.edge.functions: monitor" in said
        assert "1 kept and 0 ended" in said

        with download.proceeding():
            edit(gateway, "10ms", "20ms")
            controller.process.send_signal(signal.SIGHUP)
            assert "+ classes.regular.slo.latency: 20ms" in controller.await_event("differences")
            controller.await_event("reloaded")

        with download.proceeding():
            worker.end()
            assert "saved 1 flows" in worker.await_event("saved")
            edit(gateway, "cores: 2", "cores: 1, shards: 32")
            worker = start_worker(flowshift, gateway)
            assert "restored 1 flows" in worker.await_event("restored")
        controller.await_event("leading", 2)

        (flow,) = as_json(flowshift, "flows", f"10.0.0.2:{download.port}")["flows"]
        mapping = flow["functions"]["nat"]
        assert (mapping["address"], mapping["port"]) == download.seen_as

        # Without the file the same restart cuts the connection, so the checks above can fail.
        worker.end()
        (flowshift.folder / "flows.state").unlink()
        start_worker(flowshift, gateway)
        with pytest.raises(ConnectionResetError):
            download.ask_and_proceed()


def test_a_download_survives_a_change_in_place_and_a_crash(flowshift, hosts, gateway):
    edit(gateway, "  - firewall:\n", "  - firewall:\n          strict: true\n")
    journal = flowshift.folder / "flows.state.journal"
    worker = start_worker(flowshift, gateway)
    empty = journal.read_bytes()
    with ExitStack() as cleanup:
        download = Download(hosts, cleanup)
        with download.proceeding():
            edit(gateway, "tcp dst port 23", "tcp dst port 2323")
            change = as_json(flowshift, "apply", gateway)
            assert (change["in_place"], change["flows_kept"]) == (True, 1)
            worker.end(signal.SIGKILL)
            worker = start_worker(flowshift, gateway)
            assert "restored 1 flows" in worker.await_event("restored")

        # One that the journal lacks gets a reset, though the firewall refuses its packets.
        worker.end(signal.SIGKILL)
        journal.write_bytes(empty)
        start_worker(flowshift, gateway)
        with pytest.raises(ConnectionResetError):
            download.ask_and_proceed()


def test_a_bad_file_changes_nothing(flowshift, traffic):
    file = flowshift.write("wire.yaml", wire())
    worker = start_worker(flowshift, file)
    controller = start_controller(flowshift, file)
    slo = "classes: {regular: {slo: {latency: 5ms}}}"
    with flowing(traffic):
        for text, complaint in (
            (wire("{firewall: {rules: [{deny: tcp prot 1}]}}", rest=slo), "wire.yaml:4:"),
            (wire(worker="shards: 64", rest=slo), "worker.shards: cannot change while"),
            (wire().replace("veth1", "veth2"), "ports: apart from their addresses and routes"),
        ):
            file.write_text(text)
            assert complaint in flowshift.refuse("apply", file)
        controller.process.send_signal(signal.SIGHUP)
        assert "stays in force" in controller.await_event("not_reloaded")
        file.write_text(wire("{firewall: {default: deny}}"))
        assert as_json(flowshift, "apply", file, "--dry-run")["applied"] is False
    assert not worker.messages("reconfigured")
    assert as_json(flowshift, "status")["revision"] == 1


def test_changes_lose_no_packet_and_no_count(flowshift, traffic):
    file = flowshift.write("wire.yaml", wire())
    start_worker(flowshift, file)
    controller = start_controller(flowshift, file, "--policy", "churn")
    with flowing(traffic):
        for number, functions in enumerate(
            ["{firewall: {default: allow}}, monitor", "monitor"] * 5
        ):
            file.write_text(wire(functions))
            controller.process.send_signal(signal.SIGHUP)
            assert "0 ended" in controller.await_event("reloaded", number + 1)
    totals = telemetry().totals
    assert totals.packets_in == totals.packets_out == traffic.sent
    assert totals.functions["c/monitor"].values["packets"] == traffic.sent
    assert (totals.flows, totals.reordered) == (8, 0)


def test_a_dry_run_foresees_a_rebuild_and_what_comes_of_it(flowshift, network):
    for name, mode in (("roots", 0o755), ("logs", 0o777)):
        (flowshift.folder / name).mkdir()
        (flowshift.folder / name).chmod(mode)
    balancer = "{loadbalancer: {address: '192.0.2.10:80', backends: [10.1.0.1, 10.1.0.2]}}"
    file = flowshift.write("wire.yaml", wire(balancer, "directories: [roots, logs]"))
    start_worker(flowshift, file)

    with WorkerClient(ADDRESS) as worker:

        def apply(functions, **options):
            file.write_text(wire(functions, "directories: [roots, logs]"))
            return apply_file(worker, load_source(file, check_functions=False), **options)

        assert not apply(balancer, dry_run=True).rebuilt
        with pytest.raises(ConfigError, match=r"cannot open .*roots/a: Permission denied"):
            apply("{monitor: {export: roots/a}}", dry_run=True)
        assert apply("{monitor: {export: logs/a}}", dry_run=True).rebuilt
        assert not list((flowshift.folder / "logs").iterdir())

        worker.adjust_function("c/loadbalancer", {"backends": {"address": "10.1.0.1", "weight": 0}})
        assert not apply(f"monitor, {balancer}").warnings
        for dry_run in (True, False):
            (warning,) = apply("monitor", dry_run=dry_run).warnings
            assert "undoes adjustments to c/loadbalancer" in warning


def test_run_reloads_on_sighup(flowshift, traffic):
    file = flowshift.write("wire.yaml", wire())
    run = Run(flowshift, file, "--policy", "dyssect")
    with flowing(traffic):
        # Had it gone by the file's policy, it would turn priority inside a core on.
        assert "Nothing has changed" in flowshift.run("apply", file).stdout
        file.write_text(wire("monitor, {firewall: {default: allow}}"))
        run.hang_up()
        wait_until(lambda: "c/firewall" in run.telemetry().totals.functions)
    result, report = run.stop()
    assert "+ chains.c.functions: firewall" in result.stdout
    assert report["packets"]["out"] == traffic.sent
