"""A plan on physical cores, in which a receive queue is one more item beside the shards."""

from dataclasses import dataclass

import numpy as np

from flowshift.controller.policies.base import SLICES, PolicySettings
from flowshift.controller.policies.caps import Caps
from flowshift.controller.policies.demand import Demand, Floats
from flowshift.v1.plan_pb2 import Plan
from flowshift.v1.telemetry_pb2 import Telemetry


@dataclass(frozen=True)
class Placement:
    shards: int
    #: Per item: a shard's owner, or a queue's reader.
    owners: tuple[int, ...]
    thresholds: tuple[int, ...]
    #: Working core to offloading core. No core has both roles.
    links: dict[int, int]

    @staticmethod
    def read(telemetry: Telemetry, settings: PolicySettings) -> "Placement | None":
        """The plan in force; None if the tick does not describe a worker of these settings."""
        plan, queues = telemetry.plan, len(telemetry.queues)
        owners = (*plan.owners, *plan.readers)
        thresholds = list(plan.thresholds) or [0] * settings.shards
        if (
            {len(telemetry.shards), len(plan.owners), len(thresholds)} != {settings.shards}
            or len(plan.readers) != queues
            or max(*owners, *plan.offloaders.values(), 0) >= settings.cores
            or max(thresholds) > SLICES
        ):
            return None
        working = set(owners)
        links = {w: o for w, o in plan.offloaders.items() if w in working and o not in working}
        in_effect = tuple(
            threshold if owner in links else 0
            for owner, threshold in zip(owners, thresholds + [0] * queues, strict=True)
        )
        return Placement(settings.shards, owners, in_effect, links)

    def to_plan(self) -> Plan:
        return Plan(
            owners=self.owners[: self.shards],
            thresholds=self.thresholds[: self.shards],
            offloaders=self.links,
            readers=self.owners[self.shards :],
        )

    @property
    def workers(self) -> list[int]:
        return sorted(set(self.owners))

    @property
    def offloaders(self) -> list[int]:
        return sorted(set(self.links.values()))

    @property
    def cores(self) -> int:
        return len(self.workers) + len(self.offloaders)

    def pressure(self, demand: Demand, caps: Caps, cores: int) -> Floats:
        """Each core's load as a share of its cap."""
        shed = demand.offloaded[np.arange(len(self.owners)), self.thresholds]
        executors = [self.links.get(owner, owner) for owner in self.owners]
        working = np.bincount(self.owners, demand.loads - shed, cores) / caps.working
        return working + np.bincount(executors, shed, cores) / caps.offloading

    def priority_pressure(self, demand: Demand, caps: Caps, cores: int) -> Floats:
        """The same, for the load that is never offloaded."""
        return np.bincount(self.owners, demand.fixed, cores) / caps.working
