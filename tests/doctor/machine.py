"""A made-up host with two NUMA nodes, on which everything is right until a test breaks it.

The files follow the kernel's Documentation/ABI and admin-guide/mm, and the NICs linux/ethtool.h.
The registers follow msr(4), and resctrl Documentation/filesystems/resctrl.rst.
"""

import errno
import os
import shutil
import struct
from dataclasses import dataclass, field
from datetime import UTC, datetime

from flowshift.controller.config import Config
from flowshift.controller.doctor import TOPICS
from flowshift.controller.doctor.cache_probe import Sweep
from flowshift.controller.doctor.ethtool import Ethtool
from flowshift.controller.doctor.files import Files
from flowshift.controller.doctor.host import Host
from flowshift.controller.links import Link
from flowshift.controller.units import KIB, MIB

CPU = "/sys/devices/system/cpu"
NODE = "/sys/devices/system/node"
PCI = "/sys/bus/pci/devices"
GROUPS = "/sys/kernel/iommu_groups"
RESCTRL = "/sys/fs/resctrl"
ETH1 = "/sys/class/net/eth1/device"
ADDRESS = "0000:01:00.0"
NIC = f"{PCI}/{ADDRESS}"
NOW = datetime(2030, 6, 1, tzinfo=UTC)
CHECKS = {check.name: check for topic in TOPICS for check in topic.CHECKS}


@dataclass
class Nic:
    gro: int = 0
    tx: int = 0
    flags: int = 0
    queues: int = 4
    most_queues: int = 16
    ring: int = 128
    table: list = field(default_factory=lambda: [0, 1, 2, 3] * 32)
    key: bytes = b"\x6d\x5a" * 20
    function: int = 1
    transform: int = 0
    error: int = 0
    driver: bytes = b"i40e"
    firmware: bytes = b""

    def answer(self, request):
        (command,) = struct.unpack_from("I", request)
        if self.error:
            raise OSError(self.error, os.strerror(self.error))
        if command == 0x03:
            assert len(request) == 196, "the kernel would write past the buffer"
            return struct.pack("I32s32s32s96x", command, self.driver, b"1.0", self.firmware)
        if command == 0x3C:
            return struct.pack("9I", command, 0, 0, 1, self.most_queues, 0, 0, 1, self.queues)
        if command == 0x10:
            assert len(request) == 36, "the kernel would write past the buffer"
            return struct.pack("9I", command, 4096, 0, 0, 4096, self.ring, 0, 0, 512)
        if command == 0x46:
            return self._rss(request)
        return struct.pack(
            "II", command, {0x16: self.tx, 0x25: self.flags, 0x2B: self.gro}[command]
        )

    def _rss(self, request):
        sizes = len(self.table), len(self.key)
        if struct.unpack_from("II", request, 8) == (0, 0):
            return struct.pack("4I8x", 0x46, 0, *sizes)
        answer = struct.pack("4I2B6x", 0x46, 0, *sizes, self.function, self.transform)
        answer += struct.pack(f"{len(self.table)}I", *self.table) + self.key
        assert len(answer) == len(request), "the kernel would write past the buffer"
        return answer


class Machine:
    """CPUs 0-3 and 8-11 are node 0, and CPU n + 8 is the SMT sibling of CPU n.

    Each node has the caches of a Xeon Gold 6140.
    """

    def __init__(self, root):
        self.root = root
        self.config = None
        self.links = [Link("lo", 1, is_ethernet=False), Link("eth1", 2)]
        self.nics = {"eth1": Nic()}
        self.sweep = Sweep({16 * KIB: 1.2, MIB: 5, 16 * MIB: 24, 32 * MIB: 61, 256 * MIB: 90}, True)
        self.allow("0-3")
        self.write("/proc/cpuinfo", "processor\t: 0\nvendor_id\t: GenuineIntel\ncpu family\t: 6")
        self.write(f"{RESCTRL}/info/L3_MON/mon_features", "llc_occupancy\nmbm_total_bytes")
        self.write("/proc/mounts", "proc /proc proc rw,nosuid 0 0")
        self.write("/proc/sys/kernel/osrelease", "6.12.0-1-amd64")
        self.write("/dev/net/tun", "")
        self.write("/sys/kernel/mm/transparent_hugepage/enabled", "always [madvise] never")
        self.write("/sys/bus/pci/drivers/vfio-pci/bind", "")
        self.write(f"{ETH1}/numa_node", 0)
        for name, cpus in {"online": "0-15", "isolated": "", "nohz_full": "(null)"}.items():
            self.write(f"{CPU}/{name}", cpus)
        for cpu in range(16):
            self.write(f"{CPU}/cpu{cpu}/topology/thread_siblings_list", f"{cpu % 8},{cpu % 8 + 8}")
        for cpu in range(4):
            self.write(f"{CPU}/cpu{cpu}/cpufreq/scaling_governor", "performance")
        for node, cpus in enumerate(("0-3,8-11", "4-7,12-15")):
            self.write(f"{NODE}/node{node}/cpulist", cpus)
            self.add_caches(4 * node, cpus)
            self.ddio_ways(4 * node, 0x600)
            self.pages(node, 1024, 1024)
            self.pages(node, 0, 0, kib=2**20)
        self.pages(None, 2048, 2048)
        self.add_pci(ADDRESS)
        self.iommu_group(NIC, 1, "identity")
        self.iommu_group(ETH1, 2, "identity")

    def path(self, name):
        return self.root / name.lstrip("/")

    def write(self, name, value):
        self.path(name).parent.mkdir(parents=True, exist_ok=True)
        self.path(name).write_text(f"{value}\n")

    def remove(self, name):
        path = self.path(name)
        shutil.rmtree(path) if path.is_dir() else path.unlink()

    def allow(self, cpus):
        status = f"Name:\tpython\nCapEff:\t1ffffffffff\nCpus_allowed_list:\t{cpus}\nSeccomp:\t0"
        self.write("/proc/self/status", status)

    def pages(self, node, free, total, kib=2048):
        parent = "/sys/kernel/mm" if node is None else f"{NODE}/node{node}"
        self.write(f"{parent}/hugepages/hugepages-{kib}kB/nr_hugepages", total)
        self.write(f"{parent}/hugepages/hugepages-{kib}kB/free_hugepages", free)

    def add_pci(self, address, driver="vfio-pci", node=0, vendor="0x8086", device="0x1572"):
        files = {"class": "0x020000", "vendor": vendor, "device": device, "numa_node": node}
        for name, value in files.items():
            self.write(f"{PCI}/{address}/{name}", value)
        link = self.path(f"{PCI}/{address}/driver")
        link.unlink(missing_ok=True)
        if driver:
            link.symlink_to(f"../../../bus/pci/drivers/{driver}")

    def add_caches(self, cpu, sharers):
        own = f"{cpu},{cpu + 8}"
        levels = (1, "32K", 8, own), (1, "32K", 8, own), (2, "1024K", 16, own)
        names = "level", "size", "ways_of_associativity", "shared_cpu_list"
        for index, values in enumerate((*levels, (3, "25344K", 11, sharers))):
            for name, value in zip(names, values, strict=True):
                self.write(f"{CPU}/cpu{cpu}/cache/index{index}/{name}", value)

    def ddio_ways(self, cpu, mask):
        device = self.path(f"/dev/cpu/{cpu}/msr")
        device.parent.mkdir(parents=True, exist_ok=True)
        device.write_bytes(b"\xff" * 0xC8B + struct.pack("<Q", mask) + b"\xff" * 8)

    def iommu_group(self, device, number, kind):
        self.write(f"{GROUPS}/{number}/type", kind)
        link = self.path(f"{device}/iommu_group")
        link.unlink(missing_ok=True)
        link.symlink_to(f"../../../kernel/iommu_groups/{number}")

    def configure(self, *ports, smartnic=None, functions=(), queue_size=4096, **worker):
        """Each port is a type and a device."""
        settings = {
            "worker": {"cores": 3, **worker},
            "ports": [
                {"name": f"p{i}", "type": t, "device": d, "queue_size": queue_size}
                for i, (t, d) in enumerate(ports)
            ],
            "chains": [{"name": "all", "functions": functions}],
            "smartnic": smartnic,
        }
        self.config = Config.model_validate(settings).located_in(self.root)

    def findings(self, check):
        ethtool = Ethtool(self._ioctl)
        host = Host(
            self.config, Files(self.root), lambda: self.links, ethtool, NOW, lambda: self.sweep
        )
        return [result.finding for result in CHECKS[check].run(host)]

    def statuses(self, check):
        return [finding.status for finding in self.findings(check)]

    def only(self, check, status):
        """The check's one finding that is not ok, which must have this status."""
        (finding,) = (each for each in self.findings(check) if each.status != "ok")
        assert finding.status == status
        return finding

    def survey(self):
        """The findings of every check that reads only this machine."""
        names = (name for name in CHECKS if not name.startswith(("installation", "cache.usable")))
        return [finding for name in names for finding in self.findings(name)]

    def _ioctl(self, device, request):
        return self.nics.get(device, Nic(error=errno.ENODEV)).answer(request)
