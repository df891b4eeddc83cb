"""What `smartnic:` needs of a host."""

import errno

import pytest

from flowshift.controller.links import Link
from tests.doctor.machine import ADDRESS, CHECKS, Nic

WIRE = ("af_packet", "eth1")
STATUS, RELEASE = "/proc/self/status", "/proc/sys/kernel/osrelease"
NFP = {"driver": b"nfp", "firmware": b"0.0.3.5 0.22 bpf-2.0.6.124 ebpf"}


def findings(machine):
    return [each for name in CHECKS if "smartnic" in name for each in machine.findings(name)]


@pytest.mark.parametrize("offload", [False, True])
def test_a_sound_machine(machine, offload):
    machine.nics["eth1"] = Nic(**NFP)
    machine.configure(WIRE)
    assert not findings(machine)
    machine.configure(WIRE, smartnic={"mode": "hybrid", "offload": offload})
    assert [each.status for each in findings(machine)] == ["ok"] * 5


@pytest.mark.parametrize(
    ("ports", "settings", "status", "seen"),
    [
        ([], {}, "warning", "no ports"),
        ([WIRE], {"host": "bess"}, "warning", "BESS"),
        ([WIRE, ("tap", "tap0")], {}, "warning", "af_packet and tap"),
        ([WIRE, ("pci", ADDRESS)], {}, "warning", "af_packet and pci"),
        ([("af_xdp", "eth1")], {"smartnic": {"offload": True}}, "warning", "af_xdp"),
        ([("pci", ADDRESS)], {"smartnic": {"mode": "hybrid"}}, "warning", "only looks flows up"),
        ([("pci", ADDRESS), ("vdev", "net_null0")], {}, "unavailable", "rte_flow"),
    ],
)
def test_ports_without_xdp_have_one_finding(machine, ports, settings, status, seen):
    machine.configure(*ports, **{"smartnic": {}} | settings)
    (finding,) = findings(machine)
    assert finding.status == status
    assert seen in finding.seen
    assert finding.fix


@pytest.mark.parametrize(
    ("bits", "seen"),
    [
        ((), "lacks CAP_NET_ADMIN, CAP_BPF, CAP_PERFMON,"),
        ((12, 39), "lacks CAP_PERFMON,"),
        ((21,), "lacks CAP_NET_ADMIN,"),
        ((12, 21), "may load"),
        ((12, 38, 39), "may load"),
    ],
)
def test_capabilities(machine, bits, seen):
    machine.write(STATUS, f"CapPrm:\t1ffffffffff\nCapEff:\t{sum(1 << bit for bit in bits):016x}")
    machine.configure(WIRE, smartnic={})
    assert seen in machine.findings("smartnic.privilege")[0].seen


def test_only_forwarding_needs_a_new_kernel_and_vlan_tags(machine):
    machine.write(RELEASE, "6.2.16-generic")
    machine.nics["eth1"] = Nic(flags=1 << 8)
    machine.configure(WIRE, smartnic={})
    assert {each.status for each in findings(machine)} == {"ok"}
    machine.configure(WIRE, smartnic={"mode": "hardware"})
    assert "6.3" in machine.only("smartnic.forwarding", "warning").fix
    assert machine.only("smartnic.vlan", "warning").command == "ethtool -K eth1 rxvlan off"


@pytest.mark.parametrize(("ports", "offload"), [(4, False), (2, True)])
def test_a_wire_with_too_many_ports(machine, ports, offload):
    wire = [("af_packet", f"eth{i}") for i in range(ports)]
    machine.configure(*wire, smartnic={"mode": "hardware", "offload": offload})
    machine.only("smartnic.forwarding", "warning")


@pytest.mark.parametrize(
    ("mode", "offload"), [("xdpdrv", False), ("xdpgeneric", False), ("xdpoffload", True)]
)
def test_another_program_matters_only_in_the_same_place(machine, mode, offload):
    machine.links = [Link("eth1", 2, xdp_modes=(mode,))]
    machine.configure(WIRE, smartnic={"offload": offload})
    assert machine.only("smartnic.program", "warning").command.endswith(f"eth1 {mode} off")
    machine.configure(WIRE, smartnic={"offload": not offload})
    assert machine.statuses("smartnic.program") == ["ok"]


@pytest.mark.parametrize(
    ("nic", "remedy"),
    [
        ({"driver": b"i40e"}, "offload off"),
        ({"error": errno.EOPNOTSUPP}, "offload off"),
        ({"firmware": b"0.0.3.5 0.22 nic-2.1.16 nic"}, "BPF firmware"),
        ({"queues": 2}, "ethtool -L eth1 combined 3"),
        ({"queues": 2, "most_queues": 2}, "worker.cores to 2"),
    ],
)
def test_a_card_that_cannot_take_the_program(machine, nic, remedy):
    machine.nics["eth1"] = Nic(**NFP | nic)
    machine.configure(WIRE, smartnic={"offload": True})
    finding = machine.only("smartnic.card", "warning")
    assert remedy in (finding.command or finding.fix)


@pytest.mark.parametrize(("name", "check"), [(STATUS, "privilege"), (RELEASE, "forwarding")])
def test_a_garbled_file(machine, name, check):
    machine.write(name, "CapEff:\tx")
    machine.configure(WIRE, smartnic={"mode": "hardware"})
    assert name in machine.only(f"smartnic.{check}", "unavailable").seen
