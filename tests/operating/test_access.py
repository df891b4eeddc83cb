"""Who may call a worker, and whom a caller takes for one."""

import pwd
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from flowshift.controller import programs
from flowshift.controller.authority import Authority
from flowshift.controller.client import AccessError, WorkerClient
from flowshift.controller.roles import Role
from flowshift.controller.tls import Identity
from flowshift.v1 import worker_pb2
from tests.operating.certificates import remove_role
from tests.operating.daemons import ADDRESS, Daemon, start_controller, start_worker, wire
from tests.operating.users import as_user, connect, relay
from tests.support.command import TIMEOUT_S

SERVICE = worker_pb2.DESCRIPTOR.services_by_name["Worker"]
CALLS = {method.name for method in SERVICE.methods}
READING = {"Describe", "WatchTelemetry", "ListFlows"}
NO_PROXY = [("grpc.enable_http_proxy", 0)]
LOOPBACK = ("127.0.0.1", 7470)
# Every Debian system has these. The group of `sync` is nogroup.
ADMIN, DAEMON, BIN, SYNC, NOBODY = map(pwd.getpwnam, ("root", "daemon", "bin", "sync", "nobody"))


def outcome(line, name):
    replies = line.unary_stream(f"/{SERVICE.full_name}/{name}")(b"", timeout=TIMEOUT_S)
    try:
        next(replies)
    except grpc.RpcError as error:
        return error.code().name
    finally:
        replies.cancel()
    return "OK"


def denied(line, calls=CALLS):
    return {name for name in calls if outcome(line, name) == "PERMISSION_DENIED"}


def through(flowshift, user, address, groups=()):
    return relay(flowshift.folder, lambda: as_user(user, lambda: connect(address), groups))


def describing(flowshift, user, address, groups=()):
    with through(flowshift, user, address, groups) as near, grpc.insecure_channel(near) as line:
        return outcome(line, "Describe")


def secure_line(folder):
    return grpc.secure_channel(ADDRESS, Identity.read(folder).for_client(), NO_PROXY)


@pytest.fixture
def ipv6(network):
    network.middle.run("sysctl net.ipv6.conf.lo.disable_ipv6=0")


def test_another_user_is_refused_every_call_and_told_the_remedy(flowshift, network):
    file = flowshift.write("wire.yaml", wire())
    worker = start_worker(flowshift, file)
    with through(flowshift, BIN, LOOPBACK) as near:
        with grpc.insecure_channel(near) as line:
            assert denied(line) == CALLS
            health = health_pb2_grpc.HealthStub(line).Check(health_pb2.HealthCheckRequest())
            assert health.status == health.SERVING
        for command in ("status", "top", "flows", "move --shard 0 --to 1", "apply wire.yaml"):
            said = flowshift.run(*command.split(), "--worker", near, status=1).stderr
            assert "admits only root and the user nobody; use sudo" in said
        file.write_text(wire(worker=f"address: '{near}'"))
        controller = Daemon(flowshift, "controller", file, "--log", "json")
        assert "use sudo" in controller.await_event("refused")
        controller.end()
    assert describing(flowshift, NOBODY, LOOPBACK) == "OK"
    assert describing(flowshift, SYNC, LOOPBACK) == "PERMISSION_DENIED"
    worker.end()


@pytest.mark.parametrize(
    ("address", "hosts"),
    [
        ("localhost", ["127.0.0.1"]),
        ("[::1]", ["::1"]),
        ("127.0.0.1", ["::ffff:127.0.0.1"]),
        ("0.0.0.0", ["127.0.0.2", "192.0.2.1"]),
        ("[::]", ["127.0.0.1", "::1", "::ffff:192.0.2.1"]),
    ],
)
def test_insecure_admits_no_other_user_of_this_machine(flowshift, network, ipv6, address, hosts):
    network.middle.run("ip address add 192.0.2.1/24 dev lo")
    settings = f"address: '{address}:7470', insecure: true, user: daemon"
    start_worker(flowshift, flowshift.write("wire.yaml", wire(worker=settings)))
    flowshift.run("status", "--worker", f"{address}:7470")
    for host in hosts:
        answers = [describing(flowshift, user, (host, 7470)) for user in (ADMIN, DAEMON, BIN)]
        assert answers == ["OK", "OK", "PERMISSION_DENIED"]


def test_insecure_admits_no_other_user_from_an_address_that_no_interface_has(flowshift, network):
    network.middle.run("ip route add local 192.0.2.0/24 dev lo")
    settings = "address: '0.0.0.0:7470', insecure: true, user: daemon"
    start_worker(flowshift, flowshift.write("wire.yaml", wire(worker=settings)))
    answers = [describing(flowshift, user, ("192.0.2.9", 7470)) for user in (DAEMON, BIN)]
    assert answers == ["OK", "PERMISSION_DENIED"]


def test_insecure_admits_another_machine(flowshift, network):
    network.middle.run(
        f"ip link add near up type veth peer name far netns {network.client.path}",
        "ip address add 192.0.2.1/24 dev near",
    )
    network.client.run("ip link set far up", "ip address add 192.0.2.2/24 dev far")
    settings = "address: '0.0.0.0:7470', insecure: true"
    start_worker(flowshift, flowshift.write("wire.yaml", wire(worker=settings)))

    def from_afar():
        with network.client.entered():
            return connect(("192.0.2.1", 7470))

    with relay(flowshift.folder, from_afar) as near:
        flowshift.run("status", "--worker", near)


@contextmanager
def replaying(flowshift, address, group):
    """The server that BESS hosts too."""
    trace = flowshift.generate("--packets", 10, "--flows", 1)
    command = [programs.locate(programs.WORKER), "replay", "--listen", address, trace]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, group=group, umask=0o077, **pipes) as worker:
        assert worker.stdout.readline() == b"ready\n"
        yield


def test_the_workers_group_is_admitted_over_tcp(flowshift, network):
    with replaying(flowshift, ADDRESS, BIN.pw_gid):
        assert describing(flowshift, BIN, LOOPBACK) == "OK"
        assert describing(flowshift, DAEMON, LOOPBACK) == "PERMISSION_DENIED"


@pytest.mark.parametrize("scheme", ["unix", "unix-abstract"])
def test_a_unix_socket_admits_the_same_users(flowshift, network, scheme):
    path = flowshift.folder / "grpc"
    name = str(path) if scheme == "unix" else f"\0{path}"
    with replaying(flowshift, f"{scheme}:{path}", BIN.pw_gid):
        assert describing(flowshift, BIN, name) == "OK"
        assert describing(flowshift, DAEMON, name, [BIN.pw_gid]) == "OK"
        if scheme == "unix":
            with WorkerClient(f"unix:{path}") as client, pytest.raises(AccessError, match="sudo"):
                as_user(DAEMON, client.describe)
            path.chmod(0o777)
        assert describing(flowshift, DAEMON, name) == "PERMISSION_DENIED"


def test_other_users_cannot_use_up_the_descriptors(flowshift, network):
    worker = start_worker(flowshift, flowshift.write("wire.yaml", wire()))
    descriptors = Path(f"/proc/{worker.process.pid}/fd")
    before = len(list(descriptors.iterdir()))
    with ExitStack() as lines:
        for line in as_user(BIN, lambda: [connect(LOOPBACK) for _ in range(400)]):
            lines.enter_context(line)
        flowshift.run("status")
        assert len(list(descriptors.iterdir())) < before + 200


@pytest.mark.parametrize(
    ("host", "address"),
    [("127.0.0.1", ADDRESS), ("::", ADDRESS), ("::1", "localhost:7470"), (None, "unix:grpc")],
)
def test_nothing_is_sent_to_another_users_listener(flowshift, ipv6, host, address):
    def listen():
        family = socket.AF_INET6 if ":" in (host or "") else socket.AF_INET
        listener = socket.socket(family if host else socket.AF_UNIX)
        listener.bind((host, 7470) if host else str(flowshift.folder / "grpc"))
        listener.listen()
        listener.setblocking(False)
        return listener

    file = flowshift.write("wire.yaml", wire(worker=f"address: '{address}'"))
    with as_user(BIN, listen) as listener:
        assert "the user bin listens at" in flowshift.run("apply", file, status=1).stderr
        controller = Daemon(flowshift, "controller", file, "--log", "json")
        assert "whose worker.user is bin" in controller.await_event("refused")
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_a_socket_of_the_user_that_the_file_names_is_trusted(flowshift, network):
    file = flowshift.write("wire.yaml", wire(worker="address: 'unix:grpc', user: bin"))
    start_worker(flowshift, file)
    flowshift.run("status", "--config", file)


@pytest.fixture
def pki(flowshift, network):
    """With a worker that uses it."""
    flowshift.run("certificates", "pki", "127.0.0.1", "operator")
    flowshift.run("certificates", "pki", "viewer", "--role", "read")
    start_worker(flowshift, flowshift.write("wire.yaml", wire(worker="tls: pki/127.0.0.1")))
    return flowshift.folder / "pki"


def test_each_role_has_its_calls(flowshift, pki):
    with secure_line(pki / "viewer") as line:
        assert denied(line) == CALLS - READING
        assert {outcome(line, name) for name in READING} == {"OK"}
    with secure_line(pki / "127.0.0.1") as line:
        assert {outcome(line, name) for name in CALLS} == {"UNAVAILABLE"}
    with secure_line(pki / "operator") as line:
        assert not denied(line, [*CALLS - {"Stop"}, "Stop"])


def test_a_certificate_without_a_role_may_only_serve(flowshift, network):
    flowshift.run("certificates", "pki", "127.0.0.1", "operator")
    remove_role(pki := flowshift.folder / "pki", "127.0.0.1")
    start_worker(flowshift, flowshift.write("wire.yaml", wire(worker="tls: pki/127.0.0.1")))
    with secure_line(pki / "127.0.0.1") as line:
        assert denied(line) == CALLS
    assert "has neither" in flowshift.run("status", "-c", "wire.yaml", status=1).stderr
    flowshift.run("status", "--tls", "pki/operator")


def test_a_refused_certificate_is_told_the_remedy(flowshift, pki):
    for options, cause in (([], "a worker's certificate"), (["--tls", "pki/viewer"], "only read")):
        said = flowshift.run("apply", "wire.yaml", *options, status=1).stderr
        assert cause in said
        assert "--role control" in said
    controller = Daemon(flowshift, "controller", "wire.yaml", "--log=json", "--tls=pki/viewer")
    assert "--role control" in controller.await_event("refused")
    flowshift.run("certificates", "pki", "viewer", "--role", "control")
    controller.await_event("leading")


def test_readers_leave_streams_for_a_controller(flowshift, pki):
    with secure_line(pki / "viewer") as line:
        watch = line.unary_stream(f"/{SERVICE.full_name}/WatchTelemetry")
        streams = [watch(b"") for _ in range(16)]
        assert all(next(stream) for stream in streams)
        assert outcome(line, "WatchTelemetry") == "RESOURCE_EXHAUSTED"
        start_controller(flowshift, "wire.yaml", "--tls", "pki/operator")


@pytest.mark.parametrize("role", [Role.CONTROL, Role.READ])
def test_a_worker_does_not_take_a_callers_certificate(flowshift, network, role):
    Authority(flowshift.folder / "pki").issue("127.0.0.1", timedelta(1), role)
    file = flowshift.write("wire.yaml", wire(worker="tls: pki/127.0.0.1"))
    assert "--role serve" in flowshift.refuse("worker", file)


def test_a_role_follows_the_name_and_outlasts_renewal(flowshift):
    flowshift.run("certificates", "pki", "viewer", "--role", "read")
    usual = {"viewer": "read", "::1": "serve", "edge.example": "serve", "operator": "control"}
    flowshift.run("certificates", "pki", *usual)
    for name, role in usual.items():
        assert Identity.read(flowshift.folder / "pki" / name).roles() == {role}
    assert "did you mean 'read'" in flowshift.refuse("certificates", "pki", "a", "--role", "raed")
