"""PCI devices and their drivers."""

import re
from collections.abc import Iterator

from flowshift.controller.config.schema import Port
from flowshift.controller.doctor.checks import HostCheck, PortCheck
from flowshift.controller.doctor.files import hexadecimal
from flowshift.controller.doctor.findings import Finding, ok, problem, unavailable, warning
from flowshift.controller.doctor.host import Host

DEVICES = "/sys/bus/pci/devices"
#: The types of port that can have a NIC behind them.
NIC_TYPES = ("pci", "af_packet", "af_xdp")

_ADDRESS = re.compile(r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
_NETWORK_CLASS = 0x02
#: DPDK works through these, and the kernel keeps its interface.
_BIFURCATED = ("mlx5_core", "mlx4_core", "mana")
_UIO = ("uio_pci_generic", "igb_uio")
_MELLANOX = 0x15B3
_CONNECTX_3 = (0x1003, 0x1004, 0x1007)


def address_of(port: Port) -> str:
    """Without the driver's arguments."""
    return port.device.partition(",")[0]


def folder_of(host: Host, port: Port) -> str | None:
    """None if there is no such device."""
    address = address_of(port)
    folder = f"{DEVICES}/{address}"
    return folder if _ADDRESS.fullmatch(address) and host.files.exists(folder) else None


def hardware_of(host: Host, port: Port) -> str | None:
    """The folder of the NIC behind a port. None if there is none, as behind a veth."""
    if port.type == "pci":
        return folder_of(host, port)
    link = host.link(port.device)
    return f"/sys/class/net/{link.name}/device" if link and not link.kind else None


def node_near(host: Host, hardware: str) -> int | None:
    node = node_in(host, hardware)
    # A virtio interface's device is the child of the PCI device.
    return node_in(host, f"{hardware}/..") if node is None else node


def node_of(host: Host, port: Port) -> int | None:
    folder = folder_of(host, port)
    return node_in(host, folder) if folder else None


def node_in(host: Host, folder: str) -> int | None:
    """None if the firmware or the kernel does not say."""
    file = f"{folder}/numa_node"
    node = host.files.read(file, int) if host.files.exists(file) else -1
    return node if node >= 0 else None


def interfaces_in(host: Host, folder: str) -> list[str]:
    return host.files.names(f"{folder}/net") if host.files.exists(f"{folder}/net") else []


def driver(host: Host, port: Port) -> Iterator[Finding]:
    address = address_of(port)
    if not (folder := folder_of(host, port)):
        fix = "set 'device' to a PCI address that this command lists"
        yield problem(f"there is no PCI device {address}", fix, "lspci -D")
        return
    if not is_nic(host, folder):
        # Advice to rebind it could take a disk away.
        yield problem(f"{address} is not a network device", "give a NIC's address", "lspci -D")
        return
    bound, wanted = host.files.link_name(f"{folder}/driver"), _wanted_driver(host, folder)
    seen = f"{address} is bound to {bound or 'no driver'}"
    command = f"modprobe {wanted} && dpdk-devbind.py --bind={wanted} {address}"
    if bound == wanted or bound in _BIFURCATED:
        yield ok(seen)
    elif bound in _UIO and wanted == "vfio-pci":
        yield warning(f"{seen}, which no IOMMU protects", f"bind it to {wanted}", command)
    else:
        lost = ", ".join(interfaces_in(host, folder))
        fix = f"bind it to {wanted}" + (f", which takes {lost} from the kernel" if lost else "")
        yield problem(f"{seen}, so DPDK cannot drive it", fix, command)


def vfio(host: Host) -> Iterator[Finding]:
    if host.config and not any(needs_vfio(host, port) for port in host.ports("pci")):
        return
    # Unlike /proc/modules, this also shows a driver that is built into the kernel.
    if "vfio-pci" in host.files.names("/sys/bus/pci/drivers"):
        yield ok("vfio-pci is loaded")
    elif host.config:
        yield problem("vfio-pci is not loaded", "load it", "modprobe vfio-pci")
    else:
        yield ok("vfio-pci is not loaded; only pci ports need it")


def inventory(host: Host) -> Iterator[Finding]:
    if host.config:
        return
    nics = [name for name in host.files.names(DEVICES) if is_nic(host, f"{DEVICES}/{name}")]
    for address in nics:
        bound = host.files.link_name(f"{DEVICES}/{address}/driver")
        yield ok(f"{address} is bound to {bound or 'no driver'}")
    if not nics:
        yield unavailable("there is no PCI network device")


def is_nic(host: Host, folder: str) -> bool:
    return host.files.read(f"{folder}/class", hexadecimal) >> 16 == _NETWORK_CLASS


def _wanted_driver(host: Host, folder: str) -> str:
    if host.files.read(f"{folder}/vendor", hexadecimal) != _MELLANOX:
        return "vfio-pci"
    is_old = host.files.read(f"{folder}/device", hexadecimal) in _CONNECTX_3
    return "mlx4_core" if is_old else "mlx5_core"


def needs_vfio(host: Host, port: Port) -> bool:
    folder = folder_of(host, port)
    return (
        folder is not None
        and host.files.link_name(f"{folder}/driver") not in _BIFURCATED + _UIO
        and _wanted_driver(host, folder) == "vfio-pci"
    )


CHECKS = [
    HostCheck("pci.devices", inventory),
    HostCheck("pci.vfio", vfio),
    PortCheck("pci.driver", driver, ("pci",)),
]
