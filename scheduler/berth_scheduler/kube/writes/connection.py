"""One kept-alive connection for a leader's writes.

It exists beside the aiohttp client for two reasons. Leadership is checked after connecting, as the
last step before the bytes leave. And a request takes 9 µs of CPU here against 72 µs in aiohttp,
measured on a plain HTTP stub, so a pod's two writes would add 125 µs to the 212 µs that it costs.

It cannot speak to a proxy. Behind one, writes go through aiohttp and have neither advantage.
"""

import asyncio
from collections.abc import Callable
from typing import cast
from urllib.parse import urlsplit

import httptools

from berth_scheduler.kube.client import CONNECT_SECONDS, JSON, Client, Response, parse_retry_after
from berth_scheduler.kube.credentials import Headers

# Longer than the slowest admission webhook may take.
_ANSWER_SECONDS = 35.0


class Fenced(Exception):
    """We no longer lead, so the request was not sent."""


class _ResponseReader(asyncio.Protocol):
    transport: asyncio.Transport
    answer: asyncio.Future[Response] | None = None

    def __init__(self) -> None:
        self._parser = httptools.HttpResponseParser(self)
        self._body = b""
        self._retry_after: float | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserError as error:
            self.fail(ConnectionError(f"the answer is not HTTP: {error}"))

    def connection_lost(self, exc: Exception | None) -> None:
        self.fail(ConnectionError("the connection closed before the answer came"))

    def fail(self, error: OSError) -> None:
        self.transport.abort()
        if self.answer is not None and not self.answer.done():
            self.answer.set_exception(error)

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() == b"retry-after":
            self._retry_after = parse_retry_after(value)

    def on_body(self, body: bytes) -> None:
        self._body += body

    def on_message_complete(self) -> None:
        if self.answer is not None and not self.answer.done():
            status = self._parser.get_status_code()
            self.answer.set_result(Response(status, self._body, self._retry_after))
        self._body, self._retry_after = b"", None
        if not self._parser.should_keep_alive():
            self.transport.close()


class WriteConnection:
    """Carries one request at a time, and connects when it has to."""

    def __init__(self, client: Client, leading: Callable[[], bool]) -> None:
        self._client = client
        self._leading = leading
        self._loop = asyncio.get_running_loop()
        self._server = urlsplit(client.credentials.server)
        self._connection: _ResponseReader | None = None
        self._headers: Headers = []
        self._head = ""

    async def send(
        self, method: str, path: str, body: bytes = b"", content_type: str = JSON
    ) -> Response:
        """Raises `Unreachable` if no answer comes, and `Fenced` in place of sending too late."""
        client = self._client
        headers = await client.headers()
        if client.credentials.proxy:
            if not self._leading():
                raise Fenced
            return await client.send(method, path, body or None, content_type=content_type)
        if headers is not self._headers:
            lines = [("Host", self._server.netloc), *headers]
            self._headers, self._head = headers, "".join(f"{k}: {v}\r\n" for k, v in lines)
        request = (
            f"{method} {self._server.path}{path} HTTP/1.1\r\n{self._head}"
            f"Content-Type: {content_type}\r\nContent-Length: {len(body)}\r\n\r\n"
        ).encode() + body
        try:
            connection = self._connection
            if connection is None or connection.transport.is_closing():
                connection = self._connection = await self._connect()
            if not self._leading():
                raise Fenced
            connection.transport.write(request)
            connection.answer = answer = self._loop.create_future()
            timer = self._loop.call_later(_ANSWER_SECONDS, connection.fail, TimeoutError())
            try:
                response: Response = await answer
            finally:
                timer.cancel()
        except OSError as error:
            raise client.unreachable(error) from error
        if response.status == 401:
            client.credentials_rejected()
            self.close()  # A client certificate is presented only when connecting.
        return response

    async def _connect(self) -> _ResponseReader:
        credentials, host = self._client.credentials, self._server.hostname or ""
        secure = self._server.scheme == "https"
        async with asyncio.timeout(CONNECT_SECONDS):
            _, connection = await self._loop.create_connection(
                _ResponseReader,
                host,
                self._server.port or (443 if secure else 80),
                ssl=credentials.tls if secure else None,
                server_hostname=(credentials.tls_server_name or host) if secure else None,
            )
        return connection

    def close(self) -> None:
        """Also cancels a request in flight: the server abandons one whose connection closes."""
        if self._connection is not None:
            self._connection.transport.abort()
            self._connection = None
