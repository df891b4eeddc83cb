"""How a worker's threads map to *planned* cores, which are the cores in plans and telemetry."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Mode = Literal["metronome", "shared", "stealing", "dispatcher", "hermes"]


class Claim(NamedTuple):
    """The bounds on a chain's guarantee under Hermes, in cores."""

    chain: str
    least: int
    most: int


@dataclass(frozen=True)
class Layout:
    #: None is a polling thread for each core.
    mode: Mode | None = None
    #: The CPUs that one planned core can keep busy.
    width: float = 1
    #: Flows may leave out of order.
    unordered: bool = False
    #: Under Hermes: the cores that are not dispatchers, and each chain's claim to them.
    lendable: int = 0
    claims: tuple[Claim, ...] = ()

    @property
    def is_pool(self) -> bool:
        """Every thread is at hand whatever the plan says, so no plan saves a core."""
        return self.mode in ("stealing", "dispatcher", "hermes")
