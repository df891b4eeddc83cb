"""What the checks look at: a machine, and perhaps the configuration that it is to run."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from flowshift.controller.config.schema import Config, Port, Worker
from flowshift.controller.doctor.cache_probe import Sweep, run_sweep
from flowshift.controller.doctor.ethtool import Ethtool
from flowshift.controller.doctor.files import Files, cpu_set, hexadecimal, matching
from flowshift.controller.doctor.findings import UnavailableError
from flowshift.controller.links import Link, find_link, read_links

CPUS = "/sys/devices/system/cpu"
NODES = "/sys/devices/system/node"


def _read_links() -> list[Link]:
    try:
        return read_links()
    except OSError as error:
        raise UnavailableError(f"cannot list the network interfaces: {error}") from None


@dataclass(frozen=True)
class Host:
    config: Config | None = None
    files: Files = field(default_factory=Files)
    links: Callable[[], list[Link]] = _read_links
    ethtool: Ethtool = field(default_factory=Ethtool)
    now: datetime = field(default_factory=lambda: datetime.now(UTC))
    sweep: Callable[[], Sweep] = run_sweep

    @property
    def worker(self) -> Worker:
        return self.config.worker if self.config else Worker()

    @property
    def in_bess(self) -> bool:
        return self.worker.host == "bess"

    def ports(self, *types: str) -> list[Port]:
        return [port for port in self.config.ports if port.type in types] if self.config else []

    def link(self, name: str) -> Link | None:
        return find_link(self.links(), name)

    def usable_cpus(self) -> set[int]:
        """This process's CPUs, which a worker started in the same way inherits."""
        allowed = self.files.read(
            "/proc/self/status", lambda text: cpu_set(matching(r"Cpus_allowed_list:\s*(.+)", text))
        )
        if usable := allowed & self.files.read(f"{CPUS}/online", cpu_set):
            return usable
        raise UnavailableError(f"{CPUS}/online lists none of this process's CPUs")

    def capabilities(self) -> int:
        """This process's effective capabilities, as a bit mask."""
        return self.files.read(
            "/proc/self/status", lambda text: hexadecimal(matching(r"CapEff:\s*(.+)", text))
        )

    def worker_cpus(self) -> set[int]:
        """BESS pins its cores to the first usable CPUs. The stand-alone worker pins nothing."""
        usable = self.usable_cpus()
        return set(sorted(usable)[: self.worker.cores]) if self.in_bess else usable

    def nodes(self) -> list[int]:
        """Empty on a kernel without NUMA."""
        return self.files.numbered(NODES, "node{}") if self.files.exists(NODES) else []

    def cpus_on(self, node: int) -> set[int]:
        return self.files.read(f"{NODES}/node{node}/cpulist", cpu_set)
