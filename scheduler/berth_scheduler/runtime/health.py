"""Serves /metrics, /livez and /readyz from a thread, so that it answers while the loop is stuck."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import ThreadingHTTPServer
from typing import Any

from prometheus_client import CollectorRegistry, MetricsHandler

from berth_scheduler.runtime.listening import Address, listen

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
        def handle_error(self, request: Any, client_address: Any) -> None:
            """A scraper that hangs up is not worth a traceback."""

    server = Server(address, Handler, bind_and_activate=False)
    server.socket.close()
    server.socket = listen(address)
    threading.Thread(target=server.serve_forever, args=(0.1,), name="health", daemon=True).start()
    try:
        yield server.socket.getsockname()[1]
    finally:
        server.shutdown()
        server.server_close()
