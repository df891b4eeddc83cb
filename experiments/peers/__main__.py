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
from flowshift.experiments.peers.mixes import MIXES, PLAIN
from flowshift.experiments.peers.network import TASKS, Task
from flowshift.experiments.peers.race import FLOOR, ON_PLAIN, Costs, Schedule, Start, race
from flowshift.experiments.peers.script import MOST_FLOWS, SIZES, SKEWS, Traffic

_OURS = "flowshift"


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m flowshift.experiments.peers")
    add = parser.add_argument
    add("--bess", type=Path, default=os.environ.get("BESS_ROOT") or None, help="a built tree")
    add("--fastclick", type=Path, help="its `click` program, linked to DPDK dynamically")
    add("--only", nargs="+", metavar="NAME", help="contenders whose names begin so")
    add("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    add("--mixes", nargs="+", choices=MIXES, default=["plain"])
    add("--flows", nargs="+", type=int, default=[1000, 1_000_000, 10_000_000])
    add("--skews", nargs="+", choices=SKEWS, default=list(SKEWS))
    add("--sizes", nargs="+", choices=SIZES, default=["64"])
    add("--turns", type=int, default=5)
    # A short turn would be spent on ending flows, to catch up with the pause before it.
    add("--packets", type=int, default=3_000_000, help="timed in each turn")
    options = parser.parse_args()
    if not all(1 <= flows <= MOST_FLOWS for flows in options.flows):
        parser.error(f"--flows must be from 1 to {MOST_FLOWS}")
    if options.turns < 1 or options.packets < 1000:
        parser.error("--turns must be at least 1, and --packets at least 1000")
    if options.fastclick and not os.access(options.fastclick, os.X_OK):
        parser.error(f"--fastclick: {options.fastclick} is not a program")
    return options


def _contenders(options: argparse.Namespace, task: Task) -> dict[str, Start]:
    chosen: dict[str, Start] = {_OURS: ours.standalone}
    others: dict[str, Start] = {}
    if task.mix is PLAIN:
        others |= {"compiled": ours.compiled}
        others |= {"flowshift in bess": ours.in_bess} if options.bess else {}
    else:
        chosen[ON_PLAIN] = ours.standalone
    # Each of the peers is set up as a NAT.
    able = task.mix.peers if "nat" in task.functions else ()
    others |= {name: start for name, start in _peers(options).items() if name.startswith(able)}
    wanted = tuple(options.only or others)
    return chosen | {name: start for name, start in others.items() if name.startswith(wanted)}


def _peers(options: argparse.Namespace) -> dict[str, Start]:
    peers: dict[str, Start] = {"bess": bess.stock} if options.bess else {}
    for table in dpdk_programs.CLICK_TABLES if options.fastclick else ():
        peers[f"fastclick {table}"] = partial(dpdk_programs.fastclick, options.fastclick, table)
    return peers | {"rte_hash": dpdk_programs.hash_loop, FLOOR: dpdk_programs.floor}


def _show(task: Task, mix: str, traffic: Traffic, costs: Costs) -> None:
    title = f"{task.name}, {task.flows:,} flows, {mix}, {traffic.skew}, {traffic.sizes} (measured)"
    print(f"{title:<62}{'ns/packet':>10}{'our rate over its':>20}")
    for name, turns in costs.items():
        ratio = median(its / own for its, own in zip(turns, costs[_OURS], strict=True))
        print(f"  {name:<60}{median(turns):>10.1f}{ratio:>20.2f}", flush=True)


def main() -> None:
    options = _parse()
    if options.bess:
        os.environ["BESS_ROOT"] = str(options.bess)
    kinds = [Traffic(*each) for each in product(options.skews, options.sizes)]
    schedule = Schedule(options.turns, options.packets)
    try:
        for name, flows, mix in product(options.tasks, options.flows, options.mixes):
            task = Task(name, flows, MIXES[mix])
            if name in task.mix.tasks:
                results = race(task, _contenders(options, task), kinds, schedule)
                for traffic, costs in results.items():
                    _show(task, mix, traffic, costs)
    except FlowshiftError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
