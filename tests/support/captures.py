"""A small pcap and pcapng reader and writer, made from the formats' specifications."""

import ctypes
import struct
from typing import NamedTuple

NULL, ETHERNET, PPP, RAW, CISCO_HDLC, COOKED, COOKED_2 = 0, 1, 9, 101, 104, 113, 276

_MICROSECONDS, _NANOSECONDS = 0xA1B2C3D4, 0xA1B23C4D
_SECTION, _INTERFACE, _SIMPLE_PACKET, _ENHANCED_PACKET = 0x0A0D0D0A, 1, 3, 6


class Packet(NamedTuple):
    data: bytes
    wire_length: int
    link: int = ETHERNET


def whole(frame, link=ETHERNET):
    return Packet(bytes(frame), len(frame), link)


def read_capture(path):
    data = path.read_bytes()
    is_pcapng = data.startswith(struct.pack("<I", _SECTION))
    return list(_read_pcapng(data) if is_pcapng else _read_pcap(data))


def _read_pcap(data):
    order = "<" if struct.unpack_from("<I", data)[0] in (_MICROSECONDS, _NANOSECONDS) else ">"
    link = struct.unpack_from(order + "I", data, 20)[0] & 0xFFFF
    offset = 24
    while offset < len(data):
        captured, wire = struct.unpack_from(order + "II", data, offset + 8)
        offset += 16 + captured
        assert offset <= len(data), "the capture ends inside a packet"
        yield Packet(data[offset - captured : offset], wire, link)


def _read_pcapng(data):
    offset = 0
    while offset < len(data):
        if struct.unpack_from("<I", data, offset)[0] == _SECTION:
            order, links = ("<" if data[offset + 8] == 0x4D else ">"), []
        kind, length = struct.unpack_from(order + "II", data, offset)
        body = data[offset + 8 : offset + length - 4]
        offset += length
        if kind == _INTERFACE:
            links.append(struct.unpack_from(order + "H", body)[0])
        elif kind == _ENHANCED_PACKET:
            interface, _, _, captured, wire = struct.unpack_from(order + "5I", body)
            yield Packet(body[20 : 20 + captured], wire, links[interface])
        elif kind == _SIMPLE_PACKET:
            (wire,) = struct.unpack_from(order + "I", body)
            yield Packet(body[4 : 4 + wire], wire, links[0])


def write_pcap(path, packets, *, order="<", nanoseconds=False, seconds=None):
    """Packets of one link type, 10 microseconds apart unless each has its time in `seconds`."""
    magic, per_second = (_NANOSECONDS, 10**9) if nanoseconds else (_MICROSECONDS, 10**6)
    parts = [struct.pack(order + "IHHiIII", magic, 2, 4, 0, 0, 262144, packets[0].link)]
    for index, packet in enumerate(packets):
        time = divmod(round((seconds[index] if seconds else index / 1e5) * per_second), per_second)
        parts += struct.pack(order + "4I", *time, len(packet.data), packet.wire_length), packet.data
    path.write_bytes(b"".join(parts))
    return path


def write_pcapng(path, packets):
    """Packets of any link types, 10 microseconds apart."""

    def block(kind, body):
        body += bytes(-len(body) % 4)
        return struct.pack("<II", kind, len(body) + 12) + body + struct.pack("<I", len(body) + 12)

    links = sorted({packet.link for packet in packets})
    parts = [block(_SECTION, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1))]
    parts += [block(_INTERFACE, struct.pack("<HHI", link, 0, 0)) for link in links]
    for index, (data, wire_length, link) in enumerate(packets):
        header = struct.pack("<5I", links.index(link), 0, index * 10, len(data), wire_length)
        parts.append(block(_ENHANCED_PACKET, header + data))
    path.write_bytes(b"".join(parts))
    return path


def zstd_frame(data):
    """Compressed by libzstd, which Python has no module for before 3.14."""
    compress = ctypes.CDLL("libzstd.so.1").ZSTD_compress
    compress.argtypes = [ctypes.c_char_p, ctypes.c_size_t] * 2 + [ctypes.c_int]
    compress.restype = ctypes.c_size_t
    frame = ctypes.create_string_buffer(2 * len(data) + 64)
    size = compress(frame, len(frame), data, len(data), 3)
    return frame.raw[:size]
