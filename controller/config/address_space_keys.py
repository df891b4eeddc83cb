"""The keys of `address_spaces`. They are written as in schema.py."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from flowshift.controller.config.fields import one_of
from flowshift.controller.config.section import Section


class AddressSpace(Section):
    vlans: tuple[str, ...] = Field(
        default=(),
        description="The VLANs that share this address space. Each is a VLAN such as `7`, a range "
        "such as `10-19`, two tags (QinQ) such as `100.7`, `untagged` or `all`.",
    )
    ports: tuple[str, ...] = Field(
        default=(),
        description="The names of the ports that share this address space. On a routed hop, the "
        "ports that no item names form one more address space.",
    )
    pppoe: Annotated[str, one_of("set of sessions", lambda: ("all",))] | None = Field(
        default=None, description="With `all`, every PPPoE session shares this address space."
    )

    @model_validator(mode="after")
    def _has_one_key(self) -> Self:
        if sum(map(bool, (self.vlans, self.ports, self.pppoe))) != 1:
            raise ValueError("expected exactly one of 'vlans', 'ports' and 'pppoe'")
        return self
