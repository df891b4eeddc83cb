"""A lower bound on the balance model's objective."""

import numpy as np

from flowshift.solver.arrays import Floats
from flowshift.solver.balance.problem import Problem


def lower_bound(problem: Problem) -> float:
    """The least, over every number of moves, of their cost and the spread that they must leave."""
    spread = np.maximum(_left_above(problem) + _left_below(problem), least_spread(problem))
    return float((spread + problem.move_cost * np.arange(len(spread))).min())


def least_spread(problem: Problem) -> float:
    """With the heaviest items alone on their cores, and the others divisible at will."""
    spread, rest, cores = 0.0, problem.mean * problem.cores, problem.cores
    for load in np.sort(problem.loads)[::-1][: cores - 1].tolist():
        if load <= rest / cores:
            break
        spread += (load - problem.mean) ** 2
        rest -= load
        cores -= 1
    return spread + cores * (rest / cores - problem.mean) ** 2


def _left_above(problem: Problem) -> Floats:
    """By number of moves, the squares above the mean if each takes off the item that helps most."""
    order = np.lexsort((-problem.loads, problem.homes))
    loads, homes = problem.loads[order], problem.homes[order]
    # What each core still holds once it has lost this item and all its heavier ones.
    held = np.cumsum(np.bincount(homes, loads, problem.cores))[homes] - np.cumsum(loads)
    after = held - problem.mean
    gains = np.maximum(after + loads, 0) ** 2 - np.maximum(after, 0) ** 2
    return np.append(np.cumsum(np.sort(gains))[::-1], 0)


def _left_below(problem: Problem) -> Floats:
    """By number of moves, the squares below the mean if the heaviest items could be poured in."""
    poured = np.append(0, np.cumsum(np.sort(problem.loads)[::-1]))
    lacks = np.sort(np.maximum(-problem.deviations(problem.homes), 0))[::-1]
    levels = np.append(lacks, 0)
    needed = np.maximum(lacks - levels[:, None], 0).sum(axis=1)
    level = np.interp(poured, needed, levels)
    squares: Floats = (np.minimum(lacks, level[:, None]) ** 2).sum(axis=1)
    return squares
