"""`flowshift replay`"""

import json
from pathlib import Path
from typing import Annotated

import typer

from flowshift.controller.cli.options import MAX_UINT64, ConfigFile, TraceFiles, blaming
from flowshift.controller.errors import InputError, choose
from flowshift.controller.files import check_outputs, write_atomically
from flowshift.controller.units import parse_rate


def replay(
    context: typer.Context,
    file: ConfigFile,
    traces: TraceFiles,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the forwarded packets as pcap.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option("--json", metavar="FILE", help="Write the report as JSON.")
    ] = None,
    flows: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write a JSON line for each flow left at the end."),
    ] = None,
    rate: Annotated[
        str,
        typer.Option(metavar="R", help="max (lossless), 1x (the trace's clock), 2Mpps or 10Gbps."),
    ] = "max",
    loops: Annotated[
        int, typer.Option(min=1, max=2**32 - 1, metavar="N", help="Times to play the traces.")
    ] = 1,
    cores: Annotated[int | None, typer.Option(metavar="N", help="Overrides worker.cores.")] = None,
    seed: Annotated[
        int, typer.Option(min=0, max=MAX_UINT64, metavar="N", help="Seeds hashes and policies.")
    ] = 0,
    policy: Annotated[
        str | None, typer.Option(metavar="P", help="Overrides control.policy.")
    ] = None,
) -> None:
    """Replay traces through the chains, under the controller."""
    from flowshift.controller.cli.progress import LiveView
    from flowshift.controller.cli.summary import print_summary
    from flowshift.controller.config import load_config
    from flowshift.controller.config.schema import MAX_CORES, policy_names
    from flowshift.controller.replay import Replay, run_replay

    with blaming("--rate"):
        pace = parse_rate(rate)
    if policy is not None:
        with blaming("--policy"):
            policy = choose(policy, policy_names(), "policy")
    if cores is not None and not 1 <= cores <= MAX_CORES:
        raise InputError(f"--cores: must be between 1 and {MAX_CORES}, not {cores}")
    outputs = {"--out": out, "--json": report, "--flows": flows}
    check_outputs({option: path for option, path in outputs.items() if path}, [file, *traces])
    config = load_config(file).overridden(cores=cores, policy=policy)

    # Churn changes cores at random, hundreds of times a second, which tells a reader nothing.
    with LiveView(show_decisions=config.control.policy != "churn") as view:
        job = Replay(traces, rate=pace, loops=loops, seed=seed, out=out, flows=flows)
        outcome = run_replay(config, job, view, signals=context.obj)
    if report:
        write_atomically(report, json.dumps(outcome.report, indent=2) + "\n")
    print_summary(outcome.report)
    if outcome.error:
        raise outcome.error
