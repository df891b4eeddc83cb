"""Flowshift as a contender: the shipped worker, configured through its API."""

from collections.abc import Callable
from contextlib import ExitStack

from flowshift.controller.bess.pipeline import Pipeline
from flowshift.controller.bess.worker import BessWorker
from flowshift.controller.client import WorkerClient
from flowshift.controller.config.live import port_arguments
from flowshift.controller.config.message import to_message
from flowshift.controller.config.schema import Config
from flowshift.controller.process import WorkerProcess
from flowshift.controller.units import MILLISECOND
from flowshift.experiments.peers import network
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
    _start(task, cleanup, lambda config: WorkerProcess("live", [*port_arguments(config.ports[0])]))


def in_bess(task: Task, cleanup: ExitStack) -> None:
    _start(task, cleanup, lambda config: BessWorker(Pipeline(1, config.ports)))


def _start(
    task: Task, cleanup: ExitStack, launch: Callable[[Config], WorkerProcess | BessWorker]
) -> None:
    config = config_for(task)
    with WorkerClient(cleanup.enter_context(launch(config)).address) as worker:
        worker.configure(to_message(config, live=True))
        worker.start(tick_ns=100 * MILLISECOND)
