"""`flowshift kubernetes ...`"""

import json
import re
from contextlib import ExitStack
from datetime import timedelta
from ipaddress import ip_address
from pathlib import Path
from secrets import token_hex
from typing import Annotated, NoReturn

import typer

from flowshift.controller.cli.options import naming_file, seed_or_random, whole_number
from flowshift.controller.errors import FlowshiftError

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None)

_DOMAIN = "cluster.local"
_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"


def _label(text: str) -> str:
    if not re.fullmatch(_LABEL, text):
        raise typer.BadParameter(f"expected lower-case letters, digits and '-', not '{text}'")
    return text


def _ip(text: str) -> str:
    try:
        return str(ip_address(text))
    except ValueError:
        raise typer.BadParameter(f"expected an IP address, not '{text}'") from None


ReleaseName = Annotated[
    str, typer.Argument(parser=_label, metavar="RELEASE", help="The name of the Helm release.")
]
PodName = Annotated[str, typer.Option("--pod", metavar="NAME", help="This pod's name.")]
PodIp = Annotated[
    str, typer.Option("--ip", parser=_ip, metavar="IP", help="This pod's IP address.")
]
Domain = Annotated[str, typer.Option(metavar="NAME", help="The Kubernetes cluster's DNS domain.")]
Socket = Annotated[
    Path, typer.Option(metavar="PATH", help="The Unix socket on which the worker answers probes.")
]


@app.callback()
def _before_any_command(context: typer.Context) -> None:
    """Run a cluster on Kubernetes.

    You run `secrets` and `crd` yourself. The Helm chart's pods run the other commands.
    """
    if context.invoked_subcommand != "controller":
        context.obj.interrupt_at_once()


@app.command()
def secrets(
    name: ReleaseName,
    folder: Annotated[
        Path,
        typer.Argument(
            metavar="FOLDER",
            help="The folder that holds the certificate authority (CA). Keep it private.",
        ),
    ],
    namespace: Annotated[
        str,
        typer.Option(
            "--namespace",
            "-n",
            parser=_label,
            metavar="NAME",
            help="The Kubernetes namespace of the release.",
        ),
    ] = "default",
    domain: Domain = _DOMAIN,
    days: Annotated[
        int,
        typer.Option(
            parser=whole_number(1, 3650),
            metavar="N",
            help="The number of days for which the certificates are valid.",
        ),
    ] = 730,
) -> None:
    """Print a release's TLS certificates as Secrets.

    It creates or renews the certificates, and creates a certificate authority in FOLDER if there is
    none. Pipe the output into `kubectl apply --server-side -f -`.
    """
    from flowshift.controller.kubernetes.release import Release
    from flowshift.controller.kubernetes.secrets import secrets_for

    with naming_file():
        made = secrets_for(Release(name, namespace, domain), folder, timedelta(days))
    print(json.dumps(made, indent=2))


@app.command()
def crd() -> None:
    """Print the CustomResourceDefinition.

    It defines the FlowshiftCluster resource, as YAML for kubectl. The Helm chart includes the same
    definition.
    """
    from flowshift.controller.kubernetes.crd import crd_text

    print(crd_text(), end="")


@app.command()
def controller(
    context: typer.Context,
    name: ReleaseName,
    pod: PodName,
    ip: PodIp,
    insecure: Annotated[
        bool, typer.Option("--insecure", help="Serve the metrics without TLS.")
    ] = False,
    lease: Annotated[
        int,
        typer.Option(
            parser=whole_number(4, 600),
            metavar="SECONDS",
            help="The duration of the Lease that elects the leader.",
        ),
    ] = 10,
    domain: Domain = _DOMAIN,
) -> None:
    """Run the controller in a pod of the Helm chart.

    The controllers elect a leader through a Lease. The leader applies the FlowshiftCluster resource
    to the workers, and writes its status.
    """
    from flowshift.controller.daemon.health import serving_health
    from flowshift.controller.daemon.log import Log
    from flowshift.controller.daemon.metrics import serving_metrics
    from flowshift.controller.daemon.supervisor import Overrides
    from flowshift.controller.kubernetes.api import Api
    from flowshift.controller.kubernetes.candidate import Candidate
    from flowshift.controller.kubernetes.lease import Lease
    from flowshift.controller.kubernetes.reconciler import Reconciler
    from flowshift.controller.kubernetes.release import (
        HEALTH_PORT,
        METRICS_PORT,
        TLS,
        Release,
        address_at,
    )
    from flowshift.controller.kubernetes.running import RunningCluster
    from flowshift.controller.roles import Role
    from flowshift.controller.tls import server_context

    api, log, tls = Api(), Log(as_json=True, name_workers=True), TLS / Role.CONTROL
    server_context(tls)  # A controller without keys must not win the election.
    # A restarted container has the same pod name, but must not treat the old lease as its own.
    identity = f"{pod}_{token_hex(4)}"
    candidate = Candidate(Lease(api, name, identity, lease), log)
    cluster = RunningCluster(Overrides(seed_or_random(None), tls=tls), log, candidate.spawn)
    reconciler = Reconciler(api, Release(name, api.namespace, domain), identity, cluster, log)
    with ExitStack() as services:
        services.enter_context(context.obj.calling(candidate.stop))
        services.enter_context(serving_health(address_at(ip, HEALTH_PORT), cluster.views))
        services.enter_context(
            serving_metrics(
                address_at(ip, METRICS_PORT),
                lambda: [*cluster.views(), cluster.view],
                None if insecure else tls,
            )
        )
        candidate.run(reconciler.step, cluster.stop)
    context.obj.accept()


@app.command()
def worker(
    name: ReleaseName,
    pod: PodName,
    ip: PodIp,
    socket: Socket,
    domain: Domain = _DOMAIN,
) -> NoReturn:
    """Run the worker in a pod of the Helm chart.

    It starts as one host of the cluster, with the configuration that the controller last accepted.
    """
    from flowshift.controller import programs
    from flowshift.controller.daemon.log import Log
    from flowshift.controller.kubernetes.api import Api
    from flowshift.controller.kubernetes.release import Release
    from flowshift.controller.kubernetes.worker import prepare_pod
    from flowshift.controller.launch import Launch, Options

    api, log = Api(), Log(as_json=True, name_workers=True)
    source = prepare_pod(api, Release(name, api.namespace, domain), pod, ip, log)
    options = Options(socket=str(socket.absolute()))
    Launch(source, programs.locate(programs.WORKER), seed_or_random(None), options).execute()


@app.command()
def probe(
    socket: Socket,
    alive: Annotated[
        bool,
        typer.Option("--alive", help="Succeed if the worker answers at all, for a liveness probe."),
    ] = False,
) -> None:
    """Check whether this pod's worker is ready.

    The exit status is 0 if the worker forwards packets. The Helm chart uses this command for its
    probes.
    """
    from flowshift.controller.kubernetes.probe import is_serving

    if not is_serving(socket) and not alive:
        raise FlowshiftError(
            "the worker has not joined the cluster yet, is stopping, or has a port that is down"
        )
