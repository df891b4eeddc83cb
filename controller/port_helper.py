"""The helper that opens a kernel device again when it comes back.

It changes only the devices of the configuration. A request is a verb, a number and a port's name.
"""

import ctypes
import fcntl
import mmap
import os
import socket
import struct
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from flowshift.controller.config.schema import KERNEL_PORT_TYPES, Config, Port
from flowshift.controller.forwarding_guard import GUARDED_TYPES, guard_port
from flowshift.controller.helpers import Answer, Capability, start_helper
from flowshift.controller.links import find_link, read_links

_CAPABILITIES = (Capability.NET_ADMIN, Capability.NET_RAW, Capability.IPC_LOCK)
#: Enough for any socket of the worker's, which cannot enlarge them.
_SOCKET_BUFFER_BYTES = 16 << 20

# From linux/socket.h, sockios.h, if.h, if_tun.h, if_xdp.h and ethtool.h.
_AF_XDP, _SOL_XDP, _XDP_UMEM_REG = 44, 283, 4
_UMEM = struct.Struct("QQI12x")
_SO_SNDBUFFORCE, _SO_RCVBUFFORCE = 32, 33
_SIOCGIFFLAGS, _SIOCSIFFLAGS, _SIOCSIFTXQLEN = 0x8913, 0x8914, 0x8943
_SIOCGIFMTU, _SIOCSIFMTU = 0x8921, 0x8922
_SIOCETHTOOL, _GFLAGS, _SFLAGS, _RXVLAN = 0x8946, 0x25, 0x26, 1 << 8
_TUNSETIFF = 0x400454CA
_TAP_FLAGS, _MULTI_QUEUE = 0x5002, 0x100
_UP = 1
_IFREQ = struct.Struct("16sQ16x")


def start_port_helper(config: Config) -> int | None:
    """See start_helper(). None if no port needs one."""
    ports = [port for port in config.ports if port.type in KERNEL_PORT_TYPES]
    if not ports or config.worker.host != "standalone":
        return None
    for port in ports:
        _keep_vlan_tags(port)

    def handle(request: str, files: Sequence[int], cleanup: ExitStack) -> Answer:
        return Answer(descriptor=_carry_out(request, files, ports, cleanup))

    return start_helper("flowshift-ports", _CAPABILITIES, lambda: handle)


def _carry_out(
    request: str, files: Sequence[int], ports: Sequence[Port], cleanup: ExitStack
) -> int | None:
    verb, number, name = request.split(" ", 2)
    port = {each.name: each for each in ports}[name]
    match verb, port.type, int(number):
        case ("socket", "af_packet" | "af_xdp", socket.AF_PACKET):
            return cleanup.enter_context(_raw_socket(socket.AF_PACKET)).fileno()
        case ("socket", "af_xdp", family) if family == _AF_XDP:
            return cleanup.enter_context(_raw_socket(family)).fileno()
        case ("umem", "af_xdp", buffer_bytes) if files:
            return _umem_socket(files[0], buffer_bytes, cleanup)
        case ("tap", "tap", flags):
            return _tap_queue(port, _TAP_FLAGS | flags & _MULTI_QUEUE, cleanup)
        case ("mtu", "tap", mtu):
            if _control(port, _SIOCGIFMTU) != mtu:
                _control(port, _SIOCSIFMTU, mtu)
            return None
        case ("prepare", _, _):
            return _prepare(port, cleanup)
    raise ValueError(request)


def _raw_socket(family: int) -> socket.socket:
    raw = socket.socket(family, socket.SOCK_RAW | socket.SOCK_NONBLOCK, 0)
    for option in (_SO_SNDBUFFORCE, _SO_RCVBUFFORCE):
        with suppress(PermissionError):
            raw.setsockopt(socket.SOL_SOCKET, option, _SOCKET_BUFFER_BYTES)
    return raw


def _umem_socket(file: int, buffer_bytes: int, cleanup: ExitStack) -> int:
    """The kernel pins the file's pages, so they outlast this mapping."""
    raw = cleanup.enter_context(_raw_socket(_AF_XDP))
    with mmap.mmap(file, 0) as memory:
        start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        raw.setsockopt(_SOL_XDP, _XDP_UMEM_REG, _UMEM.pack(start, len(memory), buffer_bytes))
    return raw.fileno()


def _tap_queue(port: Port, flags: int, cleanup: ExitStack) -> int:
    queue = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    cleanup.callback(os.close, queue)
    fcntl.ioctl(queue, _TUNSETIFF, _IFREQ.pack(os.fsencode(port.device), flags))
    _control(port, _SIOCSIFTXQLEN, port.queue_size)
    _control(port, _SIOCSIFFLAGS, _control(port, _SIOCGIFFLAGS) | _UP)
    return queue


def _prepare(port: Port, cleanup: ExitStack) -> int | None:
    _keep_vlan_tags(port)
    links = read_links()
    if port.type not in GUARDED_TYPES or not (link := find_link(links, port.device)):
        return None
    guard = guard_port(port, link, links, warn=lambda _: None)
    return cleanup.enter_context(guard).fileno() if guard else None


def _keep_vlan_tags(port: Port) -> None:
    """XDP cannot see a tag that the device has taken off. The worker warns if this fails."""
    if port.type != "af_xdp":
        return
    value = (ctypes.c_uint32 * 2)(_GFLAGS, 0)
    with suppress(OSError):
        _control(port, _SIOCETHTOOL, ctypes.addressof(value))
        if value[1] & _RXVLAN:
            value[0], value[1] = _SFLAGS, value[1] & ~_RXVLAN
            _control(port, _SIOCETHTOOL, ctypes.addressof(value))


def _control(port: Port, command: int, value: int = 0) -> int:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as kernel:
        answer = fcntl.ioctl(kernel, command, _IFREQ.pack(os.fsencode(port.device), value))
    return int(_IFREQ.unpack(answer)[1])
