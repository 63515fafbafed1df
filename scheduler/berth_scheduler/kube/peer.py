"""Passes a review from a standby to the leader."""

import ssl
from typing import Self

import aiohttp

from berth_scheduler.kube.client import JSON

FORWARDED = "berth-forwarded"
"""The header of a review that has been passed on, and must not be again."""

# The API server waits one second. An answer in time keeps it from logging a failure.
_SECONDS = 0.9


class PeerClient:
    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=_SECONDS))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def forward(self, url: str, body: bytes, tls: ssl.SSLContext, host: str) -> bytes | None:
        """The answer, or None if none came. The peer must have a certificate for `host`."""
        try:
            async with self._session.post(
                url,
                data=body,
                headers={"Content-Type": JSON, FORWARDED: "1"},
                ssl=tls,
                server_hostname=host,
                allow_redirects=False,
            ) as answer:
                return await answer.read() if answer.status == 200 else None
        except (aiohttp.ClientError, OSError, ValueError):
            return None
