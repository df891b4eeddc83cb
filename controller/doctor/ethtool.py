"""Questions to a driver through the ETHTOOL ioctl. None changes anything or needs a privilege."""

import ctypes
import errno
import fcntl
import os
import socket
import struct
from collections.abc import Callable
from dataclasses import dataclass

from flowshift.controller.doctor.findings import UnavailableError

# From linux/sockios.h and linux/ethtool.h.
_SIOCETHTOOL = 0x8946
_GDRVINFO, _GRINGPARAM, _GFLAGS, _GCHANNELS, _GRSSH = 0x03, 0x10, 0x25, 0x3C, 0x46
_IFREQ = struct.Struct("16sP16x")
_VALUE = struct.Struct("II")
_DRVINFO = struct.Struct("I32s32x32s96x")
_CHANNELS = struct.Struct("9I")
_RINGPARAM = struct.Struct("I16xI12x")
_RXFH = struct.Struct("IIIIBB6x")
_TOEPLITZ = 0x1
_SYMMETRIC_TRANSFORMS = 0x3

#: The question and the bits of its answer, by the offload's name in `ethtool -K`.
_OFFLOADS = {
    "txvlan": (_GFLAGS, 1 << 7),
    "rxvlan": (_GFLAGS, 1 << 8),
}


@dataclass(frozen=True)
class Queues:
    receiving: int
    most: int
    #: Their name in `ethtool -L`.
    kind: str


@dataclass(frozen=True)
class Rss:
    table: tuple[int, ...]
    key: bytes
    #: None if the driver does not tell enough.
    is_symmetric: bool | None


def _ioctl(device: str, request: bytes) -> bytes:
    buffer = ctypes.create_string_buffer(request, len(request))
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as kernel:
        fcntl.ioctl(
            kernel, _SIOCETHTOOL, _IFREQ.pack(os.fsencode(device), ctypes.addressof(buffer))
        )
    return buffer.raw


@dataclass(frozen=True)
class Ethtool:
    ioctl: Callable[[str, bytes], bytes] = _ioctl

    def enabled(self, device: str, *offloads: str) -> list[str]:
        """Those of `offloads` that are on."""
        return [name for name in offloads if self._is_on(device, *_OFFLOADS[name])]

    def driver(self, device: str) -> tuple[str, str]:
        """Its name and the firmware's version, which are empty if it does not say."""
        answer = self._ask(device, _DRVINFO.pack(_GDRVINFO, b"", b"")) or bytes(_DRVINFO.size)
        _, *texts = _DRVINFO.unpack(answer)
        name, firmware = (text.partition(b"\0")[0].decode(errors="replace") for text in texts)
        return name, firmware

    def queues(self, device: str) -> Queues:
        """A driver that does not say has one, as the worker assumes too."""
        answer = self._ask(device, _CHANNELS.pack(_GCHANNELS, *[0] * 8)) or bytes(_CHANNELS.size)
        _, most_rx, _, _, most_combined, rx, _, _, combined = _CHANNELS.unpack(answer)
        kind = "combined" if most_combined else "rx"
        return Queues(max(rx + combined, 1), max(most_combined or most_rx, 1), kind)

    def ring_size(self, device: str) -> int | None:
        """The descriptors of each receive queue. None if the driver does not say."""
        answer = self._ask(device, _RINGPARAM.pack(_GRINGPARAM, 0)) or bytes(_RINGPARAM.size)
        return _RINGPARAM.unpack(answer)[1] or None

    def rss(self, device: str) -> Rss | None:
        """None if the driver shows no table."""
        # Asked with no room, the kernel says how much it needs.
        sizes = self._ask(device, _RXFH.pack(_GRSSH, 0, 0, 0, 0, 0)) or bytes(_RXFH.size)
        _, _, entries, key_size, _, _ = _RXFH.unpack(sizes)
        if not entries:
            return None
        contents = struct.Struct(f"{entries}I{key_size}s")
        request = _RXFH.pack(_GRSSH, 0, entries, key_size, 0, 0) + bytes(contents.size)
        if not (answer := self._ask(device, request)):
            return None
        *_, function, transform = _RXFH.unpack_from(answer)
        *table, key = contents.unpack_from(answer, _RXFH.size)
        return Rss(tuple(table), key, _is_symmetric(function, transform, key))

    def _is_on(self, device: str, question: int, bits: int) -> bool:
        answer = self._ask(device, _VALUE.pack(question, 0))
        return bool(answer and _VALUE.unpack(answer)[1] & bits)

    def _ask(self, device: str, request: bytes) -> bytes | None:
        try:
            return self.ioctl(device, request)
        except OSError as error:
            if error.errno == errno.EOPNOTSUPP:
                return None
            raise UnavailableError(f"cannot ask {device}'s driver: {error.strerror}") from None


def _is_symmetric(function: int, transform: int, key: bytes) -> bool | None:
    if transform & _SYMMETRIC_TRANSFORMS:
        return True
    if function != _TOEPLITZ or not any(key):
        return None
    # Swapping addresses and ports moves every bit by a multiple of 16.
    return key[2:] == key[:-2]
