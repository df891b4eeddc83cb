"""The answer of `flowshift plan`."""

from dataclasses import dataclass, replace

from flowshift.controller.config import Config
from flowshift.controller.config.policy_settings import policy_settings
from flowshift.controller.config.schema import MAX_CORES
from flowshift.controller.config.vacation import vacation_for
from flowshift.controller.policies.caps import Caps
from flowshift.controller.sizing import obstacles
from flowshift.controller.sizing.planner import Allocation, Planner
from flowshift.controller.sizing.workload import Workload

# A rate this far above the highest shows what holds it back.
_BEYOND = 1.02


@dataclass(frozen=True)
class Estimate:
    #: How full a plan makes a core.
    caps: Caps
    #: With a rate: the cores' worth of work, and the cores that carry it.
    load: float | None = None
    allocation: Allocation | None = None
    #: Without one: the highest packet rate on 1 core, on 2, and so on.
    rates: tuple[float, ...] = ()
    #: Why more cores would not raise the last of `rates`.
    ceiling: str | None = None
    #: Why the configuration cannot carry the load.
    obstacle: str | None = None


def estimate(config: Config, workload: Workload, pps: float | None) -> Estimate:
    """For a thread on each core, which may take Metronome's vacations."""
    vacation = vacation_for(config, live=bool(config.ports))
    vacation_ns = vacation.ns if config.polling.mode == "metronome" and vacation.is_possible else 0
    planner = Planner(policy_settings(config.unscheduled(), 0), workload, vacation_ns)
    answer = Estimate(planner.caps, load=None if pps is None else planner.load(pps))
    if obstacle := obstacles.at_any_rate(planner, config.worker.max_flows):
        return replace(answer, obstacle=obstacle)

    if pps is None:
        rates = tuple(planner.highest_rates())
        beyond = rates[-1] * _BEYOND
        is_capped = len(rates) < MAX_CORES and not planner.allocate(beyond, MAX_CORES)
        ceiling = obstacles.at_rate(planner, beyond) if is_capped else None
        return replace(answer, rates=rates, ceiling=ceiling)

    allocation = planner.allocate(pps, MAX_CORES)
    if allocation is None:
        obstacle = obstacles.at_rate(planner, pps)
    elif allocation.cores > config.worker.cores:
        obstacle = obstacles.beyond_worker(planner, allocation.cores)
    return replace(answer, allocation=allocation, obstacle=obstacle)
