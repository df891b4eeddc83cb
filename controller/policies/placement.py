"""A plan on physical cores, in which a receive queue is one more item beside the shards."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from flowshift.controller.policies.base import SLICES, PolicySettings
from flowshift.controller.policies.caps import Caps
from flowshift.controller.policies.demand import Demand, Flow
from flowshift.solver.arrays import Floats
from flowshift.solver.layout import CoreRoles
from flowshift.v1.plan_pb2 import Pin, Plan
from flowshift.v1.telemetry_pb2 import Telemetry


@dataclass(frozen=True)
class Placement(CoreRoles):
    shards: int
    #: Per item: a shard's owner, or a queue's reader.
    owners: tuple[int, ...]
    thresholds: tuple[int, ...]
    links: dict[int, int]
    #: A flow, as its shard and id, to the core that runs it.
    pins: dict[tuple[int, int], int] = field(default_factory=dict)

    @staticmethod
    def read(telemetry: Telemetry, settings: PolicySettings) -> "Placement | None":
        """The plan in force; None if the tick does not describe a worker of these settings."""
        plan, queues = telemetry.plan, len(telemetry.queues)
        owners = (*plan.owners, *plan.readers)
        thresholds = list(plan.thresholds) or [0] * settings.shards
        pins = {(pin.shard, pin.flow): pin.core for pin in plan.pins}
        if (
            {len(telemetry.shards), len(plan.owners), len(thresholds)} != {settings.shards}
            or len(plan.readers) != queues
            or max(*owners, *plan.offloaders.values(), *pins.values(), 0) >= settings.cores
            or max(thresholds) > SLICES
        ):
            return None
        working = {*owners, *pins.values()}
        links = {w: o for w, o in plan.offloaders.items() if w in working and o not in working}
        in_effect = tuple(
            threshold if owner in links else 0
            for owner, threshold in zip(owners, thresholds + [0] * queues, strict=True)
        )
        return Placement(settings.shards, owners, in_effect, links, pins)

    def to_plan(self) -> Plan:
        return Plan(
            owners=self.owners[: self.shards],
            thresholds=self.thresholds[: self.shards],
            offloaders=self.links,
            pins=[Pin(shard=shard, flow=id_, core=c) for (shard, id_), c in self.pins.items()],
            readers=self.owners[self.shards :],
        )

    def dealt(self, cores: int) -> "Placement":
        """With the shards and the queues dealt over the first cores, as static RSS has them."""
        return _dealt(self.shards, len(self.owners) - self.shards, cores)

    @cached_property
    def workers(self) -> list[int]:
        return sorted({*self.owners, *self.pins.values()})

    def pin_of(self, flow: Flow) -> int | None:
        return self.pins.get((flow.shard, flow.id))

    def utilisation(self, demand: Demand, cores: int) -> Floats:
        owners, flows = self._owner_array, demand.flows if self.pins else ()
        pins = self.pins
        pinned = {f: core for f in flows if (core := pins.get((f.shard, f.id))) is not None}
        loads = np.bincount(owners, demand.loads, cores).astype(np.float64, copy=False)
        if self.links:
            shed = demand.offloaded_at(self.thresholds, pinned)
            loads += np.bincount(self._executors, shed, cores) - np.bincount(owners, shed, cores)
        if pinned:
            moved = [0.0] * cores
            for flow, core in pinned.items():
                load = demand.movable(flow)
                moved[self.owners[flow.shard]] -= load
                moved[core] += load
            loads += moved
        return loads

    def pressure(
        self, demand: Demand, caps: Caps, cores: int, utilisation: Floats | None = None
    ) -> Floats:
        """Each core's load as a share of its cap, by whichever cap it is nearer."""
        limits = np.full(cores, caps.working)
        if self.links:
            limits[self.offloaders] = caps.offloading
        whole = (self.utilisation(demand, cores) if utilisation is None else utilisation) / limits
        nearer: Floats = np.maximum(whole, self.priority_pressure(demand, caps, cores))
        return nearer

    def priority_pressure(self, demand: Demand, caps: Caps, cores: int) -> Floats:
        """The same, for the load that is never offloaded."""
        return np.bincount(self._owner_array, demand.fixed, cores) / caps.priority

    @cached_property
    def _owner_array(self) -> NDArray[np.intp]:
        return np.array(self.owners, np.intp)

    @cached_property
    def _executors(self) -> NDArray[np.intp]:
        return np.array([self.links.get(owner, owner) for owner in self.owners], np.intp)


@lru_cache(64)
def _dealt(shards: int, queues: int, cores: int) -> Placement:
    owners = tuple(item % cores for item in (*range(shards), *range(queues)))
    return Placement(shards, owners, (0,) * len(owners), {})
