"""The settings of an HTTPS server that the API server calls."""

import logging

import uvicorn
from starlette.types import ASGIApp

from berth_scheduler.reviews.tls import Certificate

# Longer than the 90 s for which the API server keeps an idle connection, so that it never sends
# a review down one that we are closing.
KEEP_ALIVE_SECONDS = 120


def https_config(app: ASGIApp, certificate: Certificate, drain_seconds: int = 0) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        ssl_context_factory=lambda *_: certificate.listening,
        interface="asgi3",
        http="httptools",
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
