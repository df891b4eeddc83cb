"""Evens the cores out by moves and swaps.

Passing a load d to a core that is lighter by g lowers the sum of squares by 2d(g - d).
"""

import heapq

import numpy as np

from flowshift.solver.arrays import Indices, largest, thinned
from flowshift.solver.balance.problem import Problem
from flowshift.solver.budget import Deadline

# As shares of the tolerance, the least gains worth a step. Swaps are far dearer to find.
LEAST_MOVE_GAIN = 1e-6
LEAST_SWAP_GAIN = 0.05


def even_out(problem: Problem, deadline: Deadline) -> Indices:
    """Owners that are no worse than the present ones. Only the first pass ignores the deadline."""
    search = _Search(problem)
    search.spill()
    while not deadline.passed() and (search.move() or search.swap()):
        pass
    return search.owners


class _Search:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._tolerance = problem.tolerance(0)
        self.owners = problem.homes.copy()
        self._over = problem.deviations(self.owners)

    def spill(self) -> None:
        """One pass, heaviest first, of the moves to the lightest core that need no weighing."""
        problem = self._problem
        loads, homes, over = problem.loads.tolist(), problem.homes.tolist(), self._over.tolist()
        order = np.argsort(-problem.loads, kind="stable").tolist()
        # An item heavier than the mean takes an empty core or keeps its own. The others aim for
        # the level that it leaves.
        level, left, empty = 0.0, problem.cores, problem.cores - len(set(homes))
        settled: dict[int, int] = {}
        for item in order[: problem.cores - 1]:
            if (above := loads[item] - problem.mean - level) <= 0:
                break
            left -= 1
            level -= above / left
            if empty:
                empty -= 1
            else:
                settled.setdefault(homes[item], item)

        lightest = [(load, core) for core, load in enumerate(over)]
        heapq.heapify(lightest)
        for item in order:
            source, load = homes[item], loads[item]
            if settled.get(source) == item or over[source] - load < level:
                continue
            while lightest[0][0] != over[lightest[0][1]]:
                heapq.heappop(lightest)
            target = lightest[0][1]
            if 2 * load * (over[source] - over[target] - load) > problem.move_cost:
                self.owners[item] = target
                for core, change in (source, -load), (target, load):
                    over[core] += change
                    heapq.heappush(lightest, (over[core], core))
        self._over = problem.deviations(self.owners)

    def move(self) -> bool:
        """Makes the best move, if it gains. That is to the lightest core, or back home."""
        problem, over = self._problem, self._over
        loads, at_home = problem.loads, self.owners == problem.homes
        left, target = over[self.owners] - loads, int(over.argmin())
        away = 2 * loads * (left - over[target]) - problem.move_cost * at_home
        home = 2 * loads * (left - over[problem.homes]) + problem.move_cost * ~at_home
        gain, goes_home, item = largest(np.array((away, home)))
        if gain <= LEAST_MOVE_GAIN * self._tolerance:
            return False
        self._put(item, int(problem.homes[item]) if goes_home else target)
        return True

    def swap(self) -> bool:
        """Makes the best swap of the first core, furthest from the mean first, that has one."""
        problem, owners, over = self._problem, self.owners, self._over
        loads, homes = problem.loads, problem.homes
        away = (owners != homes).astype(np.float64)
        theirs = thinned(np.arange(len(loads)))
        least = LEAST_SWAP_GAIN * self._tolerance
        for core in np.argsort(-np.abs(over), kind="stable").tolist():
            # No swap between this core and those after it can gain more than twice this.
            if over[core] ** 2 <= least / 2:
                break
            if not (owned := np.flatnonzero(owners == core)).size:
                continue
            ours = thinned(owned)[:, None]
            passed = loads[ours] - loads[theirs]
            gains = 2 * passed * (over[core] - over[owners[theirs]] - passed)
            moves = (homes[ours] != owners[theirs]) - away[ours]
            moves += (homes[theirs] != core) - away[theirs]
            gain, row, column = largest(gains - problem.move_cost * moves)
            if gain > least:
                self._put(int(ours[row, 0]), int(owners[theirs[column]]))
                self._put(int(theirs[column]), core)
                return True
        return False

    def _put(self, item: int, core: int) -> None:
        self._over[self.owners[item]] -= self._problem.loads[item]
        self._over[core] += self._problem.loads[item]
        self.owners[item] = core
