"""What the traffic asks of the cores, read from telemetry and averaged over time."""

import math
from dataclasses import dataclass
from functools import cached_property
from heapq import nlargest
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flowshift.controller.policies.base import SLICES
from flowshift.v1.telemetry_pb2 import Telemetry

Floats = NDArray[np.float64]

MAX_FLOWS = 64


class Flow(NamedTuple):
    id: int
    shard: int
    slice: int
    priority: bool


@dataclass(frozen=True)
class Demand:
    """Loads in cores, per *item*: the shards, then the receive queues."""

    loads: Floats
    #: The part of each load that is never offloaded: a shard's priority flows, or all of a queue.
    fixed: Floats
    #: The heavy flows. Each is part of its shard's load.
    flows: dict[Flow, float]

    @staticmethod
    def read(telemetry: Telemetry) -> "Demand | None":
        """None if the tick's clock makes no sense."""
        cycles = telemetry.interval_ns * telemetry.cycles_per_ns
        if not 1 <= cycles < math.inf:
            return None
        shards = telemetry.shards
        queues = [queue.cycles for queue in telemetry.queues]
        loads = np.array([shard.cycles for shard in shards] + queues, dtype=np.float64)
        fixed = np.array([shard.priority_cycles for shard in shards] + queues, dtype=np.float64)
        flows = {
            Flow(flow.id, flow.shard, flow.slice, flow.priority): flow.cycles / cycles
            for flow in telemetry.heavy_flows
            if flow.shard < len(shards) and flow.slice < SLICES
        }
        return Demand(loads / cycles, np.minimum(fixed, loads) / cycles, flows)

    @property
    def total(self) -> float:
        return float(self.loads.sum())

    def scaled(self, factor: float) -> "Demand":
        flows = {flow: load * factor for flow, load in self.flows.items()}
        return Demand(self.loads * factor, self.fixed * factor, flows)

    def blended(self, other: "Demand", share: float) -> "Demand":
        """A weighted mean, in which `other` has this share."""
        flows = {flow: load * (1 - share) for flow, load in self.flows.items()}
        for flow, load in other.flows.items():
            flows[flow] = flows.get(flow, 0) + load * share
        return Demand(
            self.loads * (1 - share) + other.loads * share,
            self.fixed * (1 - share) + other.fixed * share,
            dict(nlargest(MAX_FLOWS, flows.items(), key=lambda entry: entry[1])),
        )

    @cached_property
    def offloaded(self) -> Floats:
        """The load that each threshold offloads, indexed by item and threshold.

        Regular load is spread evenly over the slices, except for the heavy flows.
        """
        regular = self.loads - self.fixed
        curves = np.zeros((len(regular), SLICES + 1))
        for flow, load in self.flows.items():
            if not flow.priority:
                curves[flow.shard, flow.slice + 1 :] += load
        # Flows are estimated from samples, so they can add up to more than their shard.
        heavy = curves[:, -1].copy()
        for shard in np.flatnonzero(heavy > regular):
            curves[shard] *= regular[shard] / heavy[shard]
        return curves + np.outer(np.maximum(regular - heavy, 0), np.linspace(0, 1, SLICES + 1))


class MovingAverage:
    """Weighs each tick by its length, and forgets it exponentially."""

    def __init__(self, memory_ns: float) -> None:
        self._memory_ns = memory_ns
        self._weight_ns = 0.0
        self._mean: Demand | None = None

    def add(self, demand: Demand, interval_ns: int) -> Demand:
        self._weight_ns = self._weight_ns * math.exp(-interval_ns / self._memory_ns) + interval_ns
        if self._mean is None or len(self._mean.loads) != len(demand.loads):
            self._mean = demand
        else:
            self._mean = self._mean.blended(demand, interval_ns / self._weight_ns)
        return self._mean

    def restart_from(self, other: "MovingAverage") -> None:
        self._mean, self._weight_ns = other._mean, other._weight_ns
