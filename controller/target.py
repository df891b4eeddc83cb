"""Which worker a command means."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from flowshift.controller.client import WorkerClient
from flowshift.controller.config import Config
from flowshift.controller.config.consistency import is_local
from flowshift.controller.config.kept import KeptFile
from flowshift.controller.config.schema import Worker
from flowshift.controller.errors import InputError
from flowshift.controller.process import SocketFolder


@dataclass(frozen=True)
class Target:
    address: str
    tls: Path | None = None

    @classmethod
    def of(cls, config: Config, tls: Path | None = None) -> Self:
        """Where `flowshift worker` listens. `tls` stands in for the file's own folder."""
        worker, address = config.worker, config.worker.address
        if address.startswith("unix:") and not address.startswith("unix:/"):
            address = f"unix:{config.directory.absolute() / address.removeprefix('unix:')}"
        return cls(address, tls or (config.directory / worker.tls if worker.tls else None))

    def connect(self, deadline_s: float = 30.0) -> WorkerClient:
        return WorkerClient(self.address, deadline_s, tls=self.tls)


def find_worker(config: Config | None, address: str | None, tls: Path | None) -> Target:
    """The given address; else this user's `flowshift run`; else `worker.address`."""
    configured = Target.of(config, tls) if config else Target(Worker().address, tls)
    if address:
        return Target(address, configured.tls)
    if config and not is_local(config.worker.address):
        return configured
    match [run for run in SocketFolder.in_use() if config is None or _runs(run, config)]:
        case []:
            return configured
        case [run]:
            return Target(run)
        case several:
            raise InputError(f"several workers run; name one with --worker: {', '.join(several)}")


def _runs(address: str, config: Config) -> bool:
    with WorkerClient(address) as worker:
        kept = KeptFile.parse(worker.describe().settings)
    devices = {port.device for port in config.ports}
    return kept is not None and any(port.device in devices for port in kept.config.ports)
