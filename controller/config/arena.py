"""What `worker.arena` goes with, and what it tells the worker."""

from collections.abc import Iterator

from flowshift.controller.config.problems import Problem
from flowshift.controller.config.scheduling import mode_of
from flowshift.controller.config.schema import DPDK_PORT_TYPES, Config
from flowshift.controller.units import MIB

_ARENA = ("worker", "arena")


def arena_problems(config: Config) -> Iterator[Problem]:
    arena = config.worker.arena
    if arena is None:
        return
    if config.worker.host == "bess":
        yield Problem("needs the stand-alone worker; BESS has its own packet buffers", _ARENA)
    elif arena.slice_aware != "off":
        path = (*_ARENA, "slice_aware")
        if mode := mode_of(config):
            yield Problem(f"cannot go with {mode} scheduling, which moves work between CPUs", path)
        elif config.scheduler.placement == "any":
            cause = "needs pinned cores, as with 'scheduler: {placement: cores}'"
            yield Problem(f"{cause}, since a thread that moves has no nearest slice", path)


def arena_warnings(config: Config) -> Iterator[Problem]:
    names = [port.name for port in config.ports if port.type in (*DPDK_PORT_TYPES, "af_xdp")]
    if config.worker.arena and names:
        cause = (
            "is not used for the packets of these ports, which have their own buffers: "
            f"{', '.join(names)}"
        )
        yield Problem(cause, _ARENA)


def arena_arguments(config: Config) -> Iterator[str]:
    """The arena, as the worker's `replay` and `live` commands take it."""
    if arena := config.worker.arena:
        yield from (f"--arena-mib={arena.size_bytes // MIB}", f"--arena-pages={arena.pages}")
        if arena.slice_aware != "off":
            yield f"--slice-aware={arena.slice_aware}"
