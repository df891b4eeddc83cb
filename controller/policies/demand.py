"""What the traffic asks of the cores, as one tick reports it."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from flowshift.controller.policies.base import SLICES
from flowshift.solver.arrays import Floats
from flowshift.v1.telemetry_pb2 import Telemetry

#: Telemetry lists at most this many heavy flows.
LISTED_FLOWS = 32
MAX_FLOWS = 2 * LISTED_FLOWS
#: Telemetry weighs each shard's slices in this many runs.
RUNS = 32
#: By threshold and run: the share of the run's slices that are below the threshold.
_COVERED = np.clip(np.arange(SLICES + 1)[:, None] * RUNS / SLICES - np.arange(RUNS), 0, 1)


class Flow(NamedTuple):
    id: int
    shard: int
    slice: int
    priority: bool


@dataclass(frozen=True)
class Demand:
    """Loads in cores, per *item*: the shards, then the receive queues."""

    loads: Floats
    #: The part of each load that is served first: a shard's priority flows, or all of a queue.
    urgent: Floats
    #: The heavy flows. Each is part of its shard's load.
    flows: dict[Flow, float]
    #: How the rest of each item's regular load divides over the runs of slices.
    runs: Floats
    #: The share of a flow's load that can run away from its owner, which keeps the lookup.
    movable_share: float = 1.0

    @staticmethod
    def read(telemetry: Telemetry, width: float = 1) -> "Demand | None":
        """In planned cores of `width` CPUs. None if the tick's clock makes no sense."""
        cycles = telemetry.interval_ns * telemetry.cycles_per_ns * width
        share = telemetry.chain_share if telemetry.HasField("chain_share") else 1.0
        if not (1 <= cycles < math.inf and 0 <= share <= 1):
            return None
        shards = telemetry.shards[:]  # Each pass over the message would wrap them anew.
        queues = [queue.cycles for queue in telemetry.queues]
        loads = np.array([shard.cycles for shard in shards] + queues, dtype=np.float64) / cycles
        urgent = np.array([s.priority_cycles for s in shards] + queues, dtype=np.float64) / cycles
        urgent = np.minimum(urgent, loads)
        flows = {}
        for listed in telemetry.heavy_flows[:]:
            shard, slice_ = listed.shard, listed.slice
            if shard < len(shards) and slice_ < SLICES:
                flows[Flow(listed.id, shard, slice_, listed.priority)] = listed.cycles / cycles
        # The type pads or cuts each to its length.
        weights = np.array([s.slice_weights for s in shards] + [b""] * len(queues), f"S{RUNS}")
        runs = weights.view(np.uint8).reshape(-1, RUNS)
        demand = Demand(loads, urgent, flows, runs.astype(np.float64), share)
        return Demand(loads, urgent, flows, demand.light_runs(), share)

    @cached_property
    def total(self) -> float:
        return float(self.loads.sum())

    @cached_property
    def fixed(self) -> Floats:
        """The part of each load that stays on its owner, and goes before regular packets there."""
        return self.loads - (self.loads - self.urgent) * self.movable_share

    def movable(self, flow: Flow) -> float:
        """Flows are estimated from samples, so one can seem heavier than its whole shard."""
        return (
            0.0 if flow.priority else self.flows.get(flow, 0.0) * self._movable_shares[flow.shard]
        )

    def scaled(self, factor: float) -> "Demand":
        flows = {flow: load * factor for flow, load in self.flows.items()}
        return Demand(
            self.loads * factor, self.urgent * factor, flows, self.runs * factor, self.movable_share
        )

    def blended(self, other: "Demand", share: float) -> "Demand":
        """A weighted mean, in which `other` has this share."""
        flows = {flow: load * (1 - share) for flow, load in self.flows.items()}
        for flow, load in other.flows.items():
            flows[flow] = flows.get(flow, 0) + load * share
        return Demand(
            self.loads * (1 - share) + other.loads * share,
            self.urgent * (1 - share) + other.urgent * share,
            dict(sorted(flows.items(), key=itemgetter(1), reverse=True)[:MAX_FLOWS]),
            self.runs * (1 - share) + other.runs * share,
            self.movable_share * (1 - share) + other.movable_share * share,
        )

    def stretched_to(self, loads: Floats) -> "Demand":
        """With these loads, each divided as the present one is."""
        factors = loads / np.where(self.loads > 0, self.loads, 1)
        flows = {flow: load * float(factors[flow.shard]) for flow, load in self.flows.items()}
        runs = self.runs * factors[:, None]
        return Demand(loads, self.urgent * factors, flows, runs, self.movable_share)

    def light_runs(self) -> Floats:
        """`runs`, scaled to the regular load outside the heavy flows; even where it is unknown."""
        light = np.maximum(self.loads - self.urgent - self._heavy, 0)
        weights = self.runs + 1e-12
        runs: Floats = weights * (light / weights.sum(axis=1))[:, None]
        return runs

    def offloaded(self, pinned: Collection[Flow] = ()) -> Floats:
        """The load that each threshold offloads, by item and threshold, but for pinned flows."""
        slices = np.zeros((len(self.loads), SLICES + 1))
        width = SLICES // RUNS
        slices[:, 1:] = np.repeat(self.light_runs() * (self.movable_share / width), width, axis=1)
        for flow in self.flows:
            if flow not in pinned:
                slices[flow.shard, flow.slice + 1] += self.movable(flow)
        return slices.cumsum(axis=1)

    def offloaded_at(self, thresholds: Sequence[int], pinned: Collection[Flow] = ()) -> Floats:
        """The same for one threshold of each item, in far less time."""
        covered = _COVERED[list(thresholds)]
        loads: list[float] = (
            (self.light_runs() * covered).sum(axis=1) * self.movable_share
        ).tolist()
        for flow in self.flows:
            if flow.slice < thresholds[flow.shard] and flow not in pinned:
                loads[flow.shard] += self.movable(flow)
        return np.array(loads)

    @cached_property
    def _movable_shares(self) -> list[float]:
        """By item: the share of a heavy flow's load that can move."""
        regular, heavy = np.maximum(self.loads - self.urgent, 0), self._heavy
        shares = np.divide(regular, heavy, out=np.ones_like(heavy), where=heavy > regular)
        return list((shares * self.movable_share).tolist())

    @cached_property
    def _heavy(self) -> Floats:
        heavy = [0.0] * len(self.loads)
        for flow, load in self.flows.items():
            heavy[flow.shard] += 0 if flow.priority else load
        return np.array(heavy)
