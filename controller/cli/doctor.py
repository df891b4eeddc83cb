"""`flowshift doctor`"""

import json
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flowshift.controller.cli.options import AsJson
from flowshift.controller.messages import counted, printable

if TYPE_CHECKING:
    from flowshift.controller.doctor.checks import Result

_JSON_VERSION = 1
_STATUS_WIDTH = len("unavailable")


def doctor(
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="[CONFIG]",
            help="Also check the ports, memory and CPUs that this configuration needs.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check that this machine is set up to run a worker.

    It looks at hugepages, NICs, drivers, CPUs, NUMA and certificates, and says how to fix each
    fault. It changes nothing. The exit status is 1 if it finds a problem, and 0 if it finds only
    warnings.
    """
    results = _examine(file)
    if as_json:
        _print_json(file, results)
    else:
        _print_text(results)
    if any(result.finding.status == "problem" for result in results):
        raise typer.Exit(1)


def _examine(file: Path | None) -> "list[Result]":
    from flowshift.controller import programs
    from flowshift.controller.config import load_config
    from flowshift.controller.doctor import examine
    from flowshift.controller.doctor.checks import Result
    from flowshift.controller.doctor.findings import unavailable
    from flowshift.controller.doctor.host import Host
    from flowshift.controller.doctor.installation import try_program

    if file is None:
        return examine(Host())
    # The worker is part of the validator, and a broken one is what the user is here to find.
    if try_program(programs.WORKER).status == "problem":
        unread = unavailable(f"{file} cannot be checked until {programs.WORKER} starts")
        return [Result("configuration", None, unread), *examine(Host())]
    return examine(Host(load_config(file)))


def _print_json(file: Path | None, results: "list[Result]") -> None:
    report = {
        "version": _JSON_VERSION,
        "file": None if file is None else str(file),
        "findings": [
            {"check": result.check, "port": result.port, **asdict(result.finding)}
            for result in results
        ],
    }
    print(json.dumps(report, indent=2))


def _print_text(results: "list[Result]") -> None:
    width = max(len(result.check) for result in results)
    for result in results:
        finding = result.finding
        seen = f"port {result.port}: {finding.seen}" if result.port else finding.seen
        print(printable(f"{finding.status:{_STATUS_WIDTH}}  {result.check:{width}}  {seen}"))
        for label, text in (("fix", finding.fix), ("run", finding.command)):
            if text:
                print(printable(f"{'':{_STATUS_WIDTH + width + 4}}{label}: {text}"))
    counts = Counter(str(result.finding.status) for result in results)
    faults = f"{counted(counts['problem'], 'problem')}, {counted(counts['warning'], 'warning')}"
    print(f"\n{faults}, {counts['unavailable']} unavailable, {counts['ok']} ok")
