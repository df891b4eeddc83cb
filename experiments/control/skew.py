"""The lossless throughput of `balance`: under skew in the simulator, and without on real cores."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from flowshift.controller.replay import Replay, Simulation
from flowshift.controller.units import SECOND
from flowshift.experiments.control import harness
from flowshift.experiments.control.harness import Recording, estimate

CORES = 8
SHARDS = 128
COST = "5us"
FLOWS = 100_000
PACKETS = 2_000_000
ZIPFS = (0.7, 0.8, 0.9, 1.0, 1.1)
POLICIES = ("rss", "rss++", "balance")
REAL_TURNS = 9


@dataclass(frozen=True)
class Trial:
    zipf: float
    seed: int


def steady_pps(recording: Recording) -> float:
    """Over the second half, but for the last ticks, in which the input runs out."""
    (start_ns, first), (end_ns, last) = (
        recording.ticks[len(recording.ticks) // 2],
        recording.ticks[-3],
    )
    return (last.packets_out - first.packets_out) / (end_ns - start_ns) * SECOND


def lossless_pps(policy: str, cores: int, cost: str | None, replay: Replay) -> float:
    control = {"policy": policy, "initial_cores": cores, "in_core_priority": False}
    return steady_pps(harness.record(harness.configure(cores, SHARDS, cost, control), replay))


def heaviest_share(zipf: float) -> float:
    """Each flow has one packet for certain, and the rest follow Zipf's law."""
    return (1 - FLOWS / PACKETS) / sum(rank**-zipf for rank in range(1, FLOWS + 1))


def run_trial(trial: Trial) -> list[float]:
    """Each policy's throughput, as a share of what the cores and the heaviest flow allow."""
    with harness.generated(packets=PACKETS, flows=FLOWS, zipf=trial.zipf, seed=trial.seed) as trace:
        replay = Replay([trace], loops=2, seed=trial.seed, simulation=Simulation())
        one_core = lossless_pps("rss", 1, COST, replay)
        bound = one_core * min(CORES, 1 / heaviest_share(trial.zipf))
        return [lossless_pps(policy, CORES, COST, replay) / bound for policy in POLICIES]


def simulated(seeds: int) -> None:
    print("Simulated. Lossless throughput, without priority inside a core, in % of the bound.\n")
    rows: list[Sequence[str]] = []
    for zipf in ZIPFS:
        shares = harness.in_parallel(run_trial, [Trial(zipf, seed) for seed in range(seeds)])
        columns = ([100 * share for share in column] for column in zip(*shares, strict=True))
        rows.append([str(zipf), *(estimate(column, 1) for column in columns)])
    harness.print_table(["Zipf", *(f"`{policy}`" for policy in POLICIES)], rows)


def measured() -> None:
    print("Measured on two cores: uniform traffic, no priority inside a core. Medians.\n")
    rows = []
    with harness.generated(packets=PACKETS, flows=FLOWS, zipf=0, seed=0) as trace:
        for name, cost, loops in (("NAT", None, 8), ("NAT and 2 µs", "2us", 1)):
            replay = Replay([trace], loops=loops)
            turns = [
                [lossless_pps(policy, 2, cost, replay) / 1e6 for policy in ("rss", "balance")]
                for _ in range(REAL_TURNS)
            ]
            rss, balance = (median(column) for column in zip(*turns, strict=True))
            ratio = median(ours / theirs for theirs, ours in turns)
            rows.append([name, f"{rss:.3f}", f"{balance:.3f}", f"{ratio:.3f}"])
    harness.print_table(["Chain", "`rss`, Mpps", "`balance`, Mpps", "Ratio"], rows)
