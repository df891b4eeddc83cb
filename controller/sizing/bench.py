"""Replays traffic on one real core, to see what a packet costs."""

import json
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from flowshift.controller import programs
from flowshift.controller.config import Config
from flowshift.controller.errors import InputError
from flowshift.controller.replay import Replay, run_replay
from flowshift.controller.signals import StopSignals
from flowshift.controller.sizing.meter import Meter, Reading
from flowshift.controller.units import MILLISECOND, MOST_LOOPS, SECOND

#: With more of its packets dropped, generated traffic says little about a chain.
MOST_DROPPED = 0.1
#: A larger generated trace takes too long to write.
MOST_FLOWS = 1_000_000
#: The generator's shortest frame.
LEAST_SIZE = 54

_TICK_NS = 20 * MILLISECOND
_GENERATED_WINDOW_NS = 250 * MILLISECOND
_STEADY_PACKETS = 10_000
_STEADY_REPEATS = 16
_MOST_TRACE_BYTES = 64 << 20


def with_only(config: Config, name: str) -> Config:
    """The configuration in which every packet takes this chain, whatever its `match`."""
    chain = next(chain for chain in config.chains if chain.name == name)
    return config.model_copy(update={"chains": (chain.model_copy(update={"match": ""}),)})


class Bench:
    """Measures one configuration. `note` is called with whatever makes a result less reliable."""

    def __init__(self, config: Config, note: Callable[[str], None]) -> None:
        config = config.unscheduled().overridden(cores=1, policy="rss")
        control = config.control.model_copy(update={"short_ns": _TICK_NS})
        self._config = config.model_copy(update={"control": control})
        self._note = note
        #: The chain for generated packets, should they match none.
        self._usual_chain = config.chains[0].name

    def measure_traces(self, traces: Sequence[Path]) -> Reading:
        reading = self._replay(traces, Meter(SECOND))
        if reading is None:
            raise InputError(f"{', '.join(map(str, traces))}: no packets to measure")
        if reading.chains:
            self._usual_chain = max(reading.chains, key=reading.chains.__getitem__)
        return reading

    def measure_generated(self, flows: int, size: int) -> Reading | None:
        """Equal flows, all open. None if no packet finished in time."""
        with tempfile.TemporaryDirectory(prefix="flowshift-") as folder:
            # Entries lie in memory in the order that their flows opened, so repeating that order
            # would flatter the cache. With fewer packets than flows, the generator draws at random.
            packets = max(flows - 1, _STEADY_PACKETS)
            if size > 2 * LEAST_SIZE:
                packets = min(packets, _MOST_TRACE_BYTES // size)
            opening = _generate(Path(folder, "opening.pcap"), flows, flows, LEAST_SIZE)
            steady = _generate(Path(folder, "steady.pcap"), flows, packets, size)
            # The opening comes round again with each loop, and must stay a small part of it.
            traces = [opening, *[steady] * (_STEADY_REPEATS * -(-flows // packets))]

            reading = self._replay(traces, Meter(_GENERATED_WINDOW_NS, flows))
            if reading and reading.dropped.get("no_chain", 0) > MOST_DROPPED:
                self._config = with_only(self._config, self._usual_chain)
                self._note(
                    f"{reading.dropped['no_chain']:.0%} of the generated packets match no chain, "
                    f"so all were sent through '{self._usual_chain}'"
                )
                reading = self._replay(traces, Meter(_GENERATED_WINDOW_NS, flows))
        return reading

    def _replay(self, traces: Sequence[Path], meter: Meter) -> Reading | None:
        replay = Replay(
            traces, loops=MOST_LOOPS, until=lambda _: meter.has_enough(), discard_logs=True
        )
        # No graceful stop is needed: a signal ends the command, and the worker with it.
        outcome = run_replay(self._config, replay, meter, StopSignals())
        if outcome.error:
            raise outcome.error
        for warning in meter.warnings:
            self._note(warning)
        return meter.reading()


def mean_size(traces: Sequence[Path]) -> float:
    """Of every packet, forwarded or not. This reads the traces to their end."""
    facts = json.loads(programs.run(programs.TRACE, ["info", "--", *map(str, traces)]).stdout)
    return float(facts["bytes"] / facts["packets"])


def _generate(path: Path, flows: int, packets: int, size: int) -> Path:
    options = programs.flags({"flows": flows, "packets": packets, "size": size, "zipf": 0})
    programs.run(programs.TRACE, ["generate", *options, "--", str(path)], shielded=True)
    return path
