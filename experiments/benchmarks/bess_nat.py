"""Our `nat` against BESS's NAT module, in one bessd and on one CPU.

Each variant sits between the same stock modules, which make 60-byte UDP packets of flows drawn
evenly. The variants take turns, and a turn's cost is bessd's CPU time over the packets made.
"""

import os
import struct
import time
from contextlib import ExitStack
from ipaddress import IPv4Address, IPv4Network
from itertools import pairwise
from statistics import median

from flowshift.controller.bess.api import Bess
from flowshift.controller.bess.daemon import Bessd
from flowshift.controller.client import WorkerClient
from flowshift.controller.config.message import to_message
from flowshift.controller.config.schema import Config
from flowshift.controller.process import SocketFolder

VARIANTS = ("bare", "stock", "ours")
TURNS = 15
TURN_S = 0.2
#: After this many packets a flow, all but one flow in a million has been seen.
WARM_UP_PACKETS_PER_FLOW = 14

INSIDE = IPv4Network("10.0.0.0/8")
# Enough that neither NAT has to search for a free port.
OUTSIDE = IPv4Network("203.0.113.0/25")
SOURCE_OFFSET = 26


def template() -> bytes:
    addresses = INSIDE.network_address.packed + IPv4Address("198.51.100.1").packed
    ip = struct.pack("!BBHIBBH", 0x45, 0, 46, 0, 64, 17, 0) + addresses
    udp = struct.pack("!4H", 40_000, 443, 26, 0x1234)
    return (bytes.fromhex("020000000002 020000000001 0800") + ip + udp).ljust(60, b"\0")


def lay_out(bess: Bess, variant: str, flows: int) -> None:
    wid, first = VARIANTS.index(variant), int(INSIDE.network_address)
    source, fill, vary, sink = (f"{variant}_{part}" for part in ("source", "fill", "vary", "sink"))
    bess.call("AddWorker", wid=wid, core=max(os.sched_getaffinity(0)))
    bess.add_module(source, "Source")
    bess.attach(source, wid)
    bess.add_module(fill, "Rewrite", templates=[template()])
    field = {"offset": SOURCE_OFFSET, "size": 4, "min": first, "max": first + flows - 1}
    bess.add_module(vary, "RandomUpdate", fields=[field])
    bess.add_module(sink, "Sink")
    if variant == "stock":
        bess.add_module(variant, "NAT", ext_addrs=[{"ext_addr": str(each)} for each in OUTSIDE])
    elif variant == "ours":
        bess.add_module(variant, "FlowshiftWorking")
        bess.attach(variant, wid)
    for m1, m2 in pairwise([source, fill, vary, *([] if variant == "bare" else [variant]), sink]):
        ogate = int(m1 == "stock")
        bess.call("ConnectModules", m1=m1, m2=m2, ogate=ogate, skip_default_hooks=True)


def start_our_nat(address: str) -> None:
    nat = {"inside": [str(INSIDE)], "addresses": [str(OUTSIDE)]}
    chain = {"name": "edge", "functions": [{"nat": nat}]}
    config = Config.model_validate({"worker": {"cores": 1}, "chains": [chain]})
    with WorkerClient(address) as worker:
        worker.configure(to_message(config, seed=0))
        worker.start(tick_ns=100_000_000)


def packets_made(bess: Bess, variant: str) -> int:
    return int(bess.call("GetTcStats", name=f"!leaf_{variant}_source:0").packets)


def cpu_ns(pid: int) -> int:
    """Of the whole process, so that our agent's thread counts too."""
    # The clock's number is what clock_getcpuclockid(3) gives, and Python has no such call.
    return time.clock_gettime_ns(~pid << 3 | 2)


def take_turn(daemon: Bessd, variant: str) -> float:
    bess, wid = daemon.api, VARIANTS.index(variant)
    bess.call("ResumeWorker", wid=wid)
    packets, spent = packets_made(bess, variant), cpu_ns(daemon.pid)
    time.sleep(TURN_S)
    cost = (cpu_ns(daemon.pid) - spent) / (packets_made(bess, variant) - packets)
    bess.call("PauseWorker", wid=wid)
    return cost


def check_all_translated(bess: Bess, flows: int) -> None:
    summary = bess.command("agent", "get_summary")
    dropped = sum(bess.call("GetModuleInfo", name=name).deadends for name in VARIANTS[1:])
    if dropped or any(summary.dropped.values()) or summary.flows < 0.999 * flows:
        raise RuntimeError(f"BESS counts {dropped} drops, and our agent says: {summary}")


def measure(flows: int) -> list[dict[str, float]]:
    with ExitStack() as cleanup:
        folder = SocketFolder()
        cleanup.callback(folder.remove)
        daemon = cleanup.enter_context(Bessd(folder.path))
        bess = daemon.api
        bess.add_module("agent", "Flowshift", listen=folder.address)
        for variant in VARIANTS:
            lay_out(bess, variant, flows)
        start_our_nat(folder.address)
        bess.resume()
        bess.call("PauseAll")
        for variant in VARIANTS:
            while packets_made(bess, variant) < WARM_UP_PACKETS_PER_FLOW * flows:
                take_turn(daemon, variant)
        turns = [{each: take_turn(daemon, each) for each in VARIANTS} for _ in range(TURNS)]
        check_all_translated(bess, flows)
        return turns


def main() -> None:
    for flows in (1000, 1_000_000):
        turns = measure(flows)
        print(f"NAT inside BESS, {flows:,} flows (measured)")
        rows = {
            "ns per packet, source and sink alone": [turn["bare"] for turn in turns],
            "ns per packet, with BESS's NAT": [turn["stock"] for turn in turns],
            "ns per packet, with ours": [turn["ours"] for turn in turns],
            "our rate over BESS's": [turn["stock"] / turn["ours"] for turn in turns],
        }
        for label, values in rows.items():
            print(f"  {label:<52}{median(values):>10.2f}")


if __name__ == "__main__":
    main()
