"""The state and the counts of a worker's live ports."""

from collections.abc import Iterator
from typing import Any

from flowshift.v1.telemetry_pb2 import PortStatus, Telemetry

STATES = {number: name.removeprefix("STATE_").lower() for name, number in PortStatus.State.items()}


def ports_in(tick: Telemetry) -> list[dict[str, Any]]:
    """As docs/ports.md describes them."""
    return [
        {
            "name": port.name,
            "state": STATES[port.state],
            "cause": port.cause or None,
            "state_changes": port.state_changes,
            "receive_queues": port.receive_queues,
            "mtu": port.mtu,
            "zero_copy": port.is_zero_copy,
            "packets_in": port.packets_in,
            "packets_out": port.packets_out,
            "bytes_out": port.bytes_out,
            "rx_dropped": port.rx_dropped,
            "tx_dropped": port.tx_dropped,
            "dead_next_hops": [hop.address for hop in port.next_hops if hop.is_dead],
        }
        for port in tick.ports
    ]


class PortWatch:
    """Tells each event once, though every tick repeats the latest."""

    def __init__(self) -> None:
        self._told = 0

    def changes(self, tick: Telemetry) -> Iterator[tuple[str, str]]:
        for event in tick.port_events:
            if event.number > self._told:
                yield event.name, event.message
        self._told = tick.port_events[-1].number if tick.port_events else 0
