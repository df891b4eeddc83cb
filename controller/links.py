"""Network interfaces, by rtnetlink.

/sys/class/net shows the namespace that mounted it, which need not be ours, and does not say
whether a veth's peer is in another.
"""

import os
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from flowshift.controller import netlink
from flowshift.controller.netlink import attributes

# From linux/rtnetlink.h, if_link.h, if.h, if_arp.h and if_tun.h.
_INTERFACE = struct.Struct("BxHiII")
_GET_LINK = 18
_NAME, _MTU, _LINK, _MASTER, _LINK_INFO, _LINK_NAMESPACE, _PROPERTIES = 3, 4, 5, 10, 18, 37, 52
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
    #: The index of the device in this namespace that it is built on, as a VLAN device is.
    parent: int | None = None
    #: The index of its bridge or bond.
    master: int | None = None


def read_links() -> list[Link]:
    """Raises OSError."""
    with netlink.connect(netlink.ROUTE) as kernel:
        kernel.send(netlink.message(_GET_LINK, netlink.DUMP, bytes(_INTERFACE.size)))
        return [_link(body) for body in netlink.answers(kernel)]


def find_link(links: Iterable[Link], name: str | None) -> Link | None:
    return next((link for link in links if name in (link.name, *link.aliases)), None)


def stacked_on(link: Link, links: Sequence[Link]) -> list[Link]:
    """The link, and every device to which it may pass its frames up."""
    found = [link]
    for lower in found:
        found += [
            upper
            for upper in links
            if upper not in found and (upper.parent == lower.index or upper.index == lower.master)
        ]
    return found


def _link(body: bytes) -> Link:
    _, hardware, index, flags, _ = _INTERFACE.unpack_from(body)
    fields = dict(attributes(body[_INTERFACE.size :]))
    info = dict(attributes(fields.get(_LINK_INFO, b"")))
    kind = _text(info.get(_KIND, b""))
    tun = dict(attributes(info.get(_KIND_DATA, b""))) if kind == "tun" else {}
    xdp = dict(attributes(fields.get(_XDP, b"")))
    linked = _number(fields[_LINK]) if _LINK in fields and _LINK_NAMESPACE not in fields else None
    return Link(
        name=_text(fields[_NAME]),
        index=index,
        aliases=tuple(_text(name) for _, name in attributes(fields.get(_PROPERTIES, b""))),
        kind=kind,
        is_ethernet=hardware == _ETHERNET,
        is_up=bool(flags & _UP),
        has_carrier=bool(flags & _LOWER_UP),
        mtu=_number(fields[_MTU]),
        peer=linked if kind == "veth" else None,
        is_multi_queue_tap=any(tun.get(_TUN_MULTI_QUEUE, b"")),
        xdp_modes=tuple(mode for mode, attribute in _XDP_MODES.items() if attribute in xdp),
        parent=None if kind == "veth" else linked,
        master=_number(fields[_MASTER]) if _MASTER in fields else None,
    )


def _text(value: bytes) -> str:
    return os.fsdecode(value.rstrip(b"\0"))


def _number(value: bytes) -> int:
    return int(struct.unpack("i", value)[0])
