"""`flowshift calibrate`"""

from pathlib import Path
from typing import Annotated

import typer

from flowshift.controller import programs
from flowshift.controller.files import check_outputs, write_atomically


def calibrate(
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The JSON file to write.")],
) -> None:
    """Measure this machine's costs, for `replay --simulate --costs`."""
    check_outputs({"OUT": out}, [])
    write_atomically(out, programs.run("flowshift-calibrate", []).stdout.decode())
    print(f"Wrote {out}")
