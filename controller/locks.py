"""Keeps a second worker off the devices and the state file of one that runs."""

import errno
import fcntl
import os
import re
import socket
from contextlib import suppress
from pathlib import Path

from flowshift.controller.config.schema import Config, Port
from flowshift.controller.errors import FlowshiftError


def lock_ports_and_state(config: Config) -> None:
    """The locks pass through `exec`, and end with this process however it ends."""
    for interface, port in {interface_of(port): port for port in config.ports}.items():
        if interface and not _lock_interface(interface):
            raise FlowshiftError(
                f"port '{port.name}': {interface} is in use by another Flowshift worker, "
                "and two would forward every packet twice"
            )
    if config.worker.state and not _lock_file(state := config.directory / config.worker.state):
        raise FlowshiftError(f"worker.state: {state} is in use by another Flowshift worker")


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


def _lock_interface(name: str) -> bool:
    """An abstract socket's name belongs to the network namespace, as an interface's does."""
    with socket.socket(socket.AF_UNIX) as lock:
        try:
            lock.bind(f"\0flowshift/interface/{name}")
        except OSError as error:
            # The worker says what is wrong with a name that is too long.
            return error.errno != errno.EADDRINUSE
        os.set_inheritable(lock.detach(), True)
    return True


def _lock_file(file: Path) -> bool:
    """The file itself is renamed and replaced, so the lock is on one beside it."""
    try:
        flags = os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
        lock = os.open(f"{os.path.realpath(file)}.lock", flags, 0o644)
    except OSError:
        return True  # The worker says what is wrong with the folder.
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    os.set_inheritable(lock, True)
    return True
