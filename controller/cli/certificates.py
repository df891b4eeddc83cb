"""`flowshift certificates`"""

from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from flowshift.controller.cli.options import naming_file, naming_option, whole_number
from flowshift.controller.errors import InputError, choose
from flowshift.controller.messages import counted, print_fields, printable
from flowshift.controller.roles import Role

_PURPOSES = {
    Role.SERVE: "for worker.tls on the worker at that address",
    Role.CONTROL: "for --tls of a controller or an operator; keep it off the workers",
    Role.READ: "for --tls of status, top and flows, and for scraping metrics",
    Role.PEER: "for cluster.tls, or for worker.peer.tls on a worker that stands by for another",
}


def certificates(
    folder: Annotated[
        Path,
        typer.Argument(
            metavar="FOLDER",
            help="The folder that holds the certificate authority (CA). Each HOST gets a "
            "subfolder in it.",
        ),
    ],
    hosts: Annotated[
        list[str],
        typer.Argument(
            metavar="HOST",
            help="For a worker, the DNS name or IP address by which clients reach it. For "
            "a controller or an operator, any name.",
        ),
    ],
    days: Annotated[
        int,
        typer.Option(
            parser=whole_number(1, 3650),
            metavar="N",
            help="The number of days for which the certificates are valid.",
        ),
    ] = 730,
    role: Annotated[
        str | None,
        typer.Option(
            metavar="ROLE",
            help="What the certificates are for: serve (a worker), control (a controller or an "
            "operator), read (monitoring), or peer (a worker that calls another). By default a "
            "renewed certificate keeps its role. A new one gets serve if HOST is an IP address, "
            "localhost or a name with a dot, and otherwise control.",
        ),
    ] = None,
    revoke: Annotated[
        bool,
        typer.Option("--revoke", help="Revoke every certificate that was issued to each HOST."),
    ] = False,
) -> None:
    """Create, renew or revoke certificates for mutual TLS.

    It writes a certificate and a key to FOLDER/HOST, which you give to worker.tls or --tls. If
    FOLDER has no certificate authority (CA) yet, it creates one.

    Example: flowshift certificates pki 192.0.2.10 operator
    """
    from flowshift.controller.authority import subject_for

    with naming_option("--role"):
        chosen = None if role is None else Role(choose(role, Role, "role"))
    for host in hosts:
        subject_for(host)
    with naming_file():
        _revoke(folder, hosts) if revoke else _issue(folder, hosts, timedelta(days), chosen)


def _issue(folder: Path, hosts: list[str], lifetime: timedelta, role: Role | None) -> None:
    from flowshift.controller.authority import Authority

    authority = Authority(folder)
    made = [(str(authority.folder), "a new authority: keep it private")] * authority.is_new
    for host in dict.fromkeys(hosts):
        given = role or authority.usual_role(host)
        made.append((str(authority.issue(host, lifetime, given)), f"{given}: {_PURPOSES[given]}"))
    print_fields(made)


def _revoke(folder: Path, hosts: list[str]) -> None:
    from flowshift.controller.authority import FOLDER, Authority
    from flowshift.controller.tls import REVOKED

    if not (folder / FOLDER).is_dir():
        raise InputError(f"{folder} has no authority, so it has made no certificate")
    counts = Authority(folder).revoke(hosts)
    print_fields(
        (host, f"{counted(count, 'certificate')} revoked") for host, count in counts.items()
    )
    print(printable(f"Copy {folder / FOLDER / REVOKED} into the TLS folder on each machine."))
