"""Runs the contenders on one task, in turns."""

import os
import tempfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from flowshift.experiments.peers.feed import Duty, Feed
from flowshift.experiments.peers.mixes import PLAIN
from flowshift.experiments.peers.network import Task
from flowshift.experiments.peers.script import Traffic, write_script

FLOOR = "floor"
#: This contender gets the plain traffic, whatever the others get.
ON_PLAIN = "flowshift on plain traffic"

#: Starts a contender, which lives as long as the stack.
Start = Callable[[Task, ExitStack], None]
#: Nanoseconds of CPU time per packet, by contender, for each turn.
Costs = dict[str, list[float]]


@dataclass(frozen=True)
class Schedule:
    turns: int
    #: Timed in each turn. A third as many go first, to warm the caches again.
    packets: int


def race(
    task: Task, contenders: Mapping[str, Start], kinds: list[Traffic], schedule: Schedule
) -> dict[Traffic, Costs]:
    untimed = schedule.packets // 3
    stride = untimed + schedule.packets
    # With a margin, since the feed draws the new flows at random.
    task = replace(
        task, spare_flows=len(kinds) * schedule.turns * stride * task.mix.new_flows // 90
    )
    plain = replace(PLAIN, has_second_core=task.mix.has_second_core)
    cpu = max(os.sched_getaffinity(0))
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        starts = write_script(folder / "script", task.flows, kinds, schedule.turns * stride)
        feeds = {}
        for number, (name, start) in enumerate(contenders.items()):
            own = replace(task, mix=plain) if name == ON_PLAIN else task
            feed = feeds[name] = Feed(
                name, folder / str(number), own.mix, _duty_of(name, own), cleanup
            )
            with feed.preloaded():
                start(own, cleanup)
            # Requests, replies if the mix has any, and requests again. So no contender has work
            # left over from opening its flows.
            for _ in range(3):
                feed.play(0, task.flows, 0, cpu)

        costs: dict[Traffic, Costs] = {kind: {name: [] for name in feeds} for kind in kinds}
        for kind in kinds:
            for first in range(starts[kind], starts[kind] + schedule.turns * stride, stride):
                for name, feed in feeds.items():
                    spent = feed.play(first, untimed, schedule.packets, cpu)
                    costs[kind][name].append(spent / schedule.packets)
        return costs


def _duty_of(name: str, task: Task) -> Duty:
    functions = () if name == FLOOR else task.functions
    # FastClick's balancer leaves them to the NIC.
    keeps_checksums = not (name.startswith("fastclick") and "loadbalancer" in functions)
    return Duty("nat" in functions, "loadbalancer" in functions, keeps_checksums)
