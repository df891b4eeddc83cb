"""The functions' counters. They only rise, but a function may have one for each of its rules."""

import re
from collections.abc import Mapping, Sequence

from flowshift.controller.daemon.metrics.scrape import Scrape
from flowshift.v1.telemetry_pb2 import Telemetry

MAX_COUNTERS_PER_FUNCTION = 100
_DIGIT = re.compile(r"\d")


class FunctionCounters:
    """One worker's. A counter keeps its place until the configuration changes.

    So series do not come and go, and a scrape does not walk through thousands of rules.
    """

    def __init__(self) -> None:
        self._revision = 0
        self._chosen: dict[str, list[str]] = {}

    def add_to(self, scrape: Scrape, worker: str, telemetry: Telemetry) -> None:
        earlier = self._chosen if telemetry.revision == self._revision else {}
        self._revision, self._chosen = telemetry.revision, {}
        for key, counters in telemetry.totals.functions.items():
            chain, _, function = key.partition("/")
            labels = {"worker": worker, "chain": chain, "function": function}
            values = counters.values
            names = self._chosen[key] = _choose(values, earlier.get(key, ()))
            for name in names:
                scrape.add("function_events", labels | {"counter": name}, values[name])
            scrape.add("function_omitted_counters", labels, len(values) - len(names))


def _choose(values: Mapping[str, int], earlier: Sequence[str]) -> list[str]:
    kept = [name for name in earlier if name in values]
    room = min(len(values), MAX_COUNTERS_PER_FUNCTION) - len(kept)
    if not room:
        return kept
    # Numbered rules and backends' addresses come after the counters of the function as a whole.
    others = sorted(set(values).difference(kept), key=lambda n: (bool(_DIGIT.search(n)), n))
    return kept + others[:room]
