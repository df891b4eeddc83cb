"""The tree of commands."""

from typing import Annotated

import typer

import flowshift
from flowshift.controller.cli import (
    adjust,
    apply,
    calibrate,
    certificates,
    check,
    compile,
    controller,
    doctor,
    experiment,
    flows,
    hosts,
    kubernetes,
    move,
    plan,
    prepare,
    profile,
    replay,
    run,
    schema,
    sdk,
    solve,
    status,
    trace,
    verify,
    who,
    worker,
)

# These commands finish their work after a signal. The others stop at once.
_GRACEFUL_COMMANDS = {"controller", "kubernetes", "replay", "run", "trace"}

app = typer.Typer(
    add_completion=True,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(check.check)
app.command()(replay.replay)
app.command()(run.run)
app.command()(worker.worker)
app.command()(worker.upgrade)
app.command()(controller.controller)
app.command()(status.status)
app.command()(status.top)
app.command()(flows.flows)
app.command()(who.who)
app.command()(move.move)
app.command()(apply.apply)
app.command()(adjust.adjust)
app.command()(hosts.hosts)
app.command()(hosts.drain)
app.command()(doctor.doctor)
app.command()(prepare.prepare)
app.command()(certificates.certificates)
app.command()(schema.schema)
app.command("compile")(compile.compile_)
app.command()(profile.profile)
app.command()(plan.plan)
app.command()(solve.solve)
app.command()(verify.verify)
app.command()(experiment.experiment)
app.command()(calibrate.calibrate)
app.command()(sdk.sdk)
app.add_typer(trace.app, name="trace")
app.add_typer(kubernetes.app, name="kubernetes")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"flowshift {flowshift.__version__}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    context: typer.Context,
    _version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Run stateful network function chains on as few cores as their latency SLOs allow."""
    if context.invoked_subcommand not in _GRACEFUL_COMMANDS:
        context.obj.interrupt_at_once()
