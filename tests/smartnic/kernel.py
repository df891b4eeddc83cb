"""The kernel's side of XDP, as somebody other than the worker sees it."""

import ctypes
import json
import os
import re
import socket
import struct
import subprocess
from pathlib import Path

_SYS_BPF = {"x86_64": 321, "aarch64": 280}[os.uname().machine]
_UPDATE, _LOAD, _MAP_BY_ID, _FREEZE, _LINK = 2, 5, 14, 22, 28
_XDP_PROGRAM, _XDP_HOOK = 6, 37
_RETURN_PASS = bytes.fromhex("b700000002000000 9500000000000000")

_libc = ctypes.CDLL(None, use_errno=True)


def _bpf(command, layout, *fields):
    """Bytes are passed by address."""
    kept = [ctypes.create_string_buffer(f) if isinstance(f, bytes) else f for f in fields]
    request = struct.pack(layout, *(f if isinstance(f, int) else ctypes.addressof(f) for f in kept))
    if (result := _libc.syscall(_SYS_BPF, command, request, len(request))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def prepare_for_redirects(network, cleanup):
    """A veth takes frames from XDP only if its peer has GRO, which would spoil captures, or a
    program of its own."""
    program = _bpf(_LOAD, "IIQQ", _XDP_PROGRAM, 2, _RETURN_PASS, b"")
    cleanup.callback(os.close, program)
    network.middle.run(*(f"ethtool -K veth{side} rxvlan off" for side in range(2)))
    for end in (network.client, network.server):
        with end.entered():
            link = _bpf(_LINK, "III", program, socket.if_nametoindex("eth0"), _XDP_HOOK)
            cleanup.callback(os.close, link)
        # The NIC leaves frames with unfinished checksums to the cores, and a wire has none.
        end.run("ethtool -K eth0 gro off tx off")


def devices_with_programs():
    links = json.loads(subprocess.check_output(["ip", "-json", "link"]))
    return [link["ifname"] for link in links if "xdp" in link]


def drops_on_sending(*namespaces):
    drops = 0
    for namespace in namespaces:
        with namespace.entered():
            links = json.loads(subprocess.check_output(["ip", "-json", "-statistics", "link"]))
        drops += sum(link["stats64"]["tx"]["dropped"] for link in links)
    return drops


class Table:
    """A worker's map of entries."""

    def __init__(self, worker_pid, cleanup):
        texts = (each.read_text() for each in Path(f"/proc/{worker_pid}/fdinfo").iterdir())
        facts = next(text for text in texts if "key_size:\t16\n" in text)
        self._map = _bpf(_MAP_BY_ID, "I", int(re.search(r"map_id:\t(\d+)", facts)[1]))
        cleanup.callback(os.close, self._map)

    def write(self, frame, tag, *, sealed=True):
        """An entry that tags the packets like `frame`."""
        key = frame[26:38] + struct.pack("I", frame[23])
        entry = struct.pack("II36x", tag, 0x7FFF_FFFF)
        total = 0
        for (word,) in struct.iter_unpack("I", key + entry):
            total = total << 2 ^ word
        seal = (total ^ total >> 32) % 2**32 ^ (not sealed)
        _bpf(_UPDATE, "IQQ", self._map, key, entry + struct.pack("I", seal))

    def freeze(self):
        _bpf(_FREEZE, "I", self._map)
