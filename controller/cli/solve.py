"""`flowshift solve`"""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from flowshift.controller.cli.options import naming_option, whole_number
from flowshift.controller.errors import InputError, choose
from flowshift.controller.files import read_text
from flowshift.controller.messages import print_warning

_MAX_CASE_MIB = 16


def solve(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="CASE.json", help="A JSON file with the loads and the cores' limits."
        ),
    ],
    solver: Annotated[
        str, typer.Option(metavar="NAME", help="The solver to use: ortools or gurobi.")
    ] = "ortools",
    min_fan_in: Annotated[
        int,
        typer.Option(
            parser=whole_number(1, 2),
            metavar="1|2",
            help="The fewest working cores that each offloading core must serve.",
        ),
    ] = 1,
) -> None:
    """Solve one load-placement problem from a JSON file.

    It runs the optimisation with which the controller places load on cores, and prints the solution
    as JSON. No worker is involved.
    """
    case = _read_case(file)

    from flowshift.solver import BACKENDS, BackendUnavailableError, CaseError, solve_case

    with naming_option("--solver"):
        solver = choose(solver, BACKENDS, "solver")
    try:
        answer = solve_case(case, solver=solver, min_fan_in=min_fan_in, warn=print_warning)
    except BackendUnavailableError as error:
        raise InputError(f"--solver: {error}") from error
    except CaseError as error:
        raise InputError(f"{file}: {error}") from error
    print(json.dumps(answer))


def _read_case(file: Path) -> Any:
    text = read_text(file, _MAX_CASE_MIB)
    if not text.strip():
        raise InputError(f"{file}: the file is empty")
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        place = f"{file}:{error.lineno}:{error.colno}"
        raise InputError(f"{place}: invalid JSON: {error.msg}") from error
    except (RecursionError, ValueError) as error:
        raise InputError(f"{file}: invalid JSON: {error}") from error
