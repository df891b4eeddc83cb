"""`flowshift worker`"""

import os
from pathlib import Path
from typing import Annotated, NoReturn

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
from flowshift.controller.errors import InputError
from flowshift.controller.messages import print_warning

_UNPRIVILEGED_USER = "nobody"


def worker(
    file: ConfigFile,
    cores: Cores = None,
    seed: LiveSeed = None,
    tls: TlsFolder = None,
    socket: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="Also serve this machine's users there, without TLS."),
    ] = None,
    compiled: Compiled = False,
) -> NoReturn:
    """Forward between the configured ports, and serve controllers at worker.address."""
    from flowshift.controller import programs
    from flowshift.controller.apply import message_for
    from flowshift.controller.config.kept import KeptFile
    from flowshift.controller.config.live import live_arguments
    from flowshift.controller.config.other_files import CommandFiles
    from flowshift.controller.forwarding_guard import guard_ports
    from flowshift.controller.live_helpers import start_helpers
    from flowshift.controller.locks import lock_ports_and_state
    from flowshift.controller.target import Target
    from flowshift.controller.tls import Identity, OutOfDateError
    from flowshift.v1.worker_pb2 import ConfigureRequest

    source = load_overridden_source(file, cores, live=True, command=CommandFiles(tls=tls))
    config, settings = source.config, source.config.worker
    if settings.host != "standalone":
        raise InputError("a worker in BESS is started by `flowshift run`, or by your own script")
    target = Target.of(config, tls)
    if target.tls:
        try:
            Identity.read(target.tls)
        except OutOfDateError as error:
            # Traffic matters more than its control.
            print_warning(f"{error}; the worker forwards, but no caller will reach it")
    program = program_for(config, compiled) or programs.locate(programs.WORKER)
    request = ConfigureRequest(
        config=message_for(config, source.other_files, seed_or_random(seed), has_ports=True),
        settings=KeptFile.of(source, has_ports=True).text(),
    )
    lock_ports_and_state(config)
    guard_ports(config, print_warning)
    peer = settings.peer
    options = {
        "listen": target.address,
        "tls": target.tls,
        "peer": peer and peer.address,
        "peer-tls": peer and peer.tls and config.directory.absolute() / peer.tls,
        "socket": socket and socket.absolute(),
        "user": settings.user or (_UNPRIVILEGED_USER if os.geteuid() == 0 else None),
        "daemon": _inheritable(request.SerializeToString()),
    }
    arguments = [
        *programs.flags(options),
        *["--insecure"] * settings.insecure,
        *(f"--directory={config.directory.absolute() / each}" for each in settings.directories),
        *live_arguments(config, start_helpers(config)),
    ]
    # No Python stays behind: the service manager watches and signals the worker itself.
    os.execv(program, [str(program), "live", *arguments])


def _inheritable(content: bytes) -> str:
    descriptor = os.memfd_create("configuration", 0)
    with open(descriptor, "wb", closefd=False) as file:
        file.write(content)
    return f"/proc/self/fd/{descriptor}"
