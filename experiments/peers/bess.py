"""Stock BESS as a contender.

It has no module that tracks connections or counts by flow, so its chain does less than the others:
a stateless ACL, the NAT, and a hash over one-to-one translations.
"""

from contextlib import ExitStack

from flowshift.controller.bess.api import Bess
from flowshift.controller.bess.daemon import Bessd
from flowshift.controller.process import SocketFolder
from flowshift.experiments.peers import network
from flowshift.experiments.peers.network import Task


def stock(task: Task, cleanup: ExitStack) -> None:
    folder = SocketFolder()
    cleanup.callback(folder.remove)
    bess = cleanup.enter_context(Bessd(folder.path)).api
    device = bess.pack("PMDPortArg", {"vdev": network.DEVICE})
    bess.call("CreatePort", name="wire", driver="PMDPort", arg=device)
    bess.call("AddWorker", wid=0, core=0)
    bess.add_module("source", "PortInc", port="wire")
    bess.add_module("nat", "NAT", ext_addrs=[{"ext_addr": str(each)} for each in network.OUTSIDE])
    bess.add_module("sink", "PortOut", port="wire")
    if task.whole_chain:
        _add_chain(bess)
    else:
        _join(bess, "source", "nat")
        _join(bess, "nat", "sink", ogate=1)
    bess.attach("source", 0)
    bess.resume()


def _add_chain(bess: Bess) -> None:
    bess.add_module("acl", "ACL", rules=[{"dst_port": network.DENIED_PORT, "drop": True}, {}])
    bess.add_module("spread", "HashLB", gates=range(len(network.BACKENDS)), mode="l4")
    _join(bess, "source", "acl")
    _join(bess, "acl", "nat")
    _join(bess, "nat", "spread", ogate=1)
    for gate, backend in enumerate(network.BACKENDS):
        pair = {
            side: {"start": str(address), "end": str(address + 1)}
            for side, address in (("int_range", backend), ("ext_range", network.SERVER))
        }
        bess.add_module(f"backend{gate}", "StaticNAT", pairs=[pair])
        _join(bess, "spread", f"backend{gate}", ogate=gate, igate=1)
        _join(bess, f"backend{gate}", "sink")


def _join(bess: Bess, first: str, second: str, *, ogate: int = 0, igate: int = 0) -> None:
    """Without the counters that BESS puts on a gate by default."""
    gates = {"ogate": ogate, "igate": igate}
    bess.call("ConnectModules", m1=first, m2=second, skip_default_hooks=True, **gates)
