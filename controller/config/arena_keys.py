"""The keys of `worker.arena`. They are written as in schema.py."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from flowshift.controller.config.fields import arena_size, one_of
from flowshift.controller.config.section import Section
from flowshift.controller.units import MIB

#: As in workers/memory/slice_profiles.h.
SLICE_PROFILES = ("haswell-8",)


class Arena(Section):
    """The arena is one block of memory, on huge pages, for the packet buffers of a replay and of
    kernel and pipe ports. It hands out the lowest free address first, which keeps the buffers in
    use close together (docs/ports.md#the-arena).
    """

    size_bytes: Annotated[int, BeforeValidator(arena_size)] = Field(
        default=128 * MIB,
        alias="size",
        description="The arena's size, for all cores together. All of it is allocated at the "
        "start. Default: `128MiB`.",
    )
    pages: Annotated[str, one_of("kind of page", lambda: ("hugetlb", "transparent", "small"))] = (
        Field(
            default="transparent",
            description="The kind of memory page. If one kind is not available, the worker warns "
            "and tries the next in this list. Only `hugetlb` uses reserved hugepages.",
        )
    )
    slice_aware: Annotated[str, one_of("profile", lambda: ("off", "auto", *SLICE_PROFILES))] = (
        Field(
            default="off",
            description="Places the start of each frame in the slice of the last-level cache that "
            "is nearest to the receiving core. `auto` chooses the profile of the slices for this "
            "CPU, or you can name one.",
        )
    )
