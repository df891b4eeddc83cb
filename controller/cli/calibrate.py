"""`flowshift calibrate`"""

from pathlib import Path
from typing import Annotated

import typer

from flowshift.controller import programs
from flowshift.controller.files import check_outputs, write_atomically


def calibrate(
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The JSON file to write.")],
) -> None:
    """Measure this machine's costs for the simulator.

    It times the worker's basic operations and writes the results to a JSON file. Give that file to
    `flowshift replay --simulate` with --costs, so that the simulation models this machine.
    """
    check_outputs({"OUT": out}, [])
    write_atomically(out, programs.run("flowshift-calibrate", []).stdout.decode())
    print(f"Wrote {out}")
