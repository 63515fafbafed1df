"""Requests to the API server, with failures that read as one line."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, NamedTuple, Self

import aiohttp
import msgspec

from berth_scheduler.errors import BerthError
from berth_scheduler.kube.credentials import Credentials, Headers
from berth_scheduler.kube.resources import ACCESS_REVIEWS
from berth_scheduler.model.resources import Resource

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
USER_AGENT = "berth"

REQUEST_SECONDS = 65.0  # The server gives up after 60.
CONNECT_SECONDS = 10.0
_TOKEN_SECONDS = 30.0
_LONGEST_PAUSE = 60.0  # The server's own Retry-After is at most 32.
_THROTTLED_TRIES = 10  # As client-go.


class Unreachable(BerthError):
    """No answer came. A write may have been applied all the same."""


class ApiError(BerthError):
    """The server answered with a failure."""

    def __init__(self, status: int, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


class ApiStatus(msgspec.Struct):
    """The `Status` object in which the API server describes a failure."""

    code: int = 500
    message: str = ""


class Response(NamedTuple):
    status: int
    body: bytes
    retry_after: float | None = None

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def message(self) -> str:
        try:
            message = msgspec.json.decode(self.body, type=ApiStatus).message
        except msgspec.DecodeError:
            message = ""
        return message or f"HTTP {self.status}"

    def error(self) -> ApiError:
        if self.status == 401:
            return ApiError(401, "the API server rejected the credentials (401 Unauthorized)")
        return ApiError(self.status, self.message, self.retry_after)


def parse_retry_after(header: str | bytes | None) -> float | None:
    return min(float(header), _LONGEST_PAUSE) if header and header.isdigit() else None


class Client:
    """One pool of connections. Use it as `async with Client(credentials) as client`."""

    def __init__(self, credentials: Credentials, *, connections: int = 100) -> None:
        self.credentials = credentials
        self._connections = connections
        self._headers: Headers = []
        self._headers_at = float("-inf")
        self._rejected = False
        self._refreshing = asyncio.Lock()

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=self._connections),
            cookie_jar=aiohttp.DummyCookieJar(),
            read_bufsize=1 << 20,
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def headers(self) -> Headers:
        """The headers of every request. It is the same object until the token is read again."""
        if time.monotonic() - self._headers_at > (1 if self._rejected else _TOKEN_SECONDS):
            stale = self._headers
            async with self._refreshing:
                if self._headers is stale:
                    await self._refresh()
        return self._headers

    async def _refresh(self) -> None:
        if self._rejected:
            await asyncio.to_thread(self.credentials.reload)
        headers = await asyncio.to_thread(self.credentials.headers)
        # Compression would cost the API server more CPU than anything else in a list.
        headers += [("User-Agent", USER_AGENT), ("Accept", JSON), ("Accept-Encoding", "identity")]
        self._headers, self._headers_at, self._rejected = headers, time.monotonic(), False

    def credentials_rejected(self) -> None:
        """Load the credentials afresh before the next request, at most once a second."""
        self._rejected = True

    @asynccontextmanager
    async def open(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        *,
        params: Mapping[str, str] | None = None,
        content_type: str = JSON,
        timeout: float | None = REQUEST_SECONDS,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Send one request, and yield its response with the body still to be read."""
        headers = await self.headers()
        credentials = self.credentials
        try:
            async with self._session.request(
                method,
                credentials.server + path,
                params=params,
                data=body,
                headers=headers if body is None else [*headers, ("Content-Type", content_type)],
                ssl=credentials.tls,
                server_hostname=credentials.tls_server_name,
                proxy=credentials.proxy,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=timeout, sock_connect=CONNECT_SECONDS),
            ) as answer:
                if answer.status == 401:
                    self.credentials_rejected()
                yield answer
        except (aiohttp.ClientError, OSError) as error:
            raise self.unreachable(error) from error

    def unreachable(self, error: Exception) -> Unreachable:
        cause = "no answer in time" if isinstance(error, TimeoutError) else str(error)
        if isinstance(error, aiohttp.ClientConnectorError):
            cause = str(error.os_error)
        elif isinstance(error, aiohttp.ClientPayloadError):
            cause = "the connection broke"
        elif isinstance(error, aiohttp.InvalidURL | aiohttp.NonHttpUrlClientError):
            cause = "that is not an https:// address"
        return Unreachable(f"cannot reach the API server at {self.credentials.server}: {cause}")

    async def send(
        self, method: str, path: str, body: bytes | None = None, **options: Any
    ) -> Response:
        """One try, with the options of `open`. Any status is returned, not raised."""
        async with self.open(method, path, body, **options) as answer:
            return await read(answer)

    async def call(self, method: str, path: str, body: object = None, **options: Any) -> bytes:
        """The body of a successful answer. Honours Retry-After, and raises `ApiError`."""
        data = body if body is None or isinstance(body, bytes) else msgspec.json.encode(body)
        reloaded = False
        for _ in range(_THROTTLED_TRIES):
            response = await self.send(method, path, data, **options)
            if response.ok:
                return response.body
            if response.status == 401 and not reloaded:
                reloaded, self._headers_at = True, float("-inf")
            elif response.retry_after is not None:
                await asyncio.sleep(response.retry_after)
            else:
                break
        raise response.error()

    async def get(self, resource: Resource, namespace: str, name: str) -> bytes | None:
        """One object, or None if there is none. Cluster-wide kinds take an empty namespace."""
        try:
            return await self.call("GET", resource.path(namespace, name))
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    async def allowed(
        self,
        verb: str,
        resource: Resource,
        subresource: str = "",
        namespace: str = "",
        name: str = "",
    ) -> bool:
        """Ask the server whether we may do this."""
        attributes = {
            "verb": verb,
            "group": resource.group,
            "resource": resource.plural,
            "subresource": subresource,
            "namespace": namespace,
            "name": name,
        }
        review = {"spec": {"resourceAttributes": attributes}}
        answer = await self.call("POST", ACCESS_REVIEWS.path(), review)
        return bool(msgspec.json.decode(answer)["status"]["allowed"])


async def read(answer: aiohttp.ClientResponse) -> Response:
    retry_after = parse_retry_after(answer.headers.get("Retry-After"))
    return Response(answer.status, await answer.read(), retry_after)


def backoff(failures: int, retry_after: float | None = None) -> float:
    """Seconds to wait after `failures` failures in a row: what the server asked for, if it did."""
    return retry_after or min(0.05 * 2.0 ** min(failures, 10), 3.0)
