"""What a worker keeps a caller from doing."""

import pwd
import random
from collections import Counter
from contextlib import ExitStack, suppress
from datetime import timedelta
from pathlib import Path

import grpc
import pytest
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.message_factory import GetMessageClass

from flowshift.controller.apply import message_for
from flowshift.controller.authority import Authority
from flowshift.controller.client import WorkerClient
from flowshift.controller.config import load_config
from flowshift.v1 import worker_pb2
from tests.operating.daemons import ADDRESS, flowing, start_worker, telemetry, wire
from tests.support.command import ROOT, TIMEOUT_S

SERVICE = worker_pb2.DESCRIPTOR.services_by_name["Worker"]
NUMBERS = (0, 0, 0, 1, 1, 2, 3, 63, 64, 127, 128, 255, 4096, 65_536, 2**31 - 1, 2**32 - 1, 2**63)
WORDS = ("", "c", "c/monitor", "monitor", "nat", "ids", "rules", "udp", "10.0.0.1", "[", "%n{}\0é")


@pytest.mark.parametrize(("settings", "user"), [("", "nobody"), ("user: root", "root")])
def test_privileges_end_once_the_ports_are_open(flowshift, traffic, settings, user):
    worker = start_worker(flowshift, flowshift.write("wire.yaml", wire(worker=settings)))
    uid = pwd.getpwnam(user).pw_uid
    threads = list(Path(f"/proc/{worker.process.pid}/task").glob("*/status"))
    assert len(threads) > 2
    for thread in threads:
        with suppress(FileNotFoundError, ProcessLookupError):
            status = thread.read_text()
            assert f"Uid:\t{uid}\t{uid}\t{uid}\t{uid}\n" in status
            assert "CapPrm:\t0000000000000000" in status
    with flowing(traffic), WorkerClient(ADDRESS) as client:
        for shard in range(0, 128, 2):
            client.move(shard, 1)
        telemetry()
    assert not worker.messages("warning")


def test_another_machine_needs_tls_or_the_word_insecure(flowshift, network):
    file = flowshift.write("wire.yaml", wire(worker="address: '0.0.0.0:7470'"))
    assert "needs 'tls'" in flowshift.refuse("worker", file)
    file.write_text(wire(worker="address: '0.0.0.0:7470', insecure: true"))
    start_worker(flowshift, file)
    said = flowshift.refuse("controller", file, "--metrics", "0.0.0.0:9470")
    assert "needs --tls or --insecure" in said


@pytest.mark.parametrize(
    "address", ["127.0.0.1:80", pytest.param("unix:roots/grpc", marks=pytest.mark.long)]
)
def test_an_address_that_needs_privileges_is_refused_with_the_cause(flowshift, network, address):
    (flowshift.folder / "roots").mkdir(0o755)
    file = flowshift.write("wire.yaml", wire(worker=f"address: '{address}'"))
    assert "as the user nobody: Permission denied" in flowshift.run("worker", file, status=1).stderr


@pytest.mark.long
def test_a_worker_with_an_expired_certificate_warns_and_forwards(flowshift, network):
    Authority(flowshift.folder / "pki").issue("127.0.0.1", timedelta(minutes=-1))
    file = flowshift.write("wire.yaml", wire(worker="tls: pki/127.0.0.1"))
    said = flowshift.start("worker", file).stderr
    assert "certificate.pem expired on" in said.readline()
    assert '"event": "started"' in said.readline()


def test_a_caller_loads_no_code_and_writes_only_in_the_directories(flowshift, network):
    folder = flowshift.folder
    for name in ("logs", "logs-too"):
        (folder / name).mkdir()
        (folder / name).chmod(0o777)
    (folder / "logs/way-out").symlink_to(folder / "logs-too")
    (folder / "logs/nowhere").symlink_to(folder / "logs-too/records")
    (folder / "logs/plugin.so").touch()
    settings = "directories: [logs]"
    file = flowshift.write("wire.yaml", wire(worker=settings))
    start_worker(flowshift, file)

    def logging_to(place):
        nat = f"{{nat: {{inside: [10.0.0.0/8], addresses: [203.0.113.1/32], log: {place}}}}}"
        file.write_text(wire(nat, settings))
        return file

    for place in ("logs-too/a", "logs/../logs-too/a", "logs/way-out/a", "logs/nowhere"):
        assert "outside the worker's `directories`" in flowshift.refuse("apply", logging_to(place))
    file.write_text(wire(f"{{ids: {{rules: {ROOT}/configs/example.rules}}}}", settings))
    assert "outside the worker's `directories`" in flowshift.refuse("apply", file)
    file.write_text(wire(worker=settings, rest="plugins: [logs/plugin.so]"))
    assert "only the plugins that it started with" in flowshift.refuse("apply", file)
    assert not list((folder / "logs-too").iterdir())
    flowshift.run("apply", logging_to("logs/a"))
    assert (folder / "logs/a").exists()


def value_for(field, dice):
    match field.cpp_type:
        case Field.CPPTYPE_STRING:
            return dice.choice(WORDS) * dice.choice((1, 1, 1, 5000))
        case Field.CPPTYPE_BOOL:
            return dice.random() < 0.5
        case Field.CPPTYPE_DOUBLE | Field.CPPTYPE_FLOAT:
            return dice.choice((0.0, 0.5, -1.0, 1e300, float("nan"), float("inf")))
    return dice.choice(NUMBERS)


def scramble(message, dice, share, depth=0):
    for field in message.DESCRIPTOR.fields:
        if dice.random() > share or depth > 5:
            continue
        slot = getattr(message, field.name)
        with suppress(TypeError, ValueError):  # A value that the field cannot hold.
            if field.message_type and field.message_type.GetOptions().map_entry:
                key, value = field.message_type.fields
                if value.message_type:
                    scramble(slot[value_for(key, dice)], dice, share, depth + 1)
                else:
                    slot[value_for(key, dice)] = value_for(value, dice)
            elif not hasattr(slot, "extend") or hasattr(slot, "DESCRIPTOR"):
                if field.message_type:
                    scramble(slot, dice, share, depth + 1)
                else:
                    setattr(message, field.name, value_for(field, dice))
            elif field.message_type:
                each = dice.choice(slot) if slot and dice.random() < 0.5 else slot.add()
                scramble(each, dice, share, depth + 1)
            elif slot and dice.random() < 0.7:
                slot[dice.randrange(len(slot))] = value_for(field, dice)
            else:
                slot.append(value_for(field, dice))
    return message


def random_request(method, dice, valid):
    """Half start from a valid request, so that they get past the first checks."""
    request = GetMessageClass(method.input_type)()
    is_near = method.name in valid and dice.random() < 0.5
    if is_near:
        request.CopyFrom(valid[method.name])
    data = bytearray(scramble(request, dice, 0.3 if is_near else 0.6).SerializeToString())
    if dice.random() < 0.2:
        data[dice.randint(0, len(data)) :] = dice.randbytes(dice.randrange(20))
    if method.name == "Reconfigure":
        # A valid change of chains may rightly stop the traffic. The last value of a field counts.
        with suppress(Exception):
            request.ParseFromString(bytes(data))
            data = request.SerializeToString() + b"\x20\x01"
    return bytes(data)


def call_at_random(flowshift, traffic, calls):
    file = flowshift.write("wire.yaml", wire())
    worker = start_worker(flowshift, file)
    config = message_for(load_config(file), (), has_ports=True)
    valid = {
        "SubmitPlan": worker_pb2.SubmitPlanRequest(plan=telemetry().plan),
        "Reconfigure": worker_pb2.ReconfigureRequest(config=config, revision=1),
    }
    methods = [method for method in SERVICE.methods if method.name != "Stop"]
    dice, answers = random.Random(1), Counter()
    with ExitStack() as scope:
        scope.enter_context(flowing(traffic))
        line = scope.enter_context(grpc.insecure_channel(ADDRESS, [("grpc.enable_http_proxy", 0)]))
        for _ in range(calls):
            method = dice.choice(methods)
            call = line.unary_stream(f"/{SERVICE.full_name}/{method.name}")
            replies = call(random_request(method, dice, valid), timeout=TIMEOUT_S)
            try:
                next(replies)
                answers["OK"] += 1
            except grpc.RpcError as error:
                answers[error.code().name] += 1
                assert error.code() != grpc.StatusCode.UNAVAILABLE, worker.end()
            replies.cancel()
        with pytest.raises(grpc.RpcError, match="RESOURCE_EXHAUSTED"):
            line.unary_unary(f"/{SERVICE.full_name}/Move")(bytes(17 << 20), timeout=TIMEOUT_S)
    print(dict(answers), traffic.sent, "packets")
    assert min(answers[name] for name in ("OK", "INVALID_ARGUMENT", "INTERNAL")) > calls / 20
    assert "DEADLINE_EXCEEDED" not in answers
    worker.end()


def test_random_and_malformed_calls_do_no_harm(flowshift, traffic):
    call_at_random(flowshift, traffic, 10_000)


@pytest.mark.long
def test_nor_do_they_under_the_sanitisers(flowshift, sanitized, traffic):
    # The leak checker needs to trace its own process, which `nobody` may not.
    flowshift.environment |= {
        "FLOWSHIFT_BIN": sanitized.environment["FLOWSHIFT_BIN"],
        "ASAN_OPTIONS": "detect_leaks=0",
    }
    call_at_random(flowshift, traffic, 30_000)
