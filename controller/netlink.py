"""Messages to and from the kernel, as in netlink(7)."""

import os
import socket
import struct
from collections.abc import Iterator

# From linux/netlink.h.
ROUTE, SOCK_DIAG, NETFILTER = 0, 4, 12
ACKNOWLEDGE, DUMP, CREATE, APPEND = 0x4, 0x300, 0x400, 0x800
_REQUEST = 0x1
_ERROR, _DONE = 2, 3
_MESSAGE = struct.Struct("IHHII")
_ATTRIBUTE = struct.Struct("HH")
_NESTED, _TYPE_MASK = 0x8000, 0x3FFF

_TIMEOUT_S = 5
_LARGEST_DATAGRAM = 2**16


def connect(protocol: int) -> socket.socket:
    kernel = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, protocol)
    kernel.settimeout(_TIMEOUT_S)
    kernel.bind((0, 0))
    return kernel


def message(kind: int, flags: int, body: bytes) -> bytes:
    return _MESSAGE.pack(_MESSAGE.size + len(body), kind, _REQUEST | flags, 0, 0) + body


def attribute(kind: int, value: bytes) -> bytes:
    return _ATTRIBUTE.pack(_ATTRIBUTE.size + len(value), kind) + value + bytes(-len(value) % 4)


def nested(kind: int, *members: bytes) -> bytes:
    return attribute(kind | _NESTED, b"".join(members))


def attributes(data: bytes) -> Iterator[tuple[int, bytes]]:
    """The type and the value of each."""
    return _records(data, _ATTRIBUTE)


def answers(kernel: socket.socket) -> Iterator[bytes]:
    """The body of each answer or acknowledgement, until a dump ends. An error raises OSError."""
    while True:
        for kind, body in _records(kernel.recv(_LARGEST_DATAGRAM), _MESSAGE):
            if kind == _DONE:
                return
            if kind == _ERROR and (number := -struct.unpack_from("i", body)[0]):
                raise OSError(number, os.strerror(number))
            yield body


def _records(data: bytes, header: struct.Struct) -> Iterator[tuple[int, bytes]]:
    """Messages and attributes both begin with a length and a type, and are padded to 4 bytes."""
    while len(data) >= header.size:
        length, kind, *_ = header.unpack_from(data)
        yield kind & _TYPE_MASK, data[header.size : length]
        data = data[max(header.size, (length + 3) // 4 * 4) :]
