"""Rules that span several keys."""

from collections.abc import Iterator, Sequence

from flowshift.controller.address import is_local
from flowshift.controller.config.cluster import cluster_problems
from flowshift.controller.config.problems import Problem
from flowshift.controller.config.routing import routing_problems
from flowshift.controller.config.schema import DPDK_PORT_TYPES, Chain, Config, Port, Worker
from flowshift.controller.config.subscribers import subscriber_problems
from flowshift.controller.errors import suggest
from flowshift.controller.units import format_duration

_USUAL_MTU = 1500


def inconsistencies(config: Config) -> Iterator[Problem]:
    yield from _duplicate_names("ports", config.ports)
    yield from _duplicate_names("chains", config.chains)
    yield from routing_problems(config)
    yield from _mtu_problems(config)
    yield from subscriber_problems(config)
    yield from cluster_problems(config)

    control, worker = config.control, config.worker
    if control.short_ns > control.long_ns:
        short, long = format_duration(control.short_ns), format_duration(control.long_ns)
        yield Problem(f"'short' ({short}) must not exceed 'long' ({long})", ("control", "short"))
    # The default number of cores depends on the machine; a file's validity must not.
    for key, cores in (("initial_cores", control.initial_cores), ("min_cores", control.min_cores)):
        if "cores" in worker.model_fields_set and (cores or 1) > worker.cores:
            yield Problem(
                f"must be at most worker.cores, which is {worker.cores}", ("control", key)
            )
    yield from _reframer_against_slos(config)
    yield from _exposure(worker)
    for key in ("cache_monitoring", "namespace"):
        if getattr(worker, key) and worker.host == "bess":
            yield Problem(
                "needs the stand-alone worker, and cannot be used in BESS", ("worker", key)
            )


def _mtu_problems(config: Config) -> Iterator[Problem]:
    first: Port | None = None
    for index, port in enumerate(config.ports):
        path, mtu = ("ports", index, "mtu"), port.mtu or _USUAL_MTU
        if mtu != _USUAL_MTU and (port.type == "pipe" or config.worker.host == "bess"):
            place = "a pipe" if port.type == "pipe" else "a port in BESS"
            yield Problem(f"{place} has an MTU of {_USUAL_MTU}", path)
        elif port.type in DPDK_PORT_TYPES and not config.is_routed:
            first = first or port
            if mtu != (other := first.mtu or _USUAL_MTU):
                cause = f"a wire needs one MTU, but port '{first.name}' has {other} and this {mtu}"
                yield Problem(cause, path if port.mtu else path[:2])


def _exposure(worker: Worker) -> Iterator[Problem]:
    if worker.tls and worker.insecure:
        yield Problem("contradicts 'tls'; keep one of them", ("worker", "insecure"))
    if not (worker.tls or worker.insecure or is_local(worker.address)):
        cause = (
            "other machines can reach it, so it needs 'tls' (see `flowshift certificates`), "
            "or 'insecure: true' to let them all control the worker"
        )
        yield Problem(cause, ("worker", "address"))
    peer = worker.peer
    if peer and not (peer.tls or worker.insecure or is_local(peer.address)):
        cause = "is another machine, so it needs 'tls' (see `flowshift certificates --role peer`)"
        yield Problem(cause, ("worker", "peer"))
    if peer and peer.address == worker.address:
        yield Problem(
            "is this worker's own address; give the other worker's", ("worker", "peer", "address")
        )


def _reframer_against_slos(config: Config) -> Iterator[Problem]:
    classes = [each.regular for each in config.all_classes]
    tightest = min((each.slo.latency_ns for each in classes if each.slo), default=None)
    reframer = config.worker.reframer
    if reframer and tightest and reframer.timeout_ns >= tightest:
        timeout, slo = format_duration(reframer.timeout_ns), format_duration(tightest)
        cause = f"its timeout ({timeout}) would use up all of a regular SLO ({slo})"
        yield Problem(cause, ("worker", "reframer"))


def unknown_ports(config: Config) -> Iterator[Problem]:
    known = [port.name for port in config.ports]
    lists = {("chains", index): each.ports for index, each in enumerate(config.chains)}
    lists |= {("address_spaces", n): each.ports for n, each in enumerate(config.address_spaces)}
    for path, names in lists.items():
        for position, name in enumerate(names):
            if name not in known:
                advice = suggest(name, known) if known else "declare it under 'ports'"
                yield Problem(f"unknown port '{name}'; {advice}", (*path, "ports", position))


def _duplicate_names(key: str, items: Sequence[Port | Chain]) -> Iterator[Problem]:
    first_use: dict[str, int] = {}
    for index, item in enumerate(items):
        first = first_use.setdefault(item.name, index)
        if first != index:
            cause = f"duplicate name '{item.name}'; {key}[{first}] already has it"
            yield Problem(cause, (key, index, "name"))
