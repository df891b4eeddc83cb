"""What priority inside a core is worth, on one real core at 85% load."""

from statistics import median

from flowshift.controller.replay import Replay
from flowshift.controller.units import SECOND, LoadStep
from flowshift.experiments.control import harness
from flowshift.experiments.control.skew import lossless_pps

COST = "5us"
LOAD = 0.85
TURNS = 7
TURN_NS = 2 * SECOND
STATISTICS = ("p50", "p99", "p99.5")


def main() -> None:
    latencies: dict[bool, list[dict[str, float]]] = {True: [], False: []}
    with harness.generated(packets=400_000, flows=10_000, zipf=1.0, seed=0) as trace:
        capacity_pps = lossless_pps("rss", 1, COST, Replay([trace]))
        for turn in range(TURNS):
            replay = Replay(
                [trace], seed=turn, load=[LoadStep(round(LOAD * capacity_pps), TURN_NS)]
            )
            for in_core_priority, turns in latencies.items():
                control = {"policy": "rss", "in_core_priority": in_core_priority}
                report = harness.record(harness.configure(1, 128, COST, control), replay).report
                turns.append(report["classes"]["priority"]["latency_us"])
    print(
        f"Measured at {LOAD * capacity_pps:,.0f} pps. Priority latency in µs; medians of turns.\n"
    )
    rows = [
        ["On" if on else "Off", *(f"{median(t[name] for t in turns):.1f}" for name in STATISTICS)]
        for on, turns in latencies.items()
    ]
    harness.print_table(["Priority inside the core", *STATISTICS], rows)
