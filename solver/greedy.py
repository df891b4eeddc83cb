"""Repairs the previous plan by local search: the answer when it meets the bounds, else a start."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flowshift.solver.arrays import Floats, Indices, largest, thinned
from flowshift.solver.bounds import Shape
from flowshift.solver.budget import Deadline
from flowshift.solver.layout import Layout
from flowshift.solver.problem import TOLERANCE, Instance

# Among equally good steps, prefer the one whose target ends up with the least load.
TIE_BREAK = 1e-10
# Between the extremes, one shape in this many is tried.
SHAPE_STRIDE = 4


def repair(instance: Instance, shape: Shape, deadline: Deadline) -> Layout | None:
    """A feasible layout of this shape, near the previous plan; None if the search finds none."""
    search = _Search(instance, shape)
    return search.layout() if search.run(deadline) else None


def repair_any(instance: Instance, shapes: Sequence[Shape], deadline: Deadline) -> Layout | None:
    """Of equally large shapes, tries the previous plan's nearest, the extremes, then others."""
    offloading = instance.previous.n_offloading if instance.previous else 0
    nearest = min(shapes, key=lambda shape: abs(shape.offloading - offloading))
    for shape in dict.fromkeys([nearest, shapes[0], shapes[-1]]):
        if layout := repair(instance, shape, deadline):
            return layout
    # With few shards to a core, only some mixes of the two roles pack well.
    for shape in shapes[SHAPE_STRIDE:-1:SHAPE_STRIDE] if len(shapes) > 2 * SHAPE_STRIDE else ():
        if not deadline.passed() and (layout := repair(instance, shape, deadline)):
            return layout
    return None


class _Step(NamedTuple):
    gain: float
    take: Callable[[], None]


class _Search:
    """Drives the *overflow*, the load above all caps, to zero.

    A worker's *excess* is its load above the working cap, and falls on its offloader. Workers with
    no link share one more, imaginary offloader whose cap is zero, so they are no special case.
    """

    def __init__(self, instance: Instance, shape: Shape) -> None:
        self._instance = instance
        self._shape = shape
        self._loads = np.array(instance.loads, dtype=np.float64)
        self._kept = np.array(instance.kept_loads, dtype=np.float64)
        self._heaviest_first: list[int] = np.argsort(-self._loads, kind="stable").tolist()
        self._unlinked = shape.offloading
        self._caps = np.append(np.full(shape.offloading, instance.cap_offloading), 0.0)
        self._inherit()
        self._meet_fan_in()
        self._place_orphans()
        self._fill_empty_workers()

    def run(self, deadline: Deadline) -> bool:
        """Whether the overflow is gone. Only single passes run past the deadline."""
        while self._strained().any() and self._take_best(self._relink()):
            pass
        self._spill(overshoot=False)
        swaps_left = 2 * self._shape.cores
        for _ in range(self._instance.shards + 4 * self._shape.cores):
            shards = np.flatnonzero(self._strained()[self._owners])
            if not shards.size or deadline.passed():
                break
            if self._take_best(self._relink(), self._move(shards)):
                continue
            if not swaps_left or deadline.passed():
                break
            if not self._take_best(self._swap_links(), self._swap(shards)):
                break
            swaps_left -= 1
        self._spill(overshoot=True)
        return not self._strained().any()

    def layout(self) -> Layout:
        return Layout(
            tuple(self._worker_names[owner] for owner in self._owners.tolist()),
            {
                name: self._offloader_names[link]
                for name, link in zip(self._worker_names, self._links.tolist(), strict=True)
                if link != self._unlinked
            },
        )

    # The starting point: the previous plan, forced into the shape.

    def _inherit(self) -> None:
        """Keeps the cores that have most to lose. A retired worker's shards get owner -1."""
        shape, previous = self._shape, self._instance.previous
        if previous is None:
            self._worker_names = list(range(shape.working))
            self._offloader_names = list(range(shape.offloading))
            self._owners = np.full(self._instance.shards, -1, dtype=np.intp)
            self._links = np.arange(shape.working, dtype=np.intp) % max(shape.offloading, 1)
            return
        self._worker_names = _survivors(previous.shard_to_worker, previous.n_working, shape.working)
        old_links = dict(enumerate(previous.worker_to_offloader))
        links = [old_links.get(name) for name in self._worker_names]
        self._offloader_names = _survivors(links, previous.n_offloading, shape.offloading)
        self._owners = _renumber(previous.shard_to_worker, self._worker_names, -1)
        self._links = _renumber(links, self._offloader_names, self._unlinked)

    def _meet_fan_in(self) -> None:
        loads = self._per_worker(self._loads)
        for offloader in range(self._shape.offloading):
            while np.count_nonzero(self._links == offloader) < self._instance.min_fan_in:
                unlinked = self._links == self._unlinked
                free = np.flatnonzero(unlinked if unlinked.any() else self._free_to_relink())
                self._links[free[loads[free].argmax()]] = offloader

    def _place_orphans(self) -> None:
        """Heaviest first, each to the worker with most room, counting its share of an offloader."""
        shares = self._caps / np.maximum(self._fan_in(), 1)
        room = shares[self._links] - self._per_worker(self._loads)
        kept_room = self._instance.cap_kept + TOLERANCE - self._per_worker(self._kept)
        for shard in self._heaviest_first:
            if self._owners[shard] < 0:
                worker = room.argmax()
                if kept_room[worker] < self._kept[shard]:
                    worker = kept_room.argmax()
                self._owners[shard] = worker
                room[worker] -= self._loads[shard]
                kept_room[worker] -= self._kept[shard]

    def _fill_empty_workers(self) -> None:
        for worker in np.flatnonzero(self._shard_counts() == 0):
            donor = np.where(self._shard_counts() > 1, self._per_worker(self._loads), -1).argmax()
            self._owners[np.where(self._owners == donor, self._loads, -1).argmax()] = worker

    # The state, as the steps see it.

    def _per_worker(self, loads: Floats) -> Floats:
        sums = np.bincount(self._owners + 1, loads, self._shape.working + 1)
        return sums[1:].astype(np.float64)

    def _shard_counts(self) -> Indices:
        return np.bincount(self._owners, minlength=self._shape.working)

    def _fan_in(self) -> Indices:
        return np.bincount(self._links, minlength=self._unlinked + 1)

    def _free_to_relink(self) -> NDArray[np.bool_]:
        spare = self._fan_in() > self._instance.min_fan_in
        spare[self._unlinked] = True
        return spare[self._links]

    def _strained(self) -> NDArray[np.bool_]:
        """Measures every core against its cap, and marks the workers that cause overflow."""
        self._over_cap = self._per_worker(self._loads) - self._instance.cap_working
        self._over_kept = self._per_worker(self._kept) - self._instance.cap_kept
        self._excess = np.maximum(self._over_cap, 0)
        self._over_offloader = np.bincount(self._links, self._excess, len(self._caps)) - self._caps
        strained = self._over_kept > TOLERANCE
        strained |= (self._excess > 0) & (self._over_offloader[self._links] > TOLERANCE)
        return strained

    def _offloader_gain(self, a: Indices, b: Indices, to_a: Floats, to_b: Floats) -> Floats:
        """The overflow removed when the excess of workers `a` and `b` grows by these amounts."""
        link_a, link_b = self._links[a], self._links[b]
        over_a, over_b = self._over_offloader[link_a], self._over_offloader[link_b]
        apart = _growth(over_a, to_a) + _growth(over_b, to_b)
        return -np.where(link_a == link_b, _growth(over_a, to_a + to_b), apart)

    def _transfer_gain(
        self, source: Indices, target: Indices, load: Floats, kept: Floats
    ) -> Floats:
        over_cap, over_kept = self._over_cap, self._over_kept
        gain = self._offloader_gain(
            source, target, _growth(over_cap[source], -load), _growth(over_cap[target], load)
        )
        gain -= _growth(over_kept[source], -kept) + _growth(over_kept[target], kept)
        gain -= TIE_BREAK * (over_cap[target] + load + self._instance.cap_working)
        return np.where(source == target, 0, gain)

    # The steps.

    def _spill(self, *, overshoot: bool) -> None:
        """One pass that moves shards off strained workers, each to where there is most room.

        Without `overshoot` it moves only shards that are overflow in full: those need no weighing.
        """
        strained = self._strained()
        if not strained.any():
            return
        # Plain lists and floats, because NumPy is slow at one number at a time.
        counts, links = self._shard_counts().tolist(), self._links.tolist()
        owners = self._owners.tolist()
        over_cap, over_kept, over_offloader = self._over_cap, self._over_kept, self._over_offloader
        loads, kept_loads = self._instance.loads, self._instance.kept_loads
        room = None
        for shard in self._heaviest_first:
            source, load, kept = owners[shard], loads[shard], kept_loads[shard]
            if not strained[source]:
                continue
            overflow = min(over_cap.item(source), over_offloader.item(links[source]))
            relief = max(min(overflow, load), min(over_kept.item(source), kept))
            if counts[source] == 1 or relief <= TOLERANCE or (relief < load and not overshoot):
                continue
            if room is None:
                room = -np.minimum(over_cap, 0) - np.minimum(over_offloader, 0)[self._links]
            usable = room * (over_kept <= -kept)
            usable[source] = 0
            target = int(usable.argmax())
            if usable[target] < load:
                continue
            self._owners[shard], room = target, None
            for worker, sign in (source, -1), (target, 1):
                old_excess = max(over_cap.item(worker), 0)
                counts[worker] += sign
                over_cap[worker] += sign * load
                over_kept[worker] += sign * kept
                over_offloader[links[worker]] += max(over_cap.item(worker), 0) - old_excess

    def _move(self, shards: Indices) -> _Step:
        column = shards[:, None]
        sources, targets = self._owners[column], np.arange(self._shape.working)
        gains = self._transfer_gain(sources, targets, self._loads[column], self._kept[column])
        gain, row, target = largest(gains * (self._shard_counts()[sources] > 1))
        return _Step(gain, partial(self._owners.put, shards[row], target))

    def _swap(self, shards: Indices) -> _Step:
        ours, theirs = thinned(shards)[:, None], thinned(np.arange(self._instance.shards))
        gain, row, column = largest(
            self._transfer_gain(
                self._owners[ours],
                self._owners[theirs],
                self._loads[ours] - self._loads[theirs],
                self._kept[ours] - self._kept[theirs],
            )
        )
        pair = [ours[row, 0], theirs[column]]
        return _Step(gain, partial(self._owners.put, pair, self._owners[pair[::-1]]))

    def _relink(self) -> _Step:
        links, excess, over = self._links[:, None], self._excess[:, None], self._over_offloader
        gains = -_growth(over[links], -excess) - _growth(over, excess)
        allowed = self._free_to_relink()[:, None] & (links != np.arange(len(over)))
        gain, worker, offloader = largest(gains * allowed)
        return _Step(gain, partial(self._links.put, worker, offloader))

    def _swap_links(self) -> _Step:
        workers = np.arange(self._shape.working)
        change = self._excess - self._excess[:, None]
        gain, a, b = largest(self._offloader_gain(workers[:, None], workers, change, -change))
        return _Step(gain, partial(self._links.put, [a, b], self._links[[b, a]]))

    @staticmethod
    def _take_best(*steps: _Step) -> bool:
        best = max(steps, key=lambda step: step.gain)
        if best.gain > TOLERANCE:
            best.take()
        return best.gain > TOLERANCE


def _survivors(uses: Iterable[int | None], old: int, wanted: int) -> list[int]:
    """Numbers for `wanted` cores: the most used of the `old` ones, then new ones."""
    counts = Counter(uses)
    return sorted(sorted(range(max(old, wanted)), key=lambda core: -counts[core])[:wanted])


def _renumber(names: Iterable[int | None], survivors: list[int], retired: int) -> Indices:
    index: dict[int | None, int] = {name: i for i, name in enumerate(survivors)}
    return np.array([index.get(name, retired) for name in names], dtype=np.intp)


def _growth(over: Floats, added: Floats) -> Floats:
    """How the load above a cap grows, given how far `over` the cap it is now."""
    return np.maximum(over + added, 0) - np.maximum(over, 0)
