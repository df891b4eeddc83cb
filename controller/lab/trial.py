"""One point of an experiment, with one seed."""

import json
import math
import tempfile
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from flowshift.controller.config import Config
from flowshift.controller.errors import FlowshiftError, InputError
from flowshift.controller.lab.metrics import CLASSES, Values
from flowshift.controller.lab.recorder import Recorder
from flowshift.controller.lab.schema import Search, Setup
from flowshift.controller.policies.base import SLICES, Policy, PolicySettings
from flowshift.controller.replay import Replay, Simulation, run_replay
from flowshift.controller.signals import StopSignals
from flowshift.controller.units import MOST_LOOPS, Rate, parse_load, parse_rate
from flowshift.v1.plan_pb2 import Plan
from flowshift.v1.telemetry_pb2 import Telemetry

_CENSUS_FLOWS = 100_000_000
#: A trial that got less of its rate than this tested the trace's reader, not the worker.
_LEAST_OFFERED = 0.98
#: A machine that keeps up with 300 Mpps.
_NO_COSTS = {
    "version": 1,
    **dict.fromkeys(("poll_ns", "receive_ns", "open_ns", "ring_push_ns", "ring_pop_ns"), 0),
    "wake_ns": 0,
    "lookups": [{"flows": 1, "per_batch_ns": 100, "per_packet_ns": 0}],
    "functions_ns": {},
}


class CancelledError(FlowshiftError):
    pass


@dataclass
class Result:
    values: Values
    timeline: list[Values] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class _FixedOffload(Policy):
    """Core 0 owns every shard, and core 1 runs a share of the flows."""

    def __init__(self, share: float, settings: PolicySettings) -> None:
        super().__init__(settings)
        self._threshold = round(share * SLICES)

    def initial_plan(self) -> Plan:
        shards = self.settings.shards
        offloaders = {0: 1} if self._threshold else {}
        return Plan(
            owners=[0] * shards, thresholds=[self._threshold] * shards, offloaders=offloaders
        )

    def decide(self, telemetry: Telemetry) -> None:
        return None


@dataclass(frozen=True)
class Trial:
    setup: Setup
    seed: int
    traces: Sequence[Path]
    #: None runs on real cores.
    simulation: Simulation | None
    cancelled: threading.Event

    def run(self, *, class_loss: bool) -> Result:
        if self.setup.search:
            return self._search(self.setup.search)
        result, recorder = self._play(self._replay())
        if class_loss:
            for name, offered in self._census().items():
                sent = recorder.last.latency(priority=CLASSES[name]).packets
                if offered:
                    result.values[f"{name}_loss_percent"] = 100 * (1 - sent / offered)
        return result

    def _replay(self) -> Replay:
        pacing, offload = self.setup.replay, self.setup.offload
        return Replay(
            self.traces,
            rate=parse_rate(pacing.rate),
            load=parse_load(pacing.load) if pacing.load else (),
            loops=MOST_LOOPS if pacing.packets else pacing.loops,
            until=lambda tick: tick.totals.packets_in >= (pacing.packets or math.inf),
            seed=self.seed,
            simulation=self.simulation,
            preload=pacing.preload,
            fresh_flows=pacing.fresh_flows,
            pad=pacing.pad,
            priority_short=pacing.priority_short,
            priority_share=pacing.priority_share,
            discard_logs=True,
            policy=None if offload is None else partial(_FixedOffload, offload),
        )

    def _play(self, replay: Replay, config: Config | None = None) -> tuple[Result, Recorder]:
        recorder = Recorder(self.setup.warm_up, self.setup.replay.packets, self.setup.end_ns)
        stoppable = replace(
            replay, until=lambda tick: self.cancelled.is_set() or replay.until(tick)
        )
        outcome = run_replay(config or self.setup.config, stoppable, recorder, StopSignals())
        if outcome.error or self.cancelled.is_set():
            raise outcome.error or CancelledError()
        if not recorder.last.totals.packets_in:
            raise InputError(f"{', '.join(map(str, self.traces))}: no packets to replay")
        values = recorder.values()
        if values is None:
            raise InputError("a run ended before its warm-up did; it needs more packets or loops")
        return Result(values, recorder.timeline(), outcome.report["warnings"]), recorder

    def _census(self) -> dict[str, int]:
        """The packets of each class. A full queue drops them before their class is known."""
        config = self.setup.config.unscheduled().overridden(cores=1, policy="rss")
        idle = tuple(chain.model_copy(update={"functions": ()}) for chain in config.chains)
        worker = config.worker.model_copy(update={"batch": 32, "max_flows": _CENSUS_FLOWS})
        config = config.model_copy(update={"chains": idle, "worker": worker})
        with tempfile.NamedTemporaryFile("w", prefix="flowshift-") as costs:
            json.dump(_NO_COSTS, costs)
            costs.flush()
            replay = replace(self._replay(), simulation=Simulation(Path(costs.name)), policy=None)
            _, recorder = self._play(replay, config)
        if recorder.last.lost:
            raise InputError("the load has too many packets or flows to count each class's loss")
        return {name: recorder.last.latency(priority=p).packets for name, p in CLASSES.items()}

    def _search(self, search: Search) -> Result:
        end_ns = self.setup.warm_up.duration_ns + search.trial_ns
        endless = replace(
            self._replay(), loops=MOST_LOOPS, until=lambda tick: tick.time_ns >= end_ns
        )
        passed: dict[float, Result] = {}
        unoffered = [math.inf]

        def passes(mpps: float) -> bool:
            result, _ = self._play(replace(endless, rate=Rate("pps", max(round(mpps * 1e6), 1))))
            if result.values.get("loss_percent", 0) > 100 * search.loss:
                return False
            if result.values["offered_mpps"] < _LEAST_OFFERED * mpps:
                unoffered.append(mpps)
                return False
            passed[mpps] = result
            return True

        flat_out, _ = self._play(endless)
        guess = flat_out.values["offered_mpps"]
        best = highest_passing(passes, guess, search.precision)
        result = passed.get(best, Result({}))
        result.values["lossless_mpps"] = best
        if min(unoffered) - best <= search.precision * max(best, guess):
            result.warnings.append(
                "a search ended at the rate of the trace's reader, not the worker"
            )
        return result


def highest_passing(passes: Callable[[float], bool], guess: float, precision: float) -> float:
    """To within `precision` of the larger of itself and the guess. 0 if nothing passes."""
    low, high = 0.0, guess
    while high > 0 and passes(high):
        low, high = high, 1.25 * high
    while high - low > precision * max(low, guess):
        middle = (low + high) / 2
        low, high = (middle, high) if passes(middle) else (low, middle)
    return low
