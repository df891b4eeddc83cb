"""The native programs, and BESS if the worker runs inside it."""

import subprocess
from collections.abc import Iterator
from shlex import join

from flowshift.controller import programs
from flowshift.controller.bess.daemon import _locate_bessd, _locate_plugin
from flowshift.controller.doctor.checks import HostCheck
from flowshift.controller.doctor.findings import Finding, ok, problem, unavailable, warning
from flowshift.controller.doctor.host import Host
from flowshift.controller.errors import FlowshiftError

# Not flowshift-calibrate, which takes no options and would start to measure.
PROGRAMS = (programs.WORKER, programs.TRACE, "flowshift-verify")

_START_TIMEOUT_S = 30


def native_programs(_host: Host) -> Iterator[Finding]:
    yield from map(try_program, PROGRAMS)


def try_program(name: str) -> Finding:
    """Starts it, since a program can be present and lack a shared library."""
    # Each of the others serves only a command of its own.
    fault = problem if name == programs.WORKER else warning
    try:
        path = programs.locate(name)
        result = subprocess.run(
            [path, "--help"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_START_TIMEOUT_S,
        )
    except FlowshiftError as error:
        seen = str(error).rpartition("; ")[0] or str(error)
        return fault(seen, "build it in the source tree, or set FLOWSHIFT_BIN", "make build")
    except subprocess.TimeoutExpired:
        return unavailable(f"{name} did not answer in {_START_TIMEOUT_S} s")
    except OSError as error:
        return fault(f"{name} does not start: {error.strerror}", "build it again", "make build")
    if result.returncode == 0:
        return ok(f"{path} starts")
    said = programs.failure(name, result.returncode, result.stderr.decode(errors="replace"))
    fix = "install the libraries that it lacks, or build it again"
    return fault(": ".join(str(said).splitlines()), fix, join(["ldd", str(path)]))


def bess(host: Host) -> Iterator[Finding]:
    if not host.in_bess:
        return
    for locate in (_locate_bessd, _locate_plugin):
        try:
            yield ok(f"{locate()} is present")
        except FlowshiftError as error:
            seen, _, fix = str(error).rpartition("; ")
            yield problem(seen, fix)
        except OSError as error:
            yield unavailable(str(error))


CHECKS = [HostCheck("installation.programs", native_programs), HostCheck("installation.bess", bess)]
