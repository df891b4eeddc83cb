"""Flowshift as a contender: the shipped worker, configured through its API."""

from contextlib import ExitStack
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


def config_for(task: Task) -> Config:
    nat = {"nat": {"inside": [str(network.INSIDE)], "addresses": [str(network.OUTSIDE)]}}
    rules = [{"deny": f"dst port {network.DENIED_PORT}"}]
    service = {
        "address": f"{network.SERVER}:{network.SERVER_PORT}",
        "protocol": "udp",
        "backends": [f"{backend}:{network.SERVER_PORT}" for backend in network.BACKENDS],
    }
    chain = [
        {"firewall": {"default": "allow", "rules": rules}},
        nat,
        {"loadbalancer": service},
        "monitor",
    ]
    return Config.model_validate(
        {
            "worker": {"cores": 1, "max_flows": max(task.flows, 4_000_000)},
            "ports": [{"name": "wire", "type": "vdev", "device": network.DEVICE}],
            "chains": [{"name": "edge", "functions": chain if task.whole_chain else [nat]}],
        }
    )


def standalone(task: Task, cleanup: ExitStack) -> None:
    _start(config_for(task), cleanup)


def in_bess(task: Task, cleanup: ExitStack) -> None:
    _start(config_for(task).overridden(host="bess"), cleanup)


def compiled(task: Task, cleanup: ExitStack) -> None:
    _start(config_for(task), cleanup, _compile(task))


def unmovable(task: Task, cleanup: ExitStack) -> None:
    """As compiled, but without telemetry, order checks or a way to move a shard."""
    _start(config_for(task), cleanup, _compile(task, "FLOWSHIFT_UNMOVABLE"))


def _compile(task: Task, *defines: str) -> Path:
    with environment(LD_PRELOAD=""):
        return compile_worker(config_for(task), defines).program


def _start(config: Config, cleanup: ExitStack, program: Path | None = None) -> None:
    cleanup.enter_context(process := launch_live(config, program))
    with WorkerClient(process.address) as worker:
        worker.configure(to_message(config, live=True))
        worker.start(tick_ns=100 * MILLISECOND)
