"""Making the namespace, and getting into it."""

import fcntl
import os
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

from flowshift.controller.errors import InputError
from flowshift.controller.helpers import call_libc

_CLONE_NEWUSER, _CLONE_NEWNET = 0x10000000, 0x40000000
_TUNGETDEVNETNS, _NS_GET_USERNS = 0x54E3, 0xB701
_NAMED = Path("/run/netns")


def make_namespace(name: str) -> bool:
    """False if it was there already."""
    if (_NAMED / name).exists():
        return False
    try:
        made = subprocess.run(["ip", "netns", "add", name], capture_output=True, text=True)
        cause = made.stderr.strip() if made.returncode != 0 else None
    except OSError as error:
        cause = f"ip: {error.strerror}"
    if cause is not None:
        raise InputError(
            f"worker.namespace: cannot create the namespace ({cause}); run `ip netns add {name}` "
            "as root"
        )
    return True


def enter_namespace(name: str | None) -> None:
    """A new one if it has no name. The process must have only one thread."""
    try:
        if name is None:
            _enter_new_namespace()
            return
        with (_NAMED / name).open("rb") as file:
            if os.path.samestat(os.fstat(file.fileno()), Path("/proc/self/ns/net").stat()):
                raise InputError(
                    f"worker.namespace: the worker itself runs in {name}; the control plane needs "
                    "a namespace apart from the ports' devices"
                )
            call_libc("setns", file.fileno(), _CLONE_NEWNET)
    except OSError as error:
        place = "a network namespace" if name is None else f"the network namespace {name}"
        raise InputError(
            f"a routed hop needs {place}: {error.strerror}; "
            "run as root, or with CAP_SYS_ADMIN and CAP_NET_ADMIN"
        ) from None


def enter_namespace_of(tap: int) -> None:
    """It closes that descriptor. The process must have only one thread."""
    try:
        with ExitStack() as cleanup:
            cleanup.callback(os.close, tap)
            cleanup.callback(os.close, network := fcntl.ioctl(tap, _TUNGETDEVNETNS))
            with suppress(PermissionError):
                call_libc("setns", network, _CLONE_NEWNET)
                return
            cleanup.callback(os.close, owner := fcntl.ioctl(network, _NS_GET_USERNS))
            call_libc("setns", owner, _CLONE_NEWUSER)
            call_libc("setns", network, _CLONE_NEWNET)
    except OSError as error:
        raise InputError(
            f"cannot enter the running worker's network namespace: {error.strerror}"
        ) from None


def _enter_new_namespace() -> None:
    """A user without privileges has them all in a user namespace of their own."""
    with suppress(PermissionError):
        call_libc("unshare", _CLONE_NEWNET)
        return
    call_libc("unshare", _CLONE_NEWUSER | _CLONE_NEWNET)
