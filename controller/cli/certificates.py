"""`flowshift certificates`"""

from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from flowshift.controller.cli.options import blaming, whole_number
from flowshift.controller.errors import InputError, choose
from flowshift.controller.messages import print_fields
from flowshift.controller.roles import Role

_PURPOSES = {
    Role.SERVE: "for worker.tls on the worker at that address",
    Role.CONTROL: "for --tls of a controller or an operator; keep it off the workers",
    Role.READ: "for --tls of status, top and flows, and for scraping metrics",
    Role.PEER: "for worker.peer.tls on a worker that stands by for another",
}


def certificates(
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="Holds the authority, and a folder per host.")
    ],
    hosts: Annotated[
        list[str],
        typer.Argument(
            metavar="HOST", help="A worker's name or IP address as callers give it, or any name."
        ),
    ],
    days: Annotated[
        int, typer.Option(parser=whole_number(1, 3650), metavar="N", help="Their lifetime.")
    ] = 730,
    role: Annotated[
        str | None,
        typer.Option(
            metavar="R",
            help="serve, control, read or peer. Default: the one it has; else serve for an IP "
            "address, localhost or a name with a dot, and control for any other.",
        ),
    ] = None,
) -> None:
    """Make or renew certificates for mutual TLS, and their authority if there is none."""
    from flowshift.controller.authority import Authority, subject_for

    with blaming("--role"):
        chosen = None if role is None else Role(choose(role, Role, "role"))
    for host in hosts:
        subject_for(host)
    try:
        authority = Authority(folder)
        made = [(str(authority.folder), "a new authority: keep it private")] * authority.is_new
        for host in dict.fromkeys(hosts):
            given = chosen or authority.usual_role(host)
            place = authority.issue(host, timedelta(days), given)
            made.append((str(place), f"{given}: {_PURPOSES[given]}"))
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from error
    print_fields(made)
