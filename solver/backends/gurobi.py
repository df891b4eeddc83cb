"""Gurobi, with another back end for the programs that its licence does not cover."""

import math

import gurobipy as gp
from gurobipy import GRB

from flowshift.solver.budget import Budget, Deadline
from flowshift.solver.problem import Status
from flowshift.solver.program import Backend, Notices, Outcome, Program

TOO_LARGE = "The model is too large for Gurobi's licence, so OR-Tools solves it instead."
NO_LICENCE = "Gurobi has no usable licence, so OR-Tools solves the models instead."

STATUSES = {
    GRB.OPTIMAL: Status.OPTIMAL,
    GRB.INFEASIBLE: Status.INFEASIBLE,
    # Every variable is bounded.
    GRB.INF_OR_UNBD: Status.INFEASIBLE,
}

PARAMETERS = {
    "Threads": 1,
    # Coefficients run to millions, and a rounded answer must still meet every row exactly.
    "IntFeasTol": 1e-9,
    "FeasibilityTol": 1e-9,
    "IntegralityFocus": 1,
    # Objectives are whole numbers.
    "MIPGap": 0,
    "MIPGapAbs": 0.5,
}


class GurobiBackend(Backend):
    def __init__(self, fallback: Backend) -> None:
        self._fallback = fallback
        self._notices = Notices()
        self._environment: gp.Env | None = None
        try:
            self._environment = _start_silently()
        except gp.GurobiError:
            self._notices.add(NO_LICENCE)

    def minimise(self, program: Program, budget: Budget) -> Outcome:
        deadline = Deadline(budget)
        if self._environment is not None:
            try:
                with gp.Model(env=self._environment) as model:
                    return _solve(model, program, deadline)
            except gp.GurobiError as error:
                if error.errno == GRB.Error.SIZE_LIMIT_EXCEEDED:
                    self._notices.add(TOO_LARGE)
                elif error.errno == GRB.Error.NO_LICENSE:
                    self._notices.add(NO_LICENCE)
                    self._environment = None
                else:
                    raise
        return self._fallback.minimise(program, deadline.remaining())

    def take_notices(self) -> list[str]:
        return self._notices.take()


def _start_silently() -> gp.Env:
    # Starting is what reads the licence, and would print its banner.
    environment = gp.Env(empty=True)
    environment.setParam("OutputFlag", 0)
    for name, value in PARAMETERS.items():
        environment.setParam(name, value)
    environment.start()
    return environment


def _solve(model: gp.Model, program: Program, deadline: Deadline) -> Outcome:
    variables = _translate(program, model)
    left = deadline.remaining()
    model.setParam("TimeLimit", left.seconds)
    model.setParam("WorkLimit", left.work)
    model.optimize()
    if not model.SolCount:
        return Outcome(STATUSES.get(model.Status, Status.UNKNOWN))
    values = [round(x) for x in model.getAttr("X", variables)]
    return Outcome(STATUSES.get(model.Status, Status.FEASIBLE), values)


def _translate(program: Program, model: gp.Model) -> list[gp.Var]:
    variables = [
        model.addVar(ub=bound, obj=program.objective.get(variable, 0), vtype=GRB.INTEGER)
        for variable, bound in enumerate(program.bounds)
    ]
    for terms, lower, upper in program.rows:
        total = gp.LinExpr(list(terms.values()), [variables[variable] for variable in terms])
        if lower == upper:
            model.addLConstr(total, GRB.EQUAL, lower)
            continue
        for sense, limit in (GRB.GREATER_EQUAL, lower), (GRB.LESS_EQUAL, upper):
            if math.isfinite(limit):
                model.addLConstr(total, sense, limit)
    if program.warm_start:
        model.setAttr("Start", variables, program.warm_start)
    return variables
