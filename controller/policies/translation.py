"""Between the worker's terms (cores, thresholds, whole flows) and the solver's (roles, ratios)."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from flowshift import solver
from flowshift.controller.policies.base import MAX_PINS_PER_SHARD, SLICES, PolicySettings
from flowshift.controller.policies.caps import Caps
from flowshift.controller.policies.demand import Demand, Flow
from flowshift.controller.policies.placement import Placement

# The solver treats load as divisible. A flow above this share of a core's cap is a *large flow*,
# too coarse to round a ratio to. It becomes an item of its own, and is pinned where that goes.
LARGE_FLOW = 0.04


def large_flows_in(demand: Demand, current: Placement, cap: float) -> list[Flow]:
    """A pinned flow stays large down to half the threshold, so that noise does not move it."""
    large, per_shard = [], Counter[int]()
    for flow in sorted(demand.flows, key=demand.movable, reverse=True):
        least = LARGE_FLOW * cap / (1 if current.pin_of(flow) is None else 2)
        if demand.movable(flow) > least and per_shard[flow.shard] < MAX_PINS_PER_SHARD:
            per_shard[flow.shard] += 1
            large.append(flow)
    return large


class Items:
    """What the solver places: the shards, the receive queues, and then the large flows."""

    def __init__(self, current: Placement, demand: Demand, large: Sequence[Flow]) -> None:
        self._shards = current.shards
        self._large = large
        self.loads = np.append(demand.loads, [demand.movable(flow) for flow in large])
        self.owners = list(current.owners)
        for flow in large:
            self.loads[flow.shard] = max(self.loads[flow.shard] - demand.movable(flow), 0)
            pin = current.pin_of(flow)
            self.owners.append(current.owners[flow.shard] if pin is None else pin)

    def placement(
        self, cores: Sequence[int], thresholds: Sequence[int], links: dict[int, int]
    ) -> Placement:
        """From each item's core. A large flow is pinned only if it would not run there anyway."""
        count = len(cores) - len(self._large)
        pins = {
            (flow.shard, flow.id): core
            for flow, core in zip(self._large, cores[count:], strict=True)
            if core != cores[flow.shard] or flow.slice < thresholds[flow.shard]
        }
        return Placement(self._shards, tuple(cores[:count]), tuple(thresholds[:count]), links, pins)


class Translation:
    """Builds one instance of the long or short model, and reads its solutions back."""

    def __init__(
        self,
        current: Placement,
        demand: Demand,
        caps: Caps,
        settings: PolicySettings,
        *,
        as_published: bool = False,
    ) -> None:
        """`as_published`: no flow is pinned, and an offloader is as good as a working core."""
        self._current = current
        self._cores = settings.cores
        large = [] if as_published else large_flows_in(demand, current, caps.working)
        self._items = Items(current, demand, large)
        self._curves = demand.offloaded(large)

        loads, none = self._items.loads, np.zeros(len(large))
        shed = self._curves[np.arange(len(self._curves)), current.thresholds]
        divisors = np.where(loads > 0, loads, 1)
        r_max = np.minimum(np.append(self._curves[:, -1], none) / divisors, 1)
        self.instance = solver.Instance(
            cores=settings.cores,
            loads=tuple(loads.tolist()),
            r_max=tuple(r_max.tolist()),
            cap_working=caps.working,
            cap_offloading=caps.offloading,
            cap_priority=caps.priority,
            min_fan_in=settings.min_fan_in,
            # An offloaded packet pays for a ring hop.
            prefer_workers=not as_published,
            previous=self._previous(tuple((np.append(shed, none) / divisors).tolist())),
        )

    def placement(self, solution: solver.Solution, solved: solver.Instance) -> Placement | None:
        """`solved` is this translation's instance, as it is or clipped."""
        plan = solution.plan
        if plan is None:
            return None
        workers, offloaders = self._physical_cores(solution)
        links = {
            workers[worker]: offloaders[offloader]
            for worker, offloader in enumerate(plan.worker_to_offloader)
            if offloader is not None
        }
        thresholds = [
            self._threshold(item, ratio / solved.r_max[item]) if ratio > 0 else 0
            for item, ratio in enumerate(plan.ratios[: len(self._curves)])
        ]
        return self._items.placement([workers[w] for w in plan.shard_to_worker], thresholds, links)

    def _previous(self, ratios: tuple[float, ...]) -> solver.Plan:
        current = self._current
        workers = {core: index for index, core in enumerate(current.workers)}
        offloaders = {core: index for index, core in enumerate(current.offloaders)}
        return solver.Plan(
            len(workers),
            len(offloaders),
            tuple(workers[owner] for owner in self._items.owners),
            tuple(offloaders[current.links[w]] if w in current.links else None for w in workers),
            ratios,
        )

    def _physical_cores(self, solution: solver.Solution) -> tuple[list[int], list[int]]:
        """Each role that survives keeps its core; new roles take the lowest free ones."""
        old_workers, old_offloaders = self._current.workers, self._current.offloaders
        workers = [None if i is None else old_workers[i] for i in solution.worker_origins]
        offloaders = [None if i is None else old_offloaders[i] for i in solution.offloader_origins]
        free = iter(sorted(set(range(self._cores)).difference(workers, offloaders)))
        return (
            [next(free) if core is None else core for core in workers],
            [next(free) if core is None else core for core in offloaders],
        )

    def _threshold(self, item: int, share: float) -> int:
        """The threshold nearest to offloading this share of what the item may shed."""
        curve = self._curves[item]
        errors = np.abs(curve - share * curve[SLICES])
        nearest, current = int(errors.argmin()), self._current.thresholds[item]
        return current if errors[current] <= errors[nearest] + 1e-9 else nearest
