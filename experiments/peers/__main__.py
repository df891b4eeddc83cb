"""`python -m flowshift.experiments.peers`"""

import argparse
import os
import sys
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median

from flowshift.controller.errors import FlowshiftError
from flowshift.experiments.peers import bess, dpdk_programs, ours
from flowshift.experiments.peers.network import Task
from flowshift.experiments.peers.race import FLOOR, Costs, Schedule, Start, race
from flowshift.experiments.peers.script import MOST_FLOWS, SIZES, SKEWS, Traffic

_OURS = "flowshift"


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m flowshift.experiments.peers")
    add = parser.add_argument
    add("--bess", type=Path, default=os.environ.get("BESS_ROOT") or None, help="a built tree")
    add("--fastclick", type=Path, help="its `click` program, linked to DPDK dynamically")
    add("--only", nargs="+", metavar="NAME", help="contenders whose names begin so")
    add("--tasks", nargs="+", choices=("nat", "chain"), default=["nat", "chain"])
    add("--flows", nargs="+", type=int, default=[1000, 1_000_000, 10_000_000])
    add("--skews", nargs="+", choices=SKEWS, default=list(SKEWS))
    add("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    add("--turns", type=int, default=5)
    add("--packets", type=int, default=300_000, help="timed in each turn")
    options = parser.parse_args()
    if not all(1 <= flows <= MOST_FLOWS for flows in options.flows):
        parser.error(f"--flows must be from 1 to {MOST_FLOWS}")
    if options.turns < 1 or options.packets < 1000:
        parser.error("--turns must be at least 1, and --packets at least 1000")
    if options.fastclick and not os.access(options.fastclick, os.X_OK):
        parser.error(f"--fastclick: {options.fastclick} is not a program")
    return options


def _contenders(options: argparse.Namespace) -> dict[str, Start]:
    known: dict[str, Start] = {
        _OURS: ours.standalone,
        "compiled": ours.compiled,
        "unmovable": ours.unmovable,
    }
    if options.bess:
        os.environ["BESS_ROOT"] = str(options.bess)
        known |= {"flowshift in bess": ours.in_bess, "bess": bess.stock}
    for table in dpdk_programs.CLICK_TABLES if options.fastclick else ():
        known[f"fastclick {table}"] = partial(dpdk_programs.fastclick, options.fastclick, table)
    known |= {"rte_hash": dpdk_programs.hash_loop, FLOOR: dpdk_programs.floor}
    wanted = tuple(options.only or known)
    return {
        name: start for name, start in known.items() if name == _OURS or name.startswith(wanted)
    }


def _show(task: Task, traffic: Traffic, costs: Costs) -> None:
    title = f"{task.name}, {task.flows:,} flows, {traffic.skew}, {traffic.sizes} (measured)"
    print(f"{title:<52}{'ns/packet':>10}{'our rate over its':>20}")
    for name, turns in costs.items():
        ratio = median(its / own for its, own in zip(turns, costs[_OURS], strict=True))
        print(f"  {name:<50}{median(turns):>10.1f}{ratio:>20.2f}", flush=True)


def main() -> None:
    options = _parse()
    contenders = _contenders(options)
    kinds = [Traffic(*each) for each in product(options.skews, options.sizes)]
    schedule = Schedule(options.turns, options.packets)
    try:
        for name, flows in product(options.tasks, options.flows):
            task = Task(flows, whole_chain=name == "chain")
            for traffic, costs in race(task, contenders, kinds, schedule).items():
                _show(task, traffic, costs)
    except FlowshiftError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
