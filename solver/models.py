"""The long and short models: a greedy repair, a lower bound, and a MILP for any gap between."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from flowshift.solver.bounds import Shape, fewest_moves, possible_shapes
from flowshift.solver.budget import Budget, Deadline
from flowshift.solver.formulation import Formulation
from flowshift.solver.greedy import repair_any
from flowshift.solver.layout import Layout
from flowshift.solver.problem import Instance, Solution, Status
from flowshift.solver.program import Backend, can_set_up


def solve_long(instance: Instance, backend: Backend, budget: Budget) -> Solution:
    """The fewest cores; among such plans, the fewest moves from the previous plan, if any."""
    deadline = Deadline(budget)
    return _solve(instance, possible_shapes(instance), backend, deadline)


def solve_short(instance: Instance, backend: Backend, budget: Budget) -> Solution:
    """The fewest moves, on the previous plan's working and offloading cores."""
    if instance.previous is None:
        raise ValueError("the short model needs a previous plan")
    deadline = Deadline(budget)
    shape = Shape(instance.previous.n_working, instance.previous.n_offloading)
    possible = shape.cores <= instance.cores and shape in possible_shapes(instance, shape.cores)
    return _solve(instance, [shape] if possible else [], backend, deadline)


def _solve(
    instance: Instance, shapes: Sequence[Shape], backend: Backend, deadline: Deadline
) -> Solution:
    status, layout = _search(instance, shapes, backend, deadline)
    if layout is None:
        return Solution(status, deadline.elapsed())
    solution = layout.solution(instance, status, 0)
    return replace(solution, seconds=deadline.elapsed())


def _search(
    instance: Instance, shapes: Sequence[Shape], backend: Backend, deadline: Deadline
) -> tuple[Status, Layout | None]:
    if not shapes:
        return Status.INFEASIBLE, None

    def cost(layout: Layout) -> tuple[tuple[int, int], int]:
        shape = Shape(len(layout.workers), len(layout.offloaders))
        return _price(instance, shape), layout.moves(instance.previous)

    start = _smallest_repair(instance, shapes, deadline)
    if start:
        price, moves = cost(start)
        shapes = [shape for shape in shapes if _price(instance, shape) <= price]
        if price == _price(instance, shapes[0]) and (
            moves == 0 or all(moves <= fewest_moves(instance, shape) for shape in shapes)
        ):
            return Status.OPTIMAL, start

    fallback = (Status.FEASIBLE if start else Status.UNKNOWN), start
    variables = instance.shards * max(shape.working for shape in shapes)
    if not can_set_up(variables, deadline.remaining()):
        return fallback

    formulation = Formulation(instance, shapes)
    if start:
        formulation.start_from(start)
    status, values = backend.minimise(formulation.program, deadline.remaining())
    if status not in (Status.OPTIMAL, Status.FEASIBLE):
        return fallback if start else (status, None)
    found = formulation.layout(values)
    return status, min(start, found, key=cost) if start else found


def _price(instance: Instance, shape: Shape) -> tuple[int, int]:
    """What counts before moves do: cores, then any offloaders to be avoided."""
    old = instance.previous.n_offloading if instance.previous else 0
    return shape.cores, max(shape.offloading - old, 0) if instance.prefer_workers else 0


def _smallest_repair(
    instance: Instance, shapes: Sequence[Shape], deadline: Deadline
) -> Layout | None:
    sizes = [list(group) for _, group in groupby(shapes, key=lambda shape: shape.cores)]
    index, stride = 0, 1
    while not (layout := repair_any(instance, sizes[index], deadline)) and index < len(sizes) - 1:
        # Even a repair that is out of time takes a pass over the shards, so try ever fewer sizes.
        index = min(index + stride, len(sizes) - 1)
        if deadline.passed():
            stride *= 2
    return layout
