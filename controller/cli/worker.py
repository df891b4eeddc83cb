"""`flowshift worker` and `flowshift upgrade`"""

import os
import signal
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from socket import gethostname
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from flowshift.controller.cli.compile import program_for
from flowshift.controller.cli.options import (
    Compiled,
    ConfigFile,
    Cores,
    LiveSeed,
    load_overridden_source,
    naming_option,
    seed_or_random,
)
from flowshift.controller.cli.reaching import TlsFolder
from flowshift.controller.errors import FlowshiftError
from flowshift.controller.messages import print_warning
from flowshift.controller.signals import Interrupted

if TYPE_CHECKING:
    from flowshift.controller.launch import Launch, Options

LocalSocket = Annotated[
    Path | None,
    typer.Option(
        metavar="PATH",
        help="Also listen on this Unix socket, without TLS, for commands on this machine.",
    ),
]


def worker(
    file: ConfigFile,
    cores: Cores = None,
    seed: LiveSeed = None,
    tls: TlsFolder = None,
    socket: LocalSocket = None,
    compiled: Compiled = False,
    name: Annotated[
        str | None,
        typer.Option(
            "--name",
            metavar="NAME",
            help="In a cluster, which of cluster.hosts this worker is. Default: this "
            "machine's hostname.",
        ),
    ] = None,
) -> NoReturn:
    """Run the worker daemon, which forwards packets.

    It opens the file's ports, and listens at worker.address for controllers and commands. It
    forwards even when no controller runs. Use it for service, for high availability and for the
    hosts of a cluster.
    """
    launch = _launch_of(file, seed, _options(cores, tls, socket, compiled))
    with naming_option("--name"):
        if launch.source.hosts:
            launch = replace(launch, source=launch.source.host_named(name or gethostname()))
        elif name is not None:
            raise ValueError(f"{file} has no 'cluster'")
    launch.execute()


def upgrade(
    file: ConfigFile,
    cores: Cores = None,
    seed: LiveSeed = None,
    tls: TlsFolder = None,
    socket: LocalSocket = None,
    compiled: Compiled = False,
    foreground: Annotated[
        bool,
        typer.Option(
            "--foreground", help="Run the new worker in the foreground, as `flowshift worker` does."
        ),
    ] = False,
    if_needed: Annotated[
        bool,
        typer.Option(
            "--if-needed",
            help="Upgrade only if a new program is installed, or if the file has changes "
            "that `flowshift apply` cannot make.",
        ),
    ] = False,
) -> None:
    """Replace a running worker, and keep its connections.

    It starts a new worker, which takes over the old one's ports and flows. Use it after you install
    a new release, or for a key that `flowshift apply` cannot change. The new worker keeps the old
    one's options, unless you give others.
    """
    from flowshift.controller.upgrade import NoPredecessorError, Predecessor, obstacles_to_upgrading

    options = _options(cores, tls, socket, compiled)
    given = _launch_of(file, seed, options)
    if obstacles := list(obstacles_to_upgrading(given.source.config)):
        if if_needed:
            why = "in a cluster" if given.source.hosts else "with these ports"
            print(f"Not upgraded: {why}, only a restart starts a new program")
            return
        raise given.source.error(obstacles)

    def replace_worker(on_start: int | None = None) -> None:
        try:
            predecessor = Predecessor.on_ports_of(given.source.config)
        except NoPredecessorError as error:
            if not if_needed:
                raise
            print_warning(str(error))
            return
        merged = options.over(predecessor.options())
        launch = given if merged == options else _launch_of(file, seed, merged)
        conflicts = list(predecessor.conflicts_with(launch.source.config))
        if if_needed and not predecessor.needs_replacing_for(launch.source):
            if predecessor.runs(launch.program):
                print("Not upgraded: the worker runs the program that is installed")
                return
            if conflicts:
                print_warning("the new program waits until this file is applied; then try again")
                return
        if conflicts:
            raise launch.source.error(conflicts)
        launch.execute(predecessor, on_start)

    replace_worker() if foreground else _in_background(replace_worker)


def _options(cores: int | None, tls: Path | None, socket: Path | None, compiled: bool) -> "Options":
    from flowshift.controller.launch import Options

    folder, path = (str(each.absolute()) if each else None for each in (tls, socket))
    return Options(cores, folder, path, compiled)


def _launch_of(file: Path, seed: int | None, options: "Options") -> "Launch":
    from flowshift.controller import programs
    from flowshift.controller.config.other_files import CommandFiles
    from flowshift.controller.launch import Launch

    command = CommandFiles(tls=Path(options.tls) if options.tls else None)
    source = load_overridden_source(file, options.cores, live=True, command=command)
    program = program_for(source.config, options.compiled) or programs.locate(programs.WORKER)
    return Launch(source, program, seed_or_random(seed), options)


def _in_background(replace_worker: Callable[[int], None]) -> None:
    """Returns once the new worker serves. A child that exits sooner has printed its error."""
    from flowshift.controller import programs

    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        os.setsid()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        replace_worker(writer)
        return
    os.close(writer)
    try:
        has_started = os.read(reader, 1)
    except Interrupted:
        # SIGUSR1 stops the new worker only before it takes the ports, so one worker always remains.
        os.kill(child, signal.SIGUSR1)
        has_started = os.read(reader, 1)
    if has_started:
        print(f"Upgraded; the new worker is process {child}")
        return
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status == -signal.SIGUSR1:
        raise FlowshiftError("the upgrade was interrupted, and the running worker keeps forwarding")
    if status < 0:
        death = programs.failure("the new worker", status, "")
        raise FlowshiftError(f"{death}; the running worker keeps forwarding")
    raise typer.Exit(status)
