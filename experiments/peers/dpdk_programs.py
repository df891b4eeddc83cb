"""Contenders that take DPDK's command line: FastClick, and the loops of loop.cc."""

import os
import subprocess
from contextlib import ExitStack
from math import ceil
from pathlib import Path

from flowshift.controller import programs
from flowshift.experiments.peers import network
from flowshift.experiments.peers.network import Task

#: FastClick's ways to keep flows. Which is best depends on the case, so all run.
CLICK_TABLES = ("FlowIPManager_CuckooPP", "FlowIPManager_DPDK", "IPRewriter")

#: Each of FastClick's NATs has one address.
_FLOWS_PER_ADDRESS = 60_000
_TIMEOUT_S = 3600


def floor(task: Task, cleanup: ExitStack) -> None:
    _run([programs.locate("peers_loop")], task, ["floor", str(task.flows)], cleanup)


def hash_loop(task: Task, cleanup: ExitStack) -> None:
    _run([programs.locate("peers_loop")], task, [task.name, str(task.most_flows)], cleanup)


def fastclick(program: Path, table: str, task: Task, cleanup: ExitStack) -> None:
    _run([program, "--dpdk"], task, ["-e", _click_graph(table, task)], cleanup)


def _run(program: list[Path | str], task: Task, arguments: list[str], cleanup: ExitStack) -> None:
    memory_mib = 512 + task.most_flows // 3000
    eal = ["--no-pci", "--no-huge", "--no-shconf", "--no-telemetry", "--log-level=*:error"]
    eal += ["-l0", f"-m{memory_mib}", f"--vdev={network.DEVICE}"]
    # FastClick says a line for each element; the feed notices a contender that has failed.
    quiet = subprocess.DEVNULL
    errors = None if os.environ.get("FLOWSHIFT_DEBUG") else quiet
    process = subprocess.Popen([*program, *eal, "--", *arguments], stdin=quiet, stderr=errors)
    cleanup.callback(process.wait)
    cleanup.callback(process.kill)


def _click_graph(table: str, task: Task) -> str:
    """Its chain has a stateless firewall, and a balancer that leaves checksums to the NIC."""
    addresses = [network.OUTSIDE[i] for i in range(ceil(task.flows / _FLOWS_PER_ADDRESS))]
    before = [f"IPFilter(deny dst port {network.DENIED_PORT}, allow all)"] * task.whole_chain
    after = []
    if table == "IPRewriter":
        # One table serves both rewrites, and nothing counts by flow.
        targets = network.BACKENDS if task.whole_chain else ["-"]
        patterns = ", ".join(
            f"{each} 1024-65535# {to} - 0 1" for each in addresses for to in targets
        )
        parts = [
            f"patterns :: RoundRobinIPMapper({patterns})",
            f"nat :: IPRewriter(patterns, UDP_TIMEOUT {_TIMEOUT_S})",
            "nat[1] -> Discard",
            "head -> nat -> tail",
        ]
    else:
        # Tables that are nearly full refuse keys.
        before.append(f"{table}(CAPACITY {task.flows * 5 // 4}, TIMEOUT {_TIMEOUT_S}, VERBOSE 0)")
        parts = [f"head -> FlowIPNAT(SIP {addresses[0]}) -> tail"]
        if len(addresses) > 1:
            parts = ["head -> pool :: FlowRoundRobinSwitch"]
            parts += [
                f"pool[{i}] -> FlowIPNAT(SIP {each}) -> tail" for i, each in enumerate(addresses)
            ]
        if task.whole_chain:
            backends = ", ".join(f"DST {backend}" for backend in network.BACKENDS)
            after = [f"FlowIPLoadBalancer({backends}, VIP {network.SERVER})", "FlowCounter"]
    heads = ["FromDPDKDevice(0, BURST 64, MAXTHREADS 1, VERBOSE 0)", "MarkIPHeader(14)", *before]
    tails = [*after, "ToDPDKDevice(0, BURST 64, VERBOSE 0)"]
    heads[-1], tails[0] = f"head :: {heads[-1]}", f"tail :: {tails[0]}"
    return ";\n".join(["DPDKInfo(16383)", " -> ".join(heads), " -> ".join(tails), *parts])
