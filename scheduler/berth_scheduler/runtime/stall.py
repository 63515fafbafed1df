"""Tells the health server's thread whether the event loop is stuck."""

import asyncio
import time

_HEARTBEAT_SECONDS = 0.5


class StallCheck:
    """`message` is the probe's answer for a stuck loop, and may refer to `{seconds}`."""

    def __init__(self, limit_seconds: float, message: str) -> None:
        self._limit_seconds = limit_seconds
        self._message = message
        self._heartbeat = time.monotonic()

    async def run(self) -> None:
        """Run it on the loop that is to be checked."""
        while True:
            self._heartbeat = time.monotonic()
            await asyncio.sleep(_HEARTBEAT_SECONDS)

    def problem(self) -> str | None:
        seconds = time.monotonic() - self._heartbeat
        return self._message.format(seconds=seconds) if seconds > self._limit_seconds else None
