"""Flowshift as a contender: the shipped worker, configured through its API."""

from contextlib import ExitStack
from ipaddress import IPv4Address
from pathlib import Path

from flowshift.controller.client import WorkerClient
from flowshift.controller.compiler import compile_worker
from flowshift.controller.config.message import to_message
from flowshift.controller.config.schema import Config
from flowshift.controller.run import launch_live
from flowshift.controller.units import MILLISECOND
from flowshift.experiments.peers import network
from flowshift.experiments.peers.feed import environment
from flowshift.experiments.peers.network import Task
from flowshift.v1.plan_pb2 import Pin, Plan

_A_TENTH = "src portrange 32768-36044"


def config_for(task: Task) -> Config:
    def served(address: IPv4Address) -> str:
        host = f"[{network.as_ipv6(address)}]" if task.mix.is_ipv6 else address
        return f"{host}:{network.SERVER_PORT}"

    arguments = {
        "firewall": {"default": "allow", "rules": [{"deny": f"dst port {network.DENIED_PORT}"}]},
        "nat": {"inside": [str(network.INSIDE)], "addresses": [str(network.OUTSIDE)]},
        "loadbalancer": {
            "address": served(network.SERVER),
            "backends": [*map(served, network.BACKENDS)],
        },
    }
    functions = [{name: arguments.get(name)} for name in task.functions]
    cores = 2 if task.mix.has_second_core else 1
    # The feed always has more packets, so with a priority class the worker would shed regular ones.
    rings = "backpressure" if task.mix.has_class else "drop"
    max_flows = max(task.most_flows, 4_000_000)
    return Config.model_validate(
        {
            "worker": {"cores": cores, "max_flows": max_flows, "rings": rings},
            "ports": [{"name": "wire", "type": "vdev", "device": network.DEVICE}],
            "chains": [{"name": "edge", "functions": functions}],
            "classes": {"priority": {"match": _A_TENTH if task.mix.has_class else ""}},
        }
    )


def standalone(task: Task, cleanup: ExitStack) -> None:
    _start(task, cleanup)


def in_bess(task: Task, cleanup: ExitStack) -> None:
    _start(task, cleanup, host="bess")


def compiled(task: Task, cleanup: ExitStack) -> None:
    _start(task, cleanup, _compile(task))


def _compile(task: Task) -> Path:
    with environment(LD_PRELOAD=""):
        return compile_worker(config_for(task)).program


def _start(
    task: Task, cleanup: ExitStack, program: Path | None = None, host: str | None = None
) -> None:
    config = config_for(task).overridden(host=host)
    cleanup.enter_context(process := launch_live(config, program))
    with WorkerClient(process.address) as worker:
        # A plan that came later would hold the first packets in its hand-offs.
        worker.configure(to_message(config, live=True), _plan_for(task, config.worker.shards))
        worker.start(tick_ns=100 * MILLISECOND)


def _plan_for(task: Task, shards: int) -> Plan:
    plan = Plan(owners=[0] * shards)
    if task.mix.has_pin_and_ratio:
        # One slice of one shard, and a pin that no flow matches.
        plan.thresholds[:] = [1] + [0] * (shards - 1)
        plan.offloaders[0] = 1
        plan.pins.append(Pin(shard=1, flow=1, core=1))
    return plan
