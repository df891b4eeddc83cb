"""A worker as a child process that cannot outlive this one."""

import os
import shutil
import socket
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence, Set
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self
from urllib.parse import quote

from flowshift.controller import programs
from flowshift.controller.errors import FlowshiftError, InputError

# sockaddr_un holds 108 bytes; the rest is room for our own folder and file name.
_LONGEST_TEMP_DIR = 70
_FOLDER_PREFIX = "flowshift-"
_DEVICES = "devices"
_EXIT_TIMEOUT_S = 60.0
_DYING_TIMEOUT_S = 2.0


def _socket_parent() -> Path:
    parent = tempfile.gettempdir()
    # A gRPC address is a URI, in which characters such as '%' and '#' mean something else.
    return Path("/tmp" if len(parent) > _LONGEST_TEMP_DIR or quote(parent) != parent else parent)


def _is_ours_and_alive(path: Path) -> bool:
    """Anyone can make a folder of that name, and a `run` that was killed leaves its own behind."""
    with suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        return path.parent.lstat().st_uid == os.geteuid() and probe.connect_ex(str(path)) == 0
    return False


def _devices_at(path: Path) -> set[str]:
    with suppress(OSError):
        return set(path.with_name(_DEVICES).read_text().splitlines())
    return set()


def _copy_stdin() -> int:
    try:
        return os.dup(0)
    except OSError as error:
        raise InputError(f"standard input: {error.strerror}") from error


class SocketFolder:
    """A folder that only this user can reach, for a worker's socket."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix=_FOLDER_PREFIX, dir=_socket_parent()))
        self.address = f"unix:{self.path}/grpc"

    @staticmethod
    def label(address: str, devices: Iterable[str]) -> None:
        """So that others can tell whose socket it is without asking a worker that may hang."""
        Path(address.removeprefix("unix:")).with_name(_DEVICES).write_text("\n".join(devices))

    @staticmethod
    def in_use(devices: Set[str] | None = None) -> list[str]:
        """The addresses at which this user's workers listen, or those with one of `devices`."""
        return [
            f"unix:{path}"
            for path in sorted(_socket_parent().glob(f"{_FOLDER_PREFIX}*/grpc"))
            if _is_ours_and_alive(path) and (devices is None or devices & _devices_at(path))
        ]

    def remove(self) -> None:
        """Open connections survive this, and then not even SIGKILL leaves a file behind."""
        shutil.rmtree(self.path, ignore_errors=True)


class Scoped:
    """Holds resources from its construction to the end of a `with` block."""

    _cleanup: ExitStack

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self._cleanup.close()


class ChildProcess(Scoped, ABC):
    """A program that is killed at the end of the block, and whose stderr says why it failed."""

    def cause_of_death(self) -> FlowshiftError | None:
        """After a failed call: why the program ended, or None if it still runs."""
        # Its socket closes a moment before it can be reaped.
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_DYING_TIMEOUT_S)
            return self._failure()
        return None

    @abstractmethod
    def _failure(self) -> FlowshiftError:
        """Waits for the program's end, and describes it."""

    def _spawn(
        self, cleanup: ExitStack, command: Sequence[str | Path], *, piped: bool, inputs: Set[int]
    ) -> None:
        """Unless `piped`, stdout joins stderr. The program inherits the descriptors in `inputs`."""
        stdin = None if 0 in inputs else subprocess.DEVNULL
        # A file, unlike a pipe, never makes the program wait for a reader.
        self._stderr = cleanup.enter_context(tempfile.TemporaryFile("a+b"))  # noqa: SIM115
        self._process = cleanup.enter_context(
            subprocess.Popen(
                command,
                stdin=subprocess.PIPE if piped else stdin,
                stdout=subprocess.PIPE if piped else self._stderr,
                stderr=self._stderr,
                start_new_session=True,
                pass_fds=tuple(inputs - {0}),
            )
        )
        cleanup.callback(self._process.kill)

    def _read_stderr(self) -> str:
        self._stderr.seek(0)
        return self._stderr.read().decode(errors="replace")


class WorkerProcess(ChildProcess):
    """Runs `flowshift-worker MODE` on a private socket for the length of a `with` block.

    The worker has its own session, so Ctrl-C reaches only the controller, which can then drain it.
    It exits when its stdin closes, which the kernel sees to even if the controller is killed.
    """

    def __init__(
        self,
        mode: str,
        arguments: Sequence[str],
        inputs: Set[int] = frozenset(),
        program: Path | None = None,
    ) -> None:
        program = program or programs.locate(programs.WORKER)
        with ExitStack() as cleanup:
            self._folder = SocketFolder()
            cleanup.callback(self._folder.remove)
            self.address = self._folder.address
            command: list[str | Path] = [program, mode, "--listen", self.address]
            if 0 in inputs:
                # The worker's own stdin is taken, so it gets ours under another number.
                stdin = _copy_stdin()
                cleanup.callback(os.close, stdin)
                command.append(f"--stdin={stdin}")
                inputs = inputs | {stdin}
            self._spawn(cleanup, [*command, *arguments], piped=True, inputs=inputs)
            self._await_ready()
            self._cleanup = cleanup.pop_all()

    def remove_socket(self) -> None:
        self._folder.remove()

    def warnings(self) -> list[str]:
        return programs.warnings_in(self._read_stderr())

    def finish(self) -> FlowshiftError | None:
        """Lets the worker close its files and exit. Returns what went wrong, if anything."""
        assert self._process.stdin is not None
        self._process.stdin.close()
        try:
            status = self._process.wait(_EXIT_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            return FlowshiftError(f"{programs.WORKER} did not exit in {_EXIT_TIMEOUT_S:g} seconds")
        return self._failure() if status != 0 else None

    def _await_ready(self) -> None:
        assert self._process.stdout is not None
        if b"ready\n" not in self._process.stdout:
            raise self._failure()

    def _failure(self) -> FlowshiftError:
        return programs.failure(programs.WORKER, self._process.wait(), self._read_stderr())
