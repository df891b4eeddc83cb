"""Between the worker's terms (cores, thresholds, whole flows) and the solver's (roles, ratios)."""

import numpy as np

from flowshift import solver
from flowshift.controller.policies.base import SLICES, PolicySettings
from flowshift.controller.policies.caps import Caps
from flowshift.controller.policies.demand import Demand
from flowshift.controller.policies.placement import Placement

# The solver takes load to be fluid. A slice heavier than this share of a working core's cap is a
# *lump*, too coarse to round a ratio to, and the solver is not offered it.
LUMP = 0.08


class Translation:
    """Builds one solver instance, and reads its solutions back."""

    def __init__(
        self, current: Placement, demand: Demand, caps: Caps, settings: PolicySettings
    ) -> None:
        self._current = current
        self._cores = settings.cores
        self._curves = demand.offloaded
        #: The highest threshold that each item may be given.
        self._limits = np.full(len(demand.loads), SLICES)
        loads = demand.loads.copy()
        for shard in {flow.shard for flow in demand.flows}:
            self._limits[shard], loads[shard] = self._around_lumps(shard, loads[shard], caps)

        items = np.arange(len(loads))
        self._sheddable = self._curves[items, self._limits]
        shed = self._curves[items, np.minimum(current.thresholds, self._limits)]
        divisors = np.where(loads > 0, loads, 1)
        self.instance = solver.Instance(
            cores=settings.cores,
            loads=tuple(loads.tolist()),
            r_max=tuple(np.minimum(self._sheddable / divisors, 1).tolist()),
            cap_working=caps.working,
            cap_offloading=caps.offloading,
            min_fan_in=settings.min_fan_in,
            # An offloaded packet pays for a ring hop, and its lookup stays with the owner.
            prefer_workers=True,
            previous=self._previous(tuple((shed / divisors).tolist())),
        )

    def placement(self, solution: solver.Solution, solved: solver.Instance) -> Placement | None:
        """`solved` is this translation's instance, as it is or clipped."""
        plan, current = solution.plan, self._current
        if plan is None:
            return None
        workers, offloaders = self._physical_cores(solution)
        links = {
            workers[worker]: offloaders[offloader]
            for worker, offloader in enumerate(plan.worker_to_offloader)
            if offloader is not None
        }
        thresholds = tuple(
            self._threshold(item, ratio / solved.r_max[item]) if ratio > 0 else 0
            for item, ratio in enumerate(plan.ratios)
        )
        owners = tuple(workers[worker] for worker in plan.shard_to_worker)
        return Placement(current.shards, owners, thresholds, links)

    def _around_lumps(self, shard: int, load: float, caps: Caps) -> tuple[int, float]:
        """The highest threshold for a shard with heavy flows, and the load to tell the solver."""
        curve, lump = self._curves[shard], LUMP * caps.working
        lumps = np.flatnonzero(np.diff(curve) > lump)
        if not lumps.size:
            return SLICES, load
        if load - curve[lumps[0]] <= caps.working:
            return int(lumps[0]), load
        # What is left does not fit a core, so find the best cut, past lumps if need be.
        excess = np.maximum(load - curve - caps.working, curve - caps.offloading)
        cut = int(excess.argmin())
        if excess[0] - excess[cut] < lump:
            return 0, load
        # Shedding part of a lump is impossible. Claiming the whole worker forces the full cut.
        return cut, max(load, caps.working + curve[cut])

    def _previous(self, ratios: tuple[float, ...]) -> solver.Plan:
        current = self._current
        workers = {core: index for index, core in enumerate(current.workers)}
        offloaders = {core: index for index, core in enumerate(current.offloaders)}
        return solver.Plan(
            len(workers),
            len(offloaders),
            tuple(workers[owner] for owner in current.owners),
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
        curve = self._curves[item, : self._limits[item] + 1]
        errors = np.abs(curve - share * self._sheddable[item])
        nearest, current = int(errors.argmin()), self._current.thresholds[item]
        if current < len(errors) and errors[current] <= errors[nearest] + 1e-9:
            return current
        return nearest
