"""Lower bounds. A plan that meets them is optimal without a MILP."""

from typing import NamedTuple

from flowshift.solver.problem import TOLERANCE, Instance


class Shape(NamedTuple):
    """How many cores work and how many offload."""

    working: int
    offloading: int

    @property
    def cores(self) -> int:
        return self.working + self.offloading


def possible_shapes(instance: Instance, cores: int | None = None) -> list[Shape]:
    """The shapes that counting cannot rule out: fewest cores first, then fewest offloaders.

    With `cores`, only the shapes of exactly that size.
    """
    if instance.oversized_shards():
        return []
    cap_working, cap_offloading = instance.cap_working, instance.cap_offloading
    slack = TOLERANCE * instance.cores
    total, kept = sum(instance.loads) - slack, sum(instance.kept_loads) - slack
    # No two shards that each fill more than half of a worker can share one.
    large = sum(load > instance.cap_kept / 2 + TOLERANCE for load in instance.kept_loads)
    large_unaided = sum(load > cap_working / 2 + TOLERANCE for load in instance.loads)
    needs_offloader = max(instance.loads) > cap_working + TOLERANCE

    return [
        Shape(working, size - working)
        for size in (range(1, instance.cores + 1) if cores is None else [cores])
        if total <= size * max(cap_working, cap_offloading)
        for working in range(min(size, instance.shards), max(large, 1) - 1, -1)
        if size - working <= working // instance.min_fan_in
        and kept <= working * instance.cap_kept
        and total <= working * cap_working + (size - working) * cap_offloading
        and (working < size or (working >= large_unaided and not needs_offloader))
    ]


def fewest_moves(instance: Instance, shape: Shape) -> int:
    """No plan of this shape is fewer moves away from the previous plan."""
    previous = instance.previous
    if previous is None:
        return 0
    owned: list[list[int]] = [[] for _ in range(previous.n_working)]
    for shard, worker in enumerate(previous.shard_to_worker):
        owned[worker].append(shard)

    cap = instance.cap_working + (instance.cap_offloading if shape.offloading else 0)
    staying = [
        min(
            _most_that_fit([instance.loads[shard] for shard in shards], cap),
            _most_that_fit([instance.kept_loads[shard] for shard in shards], instance.cap_kept),
        )
        for shards in owned
    ]
    evicted = instance.shards - sum(sorted(staying, reverse=True)[: shape.working])
    new_workers = shape.working - previous.n_working
    new_offloaders = max(shape.offloading - previous.n_offloading, 0)
    return max(evicted, new_workers) + new_offloaders * instance.min_fan_in


def _most_that_fit(loads: list[float], cap: float) -> int:
    for count, load in enumerate(sorted(loads)):
        cap -= load
        if cap < -TOLERANCE:
            return count
    return len(loads)
