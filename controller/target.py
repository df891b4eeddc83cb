"""Which worker a command means."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from flowshift.controller.address import is_local, is_unix
from flowshift.controller.client import WorkerClient
from flowshift.controller.config import Config
from flowshift.controller.config.schema import Worker
from flowshift.controller.errors import InputError
from flowshift.controller.process import SocketFolder


@dataclass(frozen=True)
class Target:
    address: str
    tls: Path | None = None
    user: str | None = None

    @classmethod
    def of(cls, config: Config, tls: Path | None = None) -> Self:
        """Where `flowshift worker` listens. `tls` stands in for the file's own folder."""
        worker, address = config.worker, config.worker.address
        if address.startswith("unix:") and not address.startswith("unix:/"):
            address = f"unix:{config.directory.absolute() / address.removeprefix('unix:')}"
        own_tls = config.directory / worker.tls if worker.tls else None
        return cls(address, tls or own_tls, worker.user)

    def connect(self, deadline_s: float = 30.0) -> WorkerClient:
        return WorkerClient(self.address, deadline_s, tls=self.tls, user=self.user)


def find_worker(config: Config | None, address: str | None, tls: Path | None) -> Target:
    """The given address; else this user's `flowshift run`; else `worker.address`."""
    configured = Target.of(config, tls) if config else Target(Worker().address, tls)
    if address:
        # The sockets of `worker --socket` and of `run` have no TLS, whatever worker.tls says.
        is_plain = is_unix(address) and address != configured.address
        return replace(configured, address=address, tls=tls if is_plain else configured.tls)
    if config and not is_local(config.worker.address):
        return configured
    match SocketFolder.in_use({port.device for port in config.ports} if config else None):
        case []:
            return configured
        case [run]:
            return Target(run)
        case several:
            raise InputError(
                f"several workers are running; name one with --worker: {', '.join(several)}"
            )
