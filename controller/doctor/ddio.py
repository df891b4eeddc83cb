"""Whether the receive rings fit the part of the last-level cache that Intel's DDIO writes to.

If they do not, new packets evict those that wait. The comparison is a rule of thumb.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from shlex import join

from flowshift.controller.config.scheduling import planned_cores
from flowshift.controller.config.schema import Config, Port
from flowshift.controller.doctor import pci
from flowshift.controller.doctor.cache import Cache, last_level
from flowshift.controller.doctor.checks import HostCheck
from flowshift.controller.doctor.files import cpu_list, matching
from flowshift.controller.doctor.findings import Finding, UnavailableError, ok, unavailable, warning
from flowshift.controller.doctor.host import Host
from flowshift.controller.messages import counted
from flowshift.controller.units import format_size

#: It has a bit for each way that devices may fill (Farshin et al., USENIX ATC 2020).
_IIO_LLC_WAYS = 0xC8B
#: A frame of 1,518 bytes, in whole cache lines.
_FRAME_BYTES = 1536
_SMALLEST_RING = 64


@dataclass(frozen=True)
class Rings:
    """A NIC's receive rings."""

    port: Port
    queues: int
    descriptors: int

    def bytes_within(self, descriptors: int) -> int:
        """What they take if none is larger than that."""
        return self.queues * min(self.descriptors, descriptors) * _FRAME_BYTES


def budget(host: Host) -> Iterator[Finding]:
    if not _is_intel(host):
        yield unavailable("only Intel's server CPUs have DDIO")
        return
    for cache, nics in _nics_by_cache(host).items():
        try:
            mask = host.files.register(min(cache.cpus), _IIO_LLC_WAYS)
        except UnavailableError as error:
            yield unavailable(str(error), "on a Xeon, run `modprobe msr`, then this check as root")
        else:
            yield _compare(cache, mask, nics)


def _compare(cache: Cache, mask: int, nics: Sequence[Rings]) -> Finding:
    # A hypervisor may answer 0 for a register that it lacks.
    if not 0 < mask.bit_length() <= cache.ways:
        return unavailable(
            f"MSR {_IIO_LLC_WAYS:#x} holds {mask:#x}, which is no mask of {cache.ways} ways"
        )
    room = cache.size * mask.bit_count() // cache.ways
    seen = (
        f"DDIO may fill {format_size(room)} of the cache of CPUs {cpu_list(cache.cpus)} "
        f"({mask.bit_count()} of {cache.ways} ways)"
    )
    if not nics:
        return ok(seen)
    demand = sum(nic.bytes_within(nic.descriptors) for nic in nics)
    queues = counted(sum(nic.queues for nic in nics), "receive queue")
    seen += f"; full frames in {queues} take {format_size(demand)}"
    if demand <= room:
        return ok(seen)
    return warning(f"{seen}, so a backlog spills to memory", *_remedy(nics, room))


def _remedy(nics: Sequence[Rings], room: int) -> tuple[str, str | None]:
    size = 1 << max(nic.descriptors for nic in nics).bit_length()
    while size >= _SMALLEST_RING and sum(nic.bytes_within(size) for nic in nics) > room:
        size //= 2
    if size < _SMALLEST_RING:
        return f"use fewer receive queues; not even rings of {_SMALLEST_RING} fit", None
    larger = [nic.port for nic in nics if nic.descriptors > size]
    places = (f"queue_size of {p.name}" if p.type == "pci" else p.device for p in larger)
    commands = (
        join(["ethtool", "-G", port.device, "rx", str(size)])
        for port in larger
        if port.type != "pci"
    )
    fix = f"use rings of {size} ({', '.join(places)}), unless bursts would overflow them"
    return fix, " && ".join(commands) or None


def _is_intel(host: Host) -> bool:
    def vendor(text: str) -> str:
        # Arm's CPUs have an implementer instead.
        return matching(r"(?:vendor_id|CPU implementer)\s*: (.+)", text)

    return host.files.read("/proc/cpuinfo", vendor) == "GenuineIntel"


def _nics_by_cache(host: Host) -> dict[Cache, list[Rings]]:
    """A NIC writes to the cache of its own socket. Without NICs, the worker's cache is shown."""
    own = min(host.worker_cpus())
    nics = defaultdict(list)
    for port in host.ports(*pci.NIC_TYPES):
        if host.config and (folder := pci.hardware_of(host, port)):
            node = pci.node_near(host, folder)
            cpu = own if node is None else min(host.cpus_on(node), default=own)
            nics[last_level(host, cpu)].append(_rings(host, host.config, port))
    return nics or {last_level(host, own): []}


def _rings(host: Host, config: Config, port: Port) -> Rings:
    if port.type == "pci":
        return Rings(port, planned_cores(config), port.queue_size)
    # The NIC fills its driver's rings, whatever the size of the port's own.
    if not (descriptors := host.ethtool.ring_size(port.device)):
        raise UnavailableError(f"{port.device}'s driver does not tell the size of its rings")
    return Rings(port, host.ethtool.queues(port.device).receiving, descriptors)


CHECKS = [HostCheck("ddio.budget", budget)]
