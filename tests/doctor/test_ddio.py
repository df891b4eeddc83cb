from pathlib import Path

import pytest

from flowshift.controller.links import Link
from tests.doctor.machine import ADDRESS

PORT = "pci", ADDRESS
BUDGET = "DDIO may fill 4.5 MiB of the cache of CPUs 0-3,8-11 (2 of 11 ways)"


def test_the_budget_alone(machine):
    (finding,) = machine.findings("ddio.budget")
    assert (finding.status, finding.seen) == ("ok", BUDGET)


def test_eight_queues_of_1024_are_too_many_and_of_256_fit(machine):
    machine.configure(PORT, cores=8, queue_size=1024)
    finding = machine.only("ddio.budget", "warning")
    assert finding.seen.startswith(f"{BUDGET}; full frames in 8 receive queues take 12 MiB")
    assert finding.fix.startswith("use rings of 256 (queue_size of p0)")
    assert finding.command is None
    machine.configure(PORT, cores=8, queue_size=512)
    machine.only("ddio.budget", "warning")
    machine.configure(PORT, cores=8, queue_size=256)
    assert machine.statuses("ddio.budget") == ["ok"]


def test_a_wider_mask_gives_more_room(machine):
    machine.configure(PORT, cores=8, queue_size=1024)
    machine.ddio_ways(0, 0x7F8)
    (finding,) = machine.findings("ddio.budget")
    assert finding.status == "ok"
    assert "18 MiB" in finding.seen


def test_nics_share_the_budget_only_of_their_own_socket(machine):
    machine.configure(PORT, ("pci", "0000:81:00.0"), queue_size=1024)
    machine.add_pci("0000:81:00.0", node=1)
    assert machine.statuses("ddio.budget") == ["ok", "ok"]
    machine.add_pci("0000:81:00.0", node=0)
    assert "rings of 512" in machine.only("ddio.budget", "warning").fix


def test_a_kernel_port_has_its_drivers_rings(machine):
    machine.configure(("af_packet", "eth1"))
    assert machine.statuses("ddio.budget") == ["ok"]
    machine.nics["eth1"].ring = 1000
    assert machine.only("ddio.budget", "warning").command == "ethtool -G eth1 rx 512"
    machine.nics["eth1"].ring = 0
    machine.only("ddio.budget", "unavailable")


def test_a_virtual_interface_takes_none(machine):
    machine.links.append(Link("veth0", 3, kind="veth"))
    machine.configure(("af_packet", "veth0"))
    assert [finding.seen for finding in machine.findings("ddio.budget")] == [BUDGET]


def test_so_many_queues_that_no_ring_fits(machine):
    machine.configure(("af_packet", "eth1"))
    machine.nics["eth1"].queues = 64
    assert "fewer receive queues" in machine.only("ddio.budget", "warning").fix


@pytest.mark.parametrize("line", ["vendor_id\t: AuthenticAMD", "CPU implementer\t: 0x41"])
def test_other_vendors_have_none(machine, line):
    machine.write("/proc/cpuinfo", f"processor\t: 0\n{line}")
    assert "Intel" in machine.only("ddio.budget", "unavailable").seen


@pytest.mark.parametrize("mask", [0, 0xC0000])
def test_a_mask_that_does_not_fit_the_cache(machine, mask):
    machine.ddio_ways(0, mask)
    assert hex(mask) in machine.only("ddio.budget", "unavailable").seen


def test_a_register_that_cannot_be_read_is_not_guessed(machine):
    machine.write("/dev/cpu/0/msr", "")
    machine.only("ddio.budget", "unavailable")
    machine.remove("/dev/cpu")
    assert "modprobe msr" in machine.only("ddio.budget", "unavailable").fix


def test_the_register_is_opened_only_for_reading(machine, monkeypatch):
    modes, real = [], Path.open

    def spy(path, mode="r", *rest, **options):
        modes.extend([mode] if path.name == "msr" else [])
        return real(path, mode, *rest, **options)

    monkeypatch.setattr(Path, "open", spy)
    machine.findings("ddio.budget")
    assert modes == ["rb"]
