"""Network interfaces, by rtnetlink.

/sys/class/net shows the namespace that mounted it, which need not be ours, and does not say
whether a veth's peer is in another.
"""

import os
import socket
import struct
from collections.abc import Iterator
from dataclasses import dataclass

from flowshift.controller.doctor.findings import UnavailableError

# From linux/netlink.h, rtnetlink.h, if_link.h, if.h, if_arp.h and if_tun.h.
_MESSAGE = struct.Struct("IHHII")
_INTERFACE = struct.Struct("BxHiII")
_ATTRIBUTE = struct.Struct("HH")
_ERROR, _DONE, _GET_LINK = 2, 3, 18
_REQUEST_DUMP = 0x301
_TYPE_MASK = 0x3FFF
_NAME, _MTU, _LINK, _LINK_INFO, _LINK_NAMESPACE, _PROPERTIES = 3, 4, 5, 18, 37, 52
_XDP = 43
#: The attribute that holds a program's id, by its mode's name in `ip link`.
_XDP_MODES = {"xdpdrv": 5, "xdpgeneric": 6, "xdpoffload": 7}
_KIND, _KIND_DATA = 1, 2
_TUN_MULTI_QUEUE = 7
_UP, _LOWER_UP = 0x1, 0x10000
_ETHERNET = 1


@dataclass(frozen=True)
class Link:
    name: str
    index: int
    aliases: tuple[str, ...] = ()
    #: Such as `veth`, or `tun` for a tap. Empty for hardware.
    kind: str = ""
    is_ethernet: bool = True
    is_up: bool = True
    has_carrier: bool = True
    mtu: int = 1500
    #: The index of a veth's other end, if that is in this namespace.
    peer: int | None = None
    is_multi_queue_tap: bool = False
    #: Those in which it has an XDP program.
    xdp_modes: tuple[str, ...] = ()


def read_links() -> list[Link]:
    try:
        return [_link(body) for body in _dump()]
    except OSError as error:
        raise UnavailableError(f"cannot list the network interfaces: {error}") from None


def _dump() -> Iterator[bytes]:
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        kernel.settimeout(5)
        header = _MESSAGE.pack(_MESSAGE.size + _INTERFACE.size, _GET_LINK, _REQUEST_DUMP, 1, 0)
        kernel.send(header + bytes(_INTERFACE.size))
        while True:
            for kind, body in _records(kernel.recv(2**20), _MESSAGE):
                if kind == _DONE:
                    return
                if kind == _ERROR:
                    raise OSError(os.strerror(-_number(body[:4])))
                yield body


def _records(data: bytes, header: struct.Struct = _ATTRIBUTE) -> Iterator[tuple[int, bytes]]:
    """Messages and attributes both begin with a length and a type, and are padded to 4 bytes."""
    while len(data) >= header.size:
        length, kind, *_ = header.unpack_from(data)
        yield kind & _TYPE_MASK, data[header.size : length]
        data = data[max(header.size, (length + 3) // 4 * 4) :]


def _link(body: bytes) -> Link:
    _, hardware, index, flags, _ = _INTERFACE.unpack_from(body)
    fields = dict(_records(body[_INTERFACE.size :]))
    info = dict(_records(fields.get(_LINK_INFO, b"")))
    kind = _text(info.get(_KIND, b""))
    tun = dict(_records(info.get(_KIND_DATA, b""))) if kind == "tun" else {}
    xdp = dict(_records(fields.get(_XDP, b"")))
    has_peer_here = kind == "veth" and _LINK in fields and _LINK_NAMESPACE not in fields
    return Link(
        name=_text(fields[_NAME]),
        index=index,
        aliases=tuple(_text(name) for _, name in _records(fields.get(_PROPERTIES, b""))),
        kind=kind,
        is_ethernet=hardware == _ETHERNET,
        is_up=bool(flags & _UP),
        has_carrier=bool(flags & _LOWER_UP),
        mtu=_number(fields[_MTU]),
        peer=_number(fields[_LINK]) if has_peer_here else None,
        is_multi_queue_tap=any(tun.get(_TUN_MULTI_QUEUE, b"")),
        xdp_modes=tuple(mode for mode, attribute in _XDP_MODES.items() if attribute in xdp),
    )


def _text(value: bytes) -> str:
    return os.fsdecode(value.rstrip(b"\0"))


def _number(value: bytes) -> int:
    return int(struct.unpack("i", value)[0])
