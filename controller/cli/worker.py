"""`flowshift worker` and `flowshift upgrade`"""

import os
import signal
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from flowshift.controller.cli.compile import program_for
from flowshift.controller.cli.options import (
    Compiled,
    ConfigFile,
    Cores,
    LiveSeed,
    load_overridden_source,
    seed_or_random,
)
from flowshift.controller.cli.reaching import TlsFolder
from flowshift.controller.errors import FlowshiftError
from flowshift.controller.messages import print_warning
from flowshift.controller.signals import Interrupted

if TYPE_CHECKING:
    from flowshift.controller.launch import Launch

LocalSocket = Annotated[
    Path | None,
    typer.Option(metavar="PATH", help="Also serve this machine's users there, without TLS."),
]


def worker(
    file: ConfigFile,
    cores: Cores = None,
    seed: LiveSeed = None,
    tls: TlsFolder = None,
    socket: LocalSocket = None,
    compiled: Compiled = False,
) -> NoReturn:
    """Forward between the configured ports, and serve controllers at worker.address."""
    _launch_of(file, cores, seed, tls, socket, compiled).execute()


def upgrade(
    file: ConfigFile,
    cores: Cores = None,
    seed: LiveSeed = None,
    tls: TlsFolder = None,
    socket: LocalSocket = None,
    compiled: Compiled = False,
    foreground: Annotated[
        bool, typer.Option("--foreground", help="Become the new worker, as `worker` does.")
    ] = False,
    if_new: Annotated[
        bool,
        typer.Option("--if-new", help="Only if another program has been installed since it began."),
    ] = False,
) -> None:
    """Replace the running worker with a new one, which takes over its connections and ports."""
    from flowshift.controller.upgrade import NoPredecessorError, Predecessor, obstacles_to_upgrading

    launch = _launch_of(file, cores, seed, tls, socket, compiled)
    source = launch.source
    if obstacles := list(obstacles_to_upgrading(source.config)):
        if if_new:
            print("Not upgraded: with these ports, only a restart starts a new program")
            return
        raise source.error(obstacles)

    def replace(on_start: int | None = None) -> None:
        try:
            predecessor = Predecessor.on_ports_of(source.config)
        except NoPredecessorError as error:
            if not if_new:
                raise
            print_warning(str(error))
            return
        if if_new and predecessor.runs(launch.program):
            print("Not upgraded: the worker runs the program that is installed")
            return
        if conflicts := list(predecessor.conflicts_with(source.config)):
            raise source.error(conflicts)
        launch.execute(predecessor, on_start)

    replace() if foreground else _in_background(replace)


def _launch_of(
    file: Path,
    cores: int | None,
    seed: int | None,
    tls: Path | None,
    socket: Path | None,
    compiled: bool,
) -> "Launch":
    from flowshift.controller import programs
    from flowshift.controller.config.other_files import CommandFiles
    from flowshift.controller.launch import Launch

    source = load_overridden_source(file, cores, live=True, command=CommandFiles(tls=tls))
    program = program_for(source.config, compiled) or programs.locate(programs.WORKER)
    return Launch(source, program, seed_or_random(seed), tls, socket)


def _in_background(replace: Callable[[int], None]) -> None:
    """Returns once the new worker serves. A child that ends sooner has said why."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        os.setsid()
        replace(writer)
        return
    os.close(writer)
    try:
        has_started = os.read(reader, 1)
    except Interrupted:
        # It stops a worker only until that takes the ports. Later there would be none left.
        os.kill(child, signal.SIGUSR1)
        raise
    if has_started:
        print(f"Upgraded; the new worker is process {child}")
        return
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status < 0:
        raise FlowshiftError(f"the new worker ended by {signal.Signals(-status).name}")
    raise typer.Exit(status)
