"""Sends frames from both ends of a Network, and captures what each end sends and receives."""

import os
import socket
import struct
import time
from contextlib import contextmanager, suppress

from tests.support.command import TIMEOUT_S, wait_until

_ETH_P_ALL = 3
_SO_RCVBUFFORCE, _SO_TIMESTAMPNS = 33, 35
_SOL_PACKET, _PACKET_AUXDATA, _TP_STATUS_VLAN_VALID = 263, 8, 0x10
_CLIENT = bytes([10, 0, 0, 1])
_SERVER = bytes([198, 51, 100, 1])


def udp_frame(flow, number, *, reply=False, size=64):
    """Checksums are left out, which the worker lets pass."""
    addresses = _SERVER + _CLIENT if reply else _CLIENT + _SERVER
    ports = (9, 10_000 + flow) if reply else (10_000 + flow, 9)
    return (
        bytes.fromhex("02000000000b 02000000000a 0800")
        + struct.pack("!BBHIBBH8s", 0x45, 0, size - 14, 0, 64, socket.IPPROTO_UDP, 0, addresses)
        + struct.pack("!4HQ", *ports, size - 34, 0, number)
    ).ljust(size, b"\0")


class End:
    """The device of the client or the server. Its lists hold (nanoseconds, frame)."""

    def __init__(self, namespace, device="eth0"):
        self.sent, self.received = [], []
        with namespace.entered():
            self._socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
            self._socket.bind((device, _ETH_P_ALL))
        self._socket.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 64 << 20)
        self._socket.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
        self._socket.setsockopt(_SOL_PACKET, _PACKET_AUXDATA, 1)

    def close(self):
        self._socket.close()

    def send(self, frames):
        with _on_one_cpu():
            for frame in frames:
                self.sent.append((time.time_ns(), frame))
                self._socket.send(frame)

    def collect(self):
        with suppress(BlockingIOError):
            while True:
                frame, notes, _, _ = self._socket.recvmsg(1 << 16, 128, socket.MSG_DONTWAIT)
                (_, _, stamp), (_, _, details) = notes
                seconds, ns = struct.unpack("qq", stamp)
                status, tag, tag_type = struct.unpack("I12xHH", details)
                if status & _TP_STATUS_VLAN_VALID:
                    frame = frame[:12] + struct.pack("!HH", tag_type, tag) + frame[12:]
                self.received.append((seconds * 10**9 + ns, frame))

    def await_frames(self, count):
        wait_until(lambda: self.collect() or len(self.received) >= count, seconds=TIMEOUT_S / 10)


class Traffic:
    # Fewer than any queue on the way holds, so a stalled machine cannot cause a drop.
    _MOST_IN_FLIGHT = 768
    # Few enough that a flow has packets on both sides of a RETA write.
    _FLOWS = 8

    def __init__(self, client, server):
        self.client, self.server = client, server
        self._bursts = 0

    def close(self):
        self.client.close()
        self.server.close()

    @property
    def sent(self):
        return len(self.client.sent) + len(self.server.sent)

    def send_burst(self):
        """Several packets of a flow back to back, where they are easiest to reorder, each way."""
        self.wait(in_flight=self._MOST_IN_FLIGHT)
        flow = self._bursts % self._FLOWS
        self._bursts += 1
        for end in (self.client, self.server):
            numbers = range(self.sent, self.sent + 4)
            end.send(udp_frame(flow, number, reply=end is self.server) for number in numbers)

    def wait(self, in_flight=0):
        deadline = time.monotonic() + TIMEOUT_S / 10
        while (missing := self.sent - self.collect()) > in_flight:
            assert time.monotonic() < deadline, f"{missing} packets never came out"
            time.sleep(0.001)

    def collect(self):
        """How many packets have crossed."""
        self.client.collect()
        self.server.collect()
        return len(self.client.received) + len(self.server.received)


def write_capture(path, records):
    with path.open("wb") as file:
        file.write(struct.pack("<IHHiIII", 0xA1B23C4D, 2, 4, 0, 0, 65535, 1))
        for ns, frame in records:
            file.write(struct.pack("<4I", *divmod(ns, 10**9), len(frame), len(frame)) + frame)
    return path


@contextmanager
def _on_one_cpu():
    """A veth queues frames on its sender's CPU, so a sender that moves can overtake itself."""
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cpus)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cpus)
