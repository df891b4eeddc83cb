"""A baseline: RSS++ (Barbette et al., doi:10.1145/3359989.3365412), with its core scaling.

It follows the paper, and takes its constants and rules from the authors' code in FastClick. Shards
are its buckets. It sees what RSS++ sees: each core's busy share and each bucket's packet count.
"""

from collections.abc import Mapping
from typing import NamedTuple

from flowshift.controller.policies.base import Decision, Policy, PolicySettings, deal_shards
from flowshift.controller.policies.placement import Placement
from flowshift.controller.policies.reasons import describe_change
from flowshift.v1.plan_pb2 import Plan
from flowshift.v1.telemetry_pb2 import Telemetry

TARGET_LOAD = 0.8
#: A core this near the mean is left alone.
IMBALANCE_THRESHOLD = 0.02
#: A core is added once the cores together are this far over their target.
SHORTFALL = 0.1
LEAST_MARGIN_PER_CORE = 0.05
#: A greedy pass ends the search if it leaves less squared imbalance, and a core needs no more.
GOOD_ENOUGH = 0.01
#: How far each pass may overshoot a core's mean. The first stops just short of it.
ALLOWANCES = (-0.01, 0.0, 0.005, 0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64)


class Pass(NamedTuple):
    squared_imbalance: float
    moves: dict[int, int]


class RssPlusPlusPolicy(Policy):
    """Each tick: adds or removes at most one core, and moves buckets towards an even load."""

    allows_in_core_priority = False

    def __init__(self, settings: PolicySettings) -> None:
        super().__init__(settings)
        self._target = settings.max_utilisation or TARGET_LOAD
        self._active = set(range(min(settings.initial_cores, settings.cores)))
        #: These took buckets in the last round, so their load is not yet to be trusted.
        self._resting: set[int] = set()

    def initial_plan(self) -> Plan:
        return deal_shards(self.settings.shards, len(self._active))

    def decide(self, telemetry: Telemetry) -> Decision | None:
        current = Placement.read(telemetry, self.settings)
        if (
            current is None
            or not telemetry.interval_ns
            or len(telemetry.cores) != self.settings.cores
        ):
            self.warn(
                "the telemetry has no interval, or other shards or cores than the configuration; "
                "the current plan stays in force"
            )
            return None
        owners = list(telemetry.plan.owners)
        self._active |= set(owners)
        capacity_ns = telemetry.interval_ns * self.settings.layout.width
        loads = {
            core: min(telemetry.cores[core].busy_ns / capacity_ns, 1.0)
            for core in sorted(self._active)
        }
        buckets = _bucket_loads(telemetry, loads)
        total, spare = sum(loads.values()), len(loads) * self._target - sum(loads.values())
        because = (
            f"The load is {total:.2f} cores, with {len(loads)} in use and the busiest at "
            f"{max(loads.values()):.0%}"
        )

        margin = (len(loads) + 1) * max(LEAST_MARGIN_PER_CORE, max(loads.values()) - self._target)
        if len(loads) > 1 and spare > 2 - self._target + margin:
            moves = self._retire_a_core(loads, owners, buckets)
        else:
            if spare < -SHORTFALL and len(loads) < self.settings.cores:
                added = min(set(range(self.settings.cores)) - self._active)
                self._active.add(added)
                loads[added] = 0.0
            moves = self._rebalance(loads, owners, buckets)
        if not moves:
            return None
        for bucket, core in moves.items():
            owners[bucket] = core
        readers = [core if core in owners else owners[0] for core in telemetry.plan.readers]
        new = Placement(current.shards, (*owners, *readers), (0,) * len(current.owners), {})
        return Decision(new.to_plan(), f"{because}: {describe_change(current, new)}.")

    def _retire_a_core(
        self, loads: dict[int, float], owners: list[int], buckets: list[float]
    ) -> dict[int, int]:
        """The coolest core's buckets go, heaviest first, each to the coolest of the others."""
        retired = min(loads, key=loads.__getitem__)
        self._active.remove(retired)
        del loads[retired]
        moves = {}
        for bucket in _heaviest_first(retired, owners, buckets):
            moves[bucket] = core = min(loads, key=loads.__getitem__)
            loads[core] += buckets[bucket]
        return moves

    def _rebalance(
        self, loads: dict[int, float], owners: list[int], buckets: list[float]
    ) -> dict[int, int]:
        mean = sum(loads.values()) / len(loads)
        excess = {
            core: load - mean
            for core, load in loads.items()
            if core not in self._resting and abs(load - mean) > IMBALANCE_THRESHOLD
        }
        offers = {
            core: [bucket for bucket in _heaviest_first(core, owners, buckets) if buckets[bucket]]
            for core in excess
            if excess[core] > 0
        }
        # Moving a core's only bucket would merely move the problem.
        excess = {core: by for core, by in excess.items() if by < 0 or len(offers[core]) > 1}
        passes: list[Pass] = []
        for allowance in ALLOWANCES:
            passes.append(_greedy_pass(excess, offers, buckets, allowance))
            if passes[-1].squared_imbalance < GOOD_ENOUGH:
                break
        best = min(passes, key=lambda each: each.squared_imbalance)
        self._resting = set(best.moves.values())
        return best.moves


def _bucket_loads(telemetry: Telemetry, loads: Mapping[int, float]) -> list[float]:
    """Each bucket has the share of its core's load that it has of its packets."""
    counts = list(zip(telemetry.plan.owners, (s.packets for s in telemetry.shards), strict=True))
    packets = dict.fromkeys(loads, 0)
    for core, count in counts:
        packets[core] += count
    return [loads[core] * count / packets[core] if count else 0.0 for core, count in counts]


def _heaviest_first(core: int, owners: list[int], buckets: list[float]) -> list[int]:
    owned = (bucket for bucket, owner in enumerate(owners) if owner == core)
    return sorted(owned, key=lambda bucket: -buckets[bucket])


def _greedy_pass(
    excess: Mapping[int, float],
    offers: Mapping[int, list[int]],
    buckets: list[float],
    allowance: float,
) -> Pass:
    """The hottest core offers its heaviest bucket to the coolest, which takes it if it fits."""
    left, moves = dict(excess), {}
    givers = {core: list(offers[core]) for core in left if left[core] > 0}
    takers = {core for core in left if left[core] < 0}
    while givers and takers:
        giver = max(givers, key=left.__getitem__)
        taker = min(sorted(takers), key=left.__getitem__)
        bucket = givers[giver].pop(0)
        if buckets[bucket] < allowance - left[taker]:
            moves[bucket] = taker
            left[giver] -= buckets[bucket]
            left[taker] += buckets[bucket]
            if -left[taker] <= GOOD_ENOUGH:
                takers.remove(taker)
        if left[giver] <= -allowance or not givers[giver]:
            del givers[giver]
    return Pass(sum(by**2 for by in left.values()), moves)
