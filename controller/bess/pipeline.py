"""Lays out a worker in bessd: its main module, a BESS thread for each core, and the ports."""

import errno
import os
import socket
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from flowshift.controller.bess.api import Bess, BessError
from flowshift.controller.config.schema import Port
from flowshift.controller.errors import InputError

MAIN_MODULE = "flowshift"

_LARGEST_QUEUE = 4096
# af_packet's ring, in frames that hold a BESS packet.
_FRAME_BYTES = 2048


@dataclass(frozen=True)
class Pipeline:
    cores: int
    ports: Sequence[Port] = ()
    #: The fields of a FlowshiftArg.Replay, which takes the place of the ports.
    replay: Mapping[str, object] | None = None

    def __post_init__(self) -> None:
        for index, port in enumerate(self.ports):
            if (
                index >= 2
                or port.address
                or port.vlans
                or port.type not in ("af_packet", "pci", "vdev")
            ):
                raise InputError(
                    f"port {port.name} ({port.device}): in BESS the worker is a bump in the wire, "
                    "so it needs one or two ports of type af_packet, pci or vdev, without "
                    "addresses or VLANs"
                )

    @property
    def pci_devices(self) -> list[str]:
        return [port.device.partition(",")[0] for port in self.ports if port.type == "pci"]

    @property
    def queues(self) -> int:
        """BESS turns RSS on for a NIC. Other devices are read through one queue."""
        return self.cores if self.ports and len(self.pci_devices) == len(self.ports) else 1

    def lay_out(self, bess: Bess, address: str) -> None:
        """Leaves BESS running, and the worker waiting for a controller at `address`."""
        for index, port in enumerate(self.ports):
            self._add_port(bess, index, port)
        try:
            bess.add_module(MAIN_MODULE, "Flowshift", listen=address, replay=self.replay)
        except BessError as error:
            raise (InputError(str(error)) if error.errno == errno.EINVAL else error) from None
        cpus = sorted(os.sched_getaffinity(0))
        for core in range(self.cores):
            bess.call("AddWorker", wid=core, core=cpus[core % len(cpus)])
            bess.attach(self._add_core(bess, core), core)
        bess.resume()

    def unsent(self, bess: Bess) -> Iterator[str]:
        """A packet is out once it has left its gate, so only BESS knows if a port refused it."""
        for index, port in enumerate(self.ports):
            if dropped := bess.call("GetPortStats", name=f"port{index}").out.dropped:
                yield f"port {port.name} ({port.device}): BESS could not send {dropped:,} packets"

    def _add_core(self, bess: Bess, core: int) -> str:
        name = f"core{core}"
        if core < self.queues:
            ports = [f"port{index}" for index in range(len(self.ports))]
            bess.add_module(name, "FlowshiftWorking", ports=ports, qid=core)
        else:
            bess.add_module(name, "FlowshiftOffloading")
        # With one port, the second gate takes the packets that turn back.
        for gate, exit_index in enumerate((len(self.ports) - 1, 0) if self.ports else ()):
            bess.connect(name, f"out{exit_index}", ogate=gate)
        return name

    def _add_port(self, bess: Bess, index: int, port: Port) -> None:
        try:
            bess.call(
                "CreatePort",
                name=f"port{index}",
                driver="PMDPort",
                num_inc_q=self.queues,
                # BESS cannot tell when a queue has sent a packet, so only a shared one keeps order.
                num_out_q=1 if port.wire_order else self.queues,
                size_inc_q=min(port.queue_size, _LARGEST_QUEUE),
                arg=bess.pack("PMDPortArg", _device_of(index, port)),
            )
        except BessError as error:
            raise InputError(f"port {port.name} ({port.device}): BESS says: {error}") from None
        bess.add_module(f"out{index}", "PortOut", port=f"port{index}")


def _device_of(index: int, port: Port) -> dict[str, str | bool]:
    if port.type != "af_packet":
        # On a wire, frames are addressed to other machines, so a NIC would filter them out.
        return {port.type: port.device, "promiscuous_mode": port.type == "pci"}
    # A comma would begin another of DPDK's device arguments.
    if "," in port.device or port.device not in (name for _, name in socket.if_nameindex()):
        raise InputError(f"port {port.name} ({port.device}): no such interface")
    ring = f"framesz={_FRAME_BYTES},framecnt={port.queue_size}"
    return {"vdev": f"net_af_packet{index},iface={port.device},{ring}"}
