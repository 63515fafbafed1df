"""Serves /metrics, /livez and /readyz from a thread, so that it answers while the loop is stuck."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any

from prometheus_client import CollectorRegistry, MetricsHandler

from berth_scheduler.runtime.listening import Address, explain_listen_errors

# Gives None when all is well, or else the reason.
Probe = Callable[[], str | None]


@contextmanager
def serve_health(
    address: Address, metrics: CollectorRegistry, *, live: Probe, ready: Probe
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
        address_family = address.family

        def server_bind(self) -> None:
            TCPServer.server_bind(self)  # HTTPServer adds a DNS look-up, which can hang.

        def handle_error(self, request: Any, client_address: Any) -> None:
            """A scraper that hangs up is not worth a traceback."""

    with explain_listen_errors(address):
        server = Server(address, Handler)
    threading.Thread(target=server.serve_forever, args=(0.1,), name="health", daemon=True).start()
    try:
        yield server.server_address[1]
    finally:
        server.shutdown()
        server.server_close()
