"""A worker without packets: it checks plans as the real one does, and reports made-up loads."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from flowshift.controller.policies import Decision, Policy
from flowshift.v1.plan_pb2 import Plan
from flowshift.v1.telemetry_pb2 import (
    CoreLoad,
    HeavyFlow,
    Histogram,
    Latency,
    QueueLoad,
    ShardLoad,
    Telemetry,
    Totals,
)

MS = 1_000_000
CYCLES_PER_NS = 2.5


@dataclass(frozen=True)
class Flow:
    shard: int
    slice: int
    load: float
    priority: bool = False


@dataclass(frozen=True)
class Traffic:
    """Loads are in cores. `spread` falls evenly on all shards and slices, unless `weights` say."""

    spread: float = 0.0
    weights: np.ndarray | None = None
    priority_share: float = 0.0
    flows: list[Flow] = field(default_factory=list)
    queue: float = 0.0
    #: The standard deviation of a shard's load over 100 ms, as a share of its mean.
    noise: float = 0.0
    service_ns: float = 1000.0
    arrival_cv2: float = 1.0
    chain_share: float = 1.0
    #: Every regular packet's latency, given the hottest core's utilisation.
    latency_ns: Callable[[float], float] = lambda _: 1000


class FakeWorker:
    #: As in a large fleet, `run` spares the policy the ticks within its steady bounds.
    skips_steady = False

    def __init__(self, policy: Policy, seed: int = 0):
        self.skipped = 0
        self.bounds, self.bounds_end_ns = None, 0
        self.policy = policy
        self.cores, self.shards = policy.settings.cores, policy.settings.shards
        self.random = np.random.default_rng(seed)
        self.time_ns = 0
        self.moves = Counter()
        self.latencies = Counter()
        self.plan = None
        self.submit(policy.initial_plan())

    def submit(self, plan: Plan):
        new = Plan()
        new.CopyFrom(plan)
        new.thresholds.extend([] if plan.thresholds else [0] * self.shards)
        new.readers.extend([] if plan.readers else plan.owners[:1])
        self._check(new)
        if old := self.plan:
            self.moves["shard"] += _differences(old.owners, new.owners)
            self.moves["ratio"] += _differences(old.thresholds, new.thresholds)
            self.moves["queue"] += _differences(old.readers, new.readers)
            self.moves["link"] += len(set(new.offloaders.items()) - set(old.offloaders.items()))
            pins = {(p.flow, p.core) for p in old.pins} ^ {(p.flow, p.core) for p in new.pins}
            self.moves["flow"] += len({flow for flow, _ in pins})
        self.plan = new

    def _check(self, plan: Plan):
        assert len(plan.owners) == len(plan.thresholds) == self.shards
        assert len(plan.readers) == 1
        assert all(core < self.cores for core in _named_cores(plan))
        assert all(core != offloader for core, offloader in plan.offloaders.items())
        for owner, threshold in zip(plan.owners, plan.thresholds, strict=True):
            assert threshold <= 256
            assert threshold == 0 or owner in plan.offloaders
        assert len({pin.flow for pin in plan.pins}) == len(plan.pins)
        per_shard = Counter(pin.shard for pin in plan.pins)
        assert all(shard < self.shards and pins <= 8 for shard, pins in per_shard.items())

    @property
    def cores_in_use(self) -> int:
        return len(_named_cores(self.plan))

    def tick(self, traffic: Traffic, interval_ns: int = 100 * MS) -> Telemetry:
        self.time_ns += interval_ns
        cycles = interval_ns * CYCLES_PER_NS
        deviation = traffic.noise * (100 * MS / interval_ns) ** 0.5
        loads = self._spread(traffic)
        if deviation:
            loads *= self.random.gamma(deviation**-2, deviation**2, self.shards)
        priority = loads * traffic.priority_share
        for flow in traffic.flows:
            loads[flow.shard] += flow.load
            priority[flow.shard] += flow.load * flow.priority
        utilisation = self.utilisation(traffic)
        self.latencies[int(traffic.latency_ns(utilisation.max()))] += 10_000
        bounds, counts = zip(*sorted(self.latencies.items()), strict=True)
        sum_ns = sum(bound * count for bound, count in self.latencies.items())
        histogram = Histogram(bounds_ns=bounds, counts=counts, sum_ns=sum_ns, max_ns=bounds[-1])
        packets = loads * interval_ns / 1000
        packet_ns = traffic.service_ns if 0 < traffic.service_ns < np.inf else 1000
        return Telemetry(
            state=Telemetry.STATE_RUNNING,
            time_ns=self.time_ns,
            interval_ns=interval_ns,
            cycles_per_ns=CYCLES_PER_NS,
            plan=self.plan,
            settled=True,
            shards=[
                ShardLoad(
                    packets=int(count),
                    cycles=int(load * cycles),
                    priority_cycles=int(part * cycles),
                )
                for count, load, part in zip(packets, loads, priority, strict=True)
            ],
            cores=[
                CoreLoad(busy_ns=int(ns), packets=int(ns / packet_ns))
                for ns in np.minimum(utilisation, 1) * interval_ns
            ],
            queues=[QueueLoad(cycles=int(traffic.queue * cycles))],
            heavy_flows=[
                HeavyFlow(
                    id=i,
                    shard=f.shard,
                    slice=f.slice,
                    priority=f.priority,
                    cycles=int(f.load * cycles),
                )
                for i, f in enumerate(traffic.flows)
            ],
            service_mean_ns=traffic.service_ns,
            service_cv2=1.0,
            arrival_cv2=traffic.arrival_cv2,
            chain_share=traffic.chain_share,
            latest_pps=packets.sum() / interval_ns * 1e9,
            totals=Totals(latencies=[Latency(chain="edge", histogram=histogram)]),
        )

    def run(self, traffic: Traffic, seconds: float, interval_ns: int = 100 * MS) -> list[Decision]:
        decisions = []
        for _ in range(round(seconds * 1e9 / interval_ns)):
            tick = self.tick(traffic, interval_ns)
            if self.is_steady(tick):
                self.skipped += 1
                continue
            if decision := self.policy.decide(tick):
                self.submit(decision.plan)
                decisions.append(decision)
            if self.skips_steady:
                self.bounds = self.policy.steady_bounds()
                self.bounds_end_ns = tick.time_ns + (self.bounds.duration_ns if self.bounds else 0)
        return decisions

    def is_steady(self, tick: Telemetry) -> bool:
        if tick.time_ns >= self.bounds_end_ns or tick.congested or not tick.settled:
            return False
        work_ns = np.array([core.packets * tick.service_mean_ns for core in tick.cores])
        loads, bounds = work_ns / tick.interval_ns, self.bounds
        is_level = bounds.least_load <= loads.sum() <= bounds.most_load
        return is_level and (loads <= bounds.most_core_loads[:]).all()

    def utilisation(self, traffic: Traffic) -> np.ndarray:
        """Of each core under the plan in force, without the noise."""
        plan, cores = self.plan, np.zeros(self.cores)
        cores[plan.readers[0]] += traffic.queue
        for shard, load in enumerate(self._spread(traffic)):
            owner = plan.owners[shard]
            shed = load * (1 - traffic.priority_share) * plan.thresholds[shard] / 256
            cores[owner] += load - shed
            cores[plan.offloaders.get(owner, owner)] += shed
        pins = {pin.flow: pin.core for pin in plan.pins}
        for number, flow in enumerate(traffic.flows):
            owner = plan.owners[flow.shard]
            offloaded = not flow.priority and flow.slice < plan.thresholds[flow.shard]
            cores[pins.get(number, plan.offloaders[owner] if offloaded else owner)] += flow.load
        return cores

    def _spread(self, traffic: Traffic) -> np.ndarray:
        weights = np.ones(self.shards) if traffic.weights is None else traffic.weights
        return traffic.spread * weights / weights.sum()


def _named_cores(plan: Plan) -> set[int]:
    pinned = (pin.core for pin in plan.pins)
    return {*plan.owners, *plan.readers, *plan.offloaders, *plan.offloaders.values(), *pinned}


def _differences(old, new) -> int:
    return sum(a != b for a, b in zip(old, new, strict=True))
