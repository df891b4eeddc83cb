"""Where a result came from."""

import hashlib
import json
import platform
import re
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

import flowshift
from flowshift.controller.config.schema import usable_cpus


def origin() -> dict[str, Any]:
    cpu = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return {
        "release": flowshift.__version__,
        "commit": _commit(),
        "host": platform.node(),
        "cpu": cpu[1] if cpu else platform.machine(),
        "cpus": usable_cpus(),
        "kernel": platform.release(),
        "python": platform.python_version(),
    }


def _commit() -> str | None:
    """None for an installed package, even one that lies inside some other repository."""
    root = Path(__file__).resolve().parents[2]
    if (root / ".git").exists():
        with suppress(OSError, subprocess.CalledProcessError):
            command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
            return subprocess.check_output(
                command, cwd=root, text=True, stderr=subprocess.DEVNULL
            ).strip()
    return None


def describe_file(path: Path) -> dict[str, Any]:
    """Its start and size stand in for all of it, which may be a terabyte."""
    with path.open("rb") as file:
        start = hashlib.sha256(file.read(1 << 20))
    return {"name": path.name, "bytes": path.stat().st_size, "first_mib_sha256": start.hexdigest()}


def fingerprint(facts: object) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:32]
