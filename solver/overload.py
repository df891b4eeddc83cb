"""The plan for a load that no plan can keep within the caps."""

from collections.abc import Callable
from dataclasses import replace

from flowshift.solver.bounds import possible_shapes
from flowshift.solver.budget import Budget, Deadline
from flowshift.solver.greedy import repair_any
from flowshift.solver.layout import Layout
from flowshift.solver.problem import TOLERANCE, Cause, Instance, Solution, Status

# How finely the caps are raised: in cores, or as a share of a raise of more than one core.
PRECISION = 0.01


def solve_overload(instance: Instance, budget: Budget) -> Solution:
    """Uses every core that it can, and raises the caps as little as the greedy search allows.

    Priority comes first: the cap on the load that may not be offloaded rises only if that load
    alone does not fit. Then both other caps rise together, which minimises the worst excess.
    """
    deadline = Deadline(budget)
    kept_only = replace(instance, loads=instance.kept_loads, r_max=(0.0,) * instance.shards)

    def raise_priority_cap(by: float) -> Instance:
        cap = instance.cap_kept + by
        return replace(kept_only, cap_working=cap, cap_offloading=0, cap_priority=cap)

    priority, priority_layout = _least_raise(raise_priority_cap, deadline)

    def raise_caps(by: float) -> Instance:
        return replace(
            instance,
            cap_working=max(instance.cap_working + by, priority.cap_kept),
            cap_offloading=instance.cap_offloading + by,
            cap_priority=priority.cap_kept,
        )

    raised, layout = _least_raise(raise_caps, deadline, priority_layout)
    cause = Cause.OVERSIZED_SHARD if instance.oversized_shards() else Cause.TOO_FEW_CORES
    return layout.solution(raised, Status.OVERLOADED, deadline.elapsed(), cause)


def _least_raise(
    raised: Callable[[float], Instance], deadline: Deadline, last_resort: Layout | None = None
) -> tuple[Instance, Layout]:
    """From the raise that the volume demands, takes doubling steps until a layout fits. Then
    bisects."""
    base = raised(0).clipped()
    cap = max(base.cap_working, base.cap_offloading)
    low = high = max(sum(base.loads) / base.cores - cap, 0)
    step = PRECISION
    while not (layout := _on_all_cores(raised(high), deadline)):
        if last_resort and high > sum(raised(high).loads):
            return raised(high), last_resort
        low, high, step = high, high + step, 2 * step
    while high - low > PRECISION * max(high, 1) + TOLERANCE and not deadline.passed():
        middle = (low + high) / 2
        if tighter := _on_all_cores(raised(middle), deadline):
            high, layout = middle, tighter
        else:
            low = middle
    return raised(high), layout


def _on_all_cores(instance: Instance, deadline: Deadline) -> Layout | None:
    # Clipping keeps one oversized shard from raising the cap of every other core to its size.
    instance = instance.clipped()
    offloaders = instance.shards // instance.min_fan_in if any(instance.r_max) else 0
    cores = min(instance.cores, instance.shards + offloaders)
    shapes = [
        shape
        for shape in possible_shapes(instance)
        if shape.cores == cores and shape.offloading <= offloaders
    ]
    return repair_any(instance, shapes, deadline) if shapes else None
