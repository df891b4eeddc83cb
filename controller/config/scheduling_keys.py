"""The keys that say which thread runs which work when. They are written as in schema.py."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from flowshift.controller.config.fields import (
    MAX_CORES,
    Cores,
    duration,
    duration_or_auto,
    one_of,
    packet_rate,
)
from flowshift.controller.config.section import Section
from flowshift.controller.units import MICROSECOND, MILLISECOND, SECOND

SHORTEST_VACATION_NS = MICROSECOND
LONGEST_VACATION_NS = 10 * MILLISECOND


class Polling(Section):
    mode: Annotated[str, one_of("mode", lambda: ("busy", "metronome"))] = Field(
        default="busy",
        description="With `busy`, threads poll their queues without a pause. With `metronome`, "
        "they sleep between polls, which saves CPU time and adds latency.",
    )
    target_vacation_ns: Annotated[
        int | None, duration_or_auto(SHORTEST_VACATION_NS, LONGEST_VACATION_NS)
    ] = Field(
        default=None,
        alias="target_vacation",
        description="The vacation, which is the mean time for which no thread polls a core's "
        "queues. `auto` takes the longest that the SLOs and the queue sizes allow "
        "(docs/scheduling.md#metronome). Default: `auto`.",
    )
    long_sleep_ns: Annotated[int | None, duration_or_auto(SHORTEST_VACATION_NS, SECOND)] = Field(
        default=None,
        alias="long_sleep",
        description="How long a thread sleeps after it finds another thread serving its core. It "
        "must be at least the vacation, and `auto` is 50 vacations. Default: `auto`.",
    )
    threads_per_queue: int = Field(
        default=2,
        ge=1,
        le=4,
        description="How many threads take turns to serve each of `worker.cores`.",
    )
    peak_pps: Annotated[float, BeforeValidator(packet_rate)] = Field(
        default=14.88e6,
        alias="peak_rate",
        description="The highest packet rate that one queue receives. An `auto` vacation is short "
        "enough that the queue does not overflow at this rate. Default: `14.88Mpps`.",
    )


class Rx(Section):
    mode: Annotated[str, one_of("mode", lambda: ("per_core", "shared"))] = Field(
        default="per_core",
        description="With `per_core`, each core has its own receive queue. With `shared`, a "
        "group of threads serves each queue.",
    )
    threads: Cores | None = Field(
        default=None,
        description="The number of threads in a group, which must divide `worker.cores`. Default: "
        "all.",
    )
    ordering: Annotated[str, one_of("ordering", lambda: ("per_flow", "none"))] = Field(
        default="per_flow",
        description="`per_flow` keeps each flow's packets in order. `none` may reorder them, and "
        "suits only functions that keep no state for a flow.",
    )


class Scheduler(Section):
    mode: Annotated[str, one_of("mode", lambda: ("inline", "dispatcher", "hermes"))] = Field(
        default="inline",
        description="With `inline`, every thread both receives packets and runs chains. With "
        "`dispatcher`, some threads receive and the rest run chains. `hermes` is like "
        "`dispatcher`, but lends the threads to each chain as it needs them.",
    )
    discipline: Annotated[str, one_of("discipline", lambda: ("dfcfs", "cfcfs", "stealing"))] = (
        Field(
            default="dfcfs",
            description="How work waits for a thread. `dfcfs` gives each thread a queue, and "
            "`cfcfs` has one queue for all. `stealing` gives each a queue, and lets idle threads "
            "take work from the others. `hermes` does not use this key.",
        )
    )
    dispatchers: int = Field(
        default=1,
        ge=1,
        le=MAX_CORES - 1,
        description="How many of `worker.cores` receive packets, in the modes `dispatcher` and "
        "`hermes`.",
    )
    variant: Annotated[str, one_of("variant", lambda: ("indirect", "semi_direct", "priority"))] = (
        Field(default="indirect", description="How `hermes` learns that a chain is congested.")
    )
    interval_ns: Annotated[int, duration(MICROSECOND, 10 * MILLISECOND)] = Field(
        default=5 * MICROSECOND,
        alias="interval",
        description="With `hermes`, a chain gets another core when its work has waited this long.",
    )
    tasks: Cores | None = Field(
        default=None,
        description="When threads share work, the shards are grouped into at most this many "
        "tasks, and one thread runs a task at a time. Each task needs its own transmit queue on a "
        "DPDK device. Default: as many as are useful.",
    )
    placement: Annotated[
        str, one_of("placement", lambda: ("any", "cores", "siblings", "nodes"))
    ] = Field(
        default="any",
        description="CPU pinning, in any mode. `any` pins nothing. `cores` gives each thread a "
        "physical CPU core, `siblings` puts threads on hyper-thread siblings, and `nodes` puts "
        "them on each NUMA node in turn.",
    )


class ChainCores(Section):
    guaranteed: int = Field(
        default=0,
        ge=0,
        le=MAX_CORES,
        description="The cores that the chain can always get, even by taking them from other "
        "chains. The `slo` policy raises this number with the load.",
    )
    max: Cores | None = Field(
        default=None, description="The most cores that the chain can get. Default: all."
    )
