"""A TCP download that a test can keep going for as long as it likes."""

import random
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from tests.live.hosts import SERVER
from tests.support.command import TIMEOUT_S

_SO_MAX_PACING_RATE = 47


class Download:
    """One connection that never runs dry. `proceed` reads on, and checks what it gets."""

    _BLOCK = random.Random(1).randbytes(1 << 20)

    def __init__(self, hosts, cleanup, bytes_per_second=None):
        with hosts.server.entered():
            listener = cleanup.enter_context(socket.create_server((SERVER, 80)))
        with hosts.client.entered():
            client = cleanup.enter_context(socket.create_connection((SERVER, 80), TIMEOUT_S / 10))
        self._client = client
        self._stream = cleanup.enter_context(client.makefile("rb"))
        self.port = client.getsockname()[1]
        server, self.seen_as = listener.accept()
        if bytes_per_second:
            server.setsockopt(socket.SOL_SOCKET, _SO_MAX_PACING_RATE, bytes_per_second)
        threading.Thread(target=self._serve, args=[server], daemon=True).start()

    def _serve(self, server):
        with server, suppress(OSError):
            while True:
                server.sendall(self._BLOCK)

    def proceed(self, blocks=16):
        """By default, more than the two sockets can have buffered."""
        for _ in range(blocks):
            is_intact = self._stream.read(len(self._BLOCK)) == self._BLOCK
            assert is_intact

    def ask_and_proceed(self):
        """Only a packet from the client draws a reset, and one that has all its data sends none."""
        self._client.sendall(b"?")
        self.proceed()

    @contextmanager
    def proceeding(self, blocks_after=16):
        done = threading.Event()

        def read():
            while not done.is_set():
                self.proceed(1)

        with ThreadPoolExecutor() as threads:
            reading = threads.submit(read)
            try:
                yield
            finally:
                done.set()
            reading.result()
        self.proceed(blocks_after)
