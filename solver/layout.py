"""A plan in the making: no ratios yet, and cores still numbered as in the previous plan."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

from flowshift.solver.problem import Instance, Plan, Solution, Status
from flowshift.solver.ratios import choose_ratios


class CoreRoles(ABC):
    """Tells the working cores from the offloading ones. No core has both roles."""

    #: Working core to offloading core.
    links: Mapping[int, int]

    @property
    @abstractmethod
    def workers(self) -> list[int]:
        """The working cores, in order."""

    @property
    def offloaders(self) -> list[int]:
        return sorted(set(self.links.values()))

    @property
    def cores(self) -> int:
        return len(self.workers) + len(self.offloaders)


@dataclass(frozen=True)
class Layout(CoreRoles):
    """A retired core leaves a gap in the numbering, and a new one is numbered past the old."""

    owners: tuple[int, ...]
    links: Mapping[int, int]

    @property
    def workers(self) -> list[int]:
        return sorted(set(self.owners))

    def moves(self, previous: Plan | None) -> int:
        """Shards moved plus links made. Dropping a link is free."""
        if previous is None:
            return 0
        old_links = set(enumerate(previous.worker_to_offloader))
        pairs = zip(self.owners, previous.shard_to_worker, strict=True)
        return sum(new != old for new, old in pairs) + len(self.links.items() - old_links)

    def solution(
        self,
        instance: Instance,
        status: Status,
        seconds: float,
        caps: Mapping[int, tuple[float, float]] | None = None,
    ) -> Solution:
        """Closes the gaps in the numbering and chooses the ratios.

        `caps` replaces the instance's working and offloading caps, offloader by offloader.
        """
        workers = {old: new for new, old in enumerate(self.workers)}
        offloaders = {old: new for new, old in enumerate(self.offloaders)}
        owners = tuple(workers[owner] for owner in self.owners)
        links = tuple(offloaders[self.links[w]] if w in self.links else None for w in workers)
        usual = instance.cap_working, instance.cap_offloading
        ratios = choose_ratios(
            instance, owners, links, [caps[old] if caps else usual for old in offloaders]
        )
        previous = instance.previous
        old_workers = previous.n_working if previous else 0
        old_offloaders = previous.n_offloading if previous else 0
        return Solution(
            status,
            seconds,
            Plan(len(workers), len(offloaders), owners, links, ratios),
            self.moves(previous),
            tuple(w if w < old_workers else None for w in workers),
            tuple(o if o < old_offloaders else None for o in offloaders),
        )
