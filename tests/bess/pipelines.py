"""A pipeline such as a BESS user would lay out, with capture files for ports."""

import re

from tests.support.captures import read_capture, write_pcap
from tests.support.command import NAT, wait_until

CORES = ("working0", "working1", "offloading")
#: Nothing overflows however long a thread is kept waiting, since bessd has fewer packets.
ROOM = 65_536


def buffers_in_use(api):
    return sum(pool.mp_in_use_count for pool in api.call("DumpMempool", socket=-1).dumps)


class Controller:
    """`flowshift controller`, from the moment that the worker runs."""

    def __init__(self, flowshift, address, *options, config=NAT, cores=3):
        self._flowshift = flowshift
        worker = f"worker: {{address: '{address}', cores: {cores}, ring_size: {ROOM}}}\n"
        file = flowshift.write("attached.yaml", config.read_text() + worker)
        self.process = flowshift.start("controller", file, *options, "--json", "report.json")
        greeting = self.process.stdout.readline() or self.process.stderr.read()
        assert re.match(r"\d{4}-\d\d-\d\dT[\d:.]+Z Controlling ", greeting), greeting

    def finish(self, status=0):
        return self._flowshift.finish(self.process, status)


class Gated:
    """capture -> MACSwap -> two working cores and an offloading one -> MACSwap -> capture"""

    def __init__(self, api, folder, address):
        self._api, self._folder = api, folder
        self._add_port("out", f"tx_pcap={folder}/out.pcap")
        api.add_module("writer", "PortOut", port="out")
        api.add_module("after", "MACSwap")
        api.connect("after", "writer")
        api.add_module("agent", "Flowshift", listen=address)
        for wid, name in enumerate(CORES):
            if name == "offloading":
                api.add_module(name, "FlowshiftOffloading")
            else:
                api.add_module(name, "FlowshiftWorking", size=ROOM)
            api.connect(name, "after")
            api.connect(name, "after", ogate=1)
            api.call("AddWorker", wid=wid, core=0)
            api.attach(name, wid)
        api.resume()

    def feed(self, *inputs, pps=50_000):
        """Starts to send each list of packets into a working core of its own."""
        api, wid = self._api, len(CORES)
        api.call("PauseAll")
        api.call("AddWorker", wid=wid, core=0)
        for index, packets in enumerate(inputs):
            file = write_pcap(self._folder / f"in{index}.pcap", packets)
            reader, before, pace = (f"{name}{index}" for name in ("reader", "before", "pace"))
            self._add_port(f"in{index}", f"rx_pcap={file}")
            api.add_module(reader, "PortInc", port=f"in{index}")
            api.add_module(before, "MACSwap")
            api.connect(reader, before)
            api.connect(before, CORES[index], igate=index)
            limit = {"policy": "rate_limit", "resource": "packet", "limit": {"packet": pps}}
            api.call("AddTc", **{"class": {"name": pace, "wid": wid, **limit}})
            leaf = {"leaf_module_name": reader, "parent": pace, "wid": -1}
            api.call("UpdateTcParent", **{"class": leaf})
        api.resume()

    def summary(self):
        return self._api.command("agent", "get_summary")

    def await_input(self, packets):
        wait_until(lambda: self.summary().packets_in == packets)

    def dismantle(self):
        """What came out. No buffer may be missing."""
        for step in ("PauseAll", "ResetModules", "ResetPorts"):
            self._api.call(step)
        assert buffers_in_use(self._api) == 0
        return read_capture(self._folder / "out.pcap")

    def _add_port(self, name, arguments):
        device = self._api.pack("PMDPortArg", {"vdev": f"net_pcap_{name},{arguments}"})
        self._api.call("CreatePort", name=name, driver="PMDPort", arg=device)
