"""Imports the product once, and then runs its real `main()` in a fork for each request.

forked.py starts this as a script. It imports nothing of the tests, and must start no thread.
"""

import atexit
import ctypes
import gc
import importlib
import json
import os
import socket
import sys
import tempfile
import threading
from contextlib import suppress

from flowshift.controller.cli import main

# What is slow to import and often needed. A command imports anything else for itself.
PRELOADED = (
    "matplotlib.backends.backend_agg",
    "matplotlib.backends.backend_pdf",
    "flowshift.controller.apply",
    "flowshift.controller.authority",
    "flowshift.controller.cli.app",
    "flowshift.controller.cli.progress",
    "flowshift.controller.cli.summary",
    "flowshift.controller.daemon.fleet",
    "flowshift.controller.daemon.health",
    "flowshift.controller.daemon.metrics",
    "flowshift.controller.doctor",
    "flowshift.controller.page.document",
    "flowshift.controller.replay",
    "flowshift.controller.sizing.fit",
    "flowshift.controller.sizing.text",
    "flowshift.controller.status",
    "flowshift.controller.target",
    "flowshift.controller.lab.figures",
    "flowshift.controller.scheduling.text",
    "flowshift.solver.backends.cp_sat",
)
_CLONE_NEWNET = 0x40000000
_LONGEST_REQUEST = 1 << 20


def serve(requests):
    """Until the tests close their end."""
    while True:
        request, descriptors, _, _ = socket.recv_fds(requests, _LONGEST_REQUEST, 5)
        if not request:
            return
        if os.fork() == 0:
            requests.close()
            supervise(json.loads(request), *descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


def supervise(request, replies, network, *stdio):
    """Replies with the command's process id, and later with its exit status."""
    pid = os.fork()
    if pid == 0:
        os.setpgid(0, 0)
        os.write(replies, b"%d\n" % os.getpid())
        for number, descriptor in enumerate(stdio):
            os.dup2(descriptor, number)
        enter(network)
        for descriptor in (replies, network, *stdio):
            os.close(descriptor)
        run_command(**request)
    for descriptor in (network, *stdio):
        os.close(descriptor)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    with suppress(BrokenPipeError):
        os.write(replies, b"%d\n" % status)
    os._exit(0)


def enter(network):
    # Only root may call setns, even for the namespace that it is in.
    if os.readlink(f"/proc/self/fd/{network}") == os.readlink("/proc/self/ns/net"):  # noqa: PTH115
        return
    if ctypes.CDLL(None, use_errno=True).setns(network, _CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "cannot enter the test's network namespace")


def run_command(arguments, folder, environment):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None
    sys.argv = arguments
    try:
        main()
    except SystemExit as done:
        # What the interpreter does at its exit, but for freeing every module, which is slow.
        threading._shutdown()
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(done.code or 0)


def preload():
    # As main() does, or numpy would start threads.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    for name in PRELOADED:
        importlib.import_module(name)
    assert len(os.listdir("/proc/self/task")) == 1, "a fork would lose a thread"  # noqa: PTH208
    # So that a fork's collector does not copy every page by visiting it.
    gc.freeze()


if __name__ == "__main__":
    with socket.socket(fileno=int(sys.argv[1])) as connection:
        # Tests that start no command do not pay for the imports.
        if connection.recv(1, socket.MSG_PEEK):
            preload()
            serve(connection)
