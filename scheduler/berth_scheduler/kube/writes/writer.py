"""A fixed set of workers that take the most urgent write first."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from berth_scheduler.errors import BerthError
from berth_scheduler.kube.client import JSON, Client, Response, backoff
from berth_scheduler.kube.writes.connection import Fenced, WriteConnection

WORKERS = 64
NO_ANSWER = 0

# By default the server checks for unknown fields, for which it parses each body twice.
LENIENT = "?fieldValidation=Ignore"


class PodName(Protocol):
    @property
    def namespace(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def uid(self) -> str: ...


def transient(response: Response) -> bool:
    """Whether the same request may well succeed later."""
    return response.status in (NO_ANSWER, 401, 408, 429) or response.status >= 500


class ApiWrite:
    __slots__ = ("failures",)

    def __init__(self) -> None:
        self.failures = 0

    async def attempt(self, channel: "Channel") -> bool:
        """Try once. False asks for another try after a pause."""
        raise NotImplementedError


class _TokenBucket:
    """A rate limit. Its whole state is the time at which the bucket will be full again."""

    def __init__(self, per_second: float, burst: int) -> None:
        self._interval = 1 / per_second
        self._allowance = burst * self._interval
        self._full_at = 0.0

    async def wait(self) -> None:
        now = time.monotonic()
        self._full_at = max(self._full_at, now) + self._interval
        await asyncio.sleep(self._full_at - self._allowance - now)


@dataclass(eq=False)
class Lane:
    """The queue of one kind of write. At most `limit` of its writes are in flight."""

    kind: str
    limit: int
    waiting: deque[ApiWrite] = field(default_factory=deque)
    running: int = 0
    retrying: int = 0
    rate_limit: _TokenBucket | None = None

    def __len__(self) -> int:
        return len(self.waiting) + self.running + self.retrying


class Channel:
    """What a write sends through. It never raises for a lost answer: the status is NO_ANSWER."""

    def __init__(self, connection: WriteConnection, writer: "Writer") -> None:
        self.lane = writer.binds
        self._connection = connection
        self._writer = writer

    async def send(
        self,
        method: str,
        path: str,
        body: bytes = b"",
        content_type: str = JSON,
        *,
        may_be_busy: bool = True,
    ) -> Response:
        """Without `may_be_busy`, a 429 is about this request alone, and delays no other."""
        if self.lane.rate_limit:
            await self.lane.rate_limit.wait()
        try:
            response = await self._connection.send(method, path, body, content_type)
        except BerthError:
            response = Response(NO_ANSWER, b"")
            self._writer.pause(0.1)
        if may_be_busy and (response.retry_after or response.status == 429):
            self._writer.pause(response.retry_after or 1.0)
        if method != "GET":
            self._writer.answers[self.lane.kind, response.status] += 1
        return response


class Writer:
    """Lives for one term of leadership. What is unsent when the term ends is abandoned."""

    def __init__(
        self, client: Client, leading: Callable[[], bool], answers: Counter[tuple[str, int]]
    ) -> None:
        # Most urgent first. The limits keep workers free for the next bind.
        self.binds = Lane("bind", WORKERS)
        self.volumes = Lane("volume", WORKERS // 2)
        self.evictions = Lane("eviction", WORKERS // 2)
        self.conditions = Lane("condition", WORKERS // 4)
        self.events = Lane("event", WORKERS // 2)
        self.lanes = (self.binds, self.volumes, self.evictions, self.conditions, self.events)
        self.answers = answers
        self._client = client
        self._leading = leading
        self._loop = asyncio.get_running_loop()
        # A stack, so that light traffic keeps to a few warm connections.
        self._idle: list[asyncio.Future[None]] = []
        self._paused_until = 0.0

    async def run(self) -> None:
        """Returns once every worker has been refused a write because the term is over."""
        async with asyncio.TaskGroup() as workers:
            for _ in range(WORKERS):
                workers.create_task(self._work())

    def limit_rate(self, per_second: float, burst: int) -> None:
        """Events get an allowance of their own, as in kube-scheduler."""
        shared = _TokenBucket(per_second, burst)
        for lane in self.lanes:
            lane.rate_limit = _TokenBucket(per_second, burst) if lane is self.events else shared

    def submit(self, lane: Lane, write: ApiWrite) -> None:
        lane.waiting.append(write)
        if self._idle and lane.running < lane.limit:
            idle_worker = self._idle.pop()
            if not idle_worker.done():
                idle_worker.set_result(None)

    def pause(self, seconds: float) -> None:
        """Hold back every lane, since the server throttles the client as a whole."""
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    def _retry(self, lane: Lane, write: ApiWrite) -> None:
        lane.retrying -= 1
        self.submit(lane, write)

    def _next_lane(self) -> Lane | None:
        urgent_waiting = False
        for lane in self.lanes:
            if lane.waiting:
                # Events wait while a more urgent write is queued, even if workers are free: they
                # would compete with it for the API server's CPU.
                if lane.running < lane.limit and not (urgent_waiting and lane is self.events):
                    return lane
                urgent_waiting = True
        return None

    async def _work(self) -> None:
        connection = WriteConnection(self._client, self._leading)
        channel = Channel(connection, self)
        try:
            while True:
                while (wait := self._paused_until - time.monotonic()) > 0:
                    await asyncio.sleep(wait)
                if (lane := self._next_lane()) is None:
                    self._idle.append(idle_worker := self._loop.create_future())
                    await idle_worker
                    continue
                write, channel.lane = lane.waiting.popleft(), lane
                lane.running += 1
                if not await write.attempt(channel):
                    lane.retrying += 1
                    self._loop.call_later(backoff(write.failures), self._retry, lane, write)
                    write.failures += 1
                lane.running -= 1
        except Fenced:
            pass
        finally:
            connection.close()
