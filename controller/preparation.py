"""Makes a machine ready for a configuration's `pci` ports and namespace, which a reboot undoes."""

import math
import os
import pwd
import subprocess
from collections.abc import Iterator
from pathlib import Path

from flowshift.controller.config.schema import Config, Port
from flowshift.controller.doctor import hugepages, pci
from flowshift.controller.doctor.findings import UnavailableError
from flowshift.controller.doctor.host import Host
from flowshift.controller.errors import FlowshiftError, InputError
from flowshift.controller.namespace.entry import make_namespace
from flowshift.controller.units import KIB

_DRIVER = "vfio-pci"
_PAGE_KIB = 2 * KIB
#: For DPDK's own tables and the devices' rings.
_SPARE_MIB = 64


def prepare(config: Config, user: str | None) -> Iterator[str]:
    """Yields a sentence for each change that it makes. A prepared machine needs none."""
    host = Host(config)
    ports = host.ports("pci")
    try:
        owner = pwd.getpwnam(user).pw_uid if user else None
    except KeyError:
        raise InputError(f"--user: there is no user {user}") from None
    try:
        # No NIC is taken from the kernel unless all can be.
        folders = [_unused_nic(host, port) for port in ports]
        for port, folder in zip(ports, folders, strict=True):
            if pci.needs_vfio(host, port):
                yield from _bind(port, folder, owner)
        yield from _reserve_hugepages(host)
        if (name := config.worker.namespace) and make_namespace(name):
            yield f"Made the network namespace {name}."
    except (OSError, UnavailableError) as error:
        advice = "; run it as root" * isinstance(error, PermissionError)
        raise FlowshiftError(f"cannot prepare the machine: {error}{advice}") from None


def _unused_nic(host: Host, port: Port) -> Path:
    place = f"port {port.name} ({port.device})"
    folder = pci.folder_of(host, port)
    if not folder or not pci.is_nic(host, folder):
        raise InputError(f"{place}: no such PCI network device; `lspci -D` lists them")
    if not pci.needs_vfio(host, port):
        return Path(folder)
    if not Path(folder, "iommu_group").exists():
        raise InputError(
            f"{place}: no IOMMU covers it; turn the IOMMU on in the firmware and the kernel"
        )
    # A virtio interface belongs to a child of the PCI device.
    for interface in (*Path(folder).glob("net/*"), *Path(folder).glob("virtio*/net/*")):
        if (link := host.link(interface.name)) and link.is_up:
            raise InputError(
                f"{place}: the kernel is using it as {link.name}; if nothing needs that, "
                f"run `ip link set {link.name} down`, and keep the system from bringing it up again"
            )
    return Path(folder)


def _bind(port: Port, folder: Path, owner: int | None) -> Iterator[str]:
    driver = folder / "driver"
    if driver.resolve().name != _DRIVER:
        if not Path("/sys/bus/pci/drivers", _DRIVER).exists():
            loading = subprocess.run(["modprobe", _DRIVER], capture_output=True, text=True)
            if loading.returncode != 0:
                raise FlowshiftError(f"cannot load {_DRIVER}: {loading.stderr.strip()}")
        (folder / "driver_override").write_text(_DRIVER)
        if driver.exists():
            (driver / "unbind").write_text(folder.name)
        Path("/sys/bus/pci/drivers", _DRIVER, "bind").write_text(folder.name)
        yield f"Bound port {port.name} ({folder.name}) to {_DRIVER}."
    group = Path("/dev/vfio", (folder / "iommu_group").resolve().name)
    if owner is not None and group.stat().st_uid != owner:
        os.chown(group, owner, -1)
        yield f"Gave {group} to the worker's user."


def _reserve_hugepages(host: Host) -> Iterator[str]:
    for node, mib in hugepages.needs_mib(host).items():
        pools = hugepages.pools_on(host, node)
        lacking_kib = (mib + _SPARE_MIB) * KIB - sum(pool.free * pool.page_kib for pool in pools)
        if lacking_kib <= 0:
            continue
        pool = next((pool for pool in pools if pool.page_kib >= _PAGE_KIB), pools[-1])
        wanted = pool.total + math.ceil(lacking_kib / pool.page_kib)
        file = Path(pool.folder, "nr_hugepages")
        file.write_text(str(wanted))
        place = "the machine" if node is None else f"NUMA node {node}"
        if (got := int(file.read_text())) < wanted:
            raise FlowshiftError(
                f"{place} has room for {got:,} of the {wanted:,} hugepages that are needed; "
                "reserve them at boot, or lower worker.hold_size"
            )
        yield f"Reserved {wanted - pool.total:,} hugepages on {place}."
