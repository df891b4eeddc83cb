"""Serves /metrics over HTTP."""

import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer

from prometheus_client import CollectorRegistry, ProcessCollector

from flowshift.controller.address import host_and_port
from flowshift.controller.daemon.metrics.collector import Views, WorkerCollector
from flowshift.controller.daemon.metrics.exposition import CONTENT_TYPE, exposition
from flowshift.controller.errors import FlowshiftError, InputError
from flowshift.controller.roles import CALLERS, roles_of
from flowshift.controller.tls import AUTHORITY, CERTIFICATE, KEY, is_revoked, server_context

_STOP_CHECK_S = 0.1


@contextmanager
def serving_metrics(address: str, views: Views, tls: Path | None = None) -> Iterator[None]:
    """Listens at HOST:PORT meanwhile. `views` is called once per scrape, from another thread."""
    if not (where := host_and_port(address)):
        expected = "HOST:PORT, such as 127.0.0.1:9470 or [::1]:9470"
        raise InputError(f"cannot serve metrics at {address!r}: expected {expected}")
    registry = CollectorRegistry()
    registry.register(WorkerCollector(views))
    ProcessCollector(registry=registry)
    try:
        server = _Server(*where, registry, tls)
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "not a host name"
        raise FlowshiftError(f"cannot serve metrics at {address}: {cause}") from error
    with server:
        threading.Thread(
            target=server.serve_forever, args=(_STOP_CHECK_S,), name="metrics", daemon=True
        ).start()
        try:
            yield
        finally:
            server.shutdown()


class _Server(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, host: str, port: int, registry: CollectorRegistry, tls: Path | None) -> None:
        self._registry = registry
        self._rendering = threading.Lock()
        self.tls = tls
        self._keys = _keys_in(tls) if tls else None
        self._context = server_context(tls) if tls else None
        self.address_family, *_, where = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        super().__init__(where, _Handler)  # type: ignore[arg-type]

    def get_request(self) -> tuple[socket.socket, object]:
        """Accepts a connection, with the latest keys that were valid."""
        connection, address = super().get_request()
        if self.tls and self._context:
            if (keys := _keys_in(self.tls)) != self._keys:
                self._keys = keys
                with suppress(InputError):
                    self._context = server_context(self.tls)
            # The handshake is left to each handler's thread, so a silent caller holds up nobody.
            connection = self._context.wrap_socket(
                connection, server_side=True, do_handshake_on_connect=False
            )
        return connection, address

    def render(self) -> bytes:
        # However many scrape at once, the control loops share the GIL with only one of them.
        with self._rendering:
            return exposition(self._registry.collect())


def _keys_in(folder: Path) -> list[bytes] | None:
    """The files are small, and their times would miss a quick second change."""
    with suppress(OSError):
        return [(folder / name).read_bytes() for name in (AUTHORITY, CERTIFICATE, KEY)]
    return None


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def handle(self) -> None:
        with suppress(ConnectionError, ssl.SSLError):  # The scraper gave up, or is not trusted.
            super().handle()

    def do_GET(self) -> None:
        if self.path.partition("?")[0] != "/metrics":
            self.send_error(HTTPStatus.NOT_FOUND, explain="The metrics are at /metrics")
            return
        if refusal := self._refusal():
            self.send_error(HTTPStatus.FORBIDDEN, explain=refusal)
            return
        body = self.server.render()
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", CONTENT_TYPE)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def _refusal(self) -> str | None:
        if not (self.server.tls and isinstance(self.connection, ssl.SSLSocket)):
            return None
        from cryptography import x509  # Slow to import.

        caller = x509.load_der_x509_certificate(self.connection.getpeercert(True) or b"")
        if not roles_of(caller) & CALLERS:
            return "Your certificate needs the role read or control"
        try:
            return "Your certificate is revoked" if is_revoked(self.server.tls, caller) else None
        except InputError as error:
            return str(error)

    def log_message(self, format: str, *args: object) -> None:
        """A line for each scrape would bury the controller's own."""
