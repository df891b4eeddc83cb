"""A resource's `spec`, and the configuration that it means for each pod."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, Self

from pydantic import Field, ValidationError

from flowshift.controller.config.cluster import host_list_problems
from flowshift.controller.config.document import Document, parse_document
from flowshift.controller.config.explain import explain
from flowshift.controller.config.loader import Source, source_of
from flowshift.controller.config.problems import ConfigError, KeyPath, Position, Problem
from flowshift.controller.config.schema import Config
from flowshift.controller.config.section import Section
from flowshift.controller.errors import InputError, suggest
from flowshift.controller.kubernetes.api import Json
from flowshift.controller.kubernetes.multus import (
    Attachment,
    Network,
    attachment_of,
    sample_attachment,
)
from flowshift.controller.kubernetes.release import FILES, LOGS, TLS, Release
from flowshift.controller.roles import Role

# In these paths, `*` stands for each item of a list.
_HOSTS = ("cluster", "hosts", "*")
#: Keys that the chart and the pods decide.
RESERVED_KEYS = (
    *(("worker", key) for key in ("address", "insecure", "name", "tls", "user")),
    ("cluster", "tls"),
    (*_HOSTS, "address"),
    (*_HOSTS, "tls"),
)
_PER_HOST_KEYS = (("ports", "*", "address"), ("ports", "*", "vlans", "*", "address"))
# No such file exists, but relative paths start beside it.
_FILE = FILES / "spec.config"
_MOST_SHOWN = 20


class Surroundings(Section):
    """The keys of `spec` besides `config`."""

    networks: tuple[Network, ...] = Field(
        default=(), max_length=16, description="The ports whose devices come from Multus."
    )
    revision: str = Field(
        default="", description="Any text. Change it to have the hosts read their rule files again."
    )


class Spec:
    """One generation of it. Each method raises InputError, with the keys that are at fault."""

    def __init__(self, release: Release, generation: int, written: Json) -> None:
        self.generation, self.written = generation, written
        self._release = release
        with naming_keys():
            # As if it were a file, so that it has the same limits and its scalars are text.
            data: Any = parse_document(json.dumps(written, indent=1), _FILE).data
        self._data: Json = data.pop("config", None) or {}
        try:
            self.networks = Surroundings.model_validate(data).networks
        except ValidationError as error:
            raise _refusal("spec", explain(error)) from None
        if problems := list(_misplaced_keys(self._data)):
            raise _refusal("spec.config", problems)
        self._listed: list[Json] = [host for _, host in _find(self._data, _HOSTS)]
        for number, host in enumerate(self._listed, 1):
            if isinstance(host, dict):
                # The schema asks for one, and `_host` gives the real one.
                host["address"] = f"127.0.0.1:{number}"
        try:
            self._shared = Config.model_validate(self._data)
        except ValidationError as error:
            raise _refusal("spec.config", explain(error)) from None
        cluster = self._shared.cluster
        if cluster and cluster.hosts and (problems := [*host_list_problems(self._shared, cluster)]):
            raise _refusal("spec.config", problems)
        if problems := list(self._problems()):
            raise _refusal("spec", problems)

    @classmethod
    def accepted_in(cls, release: Release, resource: Json) -> Self | None:
        accepted = resource.get("status", {}).get("accepted")
        return cls(release, accepted["generation"], accepted["spec"]) if accepted else None

    def check(self) -> None:
        """All that can be checked without a pod, with the functions and their files."""
        names = [host["name"] for host in self._listed]
        for number, name in enumerate(names or [f"{self._release.name}-0"]):
            self._source(self._host(name, sample_attachment), checks=number == 0)

    def source_for(self, name: str, pod: Callable[[], Json], *, checks: bool = False) -> Source:
        """`pod` is called only if Multus has a part in it. With `checks`, of the functions too."""
        if not self._has_ipam and all(host["name"] != name for host in self._listed):
            raise InputError(
                f"spec.config.cluster.hosts has no entry for '{name}'; add one with that pod's "
                "addresses"
            )
        host = self._host(name, partial(attachment_of, pod() if self.networks else {}))
        return self._source(host, checks=checks)

    @property
    def _has_ipam(self) -> bool:
        return any(network.subnets for network in self.networks)

    def _problems(self) -> Iterator[Problem]:
        if "cores" not in self._shared.worker.model_fields_set:
            cause = "is needed, since its default would differ from pod to pod"
            yield Problem(cause, ("config", "worker", "cores"))
        if not (self._listed or self._has_ipam):
            cause = "must give each pod's addresses, unless spec.networks has 'subnets'"
            yield Problem(cause, ("config", "cluster", "hosts"))
        for index, host in enumerate(self._listed):
            prefix, _, number = host["name"].rpartition("-")
            if prefix != self._release.name or not number.isdecimal():
                cause = f"must be the name of a pod, such as '{self._release.name}-{index}'"
                yield Problem(cause, ("config", "cluster", "hosts", index, "name"))
        ports = [port.name for port in self._shared.ports]
        for index, network in enumerate(self.networks):
            earlier, path = self.networks[:index], ("networks", index)
            if network.port not in ports:
                cause = f"unknown port '{network.port}'; {suggest(network.port, ports)}"
                yield Problem(cause, (*path, "port"))
            for key in ("port", "name"):
                if getattr(network, key) in (getattr(each, key) for each in earlier):
                    yield Problem(f"an earlier network has the same {key}", (*path, key))

    def _host(self, name: str, attach: Callable[[Network], Attachment]) -> Json:
        """Its entry under `cluster.hosts`. What is written there counts before what Multus says."""
        host: Json = deepcopy(next((each for each in self._listed if each["name"] == name), {}))
        ports = host.get("ports") or []
        types = {port.name: port.type for port in self._shared.ports}
        for network in self.networks:
            given = attach(network)
            if (
                own := next((each for each in ports if each["name"] == network.port), None)
            ) is None:
                ports.append(own := {"name": network.port})
            device = given.pci_address if types[network.port] == "pci" else given.interface
            own["device"] = own.get("device") or device
            own["address"] = own.get("address") or given.addresses or None
        return {"name": name, "address": self._release.address_of(name), "ports": ports}

    def _source(self, host: Json, *, checks: bool) -> Source:
        worker = self._data["worker"] | {
            "tls": str(TLS / Role.SERVE),
            "directories": [str(FILES), str(LOGS), *self._shared.worker.directories],
        }
        cluster = (self._data.get("cluster") or {}) | {"hosts": [host], "tls": str(TLS / Role.PEER)}
        data: Json = self._data | {"worker": worker, "cluster": cluster}
        document = Document(data, {(): Position(1, 1)}, [])
        with naming_keys():
            return source_of(document, _FILE, live=True, check_functions=checks).hosts[0]


@contextmanager
def naming_keys() -> Iterator[None]:
    """A resource has no lines, so its errors give only the keys."""
    try:
        yield
    except ConfigError as error:
        raise _refusal("spec.config", error.problems) from None


def _refusal(top: str, problems: Iterable[Problem]) -> InputError:
    lines = [replace(each, path=(top, *each.path), position=None) for each in problems]
    return InputError("\n".join(f"{each.key}: {each.cause}" for each in lines[:_MOST_SHOWN]))


def _misplaced_keys(data: Json) -> Iterator[Problem]:
    for pattern in RESERVED_KEYS:
        for path, _ in _find(data, pattern):
            yield Problem("the Helm chart sets this key, so leave it out", path)
    for pattern in _PER_HOST_KEYS:
        for path, _ in _find(data, pattern):
            yield Problem(
                "every pod would have this same address; give each its own in 'cluster.hosts'", path
            )


def _find(
    value: Any, pattern: tuple[str, ...], path: KeyPath = ()
) -> Iterator[tuple[KeyPath, Any]]:
    if not pattern:
        yield path, value
    elif pattern[0] == "*" and isinstance(value, list):
        for index, item in enumerate(value):
            yield from _find(item, pattern[1:], (*path, index))
    elif isinstance(value, dict) and pattern[0] in value:
        yield from _find(value[pattern[0]], pattern[1:], (*path, pattern[0]))
