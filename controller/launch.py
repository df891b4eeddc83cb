"""Turns this process into a worker that runs as a daemon."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NoReturn, Self

from flowshift.controller import programs
from flowshift.controller.apply import message_for
from flowshift.controller.config.kept import KeptFile
from flowshift.controller.config.live import live_arguments
from flowshift.controller.config.loader import Source
from flowshift.controller.errors import InputError
from flowshift.controller.forwarding_guard import guard_ports
from flowshift.controller.key_helper import start_key_helper
from flowshift.controller.live_helpers import start_helpers
from flowshift.controller.locks import lock_ports_and_state
from flowshift.controller.messages import print_warning
from flowshift.controller.roles import Role
from flowshift.controller.target import Target
from flowshift.controller.tls import Identity, OutOfDateError
from flowshift.controller.upgrade import LOG, OPTIONS, PROGRAM, Predecessor, listen_for_successors
from flowshift.v1.worker_pb2 import ConfigureRequest

_UNPRIVILEGED_USER = "nobody"


@dataclass(frozen=True)
class Options:
    """The worker's command-line options. Their paths are absolute."""

    cores: int | None = None
    tls: str | None = None
    socket: str | None = None
    compiled: bool = False

    def over(self, earlier: Mapping[str, Any]) -> Self:
        """With the earlier ones for those that are not given."""
        return type(self)(
            **{key: own or earlier.get(key, own) for key, own in asdict(self).items()}
        )


@dataclass(frozen=True)
class Launch:
    source: Source
    program: Path
    seed: int
    options: Options

    def execute(
        self, predecessor: Predecessor | None = None, on_start: int | None = None
    ) -> NoReturn:
        """With `on_start`, the worker writes a byte to that once it serves, and goes on with its
        predecessor's log.

        No Python stays behind, so a service manager watches and signals the worker itself.
        """
        config, settings = self.source.config, self.source.config.worker
        if settings.host != "standalone":
            raise InputError(
                "this command cannot start a worker in BESS; use `flowshift run`, or your own "
                "BESS script"
            )
        target = Target.of(config, Path(self.options.tls) if self.options.tls else None)
        tls = target.tls and _checked(target.tls).absolute()
        peer = settings.peer
        caller = peer or config.cluster
        peer_tls = config.directory.absolute() / caller.tls if caller and caller.tls else None
        if config.cluster and peer_tls:
            _check_peer_role(peer_tls)
        user = settings.user or (_UNPRIVILEGED_USER if os.geteuid() == 0 else None)
        folders = [folder for folder in (tls, peer_tls) if folder]
        request = self._request()

        inherited = predecessor.descriptors if predecessor else []
        by_name = dict(inherited)
        locks = lock_ports_and_state(config, by_name)
        guard_ports(config, print_warning)
        kept = {
            **locks,
            PROGRAM: _inheritable(os.open(self.program, os.O_PATH)),
            LOG: 2,
            OPTIONS: _in_memory(json.dumps(asdict(self.options)).encode()),
        }
        options = {
            "listen": target.address,
            "tls": tls,
            "key-helper": start_key_helper(folders) if folders and os.geteuid() == 0 else None,
            "peer": peer and peer.address,
            "peer-tls": peer_tls,
            "socket": self.options.socket,
            "user": user,
            "daemon": f"/proc/self/fd/{_in_memory(request.SerializeToString())}",
            "upgrades": listen_for_successors(config, locks),
            "predecessor": predecessor and predecessor.connection,
            "on-start": on_start and _inheritable(on_start),
            "log-to": on_start and _inheritable(os.dup(by_name[LOG])),
        }
        arguments = [
            *programs.flags(options),
            *["--insecure"] * settings.insecure,
            *(f"--directory={config.directory.absolute() / each}" for each in settings.directories),
            *_named("--keep", kept.items()),
            *_named("--inherit", (each for each in inherited if each[0] not in locks)),
            *live_arguments(config, start_helpers(config, by_name)),
        ]
        os.execv(self.program, [str(self.program), "live", *arguments])

    def _request(self) -> ConfigureRequest:
        source = self.source
        return ConfigureRequest(
            config=message_for(source.config, source.other_files, self.seed, has_ports=True),
            settings=KeptFile.of(source, has_ports=True).text(),
        )


def _check_peer_role(folder: Path) -> None:
    """Every host has that key, so it must not control the others."""
    with suppress(OutOfDateError):
        if Identity.read(folder).roles() != {Role.PEER}:
            raise InputError(
                f"cluster.tls: the certificate in {folder} must have the role 'peer' alone; "
                "make one with `flowshift certificates --role peer`"
            )


def _checked(tls: Path) -> Path:
    try:
        Identity.read(tls)
    except OutOfDateError as error:
        # Traffic matters more than its control.
        print_warning(
            f"{error}; the worker will forward packets, but no controller or command can connect "
            "to it"
        )
    return tls


def _named(option: str, descriptors: Iterable[tuple[str, int]]) -> Iterator[str]:
    for name, descriptor in descriptors:
        yield from (option, str(descriptor), name)


def _inheritable(descriptor: int) -> int:
    os.set_inheritable(descriptor, True)
    return descriptor


def _in_memory(content: bytes) -> int:
    descriptor = os.memfd_create("configuration", 0)
    with open(descriptor, "wb", closefd=False) as file:
        file.write(content)
    return descriptor
