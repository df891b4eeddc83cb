"""`flowshift experiment`"""

from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flowshift.controller.cli.options import load_overridden, naming_file, whole_number
from flowshift.controller.errors import InputError
from flowshift.controller.messages import (
    counted,
    in_columns,
    print_fields,
    print_warning,
    printable,
)

if TYPE_CHECKING:
    from flowshift.controller.lab.campaign import Campaign, Run
    from flowshift.controller.lab.design import Point
    from flowshift.controller.lab.notebook import Entry, Notebook
    from flowshift.controller.lab.results import Results


def experiment(
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="NAME",
            help="A built-in experiment, or a YAML file that defines one. Leave it out to list "
            "the built-in ones.",
        ),
    ] = None,
    trace: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="PATH",
            help="Use this capture, directory or glob in place of generated traffic. You can "
            "repeat the option.",
        ),
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Use this configuration's chains in place of the experiment's."
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The folder for the results. Default: results/NAME."),
    ] = None,
    small: Annotated[
        bool,
        typer.Option("--small", help="Run a small version of the experiment, for a quick look."),
    ] = False,
    repeats: Annotated[
        int | None,
        typer.Option(
            parser=whole_number(1, 1000),
            metavar="N",
            help="How many times to repeat each measurement.",
        ),
    ] = None,
    seed: Annotated[
        int,
        typer.Option(
            parser=whole_number(0, 2**63), metavar="N", help="The random seed of the first repeat."
        ),
    ] = 0,
    simulate: Annotated[
        bool | None,
        typer.Option(
            "--simulate/--measure",
            help="Run in the simulator, or on real cores. Default: real cores, if this machine "
            "has enough CPUs.",
        ),
    ] = None,
    costs: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A file from `flowshift calibrate`, with the costs to simulate."
        ),
    ] = None,
    jobs: Annotated[
        int | None,
        typer.Option(
            parser=whole_number(1, 256),
            metavar="N",
            help="How many simulated runs to execute in parallel.",
        ),
    ] = None,
    restart: Annotated[
        bool,
        typer.Option("--restart", help="Discard the results of earlier runs, and start again."),
    ] = False,
) -> None:
    """Run an experiment, and write its data and plots.

    An experiment is a set of replays that compares settings, such as policies or loads. If it is
    interrupted, the same command resumes it.

    Example: flowshift experiment classes --small
    """
    from flowshift.controller.config.other_files import CommandFiles
    from flowshift.controller.config.subscribers import has_subscribers
    from flowshift.controller.lab import design
    from flowshift.controller.lab.campaign import Campaign, Options
    from flowshift.controller.lab.notebook import Notebook
    from flowshift.controller.lab.outputs import NOTEBOOK, check_result_files
    from flowshift.controller.lab.results import Results
    from flowshift.controller.scheduling import sweep as scheduling
    from flowshift.controller.scheduling.text import conclusions

    if name is None:
        print_fields((each, design.title_of(file)) for each, file in design.built_in().items())
        return
    file = design.locate(name)
    traces = _files_in(trace or [])
    command = CommandFiles([file, *traces, *filter(None, [costs])])
    chains = load_overridden(config, None, None, command=command) if config else None
    if chains and has_subscribers(chains) and not trace:
        raise InputError(
            "--config: generated traffic has no VLAN tags, so its subscribers need --trace"
        )
    planned = design.read_design(file, small=small, chains=chains, has_trace=bool(trace))
    for sweep in planned.definition.sweeps:
        if sweep not in planned.sweeps:
            print_warning(f"a real trace has its own {sweep.key}, so that sweep is left out")
    mode = None if simulate is None else "simulated" if simulate else "measured"
    options = Options(traces, seed, repeats, mode, costs, jobs)
    folder = out or Path("results", f"{file.stem}-small" if small else file.stem)
    compares_designs = file == design.locate("scheduling")
    with naming_file():
        if compares_designs:
            planned = scheduling.spread(planned, options, small=small, own_chains=bool(chains))
        campaign = Campaign(planned, options)
        if costs and campaign.mode == "measured":
            raise InputError("--costs: needs --simulate, since this experiment would be measured")
        folder.mkdir(parents=True, exist_ok=True)
        check_result_files(planned, folder, [*command.inputs, *filter(None, [config])])
        notebook = Notebook(folder / NOTEBOOK, restart=restart)
    with closing(notebook):
        _carry_out(campaign, notebook)
        results = Results(campaign, notebook.entries)
        lines = conclusions(results, chains) if compares_designs else _means(results)
        _conclude(results, lines, folder)


def _files_in(arguments: Sequence[Path]) -> list[Path]:
    from flowshift.controller.traces import expand

    files = expand(arguments) if arguments else []
    for file in files:
        if str(file) == "-" or (file.exists() and not file.is_file()):
            raise InputError(f"--trace {file}: each run reads it again, so it must be a file")
    return files


def _carry_out(campaign: "Campaign", notebook: "Notebook") -> None:
    total = len({run.fingerprint for run in campaign.runs})
    done = total - len(campaign.left(notebook))
    resuming = f", of which {done:,} are done" if done else ""
    title = printable(campaign.design.definition.title)
    if departures := campaign.design.departures:
        title += f" ({', '.join(departures)})"
    print(f"{title}: {counted(total, 'run')}, {campaign.mode}{resuming}", flush=True)
    warned: set[str] = set()

    def on_finish(run: "Run", entry: "Entry") -> None:
        nonlocal done
        done += 1
        for warning in entry.warnings:
            if warning not in warned:
                warned.add(warning)
                print_warning(warning)
        print(printable(f"  {done}/{total}  {_name(run.point)}, seed {run.seed}"), flush=True)

    campaign.carry_out(notebook, on_finish)


def _conclude(results: "Results", lines: Iterable[str], folder: Path) -> None:
    from flowshift.controller.lab.figures import draw

    results.write(folder)
    pictures = list(draw(results, folder))
    if len(results.origins()) > 1:
        print_warning(
            "the runs come from several builds or machines; --restart does them all again"
        )
    print("", *lines, sep="\n")
    print(printable(f"Wrote summary.csv, runs.csv and {len(pictures)} plot files to {folder}"))


def _means(results: "Results") -> Iterable[str]:
    design = results.campaign.design
    for metric in design.definition.metrics:
        found = [(point, results.estimate(point, metric)) for point in design.points]
        yield f"{metric} ({results.campaign.mode})"
        yield from in_columns((f"  {_name(at)}", str(each or "no value")) for at, each in found)
        yield ""


def _name(point: "Point") -> str:
    place = f"{point.sweep} {point.value}" if point.sweep else ""
    return ", ".join(filter(None, [place, point.series])) or "all"
