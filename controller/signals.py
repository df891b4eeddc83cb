"""Ctrl-C and SIGTERM: the first asks for an orderly stop, and another insists."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from types import FrameType

# Supervisors such as timeout(1) signal a process and then its group. That is one request.
_REPEAT_AFTER_S = 1.0
# Without a handler it is ignored, as it must be once the interpreter is shutting down.
_NUDGE = signal.SIGURG


class Interrupted(BaseException):
    """Unwinds the program after a signal. Like KeyboardInterrupt, it passes `except Exception`."""


def _wake_main_thread_on_signals() -> None:
    """The kernel may give a signal to any thread, but its handler waits until the main one runs."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    signal.signal(_NUDGE, lambda *_: None)
    main = threading.get_ident()

    def relay() -> None:
        while number := os.read(reader, 1):
            if number[0] != _NUDGE:
                signal.pthread_kill(main, _NUDGE)

    threading.Thread(target=relay, name="signals", daemon=True).start()


class StopSignals:
    """Remembers the first signal, so that a command can stop at a moment of its own choice."""

    def __init__(self) -> None:
        self.received: int | None = None
        self._received_at = 0.0
        self._patient = True
        # Unlike an Event, a SimpleQueue is safe to use from a signal handler.
        self._wake: SimpleQueue[bool] = SimpleQueue()

    def install(self) -> None:
        _wake_main_thread_on_signals()
        signal.signal(signal.SIGINT, self._handle)
        signal.signal(signal.SIGTERM, self._handle)

    def ignore(self) -> None:
        """For the moments before exit, when the exit status is settled."""
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)

    def accept(self) -> None:
        """For a command that a signal is meant to end: it leaves no mark on the exit status."""
        self.ignore()
        self.received = None

    def interrupt_at_once(self) -> None:
        """From now on the first signal raises, as suits a command with nothing to finish."""
        self._patient = False
        if self.received:
            raise Interrupted

    @contextmanager
    def calling(self, stop: Callable[[], None]) -> Iterator[None]:
        """Runs `stop` on another thread if a signal has come, or comes before the block ends."""

        def wait() -> None:
            if self._wake.get():
                stop()

        threading.Thread(target=wait, name="stop-on-signal", daemon=True).start()
        try:
            yield
        finally:
            self._wake.put(False)

    def _handle(self, number: int, _frame: FrameType | None) -> None:
        if self.received is None:
            self.received, self._received_at = number, time.monotonic()
            self._wake.put(True)
            if not self._patient:
                raise Interrupted
        elif time.monotonic() - self._received_at > _REPEAT_AFTER_S:
            # Start the wait again, so that a held key cannot also cut the clean-up short.
            self._received_at = time.monotonic()
            raise Interrupted


@contextmanager
def on_hangup(action: Callable[[], None]) -> Iterator[None]:
    """Runs `action` on another thread after each SIGHUP. For the main thread only."""
    hangups: SimpleQueue[bool] = SimpleQueue()

    def serve() -> None:
        while hangups.get():
            action()

    threading.Thread(target=serve, name="hangup", daemon=True).start()
    signal.signal(signal.SIGHUP, lambda *_: hangups.put(True))
    try:
        yield
    finally:
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        hangups.put(False)
