"""Starts commands as forks of fork_server.py, which saves each the time to import its modules."""

import atexit
import json
import os
import re
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

# These are read when they are needed. Any other may be read by the loader, or by an import.
_LATE_VARIABLES = {
    "BESS_ROOT",
    "CXX",
    "FLOWSHIFT_BIN",
    "PATH",
    "PYTEST_CURRENT_TEST",
    "TMPDIR",
    "XDG_CACHE_HOME",
}
_THREAD = Path("/proc/thread-self")


def _inheritance(environment):
    """What a child of this thread would inherit, and a fork would take from the server instead."""
    status = (_THREAD / "status").read_text()
    return (
        {name: value for name, value in environment.items() if name not in _LATE_VARIABLES},
        re.findall(r"^(?:Umask|Uid|Gid|Groups|Cap\w+|Cpus_allowed):.*", status, re.MULTILINE),
        (_THREAD / "limits").read_text(),
        (_THREAD / "ns/mnt").readlink(),
    )


class _Server:
    def __init__(self):
        self.inheritance = _inheritance(os.environ)
        self.requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        script = Path(__file__).with_name("fork_server.py")
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", script, str(theirs.fileno())],
                env=os.environ,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                process_group=0,
            )
        atexit.register(self._stop)

    def _stop(self):
        self.requests.close()
        self._process.wait()


#: Call it first outside any test, since it keeps the caller's surroundings.
server = cache(_Server)


def can_start(environment, options):
    """Whether a fork would be like the new process that Popen makes with these options."""
    return (
        options.keys() == {"stdout", "stderr"}
        and all(each == subprocess.PIPE or hasattr(each, "fileno") for each in options.values())
        # Tests use other threads to give a command other privileges or mounts.
        and threading.current_thread() is threading.main_thread()
        and _inheritance(environment) == server().inheritance
    )


class ForkedProcess:
    """The part of Popen that the tests use, in text mode and with a process group of its own."""

    stdin = None

    def __init__(self, arguments, folder, environment, stdout, stderr):
        self.args, self.returncode = arguments, None
        self._files = ExitStack()
        request = {"arguments": arguments, "folder": folder, "environment": environment}
        with ExitStack() as theirs:

            def pipe(mode, buffering=-1):
                reader, writer = os.pipe()
                theirs.callback(os.close, writer)
                return self._files.enter_context(os.fdopen(reader, mode, buffering)), writer

            def output(target):
                return pipe("r") if target == subprocess.PIPE else (None, target.fileno())

            self._replies, replies = pipe("rb", buffering=0)
            (self.stdout, out), (self.stderr, err) = output(stdout), output(stderr)
            network = theirs.enter_context((_THREAD / "ns/net").open("rb")).fileno()
            message = json.dumps(request, default=os.fspath).encode()
            socket.send_fds(server().requests, [message], [replies, network, 0, out, err])
        self.pid = self._reply()

    def __enter__(self):
        return self

    def __exit__(self, *_exception):
        with self._files:
            self.wait()

    def _reply(self):
        line = self._replies.readline()
        assert line, "the fork server has died"
        return int(line)

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            self.wait(0)
        return self.returncode

    def wait(self, timeout=None):
        if self.returncode is None:
            self._readable([self._replies], timeout)
            self.returncode = self._reply()
        return self.returncode

    def communicate(self, timeout=None):
        began = time.monotonic()

        def time_left():
            return timeout and max(0, began + timeout - time.monotonic())

        data = {pipe: bytearray() for pipe in (self.stdout, self.stderr) if pipe}
        unfinished = list(data)
        while unfinished:
            for pipe in self._readable(unfinished, time_left()):
                data[pipe] += (chunk := os.read(pipe.fileno(), 1 << 16))
                if not chunk:
                    unfinished.remove(pipe)
        self.wait(time_left())
        return tuple(pipe and data[pipe].decode() for pipe in (self.stdout, self.stderr))

    def _readable(self, files, timeout):
        if ready := select.select(files, [], [], timeout)[0]:
            return ready
        raise subprocess.TimeoutExpired(self.args, timeout)

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)
