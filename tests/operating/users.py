"""Acting as another user, who may not be able to run this checkout's Python."""

import ctypes
import os
import select
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count

# The system calls of x86-64. The C library's functions would change every thread.
_SETGROUPS, _SETRESUID, _SETRESGID = 116, 117, 119

_numbers = count()
_libc = ctypes.CDLL(None, use_errno=True)


def as_user(user, call, groups=()):
    """Makes the call on a thread of its own. `user` is an entry of `pwd`."""

    def become_and_call():
        for number, *arguments in (
            (_SETGROUPS, len(groups), (ctypes.c_uint * len(groups))(*groups)),
            (_SETRESGID, *[user.pw_gid] * 3),
            (_SETRESUID, *[user.pw_uid] * 3),
        ):
            assert _libc.syscall(number, *arguments) == 0, os.strerror(ctypes.get_errno())
        return call()

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(become_and_call).result()


def connect(address):
    """To a host and a port, or to a Unix socket's name."""
    if isinstance(address, tuple):
        line = socket.socket(socket.AF_INET6 if ":" in address[0] else socket.AF_INET)
    else:
        line = socket.socket(socket.AF_UNIX)
    line.connect(address)
    return line


@contextmanager
def relay(folder, open_line):
    """Yields an address. Whoever calls it talks through a socket from `open_line`."""
    # gRPC shares a connection among the channels to one address, even a moment after they close.
    path = folder / f"relay-{next(_numbers)}"

    def serve():
        with suppress(OSError):  # The block has ended.
            while True:
                ends = listener.accept()[0], open_line()
                threading.Thread(target=_copy, args=ends, daemon=True).start()

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        listener.listen()
        (thread := threading.Thread(target=serve)).start()
        try:
            yield f"unix:{path}"
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()
            path.unlink()


def _copy(one, other):
    with one, other, suppress(OSError):
        while True:
            for source in select.select([one, other], [], [])[0]:
                if not (data := source.recv(65_536)):
                    return
                (other if source is one else one).sendall(data)
