"""Which scheduling keys go together. The worker checks their numbers against its cores."""

from collections.abc import Iterator
from typing import NamedTuple

from flowshift.controller.config.problems import KeyPath, Problem
from flowshift.controller.config.scheduling import mode_of
from flowshift.controller.config.scheduling_keys import SHORTEST_VACATION_NS
from flowshift.controller.config.schema import Config
from flowshift.controller.config.section import Section
from flowshift.controller.config.vacation import vacation_for
from flowshift.controller.units import format_duration


class _Switch(NamedTuple):
    """A scheduling key that is set to something other than its default."""

    path: KeyPath
    value: str

    def __str__(self) -> str:
        return f"'{'.'.join(map(str, self.path))}: {self.value}'"


def scheduling_problems(config: Config) -> Iterator[Problem]:
    yield from _conflicts(config)
    yield from _keys_without_effect(config)


def scheduling_warnings(config: Config) -> Iterator[Problem]:
    vacation = vacation_for(config, live=bool(config.ports))
    if mode_of(config) == "metronome" and not vacation.is_possible:
        cause = (
            f"{vacation.limit} allows a vacation of only {format_duration(vacation.ns)}, and the "
            f"shortest is {format_duration(SHORTEST_VACATION_NS)}, so the worker will busy-poll"
        )
        yield Problem(cause, ("polling", "mode"))


def _switch(config: Config, name: str, key: str) -> _Switch | None:
    section: Section = getattr(config, name)
    value = getattr(section, key)
    return None if value == type(section).model_fields[key].default else _Switch((name, key), value)


def _conflicts(config: Config) -> Iterator[Problem]:
    metronome, shared = _switch(config, "polling", "mode"), _switch(config, "rx", "mode")
    scheduler = _switch(config, "scheduler", "mode") or _switch(config, "scheduler", "discipline")
    sharing = shared or scheduler
    if metronome and sharing:
        cause = f"cannot go with {sharing}, since both decide when a thread runs; keep one of them"
        yield Problem(cause, metronome.path)
    if shared and scheduler:
        cause = f"cannot go with {scheduler}, since both decide which thread takes a packet"
        yield Problem(f"{cause}; keep one of them", shared.path)
    if config.smartnic and sharing:
        cause = f"cannot go with {sharing}, since the NIC's table needs one thread for each core"
        yield Problem(cause, ("smartnic",))
    if config.worker.host == "bess":
        placement = _switch(config, "scheduler", "placement")
        for switch in filter(None, (metronome, shared, scheduler, placement)):
            cause = f"'{switch.value}' needs the stand-alone worker; BESS schedules its own threads"
            yield Problem(cause, switch.path)


def _keys_without_effect(config: Config) -> Iterator[Problem]:
    def unused(name: str, keys: tuple[str, ...], when: str) -> Iterator[Problem]:
        section: Section = getattr(config, name)
        for key in keys:
            if key in section.model_fields_set:
                written = type(section).model_fields[key].alias or key
                yield Problem(f"has no effect {when}", (name, written))

    if config.polling.mode != "metronome":
        keys = ("target_vacation_ns", "long_sleep_ns", "threads_per_queue", "peak_pps")
        yield from unused("polling", keys, "without 'mode: metronome'")
    elif config.polling.target_vacation_ns:
        yield from unused("polling", ("peak_pps",), "without 'target_vacation: auto'")
    if config.rx.mode != "shared":
        yield from unused("rx", ("threads", "ordering"), "without 'mode: shared'")
    if mode_of(config) in (None, "metronome"):
        yield from unused("scheduler", ("tasks",), "unless threads share work")
    if config.scheduler.mode == "inline":
        yield from unused("scheduler", ("dispatchers",), "without 'mode: dispatcher' or 'hermes'")
    if config.scheduler.mode == "hermes":
        yield from unused("scheduler", ("discipline",), "with 'mode: hermes', which always steals")
        return
    yield from unused("scheduler", ("variant", "interval_ns"), "without 'mode: hermes'")
    for index, chain in enumerate(config.chains):
        if "cores" in chain.model_fields_set:
            cause = "has no effect without 'scheduler.mode: hermes'"
            yield Problem(cause, ("chains", index, "cores"))
