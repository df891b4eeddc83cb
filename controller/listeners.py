"""Whose process listens at a local address.

Without TLS nothing else proves that it is a worker, and any user can take a free port.
"""

import os
import pwd
import socket
import stat
import struct
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path

from flowshift.controller import netlink
from flowshift.controller.address import host_and_port, is_local, is_unix

#: Whom a worker runs as by default, and under systemd.
_WORKER_USERS = ("nobody", "flowshift")
_NOGROUP = 65_534

# From linux/sock_diag.h and inet_diag.h.
_BY_FAMILY = 20
_LISTEN = 10
_LOOPBACK_INDEX = 1
_NO_COOKIE = b"\xff" * 8
_STATE_AND_USER = struct.Struct("xB62xI")


def listening_users(address: str) -> set[int] | None:
    """None if the address is not this machine's. Raises PermissionError for a Unix socket."""
    if is_unix(address):
        try:
            return {_path_of(address).stat().st_uid}
        except PermissionError:
            raise
        except OSError:
            return set()
    if not (where := host_and_port(address)) or not (hosts := _loopback_addresses(address)):
        return None
    return {user for host in hosts if (user := _tcp_listener(host, where[1])) is not None}


def is_trusted(user: int, address: str, named: str | None) -> bool:
    """Whether a worker may be expected to run as `user`. `named` is `worker.user`."""
    if user in (0, os.geteuid()):
        return True
    if is_unix(address) and not _is_open_to_all(_path_of(address)):
        return True
    try:
        entry = pwd.getpwuid(user)
    except KeyError:
        return False
    is_our_group = entry.pw_gid != _NOGROUP and entry.pw_gid in (os.getegid(), *os.getgroups())
    return is_our_group or entry.pw_name in (*_WORKER_USERS, named)


def user_name(user: int) -> str:
    with suppress(KeyError):
        return pwd.getpwuid(user).pw_name
    return str(user)


def _path_of(address: str) -> Path:
    return Path(address.removeprefix("unix:"))


def _is_open_to_all(path: Path) -> bool:
    """Whether any user could have made the socket, or one of its folders."""
    folders = (*path.absolute().parents, *Path(os.path.realpath(path)).parents)
    return any(folder.stat().st_mode & stat.S_IWOTH for folder in folders)


def _loopback_addresses(address: str) -> list[IPv4Address | IPv6Address]:
    host, _ = host_and_port(address) or ("", 0)
    if host in ("localhost", "0.0.0.0", "::"):
        return [ip_address("127.0.0.1"), ip_address("::1")]
    if not is_local(address):
        return []
    own = ip_address(host)
    return [own.ipv4_mapped or own if isinstance(own, IPv6Address) else own]


def _tcp_listener(host: IPv4Address | IPv6Address, port: int) -> int | None:
    """The kernel finds the socket as it would for a connection, so wildcards count."""
    family = socket.AF_INET if host.version == 4 else socket.AF_INET6
    request = struct.pack("BB2xI", family, socket.IPPROTO_TCP, 1 << _LISTEN)
    request += struct.pack("!HH16s16s", port, 0, host.packed, host.packed)
    request += struct.pack("I", _LOOPBACK_INDEX) + _NO_COOKIE
    with netlink.connect(netlink.SOCK_DIAG) as kernel, suppress(FileNotFoundError):
        kernel.send(netlink.message(_BY_FAMILY, 0, request))
        state, user = _STATE_AND_USER.unpack_from(next(netlink.answers(kernel)))
        return int(user) if state == _LISTEN else None
    return None
