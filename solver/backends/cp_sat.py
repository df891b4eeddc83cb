"""OR-Tools' CP-SAT, through the linear solver's interface, which loads far faster than its own."""

import math

import ortools.linear_solver.linear_solver_pb2 as mp  # type: ignore[import-untyped]
from ortools.linear_solver.python import model_builder_helper

from flowshift.solver.budget import Budget, Deadline
from flowshift.solver.problem import Status
from flowshift.solver.program import Backend, Outcome, Program

STATUSES = {
    mp.MPSOLVER_OPTIMAL: Status.OPTIMAL,
    mp.MPSOLVER_FEASIBLE: Status.FEASIBLE,
    mp.MPSOLVER_INFEASIBLE: Status.INFEASIBLE,
    mp.MPSOLVER_NOT_SOLVED: Status.UNKNOWN,
    mp.MPSOLVER_UNKNOWN_STATUS: Status.UNKNOWN,
}

PARAMETERS = {
    "num_workers": 1,
    # Ctrl-C belongs to the program that calls the solver.
    "catch_sigint_signal": "false",
    # The programs are integral already, and their coefficients must not be rounded.
    "mip_presolve_level": 0,
    "mip_max_bound": 1e12,
    "linearization_level": 2,
}


class CpSatBackend(Backend):
    def minimise(self, program: Program, budget: Budget) -> Outcome:
        deadline = Deadline(budget)
        request = mp.MPModelRequest(solver_type=mp.MPModelRequest.SAT_INTEGER_PROGRAMMING)
        _translate(program, request.model)
        limits = {
            "max_time_in_seconds": deadline.remaining().seconds,
            "max_deterministic_time": budget.work,
        }
        finite = {name: limit for name, limit in limits.items() if math.isfinite(limit)}
        request.solver_specific_parameters = " ".join(
            f"{name}:{value}" for name, value in (PARAMETERS | finite).items()
        )

        # Unlike pywraplp's SolveWithProto this releases the GIL, which the guard depends on.
        helper = model_builder_helper.ModelSolverHelper("sat")
        answer = helper.solve_serialized_request(request.SerializeToString())
        response = mp.MPSolutionResponse.FromString(answer)
        if response.status not in STATUSES:
            name = mp.MPSolverResponseStatus.Name(response.status)
            raise RuntimeError(f"OR-Tools answered {name}: {response.status_str}")
        return Outcome(STATUSES[response.status], [round(x) for x in response.variable_value])


def _translate(program: Program, model: mp.MPModelProto) -> None:
    for variable, bound in enumerate(program.bounds):
        cost = program.objective.get(variable, 0)
        model.variable.add(
            lower_bound=0, upper_bound=bound, is_integer=True, objective_coefficient=cost
        )
    for terms, lower, upper in program.rows:
        model.constraint.add(
            var_index=list(terms),
            coefficient=list(terms.values()),
            lower_bound=lower,
            upper_bound=upper,
        )
    if program.warm_start:
        model.solution_hint.var_index.extend(range(len(program.warm_start)))
        model.solution_hint.var_value.extend(program.warm_start)
