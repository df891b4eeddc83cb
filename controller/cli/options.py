"""What several commands' options have in common."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flowshift.controller.errors import InputError, choose
from flowshift.controller.messages import print_warning
from flowshift.controller.units import MOST_LOOPS, parse_count, parse_size

if TYPE_CHECKING:
    from flowshift.controller.config import Config
    from flowshift.controller.config.loader import Source
    from flowshift.controller.config.other_files import CommandFiles

MAX_UINT64 = 2**64 - 1
_MOST_WARNINGS = 5


def whole_number(least: int, most: int = MAX_UINT64) -> Callable[[str | int], int]:
    """A parser of an option's whole number, which may be written as `4M` or `1e6`."""

    def parse(text: str | int) -> int:
        with _as_bad_parameter():
            number = parse_count(str(text))
        if number is None or not least <= number <= most:
            bounds = f"of at least {least}" if most == MAX_UINT64 else f"from {least} to {most}"
            raise typer.BadParameter(f"expected a whole number {bounds}, not '{text}'")
        return number

    return parse


def byte_count(least: int, most: int = MAX_UINT64) -> Callable[[str | int], int]:
    """A parser of a number of bytes, which may also be written as `1500B` or `9KiB`."""
    bounded = whole_number(least, most)

    def parse(text: str | int) -> int:
        has_unit = str(text).strip().endswith(("B", "b"))
        with _as_bad_parameter():
            return bounded(parse_size(str(text)) if has_unit else text)

    return parse


def share(text: str) -> float:
    """Parses a share as the configuration does, from text such as `0.1` or `10%`."""
    from flowshift.controller.config import fields  # Slow to import.

    with _as_bad_parameter():
        return float(str(fields.share(text)))


@contextmanager
def _as_bad_parameter() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


ConfigFile = Annotated[Path, typer.Argument(metavar="CONFIG", help="The YAML configuration file.")]
TraceFiles = Annotated[
    list[Path],
    typer.Argument(
        metavar="TRACE",
        help="Capture files (pcap or pcapng), directories or globs of them, or - for standard "
        "input.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
ReportFile = Annotated[
    Path | None,
    typer.Option("--json", metavar="FILE", help="Write the final report to this file as JSON."),
]
PageFile = Annotated[
    Path | None,
    typer.Option("--report", metavar="FILE", help="Write an HTML report with charts to this file."),
]
LoadSteps = Annotated[
    str | None,
    typer.Option(
        metavar="STEPS",
        help="Repeat the traces at these rates, with Poisson arrivals. Each step is "
        "RATE:DURATION, and A..B is a ramp. For example: 1Mpps:3s,1Gbps..5Gbps:10s",
    ),
]
Loops = Annotated[
    int,
    typer.Option(
        parser=whole_number(1, MOST_LOOPS), metavar="N", help="How many times to play the traces."
    ),
]
FreshFlows = Annotated[
    bool,
    typer.Option(
        "--fresh-flows", help="Rewrite the packets in each loop, so that they form new flows."
    ),
]
Preload = Annotated[
    bool,
    typer.Option("--preload", help="Read the traces into memory before sending the first packet."),
]
Compiled = Annotated[
    bool,
    typer.Option(
        "--compiled",
        help="Use a worker that is optimised for these chains, and build it if needed (see "
        "`flowshift compile`).",
    ),
]
Cores = Annotated[
    int | None,
    typer.Option(
        parser=whole_number(0),
        metavar="N",
        help="The most cores (packet threads) to use. Overrides worker.cores.",
    ),
]
HostName = Annotated[
    str | None,
    typer.Option(
        metavar="MODE",
        help="How to run the worker: standalone, or bess for inside BESS. Overrides worker.host.",
    ),
]
PolicyName = Annotated[
    str | None,
    typer.Option(
        metavar="POLICY",
        help="The controller's policy, such as slo, rss or rss++. Overrides control.policy.",
    ),
]
LiveSeed = Annotated[
    int | None,
    typer.Option(
        parser=whole_number(0),
        metavar="N",
        help="The random seed for flow hashes and policies. Default: a random one.",
    ),
]


@contextmanager
def naming_option(option: str) -> Iterator[None]:
    """Turns a ValueError into a usage error that names `option`."""
    try:
        yield
    except ValueError as error:
        raise InputError(f"{option}: {error}") from error


@contextmanager
def naming_file() -> Iterator[None]:
    """Turns an OSError into a usage error that names its file."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from error


def load_overridden(
    file: Path,
    cores: int | None,
    policy: str | None,
    host: str | None = None,
    command: "CommandFiles | None" = None,
) -> "Config":
    return load_overridden_source(file, cores, policy, host, command=command).config


def load_overridden_source(
    file: Path,
    cores: int | None = None,
    policy: str | None = None,
    host: str | None = None,
    *,
    live: bool = False,
    check_functions: bool = True,
    command: "CommandFiles | None" = None,
) -> "Source":
    """Loads the file, prints its warnings, and applies the command line's overrides."""
    from flowshift.controller.config.loader import load_source
    from flowshift.controller.config.problems import Problem
    from flowshift.controller.config.schema import HOSTS, MAX_CORES, policy_names

    with naming_option("--policy"):
        policy = None if policy is None else choose(policy, policy_names(), "policy")
    with naming_option("--host"):
        host = None if host is None else choose(host, HOSTS, "host")
    if cores is not None and not 1 <= cores <= MAX_CORES:
        raise InputError(f"--cores: must be between 1 and {MAX_CORES}, not {cores}")
    warnings: list[Problem] = []
    source = load_source(
        file,
        live=live,
        warn=warnings.append,
        check_functions=check_functions,
        cores=cores,
        host=host,
        command=command,
    )
    for warning in warnings[:_MOST_WARNINGS]:
        print_warning(warning.describe(file))
    if hidden := len(warnings[_MOST_WARNINGS:]):
        print_warning(f"{file}: and {hidden:,} more, which `flowshift check` lists")
    config = source.config.overridden(cores=cores, policy=policy, host=host)
    hosts = [
        replace(each, config=each.config.overridden(cores=cores, policy=policy, host=host))
        for each in source.hosts
    ]
    if live and config.worker.host == "bess" and config.worker.state:
        raise source.error([Problem("a worker in BESS has no state file", ("worker", "state"))])
    return replace(source, config=config, hosts=hosts)


def seed_or_random(seed: int | None) -> int:
    """The default is random, since an attacker who knows the seed can make flows collide."""
    return secrets.randbits(64) if seed is None else seed
