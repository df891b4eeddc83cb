"""The two kinds of check. If one cannot read what it needs, the others still run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from flowshift.controller.config.schema import Port
from flowshift.controller.doctor.findings import Finding, UnavailableError, unavailable
from flowshift.controller.doctor.host import Host


@dataclass(frozen=True)
class Result:
    check: str
    port: str | None
    finding: Finding


@dataclass(frozen=True)
class HostCheck:
    name: str
    look: Callable[[Host], Iterator[Finding]]

    def run(self, host: Host) -> Iterator[Result]:
        return (Result(self.name, None, finding) for finding in _guarded(self.look(host)))


@dataclass(frozen=True)
class PortCheck:
    """Runs once for each configured port of the `types`."""

    name: str
    look: Callable[[Host, Port], Iterator[Finding]]
    types: tuple[str, ...]

    def run(self, host: Host) -> Iterator[Result]:
        for port in host.ports(*self.types):
            for finding in _guarded(self.look(host, port)):
                yield Result(self.name, port.name, finding)


def _guarded(findings: Iterator[Finding]) -> Iterator[Finding]:
    try:
        yield from findings
    except UnavailableError as error:
        yield unavailable(str(error))
