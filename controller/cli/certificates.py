"""`flowshift certificates`"""

from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from flowshift.controller.cli.messages import print_fields
from flowshift.controller.cli.options import whole_number
from flowshift.controller.errors import InputError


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
) -> None:
    """Make or renew certificates for mutual TLS, and their authority if there is none."""
    from flowshift.controller.authority import Authority, subject_for

    for host in hosts:
        subject_for(host)
    try:
        authority = Authority(folder)
        made = [(str(authority.folder), "a new authority: keep it private")] * authority.is_new
        for host in dict.fromkeys(hosts):
            made.append((str(authority.issue(host, timedelta(days))), f"worker.tls on {host}"))
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from error
    print_fields(made)
