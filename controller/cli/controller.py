"""`flowshift controller`"""

import typer

from flowshift.controller.cli.messages import printable
from flowshift.controller.cli.options import (
    ConfigFile,
    Cores,
    LiveSeed,
    PolicyName,
    ReportFile,
    load_overridden,
    seed_or_random,
)
from flowshift.controller.files import check_outputs


def controller(
    context: typer.Context,
    file: ConfigFile,
    report: ReportFile = None,
    cores: Cores = None,
    seed: LiveSeed = None,
    policy: PolicyName = None,
) -> None:
    """Control the worker at worker.address, such as one in your own BESS pipeline."""
    from flowshift.controller.attach import control
    from flowshift.controller.cli.progress import LiveView
    from flowshift.controller.cli.summary import conclude

    check_outputs({"--json": report} if report else {}, [file])
    config = load_overridden(file, cores, policy)

    def announce() -> None:
        greeting = f"Controlling the worker at {config.worker.address}; Ctrl-C leaves it running"
        print(printable(greeting), flush=True)

    with LiveView(show_decisions=config.control.policy != "churn") as view:
        outcome = control(config, seed_or_random(seed), view, context.obj, announce)
    context.obj.accept()
    if outcome is None:
        print("The worker keeps forwarding on its last plan")
    else:
        conclude(outcome, report, verb="Received")
