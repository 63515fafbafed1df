"""From an HTTP call to the body of a review, if the caller may be heard."""

import asyncio
from contextlib import nullcontext, suppress
from enum import StrEnum

from starlette.responses import PlainTextResponse, Response
from starlette.types import Receive, Scope

from berth_scheduler.reviews.token import PathToken
from berth_scheduler.text import printable

# The API server takes objects of up to 3 MiB, and a review holds the old one and the new.
MAX_BODY = 7 * 2**20
# No API server waits longer than this for a webhook.
BODY_SECONDS = 30


class BadCall(StrEnum):
    MALFORMED = "malformed"
    TOO_LARGE = "too_large"
    UNAUTHORIZED = "unauthorized"


_STATUS = {BadCall.MALFORMED: 400, BadCall.TOO_LARGE: 413, BadCall.UNAUTHORIZED: 401}


class BadCallError(Exception):
    def __init__(self, result: BadCall, reason: str) -> None:
        self.result = result
        self.reason = reason

    def response(self) -> Response:
        return PlainTextResponse(printable(self.reason[:300]) + "\n", _STATUS[self.result])


async def receive(scope: Scope, next_message: Receive, token: PathToken | None) -> bytes:
    """Raises `BadCallError`. A caller without the token is turned away before its body is read.

    It is plain ASGI, since Starlette's `Request` costs as much as ruling on a Binding does.
    """
    if token and not token.matches(scope["path"].rpartition("/")[2]):
        raise BadCallError(BadCall.UNAUTHORIZED, "the path does not end in this server's token")
    _check_size(int(dict(scope["headers"]).get(b"content-length", 0)))
    chunks, size = [], 0
    with suppress(TimeoutError):
        # The API server hangs up by itself, so only a stranger needs a timer.
        async with nullcontext() if token else asyncio.timeout(BODY_SECONDS):
            while (message := await next_message())["type"] == "http.request":
                chunks.append(message["body"])
                _check_size(size := size + len(chunks[-1]))
                if not message["more_body"]:
                    return b"".join(chunks)
    raise BadCallError(BadCall.MALFORMED, "the body did not arrive whole")


def _check_size(size: int) -> None:
    if size > MAX_BODY:
        raise BadCallError(BadCall.TOO_LARGE, f"a review may not exceed {MAX_BODY >> 20} MiB")
