"""Seeks a load on which static RSS keeps a promise that `slo` breaks. Simulated."""

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from flowshift.controller.config.schema import Config
from flowshift.controller.drops import lost_in
from flowshift.controller.policies.reflex import SHARE_OF_SLO
from flowshift.controller.replay import Replay, Simulation
from flowshift.controller.report import Report
from flowshift.controller.units import MILLISECOND, SECOND, LoadStep
from flowshift.experiments.control import harness

WINDOW_NS = 100 * MILLISECOND
#: About what the simulator charges for a packet of an established flow, apart from `synthetic`.
BASE_COST_NS = 60
#: Steps at a high rate are cut short, so that a case takes about a second to simulate.
MOST_PACKETS_IN_A_STEP = 250_000


@dataclass(frozen=True)
class Case:
    seed: int
    cores: int
    #: Of a `synthetic` function behind the NAT; 0 for none.
    cost_ns: int
    flows: int
    zipf: float
    slos: Mapping[str, Mapping[str, object]]
    load: Sequence[LoadStep]


@dataclass(frozen=True)
class Finding:
    case: Case
    #: What static RSS keeps and `slo` does not: "loss", or a class's name.
    broken: list[str]
    #: Those of them that static RSS keeps with less to spare than the reflex takes to act.
    marginal: list[str]
    #: How many of those three static RSS keeps.
    kept_by_rss: int
    core_seconds: float
    best_core_seconds: float


def draw(seed: int) -> Case:
    chance = random.Random(seed)
    cores = chance.choice([4, 8, 8, 16])
    cost_ns = chance.choice([0, 150, 500, 1000, 2000, 5000, 10_000])
    capacity_pps = cores * SECOND / (cost_ns + BASE_COST_NS)

    def slo(*latencies_us: int) -> dict[str, object]:
        statistics: list[dict[str, object]] = [{}, {"percentile": 99}, {"percentile": 99.9}]
        percentile = chance.choice(statistics)
        return {"latency": f"{chance.choice(latencies_us)}us", **percentile}

    def steps() -> Iterator[LoadStep]:
        for _ in range(chance.randint(4, 8)):
            is_quiet = chance.random() < 0.4
            share = chance.uniform(0.001, 0.05) if is_quiet else chance.uniform(0.05, 0.9)
            pps = round(share * capacity_pps)
            duration_ns = MILLISECOND * 1000 ** chance.random()
            yield LoadStep(pps, round(min(duration_ns, MOST_PACKETS_IN_A_STEP * SECOND / pps)))

    slos = {"priority": slo(200, 300, 500, 1000), "regular": slo(500, 1000, 2000, 10_000)}
    flows, zipf = chance.choice([1000, 10_000, 50_000]), chance.choice([0, 0.6, 0.9, 1.1])
    # It begins quietly, or else every flow would open in the first surge.
    opening = LoadStep(round(min(0.05 * capacity_pps, 500_000)), 2 * WINDOW_NS)
    return Case(seed, cores, cost_ns, flows, zipf, slos, [opening, *steps()])


def configure(case: Case, control: Mapping[str, object]) -> Config:
    synthetic = [{"synthetic": {"cost": f"{case.cost_ns}ns"}}] if case.cost_ns else []
    return Config.model_validate(
        {
            "worker": {"cores": case.cores},
            "chains": [{"name": "edge", "functions": [harness.NAT, *synthetic]}],
            "classes": {
                "priority": {"match": "udp port 53", "slo": case.slos["priority"]},
                "regular": {"slo": case.slos["regular"]},
            },
            "control": control,
        }
    )


def promises_kept(report: Report) -> set[str]:
    kept = {name for name, traffic in report["classes"].items() if traffic["slo_met"]}
    return kept if lost_in(report["packets"]["dropped"]) else kept | {"loss"}


def has_little_room(case: Case, report: Report, name: str) -> bool:
    if name == "loss":
        return False
    slo = case.slos[name]
    statistic = f"p{slo['percentile']}" if "percentile" in slo else "mean"
    bound_us = int(str(slo["latency"]).removesuffix("us"))
    return bool(report["classes"][name]["latency_us"][statistic] > (1 - SHARE_OF_SLO) * bound_us)


def best_core_seconds(case: Case, cost_ns: float) -> float:
    """Of the fewest whole cores that could do each 100 ms's work, however it came and whatever the
    latency. So no plan that is fixed for 100 ms takes fewer."""
    times = np.cumsum([0, *(step.duration_ns for step in case.load)])
    packets = np.cumsum([0, *(step.pps * step.duration_ns / SECOND for step in case.load)])
    edges = np.append(np.arange(0, times[-1], WINDOW_NS), times[-1])
    lengths, work = np.diff(edges), np.diff(np.interp(edges, times, packets)) * cost_ns
    cores = np.clip(np.ceil(work / lengths), 1, case.cores)
    return float((cores * lengths).sum() / SECOND)


def compare(seed: int, control: Mapping[str, object] | None = None) -> Finding:
    """`control` is for `slo`."""
    case = draw(seed)
    replay_options = {"packets": 200_000, "flows": case.flows, "seed": seed}
    with harness.generated(zipf=case.zipf, **replay_options) as trace:
        replay = Replay([trace], simulation=Simulation(), load=case.load, seed=seed, preload=True)
        static = harness.record(configure(case, {"policy": "rss"}), replay)
        ours = harness.record(configure(case, control or {}), replay).report
    packets, costs = zip(*static.costs, strict=True)
    kept = promises_kept(static.report)
    broken = sorted(kept - promises_kept(ours))
    return Finding(
        case,
        broken,
        [name for name in broken if has_little_room(case, static.report, name)],
        len(kept),
        ours["cores"]["mean"] * ours["duration_s"],
        best_core_seconds(case, float(np.average(costs, weights=packets))),
    )


def search(seeds: int) -> list[Finding]:
    return harness.in_parallel(compare, range(seeds))


def core_ratio(findings: Sequence[Finding]) -> float:
    used = math.fsum(each.core_seconds for each in findings)
    return used / math.fsum(each.best_core_seconds for each in findings)


def main(seeds: int) -> None:
    findings = search(seeds)
    for each in findings:
        if each.broken:
            how = ", which static RSS barely keeps" * (each.marginal == each.broken)
            print(f"slo breaks {' and '.join(each.broken)}{how}: {each.case}")
    kept, broken = sum(f.kept_by_rss for f in findings), sum(len(f.broken) for f in findings)
    print(f"{seeds} cases (simulated). Static RSS keeps {kept} promises, and slo breaks {broken}.")
    print(f"slo uses {core_ratio(findings):.2f} times the core-seconds of the best plans.")
