"""Chooses the flows for a SmartNIC's table, and those of them that it runs.

It keeps nothing from tick to tick, so a new controller takes up a table as it finds it.
"""

from random import Random

from flowshift.v1.config_pb2 import SmartNic
from flowshift.v1.plan_pb2 import (
    NIC_PLACE_OUTSIDE,
    NIC_PLACE_RUN,
    NIC_PLACE_TAGGED,
    NicPlace,
    NicPlan,
)
from flowshift.v1.telemetry_pb2 import NicFlow, NicLoad

#: To take a resident's slot, a flow must surely be this much heavier.
ADVANTAGE = 1.5
#: Shares of the NIC's rate: flows are added up to the first, and taken back above the second.
FILL, OVERFILL = 0.8, 0.9


def plan_nic(load: NicLoad) -> NicPlan:
    return _Planner(load).plan()


def churn_nic(load: NicLoad, random: Random) -> NicPlan:
    """Sends every listed flow somewhere else, for tests of the moves."""
    places = [NIC_PLACE_OUTSIDE, NIC_PLACE_TAGGED]
    if load.settings.mode != SmartNic.MODE_SOFTWARE:
        places += [NIC_PLACE_RUN] * 2
    plan, free = NicPlan(), load.free_slots
    for flow in random.sample(list(load.flows), min(len(load.flows), load.changes_allowed)):
        free -= flow.place == NIC_PLACE_OUTSIDE
        if flow.place != NIC_PLACE_OUTSIDE or free >= 0:
            place = random.choice([each for each in places if each != flow.place])
            plan.changes.add(flow=flow.id, shard=flow.shard, place=place)
    return plan


class _Planner:
    def __init__(self, load: NicLoad) -> None:
        self._settings, self._free, self._run_pps = load.settings, load.free_slots, load.run_pps
        self._allowed, self._leaving = load.changes_allowed, load.leaving
        self._flows = sorted(load.flows, key=self._rank, reverse=True)
        self._plan = NicPlan()
        self._changed: set[int] = set()

    def plan(self) -> NicPlan:
        self._shed()
        self._admit()
        for flow in self._unchanged(NIC_PLACE_TAGGED):
            if self._may_run(flow):
                self._move(flow, NIC_PLACE_RUN)
        return self._plan

    def _shed(self) -> None:
        """The heaviest go first, since that takes the fewest changes."""
        if self._run_pps > OVERFILL * self._settings.rate_pps:
            for flow in self._unchanged(NIC_PLACE_RUN):
                if self._run_pps > FILL * self._settings.rate_pps:
                    self._move(flow, NIC_PLACE_TAGGED)

    def _admit(self) -> None:
        """A slot is free only at a later tick, and by then another flow may deserve it more."""
        residents = self._unchanged(NIC_PLACE_TAGGED, NIC_PLACE_RUN)
        for flow in self._unchanged(NIC_PLACE_OUTSIDE):
            is_favoured, pps = self._rank(flow)
            surely = (is_favoured, (pps - flow.error_pps) / ADVANTAGE)
            if self._free and surely > (False, 0.1 * pps):
                self._free -= 1
                self._move(flow, NIC_PLACE_RUN if self._may_run(flow) else NIC_PLACE_TAGGED)
            elif not self._free and self._leaving:
                self._leaving -= 1
            elif not self._free and residents and surely > self._rank(residents[-1]):
                self._move(residents.pop(), NIC_PLACE_OUTSIDE)

    def _rank(self, flow: NicFlow) -> tuple[bool, float]:
        return flow.priority and self._settings.mode == SmartNic.MODE_HYBRID, flow.pps

    def _may_run(self, flow: NicFlow) -> bool:
        is_meant = self._settings.mode == SmartNic.MODE_HARDWARE or self._rank(flow)[0]
        return is_meant and self._run_pps + flow.pps <= FILL * self._settings.rate_pps

    def _unchanged(self, *places: NicPlace.ValueType) -> list[NicFlow]:
        return [f for f in self._flows if f.place in places and f.id not in self._changed]

    def _move(self, flow: NicFlow, place: NicPlace.ValueType) -> None:
        if len(self._changed) < self._allowed:
            self._changed.add(flow.id)
            self._run_pps += flow.pps * ((place == NIC_PLACE_RUN) - (flow.place == NIC_PLACE_RUN))
            self._plan.changes.add(flow=flow.id, shard=flow.shard, place=place)
