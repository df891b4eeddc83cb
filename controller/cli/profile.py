"""`flowshift profile`"""

from pathlib import Path
from typing import Annotated

import typer

from flowshift.controller.cli.options import AsJson, ConfigFile, TraceFiles
from flowshift.controller.errors import InputError, suggest
from flowshift.controller.files import write_atomically
from flowshift.controller.messages import print_warning, printable
from flowshift.controller.traces import expand, is_pipe


def profile(
    file: ConfigFile,
    traces: TraceFiles,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Save the profile to this file, for `flowshift plan --profile`."
        ),
    ] = None,
    as_json: AsJson = False,
    chain: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Send every packet through this chain, whatever its `match` says."
        ),
    ] = None,
) -> None:
    """Measure the CPU time that your chains take per packet.

    It replays the traces on one core, and then uses generated traffic to see how the cost grows
    with the number of flows and the packet size. `flowshift plan` turns the result into a number of
    cores.

    Example: flowshift profile edge.yaml in.pcap --out edge.json
    """
    from flowshift.controller.config.loader import load_source
    from flowshift.controller.config.other_files import CommandFiles

    traces = expand(traces)
    if pipe := next(filter(is_pipe, traces), None):
        raise InputError(f"{pipe}: profiling reads its traces many times; name a file, not a pipe")
    outputs = {"--out": out} if out else {}
    config = load_source(file, command=CommandFiles(traces, outputs)).config
    names = [each.name for each in config.chains]
    if chain is not None and chain not in names:
        raise InputError(f"--chain: unknown chain '{chain}'; {suggest(chain, names)}")

    from flowshift.controller.sizing.bench import with_only
    from flowshift.controller.sizing.fit import profile_chains
    from flowshift.controller.sizing.text import print_profile

    result = profile_chains(config if chain is None else with_only(config, chain), traces)
    for note in result.notes:
        print_warning(note)
    if out:
        write_atomically(out, result.to_json())
    if as_json:
        print(result.to_json(), end="")
        return
    print_profile(result)
    if out:
        print(printable(f"Wrote {out}"))
