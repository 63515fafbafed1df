"""Runs the webhook: TLS, the watches and the health port around one event loop."""

import logging
import signal
from pathlib import Path

import uvicorn

from berth_scheduler.config import load_policy
from berth_scheduler.errors import BerthError
from berth_scheduler.kube.credentials import Credentials
from berth_scheduler.kube.tasks import until_one_ends
from berth_scheduler.reviews.https import https_config
from berth_scheduler.reviews.tls import Certificate
from berth_scheduler.reviews.token import PathToken
from berth_scheduler.runtime import event_loop
from berth_scheduler.runtime.health import serve_health
from berth_scheduler.runtime.listening import Address, listen
from berth_scheduler.runtime.logs import log_to_stderr
from berth_scheduler.runtime.stall import StallCheck
from berth_webhook.checks import WEBHOOK_IDS
from berth_webhook.server.app import create_app
from berth_webhook.server.cluster_cache import ClusterCache
from berth_webhook.server.metrics import WebhookMetrics
from berth_webhook.server.reviewer import Reviewer

log = logging.getLogger(__name__)

STUCK_SECONDS = 30


def run_webhook(
    *,
    certificate_file: Path,
    key_file: Path,
    token_file: Path | None,
    review_listen: str,
    metrics_listen: str,
    drain_seconds: int,
    config: Path | None,
    plugins: list[str] | None,
    kubeconfig: Path | None,
    context: str | None,
) -> None:
    """Run until SIGTERM or SIGINT."""
    log_to_stderr()
    address = Address.parse(review_listen, "--listen")
    metrics_address = Address.parse(metrics_listen, "--metrics-listen")
    policy = load_policy(config, plugins)
    credentials: Credentials | BerthError
    try:
        credentials = Credentials(kubeconfig, context)
    except BerthError as error:
        if kubeconfig or context:
            raise
        credentials = error  # The user named no cluster, and some checks need none.
    with policy.refreshing():
        event_loop.run(
            _serve(
                ClusterCache(credentials, policy),
                address=address,
                metrics_address=metrics_address,
                certificate=Certificate(certificate_file, key_file),
                token=PathToken(token_file) if token_file else None,
                drain_seconds=drain_seconds,
            )
        )


async def _serve(
    cache: ClusterCache,
    *,
    address: Address,
    metrics_address: Address,
    certificate: Certificate,
    token: PathToken | None,
    drain_seconds: int,
) -> None:
    metrics = WebhookMetrics(WEBHOOK_IDS)
    metrics.synced.set_function(lambda: cache.live() is not None)
    metrics.expiry.set_function(lambda: certificate.expiry)
    app = create_app(Reviewer(cache.extra_objects, cache.live, metrics), metrics, token)
    server = uvicorn.Server(https_config(app, certificate, drain_seconds))
    stall = StallCheck(STUCK_SECONDS, "the event loop is stuck")

    def ready() -> str | None:
        # Readiness does not wait for the cluster's state, since some checks need none.
        return None if server.started and not server.should_exit else "not serving"

    # After it has stopped on one of these, uvicorn raises it again for the previous handler. The
    # default handlers would then end the process with a failure.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)

    with (
        listen(address) as listener,
        serve_health(metrics_address, metrics.registry, live=stall.problem, ready=ready),
    ):
        log.info("serving https://%s:%d/validate", *listener.getsockname()[:2])
        await until_one_ends(
            server.serve([listener]),
            cache.run(),
            certificate.follow(lambda result: metrics.reloads[result].inc()),
            *([token.follow()] if token else []),
            stall.run(),
        )
