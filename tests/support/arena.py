"""What a report says of `worker.arena`."""

import ctypes
import mmap
import os
from pathlib import Path


def arena_warnings(report):
    return [line for line in report["warnings"] if line.startswith("worker.arena")]


def _sees_physical_addresses():
    with mmap.mmap(-1, 1) as page, Path("/proc/self/pagemap").open("rb") as pagemap:
        page[0] = 1
        address = ctypes.addressof(ctypes.c_char.from_buffer(page))
        entry = os.pread(pagemap.fileno(), 8, address // mmap.PAGESIZE * 8)
    return int.from_bytes(entry, "little") % 2**55 != 0


def assert_placed_if_allowed(report, profile):
    said = "\n".join(arena_warnings(report))
    if not _sees_physical_addresses():
        assert "frames are not placed by slice: reading physical addresses needs root" in said
    elif "model\t\t: 63\n" in Path("/proc/cpuinfo").read_text():
        assert "not placed" not in said
    else:
        assert f"frames are placed by the profile {profile}, which does not match" in said
