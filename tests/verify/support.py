"""Builds pairs of captures, and runs `flowshift verify` on them."""

import json
import struct

from scapy.layers.inet import IP, UDP

from tests.support.traffic import ETHER

SERVER = "198.51.100.7"
OUTSIDE = "203.0.113.1"
FAULTS = ("lost", "reordered", "duplicated", "unexpected", "remapped")


def udp(number, source="10.0.0.1", port=5000, checksum=None, **ip_fields):
    """A packet without its link header. Only `number` tells it from others of its flow."""
    ip = IP(**{"src": source, "dst": SERVER, **ip_fields})
    return ip / UDP(sport=port, dport=9, chksum=checksum) / number.to_bytes(4)


def on_ethernet(packets):
    return [bytes(ETHER / packet) for packet in packets]


def write_frames(path, frames, times_ns):
    parts = [struct.pack("<IHHiIII", 0xA1B23C4D, 2, 4, 0, 0, 262144, 1)]
    for frame, time_ns in zip(frames, times_ns, strict=True):
        parts += struct.pack("<4I", *divmod(time_ns, 10**9), len(frame), len(frame)), frame
    path.write_bytes(b"".join(parts))
    return path


def write_pair(folder, sent, received):
    """Frames 10 microseconds apart. OUT has its own clock, so times do not identify packets."""
    return [
        write_frames(folder / name, frames, range(start, start + 10_000 * len(frames), 10_000))
        for name, frames, start in (("in.pcap", sent, 0), ("out.pcap", received, 777))
    ]


def verify(flowshift, *arguments, **faults):
    """The result, which must have exactly these faults and account for every packet."""
    status = int(any(faults.values()))
    result = json.loads(flowshift.run("verify", *arguments, "--json", status=status).stdout)
    assert {name: result[name] for name in FAULTS} == dict.fromkeys(FAULTS, 0) | faults
    assert result["packets"] == {
        "in": result["matched"] + result["lost"],
        "out": result["matched"] + result["duplicated"] + result["unexpected"],
    }
    return result


def verify_frames(flowshift, sent, received, *options, **faults):
    return verify(flowshift, *write_pair(flowshift.folder, sent, received), *options, **faults)
