"""From an HTTP call to the body of a review, if the caller may be heard."""

import asyncio
from enum import StrEnum

from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response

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


async def receive(http: Request, token: PathToken | None) -> bytes:
    """Raises `BadCallError`. A caller without the token is turned away before its body is read."""
    if token and not token.matches(http.scope["path"].rpartition("/")[2]):
        raise BadCallError(BadCall.UNAUTHORIZED, "the path does not end in this server's token")
    _check_size(int(http.headers.get("content-length", 0)))
    chunks, size = [], 0
    try:
        # The API server hangs up by itself, and a timer for each Binding is not free.
        async with asyncio.timeout(None if token else BODY_SECONDS):
            async for chunk in http.stream():
                _check_size(size := size + len(chunk))
                chunks.append(chunk)
    except (ClientDisconnect, TimeoutError):
        raise BadCallError(BadCall.MALFORMED, "the body did not arrive whole") from None
    return b"".join(chunks)


def _check_size(size: int) -> None:
    if size > MAX_BODY:
        raise BadCallError(BadCall.TOO_LARGE, f"a review may not exceed {MAX_BODY >> 20} MiB")
