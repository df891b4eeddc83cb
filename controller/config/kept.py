"""The file that a worker keeps, so that whoever controls it next knows its SLOs and policy."""

import json
from dataclasses import dataclass
from typing import Self

from pydantic import ValidationError

from flowshift.controller.config.document import Value
from flowshift.controller.config.loader import Source
from flowshift.controller.config.schema import Config, policy_names
from flowshift.controller.errors import FlowshiftError

_VERSION = 1
# These keys say how to reach a worker. That differs for each client, so they are not kept.
_CLIENT_KEYS = ("address", "tls", "insecure", "name")


@dataclass(frozen=True)
class KeptFile:
    data: dict[str, Value]
    config: Config
    #: Whether the worker opened the file's ports. One in a BESS script does not.
    has_ports: bool
    #: The policy that --policy chose in place of the file's.
    policy: str | None = None

    @classmethod
    def of(cls, source: Source, *, has_ports: bool, policy: str | None = None) -> Self:
        assert isinstance(source.document.data, dict)
        data = dict(source.document.data)
        if isinstance(worker := data.pop("worker", None), dict):
            data["worker"] = {key: worker[key] for key in worker if key not in _CLIENT_KEYS}
        if isinstance(cluster := data.get("cluster"), dict):
            data["cluster"] = {key: cluster[key] for key in cluster.keys() - {"hosts", "tls"}}
        return cls(data, Config.model_validate(data), has_ports, policy)

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """None for a worker that was configured without a file."""
        if not text:
            return None
        try:
            kept = json.loads(text)
            if kept["version"] != _VERSION:
                raise ValueError(kept["version"])
            if (policy := kept.get("policy")) and policy not in policy_names():
                raise ValueError(policy)
            config = Config.model_validate(kept["file"])
            return cls(kept["file"], config, bool(kept["has_ports"]), policy)
        except (LookupError, RecursionError, TypeError, ValidationError, ValueError) as error:
            raise FlowshiftError(
                "cannot read the worker's settings; they may come from a later release"
            ) from error

    def text(self) -> str:
        facts = {"version": _VERSION, "has_ports": self.has_ports, "policy": self.policy}
        return json.dumps({**facts, "file": self.data})
