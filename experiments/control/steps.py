"""`slo` against the baselines on 8 simulated cores, under a load that steps every 10 s."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random

from flowshift.controller.replay import Replay, Simulation
from flowshift.controller.units import SECOND, LoadStep
from flowshift.experiments.control import harness
from flowshift.experiments.control.harness import estimate
from flowshift.experiments.control.scoring import Score, score

CORES = 8
COST = "5us"
STEP_NS = 10 * SECOND
TRAFFIC = {"packets": 2_000_000, "flows": 100_000}
ZIPF = 1.0
LOWEST, HIGHEST = 0.10, 0.85
#: The step whose load is twice that of the one before.
DOUBLING = 3
#: Baselines are tuned on a seed of their own.
TUNING_SEED = 1000


@dataclass(frozen=True)
class Contender:
    policy: str
    shards: int
    control: Mapping[str, object]

    def __str__(self) -> str:
        settings = "".join(f", {key} {value}" for key, value in self.control.items())
        return f"`{self.policy}`, {self.shards} shards{settings}"


# The paper ran Dyssect with 16 shards, and RSS++ with its default of 128 buckets.
OURS = Contender("slo", 16, {})
OURS_FINE = Contender("slo", 128, {})
DEFAULT_RSS_PLUS_PLUS = Contender("rss++", 128, {})
CANDIDATES = [
    *(
        Contender("rss++", 128, {"short": short, "max_utilisation": target})
        for short in ("10ms", "100ms")
        for target in (0.6, 0.7, 0.8)
    ),
    *(
        Contender("dyssect", shards, {"long": long, "short": short, "max_utilisation": limit})
        for shards in (16, 128)
        for long, short in (("100ms", "20ms"), ("1s", "100ms"))
        for limit in (0.7, 0.85)
    ),
]


@dataclass(frozen=True)
class Trial:
    contender: Contender
    seed: int
    capacity_pps: float
    step_ns: int = STEP_NS


def levels_for(seed: int) -> list[float]:
    """As shares of the capacity: both extremes, a doubling, and two at random."""
    random = Random(seed)
    half = random.uniform(LOWEST, HIGHEST / 2)
    return [LOWEST, HIGHEST, half, 2 * half, *(random.uniform(LOWEST, HIGHEST) for _ in range(2))]


def fewest_core_seconds(seed: int) -> float:
    """No fixed plan for each step can use fewer: its cores would be over 100%."""
    return sum(math.ceil(level * CORES) for level in levels_for(seed)) * STEP_NS / SECOND


def measure_capacity() -> float:
    """In packets a second: what one core forwards once the flows are open, times the cores."""
    with harness.generated(**TRAFFIC, zipf=ZIPF, seed=0) as trace:
        config = harness.configure(1, OURS.shards, COST, {"policy": "rss"})
        ticks = harness.record(config, Replay([trace], loops=2, simulation=Simulation())).ticks
    (start_ns, first), (end_ns, last) = ticks[len(ticks) // 2], ticks[-1]
    return CORES * (last.packets_out - first.packets_out) / (end_ns - start_ns) * SECOND


def run_trial(trial: Trial) -> Score:
    contender, levels = trial.contender, levels_for(trial.seed)
    control = {"policy": contender.policy, **contender.control}
    config = harness.configure(CORES, contender.shards, COST, control)
    load = [LoadStep(round(level * trial.capacity_pps), trial.step_ns) for level in levels]
    with harness.generated(**TRAFFIC, zipf=ZIPF, seed=trial.seed) as trace:
        replay = Replay([trace], seed=trial.seed, simulation=Simulation(), load=load)
        return score(harness.record(config, replay), len(levels), trial.step_ns)


def tune(capacity_pps: float) -> list[Contender]:
    """Each baseline's settings with the lowest priority tail, whatever they cost in cores."""
    trials = [Trial(each, TUNING_SEED, capacity_pps) for each in CANDIDATES]
    scores = harness.in_parallel(run_trial, trials)
    _print_scores([(each, [result]) for each, result in zip(CANDIDATES, scores, strict=True)])
    ranked = sorted(zip(CANDIDATES, scores, strict=True), key=lambda pair: pair[1].priority_p995_us)
    return [next(c for c, _ in ranked if c.policy == policy) for policy in ("rss++", "dyssect")]


def main(seeds: int) -> None:
    capacity_pps = measure_capacity()
    print(f"Simulated. The capacity is {capacity_pps / 1e6:.3f} Mpps.\n")
    contenders = [OURS, OURS_FINE, *tune(capacity_pps), DEFAULT_RSS_PLUS_PLUS]
    results = [
        (each, harness.in_parallel(run_trial, [Trial(each, s, capacity_pps) for s in range(seeds)]))
        for each in contenders
    ]
    _print_scores(results)
    print_ours(results[0][1])


def print_ours(scores: Sequence[Score]) -> None:
    excess = [each.core_seconds / fewest_core_seconds(seed) for seed, each in enumerate(scores)]
    recovery = [each.recovery_ms[DOUBLING] for each in scores]
    rows = [
        ("Core-seconds over the bound", estimate(excess, 3), f"{max(excess):.3f}"),
        ("Recovery from a doubling, ms", estimate(recovery), f"{max(recovery):.0f}"),
    ]
    harness.print_table(("`slo`", "Mean", "Worst"), rows)


def _print_scores(results: Sequence[tuple[Contender, Sequence[Score]]]) -> None:
    head = ["Policy", "Priority p99.5, µs", "Core-seconds", "Shard moves", "Other moves"]
    head += ["Moves when settled", "Windows met, %", "Dropped, %"]
    rows = [
        (
            str(contender),
            estimate([each.priority_p995_us for each in scores], 1),
            estimate([each.core_seconds for each in scores]),
            estimate([each.shard_moves for each in scores]),
            estimate([each.other_moves for each in scores]),
            estimate([each.moves_when_settled for each in scores], 1),
            estimate([100 * each.windows_met / each.windows for each in scores], 1),
            estimate([100 * each.dropped_share for each in scores], 3),
        )
        for contender, scores in results
    ]
    harness.print_table(head, rows)
