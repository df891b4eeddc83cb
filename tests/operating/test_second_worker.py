"""What a running worker uses is safe from a second one, and from a later change."""

import signal

import pytest

from tests.live.running import Run, config
from tests.operating.daemons import start_worker, wire

ELSEWHERE = "address: '127.0.0.1:7471'"


@pytest.mark.parametrize("command", ["run", "worker"])
def test_an_interface_has_one_worker(flowshift, network, command):
    network.middle.run("ip link property add dev veth1 altname uplink")
    first = start_worker(flowshift, flowshift.write("a.yaml", wire()))
    for port in (
        "type: af_packet, device: veth1",
        "type: af_xdp, device: uplink",
        "type: vdev, device: 'net_af_packet0,iface=veth1'",
    ):
        second = flowshift.write("b.yaml", config(port, rest=f"worker: {{{ELSEWHERE}}}"))
        assert "veth1 is in use by another" in flowshift.run(command, second, status=1).stderr
    first.end(signal.SIGKILL)
    start_worker(flowshift, "a.yaml").end()


def test_a_state_file_has_one_worker(flowshift, network):
    files = [
        flowshift.write(f"{n}.yaml", config(f"type: af_packet, device: veth{n}", rest=rest))
        for n, rest in enumerate(["worker: {state: s}", "worker: {state: ./s}"])
    ]
    first = Run(flowshift, files[0])
    assert "s is in use by another" in flowshift.run("worker", files[1], status=1).stderr
    first.stop()
    Run(flowshift, files[1]).stop()


@pytest.mark.parametrize("name", ["a.yaml", "report.json", "s"])
def test_a_change_cannot_make_a_log_of_a_file_in_use(flowshift, network, name):
    file = flowshift.write("a.yaml", wire(worker="state: s"))
    run = Run(flowshift, file)
    file.write_text(wire(f"{{monitor: {{export: {name}}}}}", worker="state: s"))
    assert f"{name} is also" in flowshift.refuse("apply", file)
    run.stop()
