"""Hugepages. `pci` ports and some arenas need reserved ones; flow tables like transparent ones."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from flowshift.controller.bess.daemon import _HUGEPAGES_MIB
from flowshift.controller.config.schema import DPDK_PORT_TYPES, Config
from flowshift.controller.doctor import pci
from flowshift.controller.doctor.checks import HostCheck
from flowshift.controller.doctor.files import count, kernel_size, matching
from flowshift.controller.doctor.findings import Finding, UnavailableError, ok, problem, warning
from flowshift.controller.doctor.host import NODES, Host
from flowshift.controller.sizing.wire import data_room, size_wire
from flowshift.controller.units import KIB, format_size

_ALL_NODES = "/sys/kernel/mm/hugepages"
_TRANSPARENT = "/sys/kernel/mm/transparent_hugepage/enabled"
#: An mbuf and its headroom are 256 bytes, and the pool adds a header and a stack entry.
_BUFFER_OVERHEAD = 352
_ARENA_PAGE_KIB = 2048


@dataclass(frozen=True)
class Pool:
    folder: str
    page_kib: int
    total: int
    free: int

    def __str__(self) -> str:
        return f"{self.free:,} of {self.total:,} free at {format_size(self.page_kib * KIB)}"


def reserved(host: Host) -> Iterator[Finding]:
    needs = needs_mib(host)
    nodes: list[int | None] = [*host.nodes()]
    if None in needs or not nodes:
        nodes.append(None)
    for node in nodes:
        pools = pools_on(host, node)
        place = "the machine" if node is None else f"node {node}"
        seen = f"{place} has {', '.join(map(str, pools))}"
        if node not in needs:
            yield ok(seen if needs else f"{seen}; only pci ports need any")
            continue
        seen += f"; the worker needs about {needs[node]:,} MiB"
        lacking_kib = needs[node] * 1024 - sum(pool.free * pool.page_kib for pool in pools)
        if lacking_kib <= 0:
            yield ok(seen)
            continue
        # Pages under 2 MiB are too small for DPDK, and big ones are seldom to be had after boot.
        pool = next((pool for pool in pools if pool.page_kib >= 2048), pools[-1])
        pages = pool.total + math.ceil(lacking_kib / pool.page_kib)
        fix = (
            "reserve more hugepages"
            if host.in_bess
            else "reserve more hugepages, or lower worker.hold_size"
        )
        yield problem(seen, fix, f"echo {pages} > {pool.folder}/nr_hugepages")


def arena(host: Host) -> Iterator[Finding]:
    wanted = host.config.worker.arena if host.config else None
    if not wanted or wanted.pages != "hugetlb":
        return
    pool = next((each for each in pools_on(host, None) if each.page_kib == _ARENA_PAGE_KIB), None)
    if pool is None:
        raise UnavailableError("this kernel has no pages of 2 MiB")
    pages = math.ceil(wanted.size_bytes / KIB / _ARENA_PAGE_KIB)
    seen = f"the machine has {pool}, and worker.arena needs {pages:,}, besides any for pci ports"
    if pool.free >= pages:
        yield ok(seen)
        return
    command = f"echo {pool.total + pages - pool.free} > {pool.folder}/nr_hugepages"
    yield warning(seen, "reserve more hugepages, or the arena will use transparent ones", command)


def mount(host: Host) -> Iterator[Finding]:
    points = host.files.read("/proc/mounts", _hugetlbfs_points)
    if not (host.in_bess and host.ports("pci")):
        # The stand-alone worker starts DPDK with --in-memory.
        state = f"mounted on {', '.join(points.values())}" if points else "not mounted"
        yield ok(f"hugetlbfs is {state}; only BESS with pci ports needs it")
        return
    pools = pools_on(host, None)
    size = format_size(max(pools, key=lambda pool: pool.free * pool.page_kib).page_kib * KIB)
    if size in points:
        yield ok(f"hugetlbfs for pages of {size} is mounted on {points[size]}")
        return
    option = size.replace(" ", "").removesuffix("iB")
    folder = f"/dev/hugepages-{option}"
    yield problem(
        f"no hugetlbfs is mounted for pages of {size}, and BESS needs one for pci ports",
        "mount one",
        f"mkdir -p {folder} && mount -t hugetlbfs -o pagesize={option} nodev {folder}",
    )


def transparent(host: Host) -> Iterator[Finding]:
    mode = host.files.read(_TRANSPARENT, lambda text: matching(r".*\[(\w+)\].*", text))
    if mode == "never":
        seen = "transparent hugepages are off, which slows lookups in big flow tables"
        yield warning(seen, "allow them on request", f"echo madvise > {_TRANSPARENT}")
    else:
        yield ok(f"transparent hugepages are set to {mode}")


def needs_mib(host: Host) -> dict[int | None, int]:
    """By NUMA node, where None is any."""
    if not host.config or not host.ports("pci"):
        return {}
    if host.in_bess:
        nodes: list[int | None] = [*host.nodes()]
        return dict.fromkeys(nodes or [None], _HUGEPAGES_MIB)
    # The worker makes one pool, on the node of the first of DPDK's ports.
    first = host.ports(*DPDK_PORT_TYPES)[0]
    node = pci.node_of(host, first) if first.type == "pci" else None
    return {node if node in host.nodes() else None: _pool_mib(host, host.config)}


def _pool_mib(host: Host, config: Config) -> int:
    dpdk_only = config.model_copy(update={"ports": tuple(host.ports(*DPDK_PORT_TYPES))})
    buffers = size_wire(dpdk_only, link_bps=1e9, frame=64, pcie_bps=None).buffers
    return math.ceil(buffers * (data_room(dpdk_only) + _BUFFER_OVERHEAD) / 2**20)


def pools_on(host: Host, node: int | None) -> list[Pool]:
    parent = _ALL_NODES if node is None else f"{NODES}/node{node}/hugepages"
    pools = []
    for kib in filter(None, host.files.numbered(parent, "hugepages-{}kB")):
        folder = f"{parent}/hugepages-{kib}kB"
        total, free = (host.files.read(f"{folder}/{n}_hugepages", count) for n in ("nr", "free"))
        pools.append(Pool(folder, kib, total, free))
    if not pools:
        raise UnavailableError(f"{parent} lists no page size")
    return pools


def _hugetlbfs_points(text: str) -> dict[str, str]:
    """Mount points by page size."""
    points = {}
    for line in text.split("\n"):
        _, point, kind, options, _, _ = line.split(" ")
        if kind == "hugetlbfs":
            size = matching(r".*pagesize=([0-9]+[KMG]).*", options)
            points[format_size(kernel_size(size))] = point
    return points


CHECKS = [
    HostCheck("hugepages.reserved", reserved),
    HostCheck("hugepages.arena", arena),
    HostCheck("hugepages.mount", mount),
    HostCheck("hugepages.transparent", transparent),
]
