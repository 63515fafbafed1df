"""The HTTP side of `POST /validate`."""

import asyncio
import time

from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse
from starlette.requests import ClientDisconnect

from berth_scheduler.errors import BerthError
from berth_scheduler.text import printable
from berth_webhook.server import review
from berth_webhook.server.metrics import Result, WebhookMetrics
from berth_webhook.server.reviewer import Reviewer

# The API server takes objects of up to 3 MiB, and a review holds the old one and the new.
MAX_BODY = 7 * 2**20
# No API server waits longer than this for a webhook.
BODY_SECONDS = 30


def create_app(reviewer: Reviewer, metrics: WebhookMetrics) -> FastAPI:
    def reject(result: Result, status: int, reason: str) -> Response:
        metrics.reviews[result].inc()
        return PlainTextResponse(printable(reason[:300]) + "\n", status)

    async def validate(http: Request) -> Response:
        try:
            async with asyncio.timeout(BODY_SECONDS):
                body = await _read(http)
        except (ClientDisconnect, TimeoutError):
            return reject(Result.MALFORMED, 400, "the body did not arrive whole")
        if body is None:
            return reject(Result.TOO_LARGE, 413, f"a review may not exceed {MAX_BODY >> 20} MiB")

        start = time.perf_counter()
        try:
            request = review.decode(body)
            answer = reviewer.answer(request)
        except BerthError as error:
            return reject(Result.MALFORMED, 400, str(error))
        content = review.encode(request.uid, answer.warnings, answer.refusal)
        metrics.reviews[answer.result].inc()
        metrics.duration.observe(time.perf_counter() - start)
        return Response(content, media_type="application/json")

    app = FastAPI(openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False})
    # A plain route: FastAPI's parameter handling would cost more than judging the review.
    app.add_route("/validate", validate, methods=["POST"])
    return app


async def _read(http: Request) -> bytes | None:
    """The body, or None as soon as it is known to be too large."""
    if int(http.headers.get("content-length", 0)) > MAX_BODY:
        return None
    chunks, size = [], 0
    async for chunk in http.stream():
        size += len(chunk)
        if size > MAX_BODY:
            return None
        chunks.append(chunk)
    return b"".join(chunks)
