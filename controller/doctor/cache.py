"""The last-level cache: what the CPU advertises, what a core can use, and what the flows need."""

from collections.abc import Iterator
from dataclasses import dataclass

from flowshift.controller.config.message import flow_bytes
from flowshift.controller.config.schema import Config
from flowshift.controller.doctor.checks import HostCheck
from flowshift.controller.doctor.files import count, cpu_list, cpu_set, kernel_size
from flowshift.controller.doctor.findings import Finding, UnavailableError, ok, warning
from flowshift.controller.doctor.host import CPUS, Host
from flowshift.controller.units import format_size


@dataclass(frozen=True)
class Cache:
    size: int
    ways: int
    cpus: frozenset[int]


def last_level(host: Host, cpu: int) -> Cache:
    parent, read = f"{CPUS}/cpu{cpu}/cache", host.files.read
    folders = [f"{parent}/index{index}" for index in host.files.numbered(parent, "index{}")]
    if not folders:
        raise UnavailableError(f"{parent} lists no cache")
    folder = max(folders, key=lambda folder: read(f"{folder}/level", count))
    return Cache(
        size=read(f"{folder}/size", kernel_size),
        ways=read(f"{folder}/ways_of_associativity", count),
        cpus=frozenset(read(f"{folder}/shared_cpu_list", cpu_set) | {cpu}),
    )


def advertised(host: Host) -> Iterator[Finding]:
    cache = last_level(host, min(host.worker_cpus()))
    yield ok(f"CPUs {cpu_list(cache.cpus)} share a last-level cache of {format_size(cache.size)}")


def usable(host: Host) -> Iterator[Finding]:
    sweep = host.sweep()
    size = sweep.usable_bytes()
    sets = sorted({min(sweep.ns), size, max(sweep.ns)})
    times = ", ".join(f"{sweep.ns[each]:.1f} ns in {format_size(each)}" for each in sets)
    seen = f"a core can use about {format_size(size)} of cache; a memory read took {times}"
    yield ok(seen if sweep.on_huge_pages else f"{seen}; without huge pages it may look smaller")
    if host.config:
        yield _flows(host.config, size)


def _flows(config: Config, cache_bytes: int) -> Finding:
    record, flows = flow_bytes(config), config.worker.max_flows
    seen = f"the usable cache holds {cache_bytes // record:,} flows of {record:,} bytes"
    # The default is a ceiling that no cache holds, and says nothing of the traffic.
    if "max_flows" not in config.worker.model_fields_set:
        return ok(f"{seen}; with more of them active, lookups wait for memory")
    seen += f", and the {flows:,} of worker.max_flows take {format_size(flows * record)}"
    if flows * record <= cache_bytes:
        return ok(seen)
    return warning(
        f"{seen}, so lookups will wait for memory",
        "plan the cores from a `flowshift profile` of a trace with as many flows as you expect",
    )


CHECKS = [HostCheck("cache.advertised", advertised), HostCheck("cache.usable", usable)]
