"""`flowshift solve`"""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from flowshift.controller.cli.options import blaming, whole_number
from flowshift.controller.errors import InputError, choose
from flowshift.controller.files import read_text
from flowshift.controller.messages import print_warning

_MAX_CASE_MIB = 16


def solve(
    file: Annotated[Path, typer.Argument(metavar="CASE.json", help="One instance of a model.")],
    solver: Annotated[str, typer.Option(metavar="NAME", help="ortools or gurobi.")] = "ortools",
    min_fan_in: Annotated[
        int,
        typer.Option(
            parser=whole_number(1, 2),
            metavar="1|2",
            help="Fewest working cores per offloading core.",
        ),
    ] = 1,
) -> None:
    """Solve one instance of a model, and print JSON."""
    case = _read_case(file)

    from flowshift.solver import BACKENDS, BackendUnavailableError, CaseError, solve_case

    with blaming("--solver"):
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
