"""rtnetlink and the ETHTOOL ioctl, on devices in a namespace of the test's own."""

import os
import subprocess
from contextlib import closing

import pytest

from flowshift.controller.doctor.host import Host
from tests.doctor.machine import CHECKS
from tests.live.network import Namespace


@pytest.fixture
def namespace(monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:/usr/sbin:/sbin")
    try:
        space = Namespace()
    except PermissionError:
        pytest.skip("needs root, to make network namespaces")
    with closing(space), space.entered():
        yield space


def finding(machine, check):
    (result,) = CHECKS[check].run(Host(machine.config))
    return result.finding


def mend(machine, check, status):
    before = finding(machine, check)
    assert before.status == status
    subprocess.run(before.command, shell=True, check=True, capture_output=True)
    assert finding(machine, check).status == "ok"


@pytest.mark.parametrize("kind", ["af_packet", "af_xdp"])
def test_the_commands_mend_a_veth(machine, namespace, kind):
    namespace.run(
        "ip link add a;b type veth peer name far",
        "ip link set far up",
        "ip link property add dev a;b altname alias",
    )
    machine.configure((kind, "alias"))
    mend(machine, "kernel.interface", "problem")
    if kind == "af_xdp":
        mend(machine, "kernel.peer", "warning")


def test_a_peer_elsewhere_and_the_queues_of_a_veth(machine, namespace):
    with closing(Namespace()) as other:
        namespace.run(
            "ip link add near numrxqueues 4 type veth "
            f"peer name far numtxqueues 4 netns {other.path}",
            "ethtool -L near rx 1",
        )
        machine.configure(("af_xdp", "near"))
        assert finding(machine, "kernel.peer").status == "unavailable"
        _, result = CHECKS["reta.xdp"].run(Host(machine.config))
        namespace.run(result.finding.command)
        assert "3 receive queues of at most 4" in finding(machine, "reta.xdp").seen


@pytest.mark.skipif(not os.access("/dev/net/tun", os.W_OK), reason="needs /dev/net/tun")
def test_the_command_mends_a_tap(machine, namespace):
    namespace.run("ip tuntap add dev tap0 mode tap")
    machine.configure(("tap", "tap0"))
    mend(machine, "kernel.tap", "warning")


def test_a_veth_as_a_smartnic(machine, namespace):
    namespace.run("ip link add near type veth peer name far", "ethtool -K near rxvlan on")
    machine.configure(("af_packet", "near"), smartnic={"mode": "hardware", "offload": True})
    mend(machine, "smartnic.vlan", "warning")
    assert "is veth" in finding(machine, "smartnic.card").seen
    assert finding(machine, "smartnic.program").status == "ok"
