"""Serves /metrics, /livez and /readyz from a thread, so that it answers while the loop is stuck."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any

from prometheus_client import CollectorRegistry, MetricsHandler

from berth_scheduler.errors import BerthError

# Gives None when all is well, or else the reason.
Probe = Callable[[], str | None]


def parse_address(text: str, option: str) -> tuple[str, int]:
    """Read HOST:PORT. An empty host means every IPv4 interface."""
    host, colon, port = text.rpartition(":")
    if not (colon and port.isdecimal() and len(port) <= 5 and int(port) <= 65535):
        raise BerthError(f'{option} must be HOST:PORT, not "{text}"')
    return host.strip("[]") or "0.0.0.0", int(port)


@contextmanager
def serve_health(
    address: tuple[str, int], metrics: CollectorRegistry, *, live: Probe, ready: Probe
) -> Iterator[int]:
    """Serve until the block ends, and give the port. The checks run on the server's threads."""
    checks = {"/livez": live, "/healthz": live, "/readyz": ready}

    class Handler(MetricsHandler):
        registry = metrics
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                super().do_GET()
            elif path in checks:
                problem = checks[path]()
                self.send_response(503 if problem else 200)
                self.send_header("Content-Type", "text/plain; charset=utf-8")
                self.end_headers()
                self.wfile.write(f"{problem or 'ok'}\n".encode())
            else:
                self.send_error(404)

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET

        def server_bind(self) -> None:
            TCPServer.server_bind(self)  # HTTPServer adds a DNS look-up, which can hang.

        def handle_error(self, request: Any, client_address: Any) -> None:
            """A scraper that hangs up is not worth a traceback."""

    try:
        server = Server(address, Handler)
    except (OSError, TypeError) as error:
        raise BerthError(f"cannot listen on {address[0]}:{address[1]}: {error}") from error
    threading.Thread(target=server.serve_forever, args=(0.1,), name="health", daemon=True).start()
    try:
        yield server.server_address[1]
    finally:
        server.shutdown()
        server.server_close()
