"""The guard, Gurobi's fall-back, and what `flowshift solve` says about both."""

import json
import os
import subprocess
import sys
import threading
from random import Random

import pytest

from flowshift.solver import (
    Backend,
    BackendUnavailableError,
    Budget,
    Instance,
    Plan,
    Status,
    make_backend,
    solve_short,
)
from flowshift.solver.backends import guard, gurobi
from flowshift.solver.backends.guard import Guard
from flowshift.solver.program import Outcome, Program
from tests.solver.backends import SOLVERS, has_licence_expired, needs_licence

CASE = {
    "model": "long",
    "cores": 8,
    "loads": [0.4] * 4 + [0.25] * 4,
    "r_max": [0] * 8,
    "cap_working": 0.6,
    "cap_offloading": 0.6,
}


class Scripted(Backend):
    def __init__(self, answer):
        self._answer = answer
        self.calls = 0

    def minimise(self, program, budget):
        self.calls += 1
        return self._answer()


def choose_one(variables=2):
    """The last variable is the cheapest."""
    program = Program(objective={variable: variables - variable for variable in range(variables)})
    program.require(dict.fromkeys(program.add_variables(variables), 1), lower=1, upper=1)
    return program


def endless():
    """A market split problem: small, and far beyond any solver's reach in these tests."""
    random, program = Random(0), Program()
    variables = program.add_variables(70)
    for _ in range(8):
        terms = {variable: random.randrange(100) for variable in variables}
        program.require(terms, lower=sum(terms.values()) // 2, upper=sum(terms.values()) // 2)
    return program


def python(script, *arguments, **environment):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=60
    )


def solve_command(tmp_path, first="", **environment):
    (tmp_path / "case.json").write_text(json.dumps(CASE))
    script = f"{first}\nfrom flowshift.controller.cli import main\nraise SystemExit(main())"
    return python(script, "solve", tmp_path / "case.json", "--solver", "gurobi", **environment)


@pytest.mark.parametrize("error", [RuntimeError("code 17"), MemoryError(), SystemExit(1)])
def test_a_solver_that_throws_leaves_the_greedy_plan(error):
    def throw():
        raise error

    backend = Guard(Scripted(throw))
    previous = Plan(2, 0, (0, 0, 1, 1), (None, None), (0,) * 4)
    needs_a_swap = Instance(2, (0.5, 0.4, 0.3, 0.3), (0,) * 4, 0.8, 0.8, previous=previous)
    for _ in range(2):
        solution = solve_short(needs_a_swap, backend, Budget())
        assert (solution.status, solution.moves) == (Status.FEASIBLE, 2)
    assert backend.take_notices() == [guard.FAILED]
    assert backend.take_notices() == []


@pytest.mark.parametrize("values", [[1, 1], [0, 0], [2, -1], [0.5, 0.5], [1], []])
def test_a_wrong_answer_is_refused(values):
    backend = Guard(Scripted(lambda: Outcome(Status.OPTIMAL, values)))
    assert backend.minimise(choose_one(), Budget()) == Outcome(Status.UNKNOWN)
    assert backend.take_notices() == [guard.WRONG]


@pytest.mark.parametrize("budget", [Budget(seconds=0), Budget(work=1)])
def test_a_solver_that_hangs_is_left_alone_until_it_answers(budget, monkeypatch):
    monkeypatch.setattr(guard, "WORK_ONLY_SECONDS", 0.01)
    release, answer = threading.Event(), Outcome(Status.OPTIMAL, [0, 1])
    solver = Scripted(lambda: release.wait() and answer)
    backend, before = Guard(solver), set(threading.enumerate())
    assert backend.minimise(choose_one(), budget).status == Status.UNKNOWN
    assert backend.minimise(choose_one(), Budget()).status == Status.UNKNOWN
    assert backend.take_notices() == [guard.LATE]

    [hung] = set(threading.enumerate()) - before
    release.set()
    hung.join()
    assert backend.minimise(choose_one(), Budget()) == answer
    assert (solver.calls, backend.take_notices()) == (2, [])


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_real_solver_that_runs_on_blocks_neither_its_caller_nor_the_exit(solver):
    # A solver that held the GIL would keep the guard from waking.
    script = f"""
from math import inf
from flowshift.solver import Budget, make_backend
from flowshift.solver.backends import guard
from flowshift.solver.program import Program, Row
guard.WORK_ONLY_SECONDS = 0.2
backend = make_backend({solver!r})
print(backend.minimise({endless()!r}, Budget(work=1e6)).status, *backend.take_notices())
"""
    result = python(script)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout == f"unknown {guard.LATE}\n"


@pytest.mark.parametrize("solver", SOLVERS)
def test_solvers_stop_at_their_own_limits(solver, monkeypatch):
    monkeypatch.setattr(guard, "GRACE_SECONDS", 30)
    backend = make_backend(solver)
    for budget in Budget(seconds=0.02), Budget(work=0.01):
        assert backend.minimise(endless(), budget).status == Status.UNKNOWN
    assert backend.take_notices() == []


@pytest.mark.long
def test_gurobi_is_still_tested():
    assert not has_licence_expired(), "run `make pins`"


@needs_licence
def test_gurobi_falls_back_only_past_the_size_of_its_licence():
    backend = make_backend("gurobi")
    for variables, notices in (2001, [gurobi.TOO_LARGE]), (2000, []):
        status, values = backend.minimise(choose_one(variables), Budget())
        assert (status, values[-1], backend.take_notices()) == (Status.OPTIMAL, 1, notices)


@needs_licence
def test_gurobi_is_silent(tmp_path):
    result = solve_command(tmp_path)
    assert (json.loads(result.stdout)["objective"], result.stderr) == (6, "")


def test_an_unusable_licence_is_a_warning(tmp_path):
    (tmp_path / "gurobi.lic").write_text("not a licence\n")
    result = solve_command(tmp_path, GRB_LICENSE_FILE=str(tmp_path / "gurobi.lic"))
    assert (result.returncode, result.stderr) == (0, f"warning: {gurobi.NO_LICENCE}\n")
    assert json.loads(result.stdout)["status"] == "optimal"


def test_without_gurobipy_the_error_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "gurobipy", None)
    monkeypatch.delitem(sys.modules, gurobi.__name__)
    with pytest.raises(BackendUnavailableError, match="pip install gurobipy"):
        make_backend("gurobi")
    result = solve_command(tmp_path, first="import sys; sys.modules['gurobipy'] = None")
    assert (result.returncode, result.stdout) == (2, "")
    assert "pip install gurobipy" in result.stderr
