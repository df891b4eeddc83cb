"""Tables of nftables that the kernel removes when their netlink socket closes (Linux 5.12).

The numbers are from linux/netfilter/nf_tables.h, nfnetlink.h and netfilter.h.
"""

import socket
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

from flowshift.controller import netlink
from flowshift.controller.netlink import attribute, nested

_SUBSYSTEM = 10
_BATCH_BEGIN, _BATCH_END = 16, 17
_NEW_TABLE, _NEW_CHAIN, _NEW_RULE = 0, 3, 6
_OWNER = 2
_VERDICT_REGISTER, _REGISTER = 0, 1
_META_MARK, _META_IIF, _META_IIF_NAME = 3, 4, 6
_NAME_BYTES = 16
_EQUAL, _NOT_EQUAL = 0, 1
_FIB_ADDRESS_TYPE, _FIB_DESTINATION, _FIB_IIF = 3, 2, 8
_DROP = 0


class Family(IntEnum):
    INET = 1
    NETDEV = 5
    BRIDGE = 7


class Hook(IntEnum):
    #: Of the family NETDEV.
    INGRESS = 0
    PREROUTING = 0
    FORWARD = 2


@dataclass(frozen=True)
class Chain:
    name: str
    hook: Hook
    priority: int
    #: Each is a sum of this module's expressions.
    rules: Sequence[bytes]
    #: For INGRESS.
    device: bytes = b""


def add_table(kernel: socket.socket, family: Family, name: str, chains: Sequence[Chain]) -> None:
    """All of it or nothing. Raises OSError."""
    table = _string(1, name.encode())
    requests = [(_NEW_TABLE, table + _number(2, _OWNER))]
    for chain in chains:
        device = _string(3, chain.device) if chain.device else b""
        hook = nested(4, _number(1, chain.hook), _number(2, chain.priority), device)
        label = chain.name.encode()
        requests.append((_NEW_CHAIN, table + _string(3, label) + hook + _string(7, b"filter")))
        requests += [(_NEW_RULE, table + _string(2, label) + nested(4, r)) for r in chain.rules]

    flags = netlink.CREATE | netlink.APPEND | netlink.ACKNOWLEDGE
    batch = struct.pack("!BBH", 0, 0, _SUBSYSTEM)
    messages = [
        netlink.message(_SUBSYSTEM << 8 | kind, flags, struct.pack("B3x", family) + body)
        for kind, body in requests
    ]
    begin, end = (netlink.message(kind, 0, batch) for kind in (_BATCH_BEGIN, _BATCH_END))
    kernel.send(b"".join([begin, *messages, end]))
    acknowledgements = netlink.answers(kernel)
    for _ in requests:
        next(acknowledgements)


def iif_is(index: int) -> bytes:
    return _load_meta(_META_IIF) + _compare(_EQUAL, index)


def iif_is_named(name: bytes) -> bytes:
    value = nested(3, attribute(1, name.ljust(_NAME_BYTES, b"\0")))
    equals = _expression("cmp", _number(1, _REGISTER), _number(2, _EQUAL), value)
    return _load_meta(_META_IIF_NAME) + equals


def mark_is(mark: int) -> bytes:
    return _load_meta(_META_MARK) + _compare(_EQUAL, mark)


def destination_type_is_not(types: Sequence[int], *, on_iif: bool) -> bytes:
    """`fib daddr type != ...`, or `fib daddr . iif type != ...`."""
    flags = _FIB_DESTINATION | (_FIB_IIF if on_iif else 0)
    fib = _expression(
        "fib", _number(1, _REGISTER), _number(2, _FIB_ADDRESS_TYPE), _number(3, flags)
    )
    return fib + b"".join(_compare(_NOT_EQUAL, each) for each in types)


def set_mark(mark: int) -> bytes:
    load = _expression("immediate", _number(1, _REGISTER), nested(2, _value(mark)))
    return load + _expression("meta", _number(2, _META_MARK), _number(3, _REGISTER))


def drop() -> bytes:
    verdict = nested(2, nested(2, _number(1, _DROP)))
    return _expression("immediate", _number(1, _VERDICT_REGISTER), verdict)


def _load_meta(key: int) -> bytes:
    return _expression("meta", _number(1, _REGISTER), _number(2, key))


def _compare(operator: int, value: int) -> bytes:
    return _expression("cmp", _number(1, _REGISTER), _number(2, operator), nested(3, _value(value)))


def _expression(name: str, *fields: bytes) -> bytes:
    return nested(1, _string(1, name.encode()), nested(2, *fields))


def _value(number: int) -> bytes:
    """A register holds a number in the host's byte order."""
    return attribute(1, struct.pack("I", number))


def _number(kind: int, number: int) -> bytes:
    return attribute(kind, struct.pack("!i", number))


def _string(kind: int, text: bytes) -> bytes:
    return attribute(kind, text + b"\0")
