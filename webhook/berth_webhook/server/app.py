"""The HTTP side of `POST /validate`."""

import time

from fastapi import FastAPI, Request, Response

from berth_scheduler.errors import BerthError
from berth_scheduler.reviews import wire
from berth_scheduler.reviews.receiving import BadCall, BadCallError, receive
from berth_scheduler.reviews.token import PathToken
from berth_webhook.server.metrics import WebhookMetrics
from berth_webhook.server.reviewer import Reviewer


def create_app(reviewer: Reviewer, metrics: WebhookMetrics, token: PathToken | None) -> FastAPI:
    def review(body: bytes) -> Response:
        start = time.perf_counter()
        try:
            request = wire.decode(body)
            answer = reviewer.answer(request)
        except BerthError as error:
            raise BadCallError(BadCall.MALFORMED, str(error)) from error
        content = wire.encode(request.uid, answer.warnings, answer.refusal)
        metrics.reviews[answer.result].inc()
        metrics.duration.observe(time.perf_counter() - start)
        return Response(content, media_type="application/json")

    async def validate(http: Request) -> Response:
        try:
            return review(await receive(http.scope, http.receive, token))
        except BadCallError as error:
            metrics.reviews[error.result].inc()
            return error.response()

    app = FastAPI(openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False})
    # Plain routes: FastAPI's parameter handling would cost more than judging the review.
    for path in ("/validate/{token}", "/validate") if token else ("/validate",):
        app.add_route(path, validate, methods=["POST"])
    return app
