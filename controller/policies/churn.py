"""A stress test of the hand-off: every kind of move, at random and without pause."""

from collections import Counter
from collections.abc import Sequence
from random import Random

from flowshift.controller.policies.base import (
    MAX_PINS_PER_SHARD,
    SLICES,
    Decision,
    Policy,
    PolicySettings,
    deal_shards,
)
from flowshift.controller.policies.smartnic import churn_nic
from flowshift.v1.plan_pb2 import NicPlan, Pin, Plan
from flowshift.v1.telemetry_pb2 import HeavyFlow, Telemetry

# A plan moves a quarter of the shards and changes as many ratios, but stays cheap to compute.
MAX_CHANGES = 64
NEW_PINS = 6
MAX_PINS = 32
# The chance, per plan, that each of these changes.
ROLE_CHANCE = 0.125
LINK_CHANCE = 0.25
READER_CHANCE = 0.25
PIN_CHANCE = 0.25


class ChurnPolicy(Policy):
    """Answers every plan that comes into force with another. The seed fixes the sequence."""

    tick_when_settled = True

    def __init__(self, settings: PolicySettings) -> None:
        super().__init__(settings)
        self._random = Random(settings.seed)
        self._awake = list(range(settings.cores))
        self._working = list(self._awake)
        self._owners = list(self.initial_plan().owners)
        self._thresholds = [0] * settings.shards
        self._offloaders: dict[int, int] = {}
        self._pins: dict[int, Pin] = {}
        self._readers: list[int] = []

    def initial_plan(self) -> Plan:
        return deal_shards(self.settings.shards, self.settings.cores)

    def opening_plan(self, telemetry: Telemetry) -> Plan:
        return self._next_plan(telemetry)

    def decide(self, telemetry: Telemetry) -> Decision | None:
        if not telemetry.settled:
            return None
        # With one core awake no shard can move, so that never lasts beyond a plan.
        if len(self._awake) == 1 or self._random.random() < ROLE_CHANCE:
            self._change_roles()
        return Decision(self._next_plan(telemetry), "Moving shards and flows at random.")

    def plan_nic(self, telemetry: Telemetry) -> NicPlan:
        return churn_nic(telemetry.nic, self._random)

    def _next_plan(self, telemetry: Telemetry) -> Plan:
        self._move_shards()
        self._change_links()
        self._change_thresholds()
        self._change_pins(telemetry.heavy_flows)
        self._change_readers(max(len(telemetry.queues), len(telemetry.plan.readers)))
        return Plan(
            owners=self._owners,
            thresholds=self._thresholds if self._offloaders else [],
            offloaders=self._offloaders,
            pins=self._pins.values(),
            readers=self._readers,
        )

    def _change_roles(self) -> None:
        """Picks anew which cores work, which only offload and which sleep."""
        cores = self.settings.cores
        self._awake = self._random.sample(range(cores), self._most_of(cores))
        self._working = self._awake[: self._most_of(len(self._awake))]
        working = set(self._working)
        new_owners = self._random.choices(self._working, k=len(self._owners))
        self._owners = [
            owner if owner in working else new_owner
            for owner, new_owner in zip(self._owners, new_owners, strict=True)
        ]

    def _move_shards(self) -> None:
        shards = self._some_shards()
        owners = self._random.choices(self._working, k=len(shards))
        for shard, owner in zip(shards, owners, strict=True):
            self._owners[shard] = owner

    def _change_links(self) -> None:
        if len(self._awake) == 1:
            self._offloaders = {}
            return
        links = {}
        for core in self._working:
            offloader = self._offloaders.get(core)
            stays = offloader in self._awake and self._random.random() >= LINK_CHANCE
            if offloader is None or not stays:
                offloader = self._random.choice([other for other in self._awake if other != core])
            links[core] = offloader
        self._offloaders = links

    def _change_thresholds(self) -> None:
        for shard in self._some_shards():
            # Overshooting makes the edge cases, nothing and everything, common.
            threshold = self._random.randrange(-SLICES // 4, SLICES + SLICES // 4)
            self._thresholds[shard] = min(max(threshold, 0), SLICES)

    def _change_pins(self, heavy_flows: Sequence[HeavyFlow]) -> None:
        """Lifts some pins, then pins some heavy flows, which may have a pin already."""
        self._pins = {
            flow: pin
            for flow, pin in self._pins.items()
            if pin.core in self._awake and self._random.random() >= PIN_CHANCE
        }
        per_shard = Counter(pin.shard for pin in self._pins.values())
        for index in self._random.sample(range(len(heavy_flows)), min(NEW_PINS, len(heavy_flows))):
            flow = heavy_flows[index]
            if old := self._pins.pop(flow.id, None):
                per_shard[old.shard] -= 1
            if per_shard[flow.shard] < MAX_PINS_PER_SHARD and len(self._pins) < MAX_PINS:
                per_shard[flow.shard] += 1
                core = self._random.choice(self._awake)
                self._pins[flow.id] = Pin(shard=flow.shard, flow=flow.id, core=core)

    def _change_readers(self, queues: int) -> None:
        stale = len(self._readers) != queues or not set(self._readers) <= set(self._awake)
        if stale or self._random.random() < READER_CHANCE:
            self._readers = self._random.choices(self._awake, k=queues)

    def _some_shards(self) -> list[int]:
        shards = self.settings.shards
        return self._random.sample(range(shards), min(max(shards // 4, 1), MAX_CHANGES))

    def _most_of(self, count: int) -> int:
        """From 1 to `count`, leaning high."""
        return max(self._random.randint(1, count), self._random.randint(1, count))
