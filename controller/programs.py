"""Finding and running the native programs that ship in the package."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import flowshift
from flowshift.controller.errors import FlowshiftError, InputError
from flowshift.controller.files import descriptors_of

WORKER = "flowshift-worker"
TRACE = "flowshift-trace"

_WARNING = "warning: "


@dataclass(frozen=True)
class Output:
    stdout: bytes
    warnings: list[str]


def locate(name: str | Path) -> Path:
    """The program's path: in `$FLOWSHIFT_BIN` if that is set, else in the package.

    An absolute path stands for itself.
    """
    folder = Path(os.environ.get("FLOWSHIFT_BIN") or Path(flowshift.__file__).parent / "bin")
    path = folder.absolute() / name
    if not os.access(path, os.X_OK):
        raise FlowshiftError(f"{path} is missing; run `make build`, or set FLOWSHIFT_BIN")
    return path


def sdk() -> Path:
    return Path(flowshift.__file__).parent / "sdk"


def flags(options: Mapping[str, object]) -> list[str]:
    """Command-line options for the values that are not None."""
    return [f"--{name}={value}" for name, value in options.items() if value is not None]


def run(
    name: str | Path,
    arguments: Sequence[str],
    *,
    stdin: bytes | None = None,
    shielded: bool = False,
) -> Output:
    """Runs a program to its end. A shielded one does not get the terminal's Ctrl-C."""
    result = subprocess.run(
        [locate(name), *arguments],
        input=stdin,
        capture_output=True,
        start_new_session=shielded,
        pass_fds=tuple(descriptors_of(arguments) - {0}),
    )
    stderr = result.stderr.decode(errors="replace")
    if result.returncode != 0:
        raise failure(Path(name).name, result.returncode, stderr)
    return Output(result.stdout, warnings_in(stderr))


def warnings_in(stderr: str) -> list[str]:
    lines = stderr.splitlines()
    return [line.removeprefix(_WARNING) for line in lines if line.startswith(_WARNING)]


def failure(name: str, status: int, stderr: str) -> FlowshiftError:
    """The error to show for a program that ended when or how it should not have."""
    said = [
        line.removeprefix("error: ")
        for line in stderr.splitlines()
        if line.strip() and not line.startswith(_WARNING)
    ]
    if status == InputError.exit_status and said:
        return InputError("\n".join(said))
    if status < 0:
        ending = f"was killed by signal {-status} ({signal.strsignal(-status)})"
    else:
        ending = f"exited with status {status}"
    return FlowshiftError("\n".join([f"{name} {ending}", *said]))
