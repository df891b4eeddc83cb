"""What ports at line rate ask of a machine. It is arithmetic; nothing here is measured."""

import math
import re
from dataclasses import dataclass

from flowshift.controller.config.scheduling import engine_cores, planned_cores, threads_of
from flowshift.controller.config.schema import Config, Port
from flowshift.controller.units import KIB, SECOND

_LEAST_FRAME = 64
#: The preamble and the gap between frames.
_ON_THE_WIRE = 20
#: Descriptors and transaction headers.
_ON_THE_BUS = 84
#: Bits a second in one lane and direction, less the line code, by generation.
_PCIE_LANE = {
    1: 2.5e9 * 8 / 10,
    2: 5e9 * 8 / 10,
    3: 8e9 * 128 / 130,
    4: 16e9 * 128 / 130,
    5: 32e9 * 128 / 130,
}
_PCIE = re.compile(r"(?:gen)?\s*([1-5])(?:\.0)?\s*x(1|2|4|8|16)")
#: As in workers/live/dpdk/driver.cc, for each port.
_TRANSMIT_QUEUE = 1024
_CACHES_OF_A_THREAD = 2 * 256
_USUAL_DATA_ROOM, _AROUND_PAYLOAD = 2048, 64


@dataclass(frozen=True)
class Wire:
    link_bps: float
    ports: int
    frame: float
    #: On one port.
    pps: int
    burst: int
    #: How long a burst takes to arrive.
    burst_ns: float
    #: Over all ports, in each direction.
    pcie_demand_bps: float
    pcie_bps: float | None
    pcie_fits: bool | None
    #: The pool that the worker makes for PCI ports.
    buffers: int


def parse_pcie(text: str) -> float:
    """Bits a second in one direction, from text such as `3.0x8`."""
    if not (match := _PCIE.fullmatch(text.strip().casefold())):
        raise ValueError(
            f"expected a generation from 1 to 5 and lanes, such as 3.0x8, not '{text}'"
        )
    return _PCIE_LANE[int(match[1])] * int(match[2])


def data_room(config: Config) -> int:
    """The bytes of a buffer that a frame can fill. Jumbo frames take more, in whole KiB."""
    mtu = max((port.mtu or 0 for port in config.ports), default=0)
    return max(math.ceil((mtu + _AROUND_PAYLOAD) / KIB) * KIB, _USUAL_DATA_ROOM)


def _pool_size(config: Config, queues: list[int]) -> int:
    worker = config.worker
    per_reader = worker.batch + sum(queues) + (worker.reframer.capacity if worker.reframer else 0)
    return (
        worker.hold_size * _USUAL_DATA_ROOM // data_room(config)
        + planned_cores(config) * per_reader
        + engine_cores(config) * (worker.ring_size + len(queues) * _TRANSMIT_QUEUE)
        + threads_of(config) * len(queues) * _CACHES_OF_A_THREAD
    )


def size_wire(config: Config, link_bps: float, frame: float, pcie_bps: float | None) -> Wire:
    """A configuration without ports counts as having two."""
    worker = config.worker
    queues = [port.queue_size for port in config.ports]
    queues = queues or [Port.model_fields["queue_size"].default] * 2
    frame = max(frame, _LEAST_FRAME)
    pps = link_bps / (8 * (frame + _ON_THE_WIRE))
    demand = len(queues) * pps * 8 * (frame + _ON_THE_BUS)
    return Wire(
        link_bps=link_bps,
        ports=len(queues),
        frame=frame,
        pps=int(pps),
        burst=worker.batch,
        burst_ns=worker.batch / pps * SECOND,
        pcie_demand_bps=demand,
        pcie_bps=pcie_bps,
        pcie_fits=None if pcie_bps is None else demand <= pcie_bps,
        buffers=_pool_size(config, queues),
    )
