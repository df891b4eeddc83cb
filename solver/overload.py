"""The plan for a load that no plan can keep within the caps."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from flowshift.solver.arrays import Floats
from flowshift.solver.bounds import possible_shapes
from flowshift.solver.budget import Budget, Deadline
from flowshift.solver.greedy import repair_any
from flowshift.solver.layout import Layout
from flowshift.solver.levelling import EVEN, Levelled, level, raised_caps
from flowshift.solver.problem import TOLERANCE, Instance, Solution, Status

# How finely the caps are raised: in cores, or as a share of a raise of more than one core.
PRECISION = 0.01
# The share of the time that goes to searching. Levelling comes after, and cannot be cut short.
SEARCH_SHARE = 0.4


def solve_overload(instance: Instance, budget: Budget) -> Solution:
    """Uses every core that it can, and spreads the excess over them evenly.

    Priority comes first: the cap on the load that may not be offloaded rises only if that load
    alone does not fit. Then both other caps rise together, which minimises the worst excess.
    With `prefer_workers`, it adds offloaders only if that clearly relieves the hottest cores.
    """
    deadline = Deadline(replace(budget, seconds=SEARCH_SHARE * budget.seconds))
    kept_only = replace(instance, loads=instance.kept_loads, r_max=(0.0,) * instance.shards)

    def raise_priority_cap(by: float) -> Instance:
        cap = instance.cap_kept + by
        return replace(kept_only, cap_working=cap, cap_offloading=0, cap_priority=cap)

    priority, priority_layout = _least_raise(raise_priority_cap, 0, deadline)

    def raise_caps(by: float) -> Instance:
        working, offloading = raised_caps(instance, np.array(by))
        return replace(
            instance,
            cap_working=max(float(working), priority.cap_kept),
            cap_offloading=float(offloading),
            cap_priority=priority.cap_kept,
        )

    def spread(offloaders: int) -> Levelled:
        _, layout = _least_raise(raise_caps, offloaders, deadline, priority_layout)
        # A cap that was raised just far enough leaves no room to swap anything.
        slack = EVEN if priority.cap_kept > instance.cap_kept else 0
        return level(instance, layout, priority.cap_kept * (1 + slack))

    most = instance.shards // instance.min_fan_in if any(instance.r_max) else 0
    old = instance.previous.n_offloading if instance.previous else 0
    wanted = min(old, most) if instance.prefer_workers else most
    best = spread(wanted)
    if wanted < most and _pressures(instance, best)[0] > 1 + EVEN:
        other = spread(most)
        change = _pressures(instance, other) - _pressures(instance, best)
        clear = change[np.abs(change) > EVEN]
        if clear.size and clear[0] < 0:
            best = other
    solution = best.layout.solution(instance, Status.OVERLOADED, 0, best.caps)
    return replace(solution, seconds=deadline.elapsed())


def _pressures(instance: Instance, plan: Levelled) -> Floats:
    """Each core's load over a cap that no plan could keep all cores below, hottest first."""
    mean, caps = (
        sum(instance.loads) / instance.cores,
        (instance.cap_working, instance.cap_offloading),
    )
    by = mean - (min(caps) if mean >= max(1, *caps) else max(caps))
    working, offloading = raised_caps(instance, np.array(max(by, 0)))
    idle = np.zeros(instance.cores - plan.layout.cores)
    shares = (
        plan.worker_loads / working,
        plan.offloader_loads / np.maximum(offloading, TOLERANCE),
        idle,
    )
    return np.sort(np.concatenate(shares))[::-1]


def _least_raise(
    raised: Callable[[float], Instance],
    offloaders: int,
    deadline: Deadline,
    last_resort: Layout | None = None,
) -> tuple[Instance, Layout]:
    """From the raise that the volume demands, takes doubling steps until a layout fits. Then
    bisects."""
    base = raised(0).clipped()
    mean = sum(base.loads) / base.cores
    cap = max(base.cap_working, base.cap_offloading if offloaders else 0)
    low = high = max(mean - cap, 0)
    step = PRECISION * max(high, 1)
    while not (layout := _on_all_cores(raised(high), offloaders, deadline)):
        if last_resort and high > sum(raised(high).loads):
            return raised(high), last_resort
        low, high, step = high, high + step, 2 * step
    while high - low > PRECISION * max(high, 1) + TOLERANCE and not deadline.passed():
        middle = (low + high) / 2
        if tighter := _on_all_cores(raised(middle), offloaders, deadline):
            high, layout = middle, tighter
        else:
            low = middle
    return raised(high), layout


def _on_all_cores(instance: Instance, offloaders: int, deadline: Deadline) -> Layout | None:
    # Clipping keeps one oversized shard from raising the cap of every other core to its size.
    instance = (instance if offloaders else replace(instance, cap_offloading=0)).clipped()
    cores = min(instance.cores, instance.shards + offloaders)
    shapes = [s for s in possible_shapes(instance, cores) if s.offloading <= offloaders]
    return repair_any(instance, shapes, deadline) if shapes else None
