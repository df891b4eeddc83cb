"""`status`, `top`, `flows` and `move`, and other people's tools."""

import ctypes
import json
import shutil
import signal
import ssl
import subprocess
from http.client import HTTPSConnection
from pathlib import Path

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from tests.operating.certificates import remove_role
from tests.operating.daemons import (
    ADDRESS,
    as_json,
    start_controller,
    start_worker,
    telemetry,
    wire,
)
from tests.support import prometheus
from tests.support.command import TIMEOUT_S, wait_until

METRICS, HEALTH = "127.0.0.1:9470", "127.0.0.1:7471"


@pytest.fixture
def worker(flowshift, traffic):
    """It has forwarded 64 packets of 8 flows."""
    worker = start_worker(flowshift, flowshift.write("wire.yaml", wire()))
    for _ in range(8):
        traffic.send_burst()
    traffic.wait()
    wait_until(lambda: telemetry().totals.packets_out == 64)
    return worker


def test_status_and_top(flowshift, worker):
    status = as_json(flowshift, "status")
    assert (status["state"], status["controller"]) == ("running", None)
    assert (status["packets"]["out"], status["flows"]["now"]) == (64, 8)
    assert sum(core["shards"] for core in status["cores"]) == 128
    screens = flowshift.run("top", "--interval", "10ms", "--screens", 2).stdout
    assert screens.count("64 in, 64 out") == 2
    worker.end()
    assert f"no worker answers at {ADDRESS}" in flowshift.run("status", status=1).stderr


def test_a_missed_slo_is_logged_and_shown_with_the_last_decisions(flowshift, traffic):
    rest = """
classes: {regular: {slo: {latency: 100us}}, priority: {match: tcp, slo: {latency: 1s}}}
control: {long: 200ms}
"""
    file = flowshift.write("wire.yaml", wire("synthetic: {cost: 200us}", rest=rest))
    start_worker(flowshift, file)
    controller = start_controller(flowshift, file)

    def send_until_logged():
        for _ in range(16):
            traffic.send_burst()
        return controller.messages("slo_missed")

    message = wait_until(send_until_logged)[0]
    assert message.startswith("regular traffic of c missed its SLO (mean within 100us): its mean")
    status = as_json(flowshift, "status")
    verdicts = {slo["class"]: slo["met"] for slo in status["slos"]}
    assert verdicts == {"priority": None, "regular": False}
    assert status["decisions"][-1]["reason"] == status["plan"]["reason"]
    assert "c, regular, mean within 100us: MISSED, with " in flowshift.run("status").stdout


def test_another_policy_ends_the_reflex(flowshift, worker):
    controller = start_controller(flowshift, "wire.yaml")
    wait_until(lambda: [core.polled_by for core in telemetry().cores] == [0, 0])
    assert as_json(flowshift, "status")["cores"][1]["role"] == "asleep"
    flowshift.run("apply", flowshift.write("wire.yaml", wire(rest="control: {policy: rss}")))
    assert controller.await_event("planned")
    wait_until(lambda: not telemetry().plan.HasField("reflex"))
    wait_until(lambda: [core.polled_by for core in telemetry().cores] == [0, 1])


def test_the_reflex_outlives_its_controller(flowshift, traffic):
    file = flowshift.write("wire.yaml", wire("synthetic: {cost: 200us}"))
    start_worker(flowshift, file)
    controller = start_controller(flowshift, file)
    wait_until(lambda: [core.polled_by for core in telemetry().cores] == [0, 0])
    controller.end(signal.SIGKILL)

    before = telemetry().totals.reflex.recruitments
    for _ in range(80):
        traffic.send_burst()
    traffic.wait()
    assert telemetry().totals.reflex.recruitments > before
    wait_until(lambda: [core.polled_by for core in telemetry().cores] == [0, 0])


def test_a_flow_is_found_moved_and_pinned(flowshift, worker):
    def find():
        (flow,) = as_json(flowshift, "flows", "10.0.0.1:10003", "--protocol", "UDP")["flows"]
        return flow

    flow = find()
    home, away = flow["core"], 1 - flow["core"]
    assert "198.51.100.1:9" in (flow["source"], flow["destination"])
    assert flow["why"] == f"core {home} owns its shard"
    flowshift.run("move", "--shard", flow["shard"], "--to", away)
    assert find()["why"] == f"core {away} owns its shard"
    assert as_json(flowshift, "move", "--flow", flow["id"], "--to", home)["core"] == home
    assert f"{home}: it is pinned there" in flowshift.run("flows", "--port", 10_003).stdout
    flowshift.run("move", "--flow", flow["id"], "--unpin")
    assert find()["core"] == away
    absent = f"{flow['shard']}:{1:016x}"
    assert f"has no flow {absent}" in flowshift.refuse("move", "--flow", absent, "--to", home)
    assert as_json(flowshift, "flows", "--limit", 7)["truncated"]
    assert "core" in flowshift.refuse("move", "--shard", 0, "--to", 2)


def test_prometheus_scrapes_the_controller(flowshift, worker):
    with prometheus.prometheus(METRICS) as server:
        start_controller(flowshift, "wire.yaml", "--metrics", METRICS)
        ((labels, _),) = server.wait_for("flowshift_sent_packets_total == 64")
        assert labels["worker"] == "wire"
        prometheus.check_metrics(prometheus.scrape(METRICS))
        worker.end()
        server.wait_for("flowshift_worker_led == 0")


def test_metrics_for_other_machines_need_a_certificate(flowshift, network):
    flowshift.run("certificates", "pki", "127.0.0.1")
    keys = flowshift.folder / "pki/127.0.0.1"
    file = flowshift.write("wire.yaml", wire(worker=f"tls: {keys}"))
    start_worker(flowshift, file)
    flowshift.run("certificates", "pki", "localhost", "--role", "control")
    flowshift.run("certificates", "pki", "scraper", "--role", "read")
    start_controller(flowshift, file, "--metrics", "0.0.0.0:9470", "--tls", "pki/localhost")
    context = ssl.create_default_context(cafile=keys / "ca.pem")

    def scrape():
        connection = HTTPSConnection("localhost:9470", context=context, timeout=TIMEOUT_S)
        connection.request("GET", "/metrics")
        return connection.getresponse().read()

    with pytest.raises(OSError):
        scrape()
    keys = keys.with_name("scraper")
    context.load_cert_chain(keys / "certificate.pem", keys / "key.pem")
    assert b"flowshift_worker_led" in scrape()
    remove_role(keys.parent, "scraper")
    context.load_cert_chain(keys / "certificate.pem", keys / "key.pem")
    assert b"Your certificate needs the role read or control" in scrape()


def test_both_daemons_have_health_checks_and_reflection(flowshift, worker):
    def is_serving(address, service):
        with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as line:
            assert "grpc.health.v1.Health" in ProtoReflectionDescriptorDatabase(line).get_services()
            request = health_pb2.HealthCheckRequest(service=service)
            answer = health_pb2_grpc.HealthStub(line).Check(request, timeout=TIMEOUT_S)
            return answer.status == answer.SERVING

    controller = start_controller(flowshift, "wire.yaml", "--listen", HEALTH)
    assert is_serving(ADDRESS, "flowshift.v1.Worker")
    wait_until(lambda: is_serving(HEALTH, "wire"))
    worker.end()
    wait_until(lambda: not is_serving(HEALTH, "wire"))
    assert is_serving(HEALTH, "")

    # The kernel may give a process's signal to any of its threads.
    pid = controller.process.pid
    threads = sorted(int(each.name) for each in Path(f"/proc/{pid}/task").iterdir())
    ctypes.CDLL(None).tgkill(pid, next(each for each in threads if each != pid), signal.SIGTERM)
    controller.await_event("left")


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("grpcurl"), reason="needs grpcurl")
def test_grpcurl_lists_and_calls_the_api(worker):
    def grpcurl(*arguments):
        command = ["grpcurl", "-plaintext", ADDRESS, *arguments]
        return subprocess.check_output(command, text=True, timeout=TIMEOUT_S)

    assert "flowshift.v1.Worker" in grpcurl("list").split()
    assert "flowshift.v1.Worker.ListFlows" in grpcurl("list", "flowshift.v1.Worker").split()
    assert len(json.loads(grpcurl("flowshift.v1.Worker/ListFlows"))["flows"]) == 8
