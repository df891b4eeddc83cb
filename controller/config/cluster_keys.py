"""The keys under `cluster`."""

from typing import Annotated

from pydantic import AfterValidator, Field

from flowshift.controller.config.fields import (
    FileName,
    Interfaces,
    Name,
    checked_address,
    duration,
)
from flowshift.controller.config.section import Section
from flowshift.controller.units import HOUR, MINUTE, SECOND

MAX_HOSTS = 64


class HostVlan(Section):
    id: int = Field(ge=1, le=4094, description="The `id` of one of the port's `vlans`.")
    address: Interfaces = Field(description="The VLAN's address on this host.")


class HostPort(Section):
    name: Name = Field(description="The name of one of the top-level `ports`.")
    device: FileName | None = Field(
        default=None, description="The port's device on this host. Default: as in `ports`."
    )
    address: Interfaces = Field(default=(), description="The port's address on this host.")
    vlans: tuple[HostVlan, ...] = Field(
        default=(), max_length=4094, description="The addresses of the port's VLANs."
    )


class ClusterHost(Section):
    name: Name = Field(
        description="The host's name, which must be unique. `flowshift worker` runs the host "
        "whose name is the machine's hostname, unless `--name` gives another."
    )
    address: Annotated[str, AfterValidator(checked_address)] = Field(
        description="This host's `worker.address`, which the controller and the other hosts must "
        "be able to reach."
    )
    tls: FileName | None = Field(
        default=None, description="This host's own `worker.tls` folder. Default: `worker.tls`."
    )
    ports: tuple[HostPort, ...] = Field(
        default=(),
        max_length=16,
        description="The settings of the top-level `ports` that differ on this host.",
    )


class Cluster(Section):
    hosts: tuple[ClusterHost, ...] = Field(
        default=(),
        max_length=MAX_HOSTS,
        description="The cluster's workers, each on a machine of its own. The controller uses the "
        "earlier ones first.",
    )
    tls: FileName | None = Field(
        default=None,
        description="The folder with the certificate that the hosts use to call each other. It "
        "has the same files as `worker.tls`, and the certificate has the role `peer`.",
    )
    min_hosts: int = Field(
        default=2,
        ge=1,
        le=MAX_HOSTS,
        description="The fewest hosts that own shards, however low the load is.",
    )
    spare_hosts: int = Field(
        default=1,
        ge=0,
        le=MAX_HOSTS - 1,
        description="How many hosts may fail while the rest still keep the SLOs.",
    )
    scale_down_after_ns: Annotated[int, duration(SECOND, 24 * HOUR)] = Field(
        default=MINUTE,
        alias="scale_down_after",
        description="How long the load must fit on fewer hosts before the controller moves all "
        "shards off one.",
    )
