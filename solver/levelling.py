"""Evens out an overloaded layout, which the search leaves with a few cores far below the rest."""

from typing import NamedTuple

import numpy as np

from flowshift.solver.arrays import Floats, Indices, largest, thinned
from flowshift.solver.layout import Layout
from flowshift.solver.problem import TOLERANCE, Instance

#: Cores whose loads differ by less than this share are even.
EVEN = 0.01
# A round about halves the difference between cores that do not share an offloader.
ROUNDS = 8
HALVINGS = 14


class Levelled(NamedTuple):
    layout: Layout
    #: By offloader, the working and offloading caps that share its workers' load out evenly.
    caps: dict[int, tuple[float, float]]
    worker_loads: Floats
    offloader_loads: Floats


def raised_caps(instance: Instance, by: Floats) -> tuple[Floats, Floats]:
    """Both caps rise together, but the higher waits at a whole core for the lower to catch up."""
    caps = instance.cap_working, instance.cap_offloading
    limit = np.maximum(min(caps) + by, max(1, *caps))
    return np.minimum(caps[0] + by, limit), np.minimum(caps[1] + by, limit)


def level(instance: Instance, layout: Layout, cap_kept: float) -> Levelled:
    """Moves and swaps shards, taking no worker's kept load above `cap_kept`. Links stay.

    Its steps are few and it ignores the deadline: an uneven plan drops packets that it need not.
    """
    search = _Search(instance, layout, cap_kept)
    for _ in range(ROUNDS if layout.links else 1):
        if not search.exchange():
            break
        search.share_with_offloaders()
    return search.result()


class _Search:
    """Each worker owns one more, imaginary shard of no load. To swap with that is to move."""

    def __init__(self, instance: Instance, layout: Layout, cap_kept: float) -> None:
        self._instance, self._layout, self._cap_kept = instance, layout, cap_kept + TOLERANCE
        self._names = np.array(layout.workers)
        self._offloaders = layout.offloaders
        workers = len(self._names)
        self._owners = np.append(np.searchsorted(self._names, layout.owners), np.arange(workers))
        self._loads = np.append(instance.loads, np.zeros(workers))
        self._kept = np.append(instance.kept_loads, np.zeros(workers))
        self._blanks = instance.shards + np.arange(workers)
        self._linked = np.searchsorted(self._names, list(layout.links))
        self._links = np.searchsorted(self._offloaders, list(layout.links.values()))
        self.share_with_offloaders()

    def share_with_offloaders(self) -> None:
        """Finds, for each offloader, the least raise of the caps that fits it and its workers."""
        self._busy, self._busy_kept = self._per_worker(self._loads), self._per_worker(self._kept)
        self._raises = self._offloaded = np.zeros(len(self._offloaders))
        if not self._offloaders:
            return
        loads, links = self._busy[self._linked], self._links
        sheddable = loads - self._busy_kept[self._linked]

        def shed(by: Floats) -> tuple[Floats, Floats]:
            working, offloading = raised_caps(self._instance, by)
            flows = np.minimum(np.maximum(loads - working[links], 0), sheddable)
            return flows, offloading - np.bincount(links, flows)

        step = np.zeros(len(self._offloaders))
        np.maximum.at(step, links, loads)
        by = step = step * (shed(self._raises)[1] < 0)
        for _ in range(HALVINGS):
            step = step / 2
            by = by - step * (shed(by - step)[1] >= 0)
        flows, _ = shed(by)
        self._busy[self._linked] -= flows
        self._raises, self._offloaded = by, np.bincount(links, flows).astype(np.float64)

    def exchange(self) -> bool:
        """Relieves or fills the worker furthest from the rest, in turn. Whether anything moved."""
        busy, shards = self._busy, self._instance.shards
        movable = np.bincount(self._owners[:shards]) > 1
        if not (busy[movable] > self._instance.cap_working + TOLERANCE).any():
            return False
        middle = float(np.median(busy))
        theirs = np.append(thinned(np.arange(shards)), self._blanks)
        hopeful, moved = np.ones(len(busy)), False
        for _ in range(shards + 4 * len(busy)):
            distances = np.abs(busy - middle) * hopeful
            worker = int(distances.argmax())
            if distances[worker] <= EVEN * middle / 2:
                break
            if self._swap(worker, theirs, least_gain=(EVEN * middle) ** 2 / 16):
                moved = True
                middle = float(np.sort(busy)[len(busy) // 2])
            else:
                hopeful[worker] = 0
        return moved

    def result(self) -> Levelled:
        owners = self._names[self._owners[: self._instance.shards]]
        working, offloading = raised_caps(self._instance, self._raises)
        caps = zip(working.tolist(), offloading.tolist(), strict=True)
        return Levelled(
            Layout(tuple(owners.tolist()), self._layout.links),
            dict(zip(self._offloaders, caps, strict=True)),
            self._busy,
            self._offloaded,
        )

    def _swap(self, worker: int, theirs: Indices, least_gain: float) -> bool:
        owners, shards = self._owners, self._instance.shards
        owned = np.flatnonzero(owners[:shards] == worker)
        ours, others = np.append(thinned(owned), self._blanks[worker])[:, None], owners[theirs]
        load, kept = self._loads[ours] - self._loads[theirs], self._kept[ours] - self._kept[theirs]
        room = np.maximum(self._cap_kept - self._busy_kept, 0)
        allowed = (kept <= room[others]) & (-kept <= room[worker])
        # No worker may give its last shard away.
        allowed[:-1, -len(self._blanks) :] &= len(owned) > 1
        allowed[-1] &= np.bincount(owners[:shards])[others] > 1
        gains = load * (self._busy[worker] - self._busy[others] - load) * allowed
        gain, row, column = largest(gains)
        if gain <= least_gain:
            return False
        other = int(others[column])
        for shard, target in (ours[row, 0], other), (theirs[column], worker):
            if shard < shards:
                owners[shard] = target
        for sums, passed in (self._busy, load), (self._busy_kept, kept):
            sums[worker] -= passed[row, column]
            sums[other] += passed[row, column]
        return True

    def _per_worker(self, loads: Floats) -> Floats:
        return np.bincount(self._owners, loads).astype(np.float64)
