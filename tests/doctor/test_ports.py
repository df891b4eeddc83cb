"""Drivers, interfaces, offloads and the RETA."""

import errno
import shlex

import pytest

from flowshift.controller.links import Link
from tests.doctor.machine import ADDRESS, CHECKS, NIC, Nic

LRO, RXVLAN = 1 << 15, 1 << 8
MELLANOX = {"vendor": "0x15b3", "device": "0x1017"}


@pytest.mark.parametrize(
    ("device", "status", "wanted"),
    [
        ({"driver": "i40e"}, "problem", "vfio-pci"),
        ({"driver": None}, "problem", "vfio-pci"),
        ({"driver": "igb_uio"}, "warning", "vfio-pci"),
        ({"driver": "vfio-pci", **MELLANOX}, "problem", "mlx5_core"),
        ({"driver": None, "vendor": "0x15b3", "device": "0x1007"}, "problem", "mlx4_core"),
    ],
)
def test_the_wrong_driver(machine, device, status, wanted):
    machine.add_pci(ADDRESS, **device)
    machine.configure(("pci", f"{ADDRESS},some_argument=1"))
    assert machine.only("pci.driver", status).command.endswith(f"--bind={wanted} {ADDRESS}")


@pytest.mark.parametrize("address", ["0000:02:00.0", "01:00.0", "..", "/", "x" * 5000], ids=len)
def test_no_such_pci_device(machine, address):
    machine.configure(("pci", address))
    assert machine.only("pci.driver", "problem").command == "lspci -D"


def test_a_pipe_asks_nothing_of_the_host(machine):
    machine.pages(None, 0, 0)
    machine.links = []
    machine.configure(("pipe", "/dev/shm/in0"))
    checks = [name for name in CHECKS if name.startswith(("hugepages", "pci", "kernel", "reta"))]
    statuses = {finding.status for name in checks for finding in machine.findings(name)}
    assert statuses <= {"ok", "unavailable"}


def test_a_disk_is_never_to_be_rebound(machine):
    machine.add_pci(ADDRESS, driver="nvme")
    machine.write(f"{NIC}/class", "0x010802")
    machine.configure(("pci", ADDRESS))
    assert machine.only("pci.driver", "problem").command == "lspci -D"
    machine.config = None
    machine.only("pci.devices", "unavailable")


def test_vfio_is_needed_only_without_a_bifurcated_driver(machine):
    machine.path("/sys/bus/pci/drivers/vfio-pci").rename(machine.path("/sys/bus/pci/drivers/i40e"))
    machine.add_pci(ADDRESS, driver="i40e")
    assert machine.statuses("pci.vfio") == ["ok"]
    machine.configure(("pci", ADDRESS))
    assert machine.only("pci.vfio", "problem").command == "modprobe vfio-pci"
    machine.add_pci(ADDRESS, driver="mlx5_core", **MELLANOX)
    assert machine.statuses("pci.vfio") + machine.statuses("pci.driver") == ["ok"]


@pytest.mark.parametrize(
    ("kind", "link", "status", "seen"),
    [
        ("af_packet", Link("other", 2), "problem", "no interface eth1"),
        ("af_packet", Link("eth1", 2, is_ethernet=False), "problem", "not an Ethernet"),
        ("af_packet", Link("eth1", 2, is_up=False), "problem", "is down"),
        ("af_packet", Link("eth1", 2, has_carrier=False), "warning", "no carrier"),
        ("af_xdp", Link("eth1", 2, mtu=3823), "problem", "3,822"),
        ("tap", Link("eth1", 2), "problem", "not a tap"),
        ("tap", Link("eth1", 2, kind="tun", is_ethernet=False), "problem", "not a tap"),
        ("tap", Link("eth1", 2, kind="tun"), "warning", "one queue"),
    ],
)
def test_an_unfit_interface(machine, kind, link, status, seen):
    machine.links = [link]
    machine.configure((kind, "eth1"))
    assert seen in machine.only("kernel.tap" if kind == "tap" else "kernel.interface", status).seen


def test_a_tap_that_cannot_be_made(machine):
    machine.configure(("tap", "tap%d"))
    machine.only("kernel.tap", "problem")
    machine.configure(("tap", "tap0"))
    machine.remove("/dev/net/tun")
    assert machine.only("kernel.tap", "problem").command == "modprobe tun"


@pytest.mark.parametrize("kind", ["af_packet", "af_xdp"])
def test_offloads_need_no_remedy(machine, kind):
    machine.nics["eth1"] = Nic(gro=1, tx=1, flags=LRO | RXVLAN)
    machine.configure((kind, "eth1"))
    assert {finding.status for finding in machine.survey()} == {"ok"}


def test_names_in_commands_are_quoted(machine):
    name = "a;b'$(c)"
    machine.links = [Link(name, 2, is_up=False), Link(f"{name}t", 3, kind="tun")]
    machine.nics[name] = Nic(flags=LRO, queues=2, table=[0] * 128)
    machine.configure(("af_xdp", name), ("tap", f"{name}t"))
    commands = [finding.command for finding in machine.survey() if finding.command]
    assert len(commands) == 4
    assert all({name, f"{name}t"} & set(shlex.split(command)) for command in commands)


@pytest.mark.parametrize(
    ("nic", "command"),
    [
        (Nic(queues=1, table=[0] * 128), "ethtool -L eth1 combined 3"),
        (Nic(table=[0] * 128), "ethtool -X eth1 equal 4"),
        (Nic(key=bytes(range(52))), "ethtool -X eth1 hkey " + ":".join(["6d:5a"] * 26)),
    ],
    ids=["queues", "table", "key"],
)
def test_rss_that_serves_af_xdp_badly(machine, nic, command):
    machine.nics["eth1"] = nic
    machine.configure(("af_xdp", "eth1"))
    assert machine.only("reta.xdp", "warning").command == command
    machine.configure(("af_packet", "eth1"))
    assert {finding.status for finding in machine.survey()} == {"ok"}


@pytest.mark.parametrize(
    ("nic", "hash_"),
    [
        (Nic(), "a symmetric hash"),
        (Nic(key=bytes(range(40))), "an asymmetric hash"),
        (Nic(key=bytes(range(40)), transform=1), "a symmetric hash"),
        (Nic(function=4), "a hash of unknown symmetry"),
        (Nic(key=b""), "a hash of unknown symmetry"),
    ],
)
def test_the_reta_is_described(machine, nic, hash_):
    machine.nics["eth1"] = nic
    (finding,) = machine.findings("reta.devices")
    assert finding.seen.endswith(
        f"4 receive queues of at most 16, a RETA of 128 entries and {hash_}"
    )


@pytest.mark.parametrize("error", [errno.EOPNOTSUPP, errno.EPERM, errno.ENODEV])
def test_a_driver_that_does_not_answer_hides_no_other_nic(machine, error):
    machine.nics = {"eth1": Nic(error=error), "eth2": Nic()}
    machine.links.append(Link("eth2", 3))
    assert machine.statuses("reta.devices") == ["unavailable", "ok"]
    machine.configure(("af_xdp", "eth1"), ("af_xdp", "eth2"))
    assert machine.statuses("reta.xdp") == ["unavailable", "ok"]


def test_what_can_be_known_of_a_pci_ports_reta(machine):
    machine.configure(("pci", ADDRESS))
    machine.only("reta.pci", "unavailable")

    machine.add_pci(ADDRESS, driver="i40e")
    machine.write(f"{NIC}/net/eth1/ifindex", 2)
    machine.nics["eth1"] = Nic(queues=2, most_queues=2)
    assert "2 queues for 3 cores" in machine.only("reta.pci", "warning").seen
    assert "takes eth1 from the kernel" in machine.only("pci.driver", "problem").fix

    machine.add_pci(ADDRESS, driver="mlx5_core", **MELLANOX)
    (finding,) = machine.findings("reta.pci")
    assert finding.status == "ok"
    assert "does not rewrite it" in finding.seen


@pytest.mark.parametrize("port", [("af_packet", "eth1"), ("vdev", "net_af_packet0,iface=eth1")])
def test_forwarding_that_the_worker_cannot_stop(machine, port):
    machine.configure(port)
    machine.write("/proc/sys/net/ipv4/conf/eth1/forwarding", 1)
    assert machine.statuses("kernel.forwarding") == ["ok"]
    machine.write("/proc/self/status", "CapEff:\t2000")
    command = machine.only("kernel.forwarding", "problem").command
    assert command == "sysctl -w net/ipv4/conf/eth1/forwarding=0"
    machine.write("/proc/sys/net/ipv4/conf/eth1/forwarding", 0)
    assert "CAP_NET_ADMIN" in machine.only("kernel.forwarding", "warning").fix
