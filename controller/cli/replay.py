"""`flowshift replay`"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from flowshift.controller.cli.compile import program_for
from flowshift.controller.cli.options import (
    Compiled,
    ConfigFile,
    Cores,
    FreshFlows,
    HostName,
    LoadSteps,
    Loops,
    PageFile,
    PolicyName,
    Preload,
    ReportFile,
    TraceFiles,
    load_overridden,
    naming_option,
    whole_number,
)
from flowshift.controller.errors import InputError, choose
from flowshift.controller.files import descriptors_of
from flowshift.controller.messages import print_warning
from flowshift.controller.traces import expand
from flowshift.controller.units import MINUTE, parse_duration, parse_load, parse_rate, parse_share


def replay(
    context: typer.Context,
    file: ConfigFile,
    traces: TraceFiles,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the forwarded packets to this pcap file."),
    ] = None,
    report: ReportFile = None,
    page_file: PageFile = None,
    flows: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Write the flows that are still open at the end to this file, as one JSON line "
            "each.",
        ),
    ] = None,
    rate: Annotated[
        str,
        typer.Option(
            metavar="RATE",
            help="How fast to send: max (as fast as possible without loss), 1x (the trace's own "
            "timing), or a rate such as 2Mpps or 10Gbps.",
        ),
    ] = "max",
    load: LoadSteps = None,
    loops: Loops = 1,
    fresh_flows: FreshFlows = False,
    pad: Annotated[
        bool,
        typer.Option("--pad", help="Pad truncated packets with zeros to their original length."),
    ] = False,
    preload: Preload = False,
    priority_short: Annotated[
        int,
        typer.Option(
            parser=whole_number(0, 10**6),
            metavar="N",
            help="Put flows of at most N packets in the priority class.",
        ),
    ] = 0,
    priority_share: Annotated[
        str,
        typer.Option(
            metavar="P%",
            help="Put this share of the flows, chosen at random, in the priority class.",
        ),
    ] = "0%",
    cores: Cores = None,
    seed: Annotated[
        int,
        typer.Option(
            parser=whole_number(0),
            metavar="N",
            help="The random seed for flow hashes and policies.",
        ),
    ] = 0,
    policy: PolicyName = None,
    host: HostName = None,
    compiled: Compiled = False,
    metadata: Annotated[
        str | None,
        typer.Option(
            metavar="MODE",
            help="For benchmarks: how each packet's metadata reaches the core. With exchange (the "
            "default) it is written directly, with overlay it is kept in the packet's buffer, and "
            "with copy it is copied from a header like DPDK's mbuf.",
        ),
    ] = None,
    simulate: Annotated[
        bool,
        typer.Option(
            "--simulate", help="Run in the simulator, which models up to 64 cores on any machine."
        ),
    ] = False,
    costs: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="With --simulate, use the costs in this file from `flowshift calibrate`.",
        ),
    ] = None,
    reta: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="With --simulate, the time that the NIC takes to rewrite its RSS redirection "
            "table (RETA), or none for a NIC without one.",
        ),
    ] = None,
    hosts: Annotated[
        int | None,
        typer.Option(
            parser=whole_number(1, 64),
            metavar="N",
            help="With --simulate, run a cluster of this many hosts.",
        ),
    ] = None,
) -> None:
    """Send captured packets through the chains.

    It starts a worker and a controller, feeds them the traces in place of ports, and prints the
    drops, the latency and the cores used. It needs no NIC and no root.

    Example: flowshift replay edge.yaml in.pcap --out out.pcap
    """
    from flowshift.controller.cli.progress import LiveView
    from flowshift.controller.cli.summary import conclude
    from flowshift.controller.config.other_files import CommandFiles
    from flowshift.controller.config.subscribers import has_subscribers, replay_warnings
    from flowshift.controller.page import Page
    from flowshift.controller.replay import METADATA_MODES, Replay, Simulation, run_replay

    with naming_option("--rate"):
        pace = parse_rate(rate)
    with naming_option("--load"):
        steps = [] if load is None else parse_load(load)
        if steps and (pace or loops != 1):
            raise ValueError("takes the place of --rate and --loops")
    with naming_option("--priority-share"):
        share = parse_share(priority_share)
    traces = expand(traces)
    simulation = Simulation(costs) if simulate else None
    if simulation is None and (costs or reta):
        raise InputError(f"{'--costs' if costs else '--reta'}: needs --simulate")
    if hosts:
        _check_cluster_options(simulate and bool(pace or steps), traces, page_file, flows)
    if simulation and reta:
        with naming_option("--reta"):
            simulation = replace(simulation, reta_write_ns=_parse_reta(reta))
    named = {"--out": out, "--json": report, "--report": page_file, "--flows": flows}
    outputs = {option: path for option, path in named.items() if path}
    inputs = [*traces, *filter(None, [costs])]
    config = load_overridden(file, cores, policy, host, CommandFiles(inputs, outputs))
    with naming_option("--metadata"):
        metadata = metadata and choose(metadata, METADATA_MODES, "mode")
        if metadata and (simulate or config.worker.host != "standalone"):
            raise ValueError("needs the stand-alone worker, without --simulate")
    if compiled and simulate:
        raise InputError(
            "--compiled: the simulator takes its costs from --costs, not from the code"
        )
    if fresh_flows and has_subscribers(config):
        raise InputError(
            "--fresh-flows: cannot be used with 'shard_key: subscriber', since it would rewrite "
            "the subscribers' tunnel headers"
        )
    program = program_for(config, compiled)
    for warning in replay_warnings(config, paced=bool(pace or steps), simulated=simulate):
        print_warning(warning)

    job = Replay(
        traces,
        rate=pace,
        loops=loops,
        seed=seed,
        out=out,
        flows=flows,
        simulation=simulation,
        load=steps,
        preload=preload,
        fresh_flows=fresh_flows,
        pad=pad,
        priority_short=priority_short,
        priority_share=share,
        program=program,
        metadata=metadata or None,
    )
    if hosts:
        from flowshift.controller.cli.cluster_replay import replay_on_cluster

        context.obj.interrupt_at_once()
        replay_on_cluster(config, job, hosts, report)
        return
    # Churn changes cores at random, hundreds of times a second, which tells a reader nothing.
    view = LiveView(show_decisions=config.control.policy != "churn")
    page = Page(page_file, file, config, simulated=simulate)
    with page.recording(view) as observer, view:
        outcome = run_replay(config, job, observer, signals=context.obj)
    conclude(outcome, report, page=page)


def _check_cluster_options(
    is_paced_simulation: bool, traces: list[Path], page_file: Path | None, flows: Path | None
) -> None:
    if not is_paced_simulation:
        raise InputError("--hosts: needs --simulate, and a --rate or --load")
    if page_file or flows:
        raise InputError(f"--hosts: cannot go with {'--report' if page_file else '--flows'}")
    if descriptors_of(traces):
        raise InputError("--hosts: needs traces that are files, and not pipes")


def _parse_reta(text: str) -> int | None:
    if text.strip().casefold() == "none":
        return None
    if (write_ns := parse_duration(text)) > MINUTE:
        raise ValueError(f"must be at most 1min, not {text}")
    return write_ns
