"""How a new worker finds the one that it is to replace, and gets its descriptors.

The two then talk as proto/flowshift/v1/upgrade.proto says, in workers/agent/upgrade.
"""

import json
import os
import socket
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from google.protobuf.message import DecodeError

from flowshift.controller.config.changes import FIXED_IN_UPGRADE, needing_restart
from flowshift.controller.config.kept import KeptFile
from flowshift.controller.config.loader import Source
from flowshift.controller.config.problems import Problem
from flowshift.controller.config.schema import KERNEL_PORT_TYPES, Config
from flowshift.controller.errors import FlowshiftError
from flowshift.controller.listeners import user_name
from flowshift.controller.locks import interface_of, lock_address, lock_name
from flowshift.v1.upgrade_pb2 import UpgradeOffer

#: The names of descriptors: the worker's executable, its stderr, and its options as JSON.
PROGRAM, LOG, OPTIONS = "program", "log", "options"

#: As in workers/agent/upgrade/channel.h.
_VERSION = 1
_PATIENCE_S = 10
_MOST_DESCRIPTORS = 253
_SIZE = struct.Struct("<I")
_CREDENTIALS = struct.Struct("iII")
_APPLY = (
    "change it in a step of its own with `flowshift apply`, whose --dry-run shows how it differs"
)
_RESTART = "restart the worker instead (worker.state keeps its flows)"


class NoPredecessorError(FlowshiftError):
    """No worker offers itself for an upgrade."""


def obstacles_to_upgrading(config: Config) -> Iterator[Problem]:
    for index, port in enumerate(config.ports):
        if port.type not in KERNEL_PORT_TYPES:
            cause = f"two workers cannot share a {port.type} port; {_RESTART}"
            yield Problem(cause, ("ports", index, "type"))
    if config.cluster:
        cause = (
            "a cluster's host cannot be upgraded in place; restart it instead, which first moves "
            "its shards to the other hosts"
        )
        yield Problem(cause, ("cluster",))
    if config.smartnic:
        yield Problem(f"two workers cannot share a SmartNIC; {_RESTART}", ("smartnic",))


def listen_for_successors(config: Config, locks: Mapping[str, int]) -> int | None:
    """Makes the first port's lock listen for a new worker. None if no upgrade is possible."""
    lock = locks.get(lock_name(interface_of(config.ports[0]) or ""))
    if lock is None or any(obstacles_to_upgrading(config)):
        return None
    with socket.fromfd(lock, socket.AF_UNIX, socket.SOCK_STREAM) as listener:
        listener.setblocking(False)
        listener.listen()
    return lock


@dataclass(frozen=True)
class Predecessor:
    """The running worker. Its descriptors pass through `exec`."""

    connection: int
    config: Config
    descriptors: list[tuple[str, int]]

    @classmethod
    def on_ports_of(cls, config: Config) -> Self:
        interface = interface_of(config.ports[0]) or ""
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(_PATIENCE_S)
            try:
                connection.connect(lock_address(interface))
            except OSError:
                raise NoPredecessorError(
                    f"no worker on {interface} can be upgraded: either none is running, or it was "
                    "started by "
                    "`flowshift run` or is of release 0.1, and so needs a restart"
                ) from None
            _check_starter(connection, interface)
            offer, descriptors = _receive_offer(connection)
            kept = KeptFile.parse(offer.settings)
            if kept is None:
                raise FlowshiftError(f"the running worker has no configuration file; {_RESTART}")
            connection.set_inheritable(True)
            named = list(zip(offer.descriptors, descriptors, strict=True))
            return cls(connection.detach(), kept.config, named)

    def runs(self, program: Path) -> bool:
        """Installing a program makes a new file, even under the same name."""
        own = dict(self.descriptors).get(PROGRAM)
        return own is not None and os.path.samestat(os.fstat(own), program.stat())

    def needs_replacing_for(self, source: Source) -> bool:
        return any(needing_restart(self.config, KeptFile.of(source, has_ports=True).config))

    def options(self) -> dict[str, Any]:
        """The command-line options that the running worker was started with."""
        file = dict(self.descriptors)[OPTIONS]
        return dict(json.loads(os.pread(file, os.fstat(file).st_size, 0)))

    def conflicts_with(self, config: Config) -> Iterator[Problem]:
        """What the two workers share must mean the same to both.

        Only `apply` logs and counts what new chains do to the flows.
        """
        cause = "differs from the running worker's, which an upgrade cannot change"
        if config.ports != self.config.ports:
            advice = "`flowshift apply` changes addresses and routes, and a restart the rest"
            yield Problem(f"this list {cause}; {advice}", ("ports",))
        for key in ("chains", "address_spaces"):
            if getattr(config, key) != getattr(self.config, key):
                yield Problem(f"this list {cause}; {_APPLY}", (key,))
        for key in FIXED_IN_UPGRADE:
            if getattr(config.worker, key) != getattr(self.config.worker, key):
                yield Problem(f"{cause}; {_RESTART}", ("worker", key))


def _check_starter(connection: socket.socket, interface: str) -> None:
    """Any user can take an abstract socket's name, and a successor trusts what it is sent."""
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    _, user, _ = _CREDENTIALS.unpack(credentials)
    if user not in (0, os.geteuid()):
        raise FlowshiftError(
            f"the worker on {interface} was started by the user {user_name(user)}, so upgrade it "
            "as that user; under systemd, use `systemctl reload`"
        )


def _receive_offer(connection: socket.socket) -> tuple[UpgradeOffer, list[int]]:
    try:
        head, descriptors, _, _ = socket.recv_fds(connection, _SIZE.size, _MOST_DESCRIPTORS)
        # Nothing follows the offer until it is answered, so a buffer cannot read too far.
        with connection.makefile("rb") as stream:
            offer = UpgradeOffer.FromString(stream.read(*_SIZE.unpack(head)))
    except TimeoutError:
        raise FlowshiftError(
            "the running worker does not answer; another upgrade may be under way"
        ) from None
    except (ConnectionError, DecodeError, struct.error):
        raise FlowshiftError(
            "the running worker closed the connection during the upgrade"
        ) from None
    if offer.refusal:
        raise FlowshiftError(f"the running worker refuses an upgrade: {offer.refusal}")
    if offer.version != _VERSION:
        raise FlowshiftError(f"the running worker is of a later release; {_RESTART}")
    if len(descriptors) != len(offer.descriptors):
        raise FlowshiftError("cannot receive the running worker's ports; raise `ulimit -n`")
    return offer, descriptors
