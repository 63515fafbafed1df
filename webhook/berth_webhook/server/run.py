"""Runs the webhook: TLS, the watches and the health port around one event loop."""

import asyncio
import logging
import signal
import socket
import time
from pathlib import Path

import uvicorn

from berth_scheduler.errors import BerthError
from berth_scheduler.kube.tasks import until_one_ends
from berth_scheduler.runtime.health import serve_health
from berth_webhook.checks import WEBHOOK_IDS
from berth_webhook.server.app import create_app
from berth_webhook.server.cluster_cache import ClusterCache
from berth_webhook.server.metrics import WebhookMetrics
from berth_webhook.server.protocol import Protocol
from berth_webhook.server.reviewer import Reviewer
from berth_webhook.server.tls import Certificate

log = logging.getLogger(__name__)

# Longer than the 90 s for which the API server keeps an idle connection, so that it never sends
# a review down one that we are closing.
KEEP_ALIVE_SECONDS = 120
STUCK_SECONDS = 30

Address = tuple[str, int]


async def serve(
    cache: ClusterCache,
    *,
    listen: Address,
    metrics_listen: Address,
    certificate_file: Path,
    key_file: Path,
    drain_seconds: int,
) -> None:
    metrics = WebhookMetrics(WEBHOOK_IDS)
    metrics.synced.set_function(lambda: cache.live() is not None)
    certificate = Certificate(certificate_file, key_file, metrics)
    server = uvicorn.Server(
        uvicorn.Config(
            create_app(Reviewer(cache.extra_objects, cache.live, metrics), metrics),
            ssl_context_factory=lambda *_: certificate.listening,
            http=Protocol,
            ws="none",
            lifespan="off",
            log_config=None,
            log_level=logging.ERROR,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            date_header=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_lame_duck=drain_seconds,
            timeout_graceful_shutdown=5,
        )
    )
    last_beat = time.monotonic()

    async def beat() -> None:
        nonlocal last_beat
        while True:
            last_beat = time.monotonic()
            await asyncio.sleep(1)

    def live() -> str | None:
        return "the event loop is stuck" if time.monotonic() - last_beat > STUCK_SECONDS else None

    def ready() -> str | None:
        # Readiness does not wait for state: some answer is better than none.
        return None if server.started and not server.should_exit else "not serving"

    # uvicorn stops on these, then raises them again for whatever handled them before.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)

    with (
        _listen(listen) as listener,
        serve_health(metrics_listen, metrics.registry, live=live, ready=ready),
    ):
        log.info("serving https://%s:%d/validate", *listener.getsockname()[:2])
        await until_one_ends(server.serve([listener]), cache.run(), certificate.follow(), beat())


def _listen(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
    try:
        return socket.create_server(address, family=family)
    except (OSError, TypeError) as error:
        raise BerthError(f"cannot listen on {address[0]}:{address[1]}: {error}") from error
