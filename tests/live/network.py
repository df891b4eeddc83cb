"""Network namespaces that exist only as descriptors, so nothing outlives a test."""

import ctypes
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

_CLONE_NEWNET = 0x40000000
_PR_CAPBSET_DROP = 24
_CURRENT = Path("/proc/thread-self/ns/net")
_NO_IPV6 = Path("/proc/sys/net/ipv6/conf/default/disable_ipv6")

CAP_NET_RAW, CAP_SYS_ADMIN, CAP_BPF = 13, 21, 39

_libc = ctypes.CDLL(None, use_errno=True)


def _check(result):
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextmanager
def _coming_back():
    with _CURRENT.open("rb") as home:
        try:
            yield
        finally:
            _check(_libc.setns(home.fileno(), _CLONE_NEWNET))


class Namespace:
    def __init__(self):
        with _coming_back():
            _check(_libc.unshare(_CLONE_NEWNET))
            self._file = _CURRENT.open("rb")
            # Otherwise each device sends packets of its own as it comes up.
            if _NO_IPV6.exists():
                _NO_IPV6.write_text("1")
        self.path = f"/proc/{os.getpid()}/fd/{self._file.fileno()}"

    def close(self):
        self._file.close()

    @contextmanager
    def entered(self):
        """Sockets and processes that this thread makes meanwhile belong to the namespace."""
        with _coming_back():
            _check(_libc.setns(self._file.fileno(), _CLONE_NEWNET))
            yield

    def run(self, *commands):
        with self.entered():
            for command in commands:
                subprocess.run(command.split(), check=True, stdout=subprocess.DEVNULL)


class Network:
    """client (eth0) -- (veth0) middle (veth1) -- (eth0) server"""

    def __init__(self, cleanup: ExitStack, queues=1):
        self.client, self.middle, self.server = spaces = [Namespace() for _ in range(3)]
        for space in spaces:
            cleanup.callback(space.close)
        self.middle.run("ip link set lo up")
        size = f"numrxqueues {queues} numtxqueues {queues}"
        for device, end in (("veth0", self.client), ("veth1", self.server)):
            self.middle.run(
                f"ip link add {device} {size} type veth peer name eth0 {size} netns {end.path}",
                f"ip link set {device} up",
            )
            end.run("ip link set eth0 up")


def without(capabilities, call, *arguments):
    """Makes the call on a thread of its own, whose child processes lack the capabilities."""

    def drop_and_call():
        for capability in capabilities:
            _check(_libc.prctl(_PR_CAPBSET_DROP, ctypes.c_ulong(capability), 0, 0, 0))
        return call(*arguments)

    with ThreadPoolExecutor() as pool:
        return pool.submit(drop_and_call).result()
