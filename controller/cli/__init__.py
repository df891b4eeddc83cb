"""The `flowshift` command.

Modules here import the heavy libraries only inside the command that needs them, so that start-up
is quick and signals are handled from the first moment.
"""

import gc
import os
import sys

from flowshift.controller.errors import FlowshiftError
from flowshift.controller.messages import print_error
from flowshift.controller.signals import Interrupted, StopSignals


def main() -> None:
    signals = StopSignals()
    signals.install()
    # Otherwise numpy starts a thread for each CPU, which spins at first and never gets any work.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    status: int | str | None = 0
    try:
        status = _run(signals)
    except Interrupted:
        pass
    finally:
        signals.ignore()
    # The interpreter's last collection would visit every object of every module.
    gc.freeze()
    sys.exit(128 + signals.received if signals.received else status)


def _run(signals: StopSignals) -> int | str | None:
    try:
        from flowshift.controller.cli.app import app

        app(prog_name="flowshift", obj=signals)
    except SystemExit as done:
        return done.code
    except FlowshiftError as error:
        print_error(str(error))
        return error.exit_status
    except OSError as error:
        print_error(str(error))
        return 1
    except Exception as error:
        if os.environ.get("FLOWSHIFT_DEBUG"):
            raise
        print_error(f"internal error: {error!r}; set FLOWSHIFT_DEBUG=1 to see where")
        return 1
    return 0
