"""The reflex on two real threads: through surges, and what it costs a steady load."""

import os
from collections.abc import Mapping
from pathlib import Path
from statistics import median

from flowshift.controller.drops import lost_in
from flowshift.controller.replay import Replay
from flowshift.controller.report import Report
from flowshift.controller.units import MILLISECOND, SECOND, LoadStep
from flowshift.experiments.control import harness

TURNS = 5
#: One core carries about 95 kpps of this.
COST = "10us"
QUIET, SURGE = LoadStep(40_000, 400 * MILLISECOND), LoadStep(140_000, 200 * MILLISECOND)
CONTENDERS: Mapping[str, Mapping[str, object]] = {
    "`rss`": {"policy": "rss"},
    "`slo`": {},
    "`slo` without the reflex": {"reflex": False, "initial_cores": 1},
}
STEADY = {"`nat`": (None, 4_000_000), "`nat` and 2 µs": ("2us", 350_000)}


def main() -> None:
    with harness.generated(packets=200_000, flows=10_000, zipf=0.6, seed=0) as trace:
        for host in ["standalone", *["bess"] * bool(os.environ.get("BESS_ROOT"))]:
            _surges(trace, host)
        _steady(trace)


def _surges(trace: Path, host: str) -> None:
    reports: dict[str, list[Report]] = {name: [] for name in CONTENDERS}
    for turn in range(TURNS):
        replay = Replay([trace], seed=turn, load=[QUIET, SURGE] * 2, preload=True)
        for name, control in CONTENDERS.items():
            config = harness.configure(2, 128, COST, control).overridden(host=host)
            reports[name].append(harness.record(config, replay).report)
    print(f"Measured, with the host {host}. Losses are sums, and the rest medians.\n")
    rows = [
        [
            name,
            f"{sum(lost_in(each['packets']['dropped']) for each in turns):,}",
            *(
                f"{median(each['classes'][kind]['latency_us']['p99'] for each in turns):,.0f}"
                for kind in ("priority", "regular")
            ),
            f"{median(each['cores']['mean'] for each in turns):.2f}",
        ]
        for name, turns in reports.items()
    ]
    harness.print_table(["Policy", "Lost", "Priority p99, µs", "Regular p99, µs", "Cores"], rows)


def _steady(trace: Path) -> None:
    """Both run on one thread, so the difference is the reflex's own work."""
    rows = []
    for name, (cost, pps) in STEADY.items():
        replay = Replay([trace], load=[LoadStep(pps, SECOND // 2)], preload=True)
        configs = [harness.configure(1, 128, cost, {"reflex": on}) for on in (True, False)]
        turns = [
            [harness.record(each, replay).report for each in configs] for _ in range(2 * TURNS)
        ]
        ratio = median(on["cpu_ns_per_packet"] / off["cpu_ns_per_packet"] for on, off in turns)
        moves = sum(sum(on["moves"].values()) for on, _ in turns)
        rows.append([name, f"{pps / 1e6:g}", f"{ratio:.3f}", str(moves)])
    harness.print_table(["Chain", "Mpps", "CPU time with the reflex over without", "Moves"], rows)
