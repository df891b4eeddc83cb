"""Spreads each design of scheduling.yaml over the workloads and the loads."""

import math
import tempfile
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from flowshift.controller.config import Config
from flowshift.controller.config.schema import Chain
from flowshift.controller.lab.campaign import Options
from flowshift.controller.lab.design import Design, Point
from flowshift.controller.lab.schema import Pacing, Setup, Sweep, WarmUp
from flowshift.controller.lab.stock import Stock
from flowshift.controller.lab.trial import Trial
from flowshift.controller.replay import Simulation
from flowshift.controller.scheduling.workloads import BIMODAL, LONG, SHORT, Workload
from flowshift.controller.units import MILLISECOND, SECOND

OWN_CHAINS = "chains"
#: In percent of what the cores could do, each alone. Tails are compared at one, and peaks at the
#: other.
BUSY, OVERLOAD = 70, 120
# The warm-up is the first of this many parts of a run.
_PARTS = 4
# The simulator's ticks come no faster than its controller answers.
_SHORTEST_PART_NS = 2 * MILLISECOND
_OPENING_PPS = 1_000_000


@dataclass(frozen=True)
class _Size:
    loads: Sequence[int]
    workloads: Sequence[Workload]
    packets: int
    #: None for all.
    designs: Sequence[str] | None = None


_FULL = _Size((20, 40, 55, BUSY, 85, OVERLOAD), (*SHORT, *LONG, *BIMODAL), 80_000)
_SMALL = _Size(
    (BUSY, OVERLOAD),
    (SHORT[1], BIMODAL[1]),
    12_000,
    ("dFCFS", "cFCFS", "Stealing", "1+7 dFCFS", "2+6 dFCFS"),
)


def spread(designs: Design, options: Options, *, small: bool, own_chains: bool) -> Design:
    """A sweep of the load for each workload, or one for the user's chains."""
    size, base = _SMALL if small else _FULL, designs.points[0].setup
    chosen = [each for each in designs.points if not size.designs or each.series in size.designs]
    cases: list[tuple[str, str, tuple[Chain, ...], float]]
    if own_chains:
        cases = [(OWN_CHAINS, "your chains", base.config.chains, _service_ns(base, options))]
    else:
        probe = _with(base, chains=_chains(base.config, SHORT[0]))
        overhead_ns = _service_ns(probe, options) - SHORT[0].mean_ns
        cases = [
            (each.name, each.description, _chains(base.config, each), each.mean_ns + overhead_ns)
            for each in size.workloads
        ]

    sweeps, points = [], []
    for name, description, chains, service_ns in cases:
        full_pps = base.config.worker.cores * SECOND / service_ns
        label = f"Load (% of {full_pps / 1e6:.3g} Mpps); {description}"
        values = tuple(map(str, size.loads))
        sweeps.append(Sweep(name=name, label=label, key="replay.load", values=values))
        for load in size.loads:
            for design in chosen:
                setup = _with(design.setup, chains=chains)
                paced = _paced(setup, full_pps * load / 100, size.packets)
                points.append(Point(design.series, name, str(load), paced))
    definition = designs.definition.model_copy(update={"sweeps": tuple(sweeps)})
    return replace(designs, definition=definition, sweeps=sweeps, points=points)


def _chains(config: Config, workload: Workload) -> tuple[Chain, ...]:
    return (config.chains[0].model_copy(update={"functions": (workload.function(),)}),)


def _with(setup: Setup, **sections: object) -> Setup:
    return setup.model_copy(update={"config": setup.config.model_copy(update=sections)})


def _paced(setup: Setup, pps: float, packets: int) -> Setup:
    part_ns = max(round(packets / pps * SECOND / _PARTS), _SHORTEST_PART_NS)
    # Opening a flow costs far more than a short service, and would swamp a lone receiver.
    opening_parts = (setup.traffic.flows or 0) / _OPENING_PPS * SECOND / part_ns
    opening_ns = math.ceil(opening_parts) * part_ns if pps > _OPENING_PPS else 0
    steady_ns = _PARTS * part_ns + part_ns // 10  # The last part's tick must fall inside.
    steps = [f"{_OPENING_PPS}pps:{opening_ns}ns"] if opening_ns else []
    changes = {
        "replay": Pacing(load=",".join([*steps, f"{max(round(pps), 1)}pps:{steady_ns}ns"])),
        "warm_up": WarmUp.model_validate(f"{opening_ns + part_ns}ns"),
        "end_ns": opening_ns + steady_ns,
    }
    control = setup.config.control.model_copy(update={"short_ns": part_ns, "long_ns": part_ns})
    return _with(setup, control=control).model_copy(update=changes)


def _service_ns(setup: Setup, options: Options) -> float:
    """On one simulated core with full batches. It repeats exactly, so that a sweep can resume."""
    control = setup.config.control.model_copy(update={"short_ns": _SHORTEST_PART_NS})
    config = setup.config.overridden(cores=1).model_copy(update={"control": control})
    pacing, warm_up = Pacing(packets=200_000), WarmUp.model_validate("25%")
    alone = setup.model_copy(update={"config": config, "replay": pacing, "warm_up": warm_up})
    recipe = (setup.traffic, 0)
    with tempfile.TemporaryDirectory(prefix="flowshift-") as folder, ExitStack() as borrowing:
        stock = Stock(Path(folder), [recipe])
        traces = options.traces or [borrowing.enter_context(stock.borrowed(recipe))]
        trial = Trial(alone, 0, traces, Simulation(options.costs), threading.Event())
        return trial.run(class_loss=False).values["cpu_ns_per_packet"]
