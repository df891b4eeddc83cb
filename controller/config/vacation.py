"""The vacation: how long a core's queues may go unpolled under `polling.mode: metronome`."""

from collections.abc import Iterator
from typing import NamedTuple

from flowshift.controller.config.scheduling_keys import LONGEST_VACATION_NS, SHORTEST_VACATION_NS
from flowshift.controller.config.schema import Config
from flowshift.controller.units import SECOND, format_duration

REPLAY_QUEUE_SIZE = 8192
# The other half of an SLO is for the backlog that a vacation leaves, and for service.
_SHARE_OF_SLO = 0.5
_SHARE_OF_QUEUE = 0.5


class Vacation(NamedTuple):
    ns: int
    #: What keeps it from being longer.
    limit: str

    @property
    def is_possible(self) -> bool:
        return self.ns >= SHORTEST_VACATION_NS


def vacation_for(config: Config, *, live: bool) -> Vacation:
    """Unless `live`, the queues are a replay's."""
    if given_ns := config.polling.target_vacation_ns:
        return Vacation(given_ns, "polling.target_vacation")
    return min(_bounds(config, live))


def _bounds(config: Config, live: bool) -> Iterator[Vacation]:
    polling = config.polling
    yield Vacation(LONGEST_VACATION_NS, "the longest allowed")
    if polling.long_sleep_ns:
        yield Vacation(polling.long_sleep_ns, "polling.long_sleep")

    size = min((port.queue_size for port in config.ports if live), default=REPLAY_QUEUE_SIZE)
    filling_ns = _SHARE_OF_QUEUE * size * SECOND / polling.peak_pps
    yield Vacation(int(filling_ns), f"a queue of {size:,} packets at polling.peak_rate")

    reframing_ns = config.worker.reframer.timeout_ns if config.worker.reframer else 0
    for classes in config.all_classes:
        for slo, kept_ns in ((classes.priority.slo, 0), (classes.regular.slo, reframing_ns)):
            if slo:
                # At low load each of m threads sleeps for m vacations, and all may do so at once.
                longest_ns = _SHARE_OF_SLO * max(slo.latency_ns - kept_ns, 0)
                limit = f"the SLO of {format_duration(slo.latency_ns)}"
                yield Vacation(int(longest_ns / polling.threads_per_queue), limit)
