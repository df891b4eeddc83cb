"""A chain's cost against flow count and packet size, and the file that stores it."""

import hashlib
import json
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from flowshift.controller.config.schema import Chain
from flowshift.controller.errors import InputError
from flowshift.controller.files import read_text
from flowshift.controller.units import HOUR

VERSION = 1
#: The packet size at which the curve over flows is measured.
BASE_SIZE = 64

Nanos = Annotated[float, Field(ge=0.001, le=HOUR)]
Flows = Annotated[int, Field(ge=1, le=2**30)]
Share = Annotated[float, Field(ge=0, le=1)]


class _Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class Point(_Record):
    flows: Flows
    service_ns: Nanos


def _ascending(points: tuple[Point, ...]) -> tuple[Point, ...]:
    if any(left.flows >= right.flows for left, right in pairwise(points)):
        raise ValueError("the flow counts must ascend")
    return points


class Curve(_Record):
    """The cost of generated traffic. Without points it is flat."""

    points: Annotated[tuple[Point, ...], AfterValidator(_ascending)]
    ns_per_byte: float = Field(ge=0, le=HOUR)

    def at(self, flows: int, size: float) -> float:
        """Linear in log flows between the points, and level beyond them."""
        if not self.points:
            return 1.0
        counts, costs = zip(*((p.flows, p.service_ns) for p in self.points), strict=True)
        base = float(np.interp(np.log(flows), np.log(counts), costs))
        return base + self.ns_per_byte * max(size - BASE_SIZE, 0)


class TraceMeasurement(_Record):
    """What the user's traces showed."""

    service_ns: Nanos
    service_cv2: float = Field(ge=0)
    flows: Flows
    size: float = Field(gt=0, le=2**32)
    priority_share: Share
    heaviest_flow: Share
    heaviest_is_priority: bool


class Profile(_Record):
    version: int = VERSION
    #: Each measured chain's fingerprint, by name.
    chains: dict[str, str]
    traces: TraceMeasurement
    generated: Curve
    notes: tuple[str, ...] = ()

    @property
    def scale(self) -> float:
        """The factor by which the generated curve is multiplied to agree with the traces."""
        return self.traces.service_ns / self.generated.at(self.traces.flows, self.traces.size)

    def service_ns(self, flows: int, size: float) -> float:
        return self.scale * self.generated.at(flows, size)

    def changed_chains(self, chains: Iterable[Chain]) -> list[str]:
        """The measured chains that are not among these, or not with the same functions."""
        now = fingerprints(chains)
        return [name for name, then in self.chains.items() if now.get(name) != then]

    def to_json(self) -> str:
        return json.dumps(self.model_dump(), indent=2) + "\n"


def fingerprints(chains: Iterable[Chain]) -> dict[str, str]:
    def digest(chain: Chain) -> str:
        text = json.dumps([function.model_dump() for function in chain.functions], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    return {chain.name: digest(chain) for chain in chains}


def read_profile(path: Path) -> Profile:
    text = read_text(path, max_mib=1)
    try:
        data = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: line {error.lineno} is not JSON: {error.msg}") from error
    except (RecursionError, ValueError) as error:
        raise InputError(f"{path}: a value is too long or too deeply nested") from error
    if not isinstance(data, dict) or "version" not in data:
        raise InputError(f"{path}: version: missing; expected a file from `flowshift profile`")
    if data["version"] != VERSION:
        raise InputError(
            f"{path}: version: unsupported version {data['version']!r}; "
            f"this release reads version {VERSION}"
        )
    try:
        return Profile.model_validate_json(text)
    except ValidationError as error:
        raise InputError("\n".join(f"{path}: {fault}" for fault in _faults(error))) from error


def _faults(error: ValidationError) -> list[str]:
    plain = {"missing": "missing", "extra_forbidden": "unknown key"}
    faults = []
    for fault in error.errors()[:5]:
        cause = fault["msg"].removeprefix("Value error, ").replace("Input should", "must")
        key = ".".join(map(str, fault["loc"])) or "the file"
        faults.append(f"{key}: {plain.get(fault['type'], cause)}")
    return faults
