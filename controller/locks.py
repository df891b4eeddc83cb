"""Keeps a second worker off the devices and the state file of one that runs."""

import errno
import fcntl
import os
import re
import socket
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from flowshift.controller.config.schema import Config, Port
from flowshift.controller.errors import FlowshiftError


def lock_ports_and_state(config: Config, inherited: Mapping[str, int] = {}) -> dict[str, int]:
    """The locks, by name. They pass through `exec`, and end with this process however it ends.

    In an upgrade, those that the running worker has are `inherited`.
    """
    locks = {}
    for interface, port in {interface_of(port): port for port in config.ports}.items():
        if interface:
            name = lock_name(interface)
            locks[name] = inherited.get(name) or _lock_interface(interface, port)
    if config.worker.state:
        state = config.directory / config.worker.state
        name = f"state/{os.path.realpath(state)!a}"
        locks[name] = inherited.get(name) or _lock_file(state)
    return {name: lock for name, lock in locks.items() if lock is not None}


def lock_name(interface: str) -> str:
    return f"interface/{interface}"


def lock_address(interface: str) -> str:
    """An abstract socket's name belongs to the network namespace, as an interface's does."""
    return f"\0flowshift/{lock_name(interface)}"


def interface_of(port: Port) -> str | None:
    """The kernel's name for it. The other kinds of port refuse a second user by themselves."""
    if port.type in ("af_packet", "af_xdp", "tap"):
        name = port.device
    elif port.type == "vdev" and (argument := re.search(r",(?:rx_)?iface=([^,]+)", port.device)):
        name = argument[1]
    else:
        return None
    with suppress(OSError):
        name = socket.if_indextoname(socket.if_nametoindex(name))  # It may be an alternative name.
    return name


def _lock_interface(name: str, port: Port) -> int | None:
    with socket.socket(socket.AF_UNIX) as lock:
        try:
            lock.bind(lock_address(name))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                return None  # The worker says what is wrong with a name that is too long.
            raise FlowshiftError(
                f"port '{port.name}': {name} is in use by another Flowshift worker, "
                "and two would forward every packet twice"
            ) from None
        lock.set_inheritable(True)
        return lock.detach()


def _lock_file(file: Path) -> int | None:
    """The file itself is renamed and replaced, so the lock is on one beside it."""
    try:
        flags = os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
        lock = os.open(f"{os.path.realpath(file)}.lock", flags, 0o644)
    except OSError:
        return None  # The worker says what is wrong with the folder.
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise FlowshiftError(
            f"worker.state: {file} is in use by another Flowshift worker"
        ) from None
    os.set_inheritable(lock, True)
    return lock
