"""Small processes that keep some of the privileges which the worker gives up. None sees a packet.

A request is a line of text. An answer is an errno or 0, and then text. Either may come with a
descriptor. workers/base/helper_call.h is the other end.
"""

import ctypes
import errno
import os
import signal
import socket
import struct
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from enum import IntEnum
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from flowshift.controller.errors import InputError

_LONGEST_MESSAGE = 1000
_ERRNO = struct.Struct("i")
_CAPABILITY_VERSION_3 = 0x20080522
_PR_SET_NO_NEW_PRIVS = 38


class Capability(IntEnum):
    DAC_READ_SEARCH = 2
    NET_ADMIN = 12
    NET_RAW = 13
    IPC_LOCK = 14


class Answer(NamedTuple):
    text: str = ""
    descriptor: int | None = None


#: It gets a request, its descriptors, and a stack that is closed once the answer has gone.
Handler = Callable[[str, Sequence[int], ExitStack], Answer]


def call_libc(name: str, *arguments: object) -> None:
    """Raises OSError."""
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments) != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def start_helper(
    name: str, kept: Iterable[Capability], prepare: Callable[[], Handler], files: Iterable[int] = ()
) -> int:
    """The worker's end of a socket, which passes through `exec`. The helper ends when that closes.

    `prepare` runs in the helper, before that gives up all but the `kept` capabilities. It may use
    the descriptors in `files`, and its InputError is raised here. Call this before any thread
    begins.
    """
    workers_end, own_end = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    if os.fork() == 0:
        try:
            _leave_parent(name, [own_end.fileno(), *files])
            _run(own_end, kept, prepare)
        finally:
            os._exit(0)
    own_end.close()
    with workers_end:
        if (greeting := workers_end.recv(_LONGEST_MESSAGE)) != b"ready":
            raise InputError(greeting.decode(errors="replace") or f"{name} did not start")
        workers_end.set_inheritable(True)
        return workers_end.detach()


def _leave_parent(name: str, kept: Iterable[int]) -> None:
    """It must not hold the worker's locks or output, or end at a signal that is for the worker."""
    signal.set_wakeup_fd(-1)
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    for below, above in pairwise([-1, *sorted(kept), os.sysconf("SC_OPEN_MAX")]):
        if above > below + 1:
            os.closerange(below + 1, above)
    with suppress(OSError):
        Path("/proc/self/comm").write_text(name)


def _run(worker: socket.socket, kept: Iterable[Capability], prepare: Callable[[], Handler]) -> None:
    try:
        handle = prepare()
    except InputError as error:
        worker.send(str(error).encode())
        return
    _keep_only(kept)
    worker.send(b"ready")
    while True:
        request, files, _, _ = socket.recv_fds(worker, _LONGEST_MESSAGE, 1)
        if not request:
            return
        with ExitStack() as cleanup:
            for file in files:
                cleanup.callback(os.close, file)
            number, (text, descriptor) = _answer(handle, request, files, cleanup)
            message = _ERRNO.pack(number) + text.encode()[:_LONGEST_MESSAGE]
            socket.send_fds(worker, [message], [] if descriptor is None else [descriptor])


def _answer(
    handle: Handler, request: bytes, files: Sequence[int], cleanup: ExitStack
) -> tuple[int, Answer]:
    try:
        return 0, handle(request.decode(), files, cleanup)
    except OSError as error:
        return error.errno or errno.EIO, Answer(error.strerror or str(error))
    except InputError as error:
        return errno.EPERM, Answer(str(error))
    except (LookupError, TypeError, ValueError, struct.error) as error:
        return errno.EINVAL, Answer(
            f"the privileged helper process got an invalid request: {error}"
        )


def _keep_only(capabilities: Iterable[Capability]) -> None:
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0)
    sets = (ctypes.c_uint32 * 6)()
    call_libc("capget", header, sets)
    kept = sets[1] & sum(1 << each for each in capabilities)
    call_libc("capset", header, (ctypes.c_uint32 * 6)(kept, kept))
    call_libc("prctl", _PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
