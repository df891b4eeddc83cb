"""`flowshift trace`: a module for each of its commands."""

import typer

from flowshift.controller.cli.trace.generate import generate
from flowshift.controller.cli.trace.info import info
from flowshift.controller.cli.trace.send import send

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
app.command()(info)
app.command()(generate)
app.command()(send)


@app.callback()
def _before_any_command(context: typer.Context) -> None:
    """Inspect, generate and send packet traces.

    A trace is one or more pcap or pcapng files that are read as a single stream of packets.
    """
    if context.invoked_subcommand != "send":  # After a signal, `send` still prints a report.
        context.obj.interrupt_at_once()
