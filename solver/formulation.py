"""The MILP behind both models: fewest cores, then fewest moves, over a range of shapes."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise

from flowshift.solver.bounds import Shape
from flowshift.solver.layout import Layout
from flowshift.solver.problem import Instance
from flowshift.solver.program import Program, Terms

# The program counts in millionths of a core. Loads round up and caps down, so its plans fit.
UNITS_PER_CORE = 1_000_000


class Formulation:
    """Ratios drop out: a worker's load above its cap flows over its link, if it has one."""

    def __init__(self, instance: Instance, shapes: Sequence[Shape]) -> None:
        self._instance = instance
        self._loads = [_load_units(load) for load in instance.loads]
        self._cap_working = _cap_units(instance.cap_working)
        self._cap_offloading = _cap_units(instance.cap_offloading)
        previous = instance.previous
        self._old = Shape(previous.n_working, previous.n_offloading) if previous else Shape(0, 0)
        workers = max(self._old.working, *(shape.working for shape in shapes))
        offloaders = max(self._old.offloading, *(shape.offloading for shape in shapes))

        self.program = program = Program()
        self._working = program.add_variables(workers)
        self._offloading = program.add_variables(offloaders)
        # Each of these is indexed by worker first, then by shard or offloader.
        self._owns = [program.add_variables(instance.shards) for _ in range(workers)]
        self._linked = [program.add_variables(offloaders) for _ in range(workers)]
        self._shed = [
            program.add_variables(offloaders, self._cap_offloading) for _ in range(workers)
        ]
        self._constrain_shape(shapes)
        self._constrain_workers()
        self._constrain_offloaders()
        self._set_objective(shapes)

    def start_from(self, layout: Layout) -> None:
        values = [0] * len(self.program.bounds)
        excess = [-self._cap_working] * len(self._working)
        for shard, worker in enumerate(layout.owners):
            values[self._working[worker]] = values[self._owns[worker][shard]] = 1
            excess[worker] += self._loads[shard]
        for worker, offloader in layout.links.items():
            values[self._offloading[offloader]] = values[self._linked[worker][offloader]] = 1
            values[self._shed[worker][offloader]] = max(excess[worker], 0)
        self.program.warm_start = values

    def layout(self, values: Sequence[int]) -> Layout:
        owners = tuple(
            next(worker for worker, owns in enumerate(self._owns) if values[owns[shard]])
            for shard in range(self._instance.shards)
        )
        links = {
            worker: offloader
            for worker, linked in enumerate(self._linked)
            for offloader, link in enumerate(linked)
            if values[link]
        }
        return Layout(owners, links)

    def _constrain_shape(self, shapes: Sequence[Shape]) -> None:
        require = self.program.require
        for cores, counts in (
            (self._working, [shape.working for shape in shapes]),
            (self._offloading, [shape.offloading for shape in shapes]),
            ([*self._working, *self._offloading], [shape.cores for shape in shapes]),
        ):
            require(_sum(cores), lower=min(counts), upper=max(counts))
        # New cores are interchangeable, so take them in order.
        for new in self._working[self._old.working :], self._offloading[self._old.offloading :]:
            for first, second in pairwise(new):
                require({first: 1, second: -1}, lower=0)

    def _constrain_workers(self) -> None:
        require = self.program.require
        kept = [_load_units(load) for load in self._instance.kept_loads]
        cap_kept = _cap_units(self._instance.cap_kept)
        for candidates in zip(*self._owns, strict=True):
            require(_sum(candidates), lower=1, upper=1)
        for working, owns, linked, shed in zip(
            self._working, self._owns, self._linked, self._shed, strict=True
        ):
            require(_sum(owns) | {working: -1}, lower=0)
            require(_sum(owns) | {working: -len(owns)}, upper=0)
            require(_sum(linked) | {working: -1}, upper=0)
            require(dict(zip(owns, kept, strict=True)) | {working: -cap_kept}, upper=0)
            load = dict(zip(owns, self._loads, strict=True))
            require(load | _sum(shed, -1) | {working: -self._cap_working}, upper=0)

    def _constrain_offloaders(self) -> None:
        require, cap = self.program.require, self._cap_offloading
        for offloader, offloading in enumerate(self._offloading):
            links = [linked[offloader] for linked in self._linked]
            flows = [shed[offloader] for shed in self._shed]
            require(_sum(links) | {offloading: -self._instance.min_fan_in}, lower=0)
            require(_sum(flows) | {offloading: -cap}, upper=0)
            for link, flow in zip(links, flows, strict=True):
                require({link: 1, offloading: -1}, upper=0)
                require({flow: 1, link: -cap}, upper=0)

    def _set_objective(self, shapes: Sequence[Shape]) -> None:
        objective, previous = self.program.objective, self._instance.previous
        # Each aim outweighs all that follow it: cores, new offloaders, moves.
        weight = self._instance.shards + len(self._working) + 1
        if self._instance.prefer_workers:
            objective |= _sum(self._offloading[self._old.offloading :], weight)
            weight *= len(self._offloading) + 1
        if len({shape.cores for shape in shapes}) > 1:
            for core in (*self._working, *self._offloading):
                objective[core] = objective.get(core, 0) + weight
        if previous is None:
            return
        # Every shard has one owner, so rewarding those that stay counts those that move.
        for shard, worker in enumerate(previous.shard_to_worker):
            objective[self._owns[worker][shard]] = -1
        old_links = set(enumerate(previous.worker_to_offloader))
        for worker, linked in enumerate(self._linked):
            for offloader, link in enumerate(linked):
                if (worker, offloader) not in old_links:
                    objective[link] = 1


def _sum(variables: Iterable[int], coefficient: int = 1) -> Terms:
    return dict.fromkeys(variables, coefficient)


def _load_units(load: float) -> int:
    return math.ceil(round(load * UNITS_PER_CORE, 4))


def _cap_units(cap: float) -> int:
    return math.floor(round(cap * UNITS_PER_CORE, 4))
