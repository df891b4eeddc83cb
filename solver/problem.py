"""What goes into a solve and what comes out. Loads and caps are in cores.

Throughout the solver, a *worker* is a working core and an *offloader* is an offloading core, as in
the JSON of `flowshift solve`. A *link* joins a worker to its offloader.
"""

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property

#: A load this far over a cap still fits, so that rounding in sums decides nothing.
TOLERANCE = 1e-9


@dataclass(frozen=True)
class Plan:
    """Where each shard runs. Workers and offloaders are numbered apart, each from 0."""

    n_working: int
    n_offloading: int
    shard_to_worker: tuple[int, ...]
    worker_to_offloader: tuple[int | None, ...]
    #: The share of each shard's load that runs on its worker's offloader.
    ratios: tuple[float, ...]

    @property
    def cores(self) -> int:
        return self.n_working + self.n_offloading


@dataclass(frozen=True)
class Instance:
    """The load to place, and the cores to place it on."""

    cores: int
    loads: tuple[float, ...]
    #: The share of each shard's load that may be offloaded.
    r_max: tuple[float, ...]
    cap_working: float
    cap_offloading: float
    #: The fewest workers that an offloader may serve.
    min_fan_in: int = 1
    #: The plan in force, from which moves are counted.
    previous: Plan | None = None
    #: A lower cap for the part of a worker's load that may not be offloaded.
    cap_priority: float | None = None
    #: Add an offloader only where that saves a core, and not merely to save moves.
    prefer_workers: bool = False

    @property
    def shards(self) -> int:
        return len(self.loads)

    @cached_property
    def kept_loads(self) -> tuple[float, ...]:
        """The part of each shard's load that stays on its worker at any ratio."""
        return tuple(load * (1 - r) for load, r in zip(self.loads, self.r_max, strict=True))

    @property
    def cap_kept(self) -> float:
        if self.cap_priority is None:
            return self.cap_working
        return min(self.cap_priority, self.cap_working)

    @property
    def cap_shard(self) -> float:
        """The heaviest shard that some plan could carry."""
        can_offload = self.min_fan_in <= min(self.shards, self.cores - 1)
        return self.cap_working + (self.cap_offloading if can_offload else 0)

    def oversized_shards(self) -> list[int]:
        """The shards that would not fit even with cores to themselves."""
        cap_shard, cap_kept = self.cap_shard + TOLERANCE, self.cap_kept + TOLERANCE
        return [
            shard
            for shard, (load, kept) in enumerate(zip(self.loads, self.kept_loads, strict=True))
            if load > cap_shard or kept > cap_kept
        ]

    def clipped(self) -> "Instance":
        """With each oversized shard cut down to fill its cores, so the rest can still be placed."""
        loads, r_max = list(self.loads), list(self.r_max)
        for shard in self.oversized_shards():
            kept = min(self.kept_loads[shard], self.cap_kept)
            sheddable = loads[shard] * r_max[shard]
            filling = min(loads[shard], self.cap_working)
            loads[shard] = min(max(kept + sheddable, filling), self.cap_shard)
            r_max[shard] = 1 - kept / loads[shard]
        return replace(self, loads=tuple(loads), r_max=tuple(r_max))


class Status(StrEnum):
    OPTIMAL = "optimal"
    #: The plan is within the caps, but the budget ran out before it was proved best.
    FEASIBLE = "feasible"
    INFEASIBLE = "infeasible"
    #: The budget ran out with neither a plan nor a proof that there is none.
    UNKNOWN = "unknown"
    #: The plan is the overload plan, which may exceed the caps.
    OVERLOADED = "overloaded"


@dataclass(frozen=True)
class Solution:
    status: Status
    seconds: float
    plan: Plan | None = None
    #: Shards moved plus links made, since the previous plan.
    moves: int = 0
    #: The number that each worker and offloader had in the previous plan; None for a new one.
    worker_origins: tuple[int | None, ...] = ()
    offloader_origins: tuple[int | None, ...] = ()
