"""`flowshift status` and `flowshift top`"""

import json
import time
from collections.abc import Iterator
from datetime import timedelta
from itertools import count
from typing import TYPE_CHECKING, Annotated

import typer

from flowshift.controller.cli.options import AsJson, naming_option, whole_number
from flowshift.controller.cli.reaching import TlsFolder, WorkerAddress, WorkerFile, reach
from flowshift.controller.errors import InputError
from flowshift.controller.messages import (
    counted,
    describe_reflex,
    describe_scheduling,
    describe_smartnic,
    in_columns,
    listed,
    printable,
)
from flowshift.controller.units import (
    MICROSECOND,
    MILLISECOND,
    SECOND,
    format_duration,
    parse_duration,
)

if TYPE_CHECKING:
    from flowshift.controller.client import WorkerClient
    from flowshift.controller.report import Report


def status(
    file: WorkerFile = None,
    address: WorkerAddress = None,
    tls: TlsFolder = None,
    as_json: AsJson = False,
) -> None:
    """Show what a running worker is doing.

    It prints the ports, packet and drop counts, flows, NAT (CGNAT) pools, backends, SLOs and each
    core's load. It also shows the state of a high-availability peer or a cluster. To keep watching,
    use `flowshift top`.
    """
    from flowshift.controller.status import build_status

    with reach(file, address, tls) as worker:
        now = build_status(worker.address, worker.describe())
    print(json.dumps(now, indent=2) if as_json else _text(now))


def top(
    file: WorkerFile = None,
    address: WorkerAddress = None,
    tls: TlsFolder = None,
    interval: Annotated[str, typer.Option(metavar="TIME", help="The time between updates.")] = "1s",
    screens: Annotated[
        int | None,
        typer.Option(parser=whole_number(1), metavar="N", help="Stop after this many updates."),
    ] = None,
) -> None:
    """Watch a running worker's status.

    It shows the same as `flowshift status`, and updates it until you press Ctrl-C. The latencies
    cover only the time since the previous update.
    """
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    with naming_option("--interval"):
        interval_ns = parse_duration(interval)
    if interval_ns < 10 * MILLISECOND:
        raise InputError(f"--interval: must be at least 10ms, not {interval}")
    console = Console()
    with reach(file, address, tls) as worker:
        texts = _screens(worker, interval_ns, screens)
        if not console.is_terminal:
            for text in texts:
                print(text, end="\n\n", flush=True)
            return
        with Live(console=console, auto_refresh=False) as live:
            for text in texts:
                live.update(Text(text, no_wrap=True, overflow="ellipsis"), refresh=True)


def _screens(worker: "WorkerClient", interval_ns: int, most: int | None) -> Iterator[str]:
    from flowshift.controller.status import build_status

    shown = None
    for number in count(1):
        now = worker.describe()
        if shown is None or now.telemetry.tick != shown.tick:
            # A change of chains, or a restart, starts some histograms anew.
            is_comparable = (
                shown
                and shown.revision == now.telemetry.revision
                and shown.tick < now.telemetry.tick
            )
            text = _text(build_status(worker.address, now, shown if is_comparable else None))
            shown = now.telemetry
        yield text
        if number == most:
            return
        time.sleep(interval_ns / SECOND)


def _text(now: "Report") -> str:
    leader = f"led by {now['controller']}" if now["controller"] else "without a controller"
    heading = printable(f"{now['address']} is {now['state']}, {leader} (release {now['release']})")
    if now["state"] == "unconfigured":
        return heading
    return "\n".join([heading, *in_columns(_fields(now)), "", *in_columns(_cores(now))])


def _fields(now: "Report") -> Iterator[tuple[str, str]]:
    packets, flows, plan = now["packets"], now["flows"], now["plan"]
    drops = {reason: number for reason, number in packets["dropped"].items() if number}
    totals = {"in": packets["in"], "out": packets["out"], "reordered": now["reordered"]}
    if now["input_reordered"]:
        totals["arrived out of order"] = now["input_reordered"]
    yield "uptime", f"{timedelta(seconds=int(now['uptime_s']))}, at revision {now['revision']}"
    yield "packets", f"{packets['per_second']:,} a second; {listed(totals)}"
    yield "drops", listed(drops) or "none"
    if packets["local"]:
        yield "to the router", listed(packets["local"])
    for port in now["ports"]:
        yield f"port {port['name']}", _port(port)
    if routing := now["routing"]:
        routes = f"{routing['routes']['ipv4']:,} IPv4 and {routing['routes']['ipv6']:,} IPv6 routes"
        yield "routing", f"{routes}; {counted(routing['neighbours'], 'neighbour')}"
    if peer := now["peer"]:
        state = f"is {format_duration(peer['lag_ns'])} ahead" if peer["up"] else "is DOWN"
        yield "peer", f"{peer['address']} {state}; copies of {counted(peer['flows'], 'flow')}"
    if host := now["cluster"]:
        shards = (
            f"owns {counted(host['shards'], 'shard')} and stands by for {host['standby_shards']}"
        )
        redirected = f"{counted(host['redirected_packets'], 'packet')} redirected"
        yield "cluster", f"{shards if host['live'] else 'is NOT LIVE'}; {redirected}"
    for name, nat in now["nats"].items():
        yield from _nat(name, nat)
    for backend in now["backends"]:
        state = backend["state"] + ("" if backend["healthy"] else ", FAILS its health checks")
        connections = counted(backend["connections"], "open connection")
        yield "backend", f"{backend['backend']} of {backend['function']}: {state}; {connections}"
    limit = f" of at most {flows['limit']:,}" if flows["limit"] else ""
    yield "flows", f"{flows['now']:,}{limit}; {flows['opened']:,} opened"
    yield "moves", listed(now["moves"]) + ("" if plan["settled"] else "; more under way")
    if now["smartnic"]:
        yield "NIC", describe_smartnic(now["smartnic"])
    if now["scheduling"]:
        yield "scheduling", describe_scheduling(now["scheduling"])
    if now["reflex"]:
        yield "reflex", describe_reflex(now["reflex"])
    for slo in now["slos"]:
        yield "SLO", _slo(slo)
    for decision in now["decisions"]:
        if decision["reason"]:
            ago = timedelta(seconds=int(now["uptime_s"] - decision["time_s"]))
            yield "plan", f"{ago} ago: {decision['reason']}"
    for name, traffic in now["classes"].items():
        times = (
            f"{statistic} {format_duration(traffic['latency_us'][statistic] * MICROSECOND)}"
            for statistic in ("mean", "p50", "p99", "p99.9")
        )
        if traffic["packets"]:
            yield name, f"{counted(traffic['packets'], 'packet')}; latency {', '.join(times)}"
    for name, counters in now["functions"].items():
        if used := {counter: number for counter, number in counters.items() if number}:
            yield name, listed(used)
    for warning in now["warnings"]:
        yield "warning", warning


def _port(port: "Report") -> str:
    state = "up" if port["state"] == "up" else f"{port['state'].upper()} ({port['cause']})"
    counts = {"in": port["packets_in"], "out": port["packets_out"]}
    losses = {"dropped on the way in": port["rx_dropped"], "on the way out": port["tx_dropped"]}
    parts = [state, listed(counts | losses if any(losses.values()) else counts)]
    parts += [f"the next hop {address} is DOWN" for address in port["dead_next_hops"]]
    return "; ".join(parts)


def _nat(name: str, nat: "Report") -> Iterator[tuple[str, str]]:
    use = f"{name}: {counted(nat['mappings'], 'mapping')}"
    if nat["ports"]:
        fullest = nat["fullest_address_ports_taken"] * nat["addresses"] / nat["ports"]
        use += (
            f" for {counted(nat['hosts'], 'host')}; {nat['ports_taken']:,} of {nat['ports']:,} "
            f"ports are taken, and {fullest:.0%} at the fullest address"
        )
    yield "NAT pool", use
    if nat["busiest_hosts"]:
        hosts = (f"{host} has {ports:,}" for host, ports in nat["busiest_hosts"].items())
        yield "most ports", ", ".join(hosts)


def _slo(slo: "Report") -> str:
    bound, measured = (
        format_duration(slo[key] * MICROSECOND) for key in ("bound_us", "measured_us")
    )
    start = f"{slo['chain']}, {slo['class']}, {slo['statistic']} within {bound}"
    window = f"in the last {slo['window_s']:.1f} s"
    if slo["met"] is None:
        return f"{start}: no packets {window}"
    lost = f" and {counted(slo['lost'], 'packet')} lost" if slo["lost"] else ""
    return f"{start}: {'met' if slo['met'] else 'MISSED'}, with {measured}{lost} {window}"


def _cores(now: "Report") -> Iterator[tuple[str, ...]]:
    yield "core", "role", "busy", "packets/s", "shards", "offloads to", "polled by"
    for core in now["cores"]:
        yield (
            str(core["core"]),
            core["role"],
            f"{core['busy']:.0%}",
            f"{core['packets_per_second']:,}",
            str(core["shards"]),
            "" if core["offloads_to"] is None else str(core["offloads_to"]),
            "" if core["polled_by"] == core["core"] else str(core["polled_by"]),
        )
