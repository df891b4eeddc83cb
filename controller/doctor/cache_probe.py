"""What a pointer chase over growing working sets says of the caches."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from flowshift.controller import programs
from flowshift.controller.doctor.findings import UnavailableError
from flowshift.controller.errors import FlowshiftError
from flowshift.controller.units import format_size

#: A load that takes less was not served by DRAM.
_FASTEST_MEMORY_NS = 50


@dataclass(frozen=True)
class Sweep:
    #: The time of a load, by the working set's bytes.
    ns: Mapping[int, float]
    #: Without them, TLB misses make the cache look smaller.
    on_huge_pages: bool

    def usable_bytes(self) -> int:
        """The largest set whose loads take at most half as long as those from memory."""
        largest = max(self.ns)
        memory_ns = self.ns[largest]
        cached = [size for size, ns in self.ns.items() if ns <= memory_ns / 2]
        if memory_ns < _FASTEST_MEMORY_NS or not cached:
            raise UnavailableError(
                f"the probe could not find the cache's size, with up to {format_size(largest)} of "
                "data"
            )
        return max(cached)


def run_sweep() -> Sweep:
    try:
        result = json.loads(programs.run(programs.WORKER, ["probe-cache"]).stdout)
        return Sweep({each["bytes"]: each["ns"] for each in result["points"]}, result["huge_pages"])
    except (FlowshiftError, OSError, ValueError) as error:
        cause = ": ".join(str(error).splitlines())
        raise UnavailableError(f"the cache probe failed: {cause}") from None
