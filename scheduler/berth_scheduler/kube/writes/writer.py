"""A fixed set of workers that take the most urgent write first."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from math import inf
from typing import Protocol

from berth_scheduler.errors import BerthError
from berth_scheduler.kube.client import JSON, Client, Response, backoff
from berth_scheduler.kube.tasks import until_one_ends
from berth_scheduler.kube.writes.connection import Fenced, WriteConnection
from berth_scheduler.kube.writes.lanes import Flow, Lane

IN_FLIGHT = 64
"""Of all kinds together, apart from those of namespaces that are set aside."""
_WORKERS = 6 * IN_FLIGHT
_SLOW_SECONDS = 0.5
_REGROUP_SECONDS = 0.1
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

    @property
    def namespace(self) -> str:
        """That of the pod for which it is made."""
        raise NotImplementedError

    @property
    def priority(self) -> int:
        return 0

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


class Channel:
    """What a write sends through. It never raises for a lost answer: the status is NO_ANSWER."""

    lane: Lane[ApiWrite]
    flow: Flow[ApiWrite]

    def __init__(self, connection: WriteConnection, writer: "Writer") -> None:
        self.sent_at = inf
        """Of the request in flight."""
        self.retry_after: float | None = None
        """What the server asked of the present write."""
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
        lane, flow, writer = self.lane, self.flow, self._writer
        if rate_limit := writer.rate_limits.get(lane):
            await rate_limit.wait()
        alone, self.sent_at = flow.running == 1, time.monotonic()
        try:
            response = await self._connection.send(method, path, body, content_type)
        except BerthError:
            response = Response(NO_ANSWER, b"")
            writer.pause(0.1)
        flow.slow, self.sent_at = time.monotonic() - self.sent_at > _SLOW_SECONDS, inf
        if may_be_busy and (response.retry_after or response.status == 429):
            self.retry_after = response.retry_after or 1.0
            if alone and flow.window < 2:
                writer.pause_flow(lane, flow, self.retry_after)
            flow.window = max(1.0, min(flow.window, flow.running) / 2)
        elif flow.window < lane.limit:
            flow.window += 1 / flow.window
        if method != "GET":
            writer.answers[lane.kind, response.status] += 1
        return response

    def close(self) -> None:
        self._connection.close()


class Writer:
    """Lives for one term of leadership. What is unsent when the term ends is abandoned."""

    def __init__(
        self, client: Client, leading: Callable[[], bool], answers: Counter[tuple[str, int]]
    ) -> None:
        # Most urgent first. The limits keep workers free for the next bind.
        self.binds: Lane[ApiWrite] = Lane("bind", IN_FLIGHT)
        self.volumes: Lane[ApiWrite] = Lane("volume", IN_FLIGHT // 2)
        self.evictions: Lane[ApiWrite] = Lane("eviction", IN_FLIGHT // 2)
        self.conditions: Lane[ApiWrite] = Lane("condition", IN_FLIGHT // 4)
        self.events: Lane[ApiWrite] = Lane("event", IN_FLIGHT // 2)
        self.lanes = (self.binds, self.volumes, self.evictions, self.conditions, self.events)
        self.answers = answers
        self.rate_limits: dict[Lane[ApiWrite], _TokenBucket] = {}
        self._loop = asyncio.get_running_loop()
        self._channels = [Channel(WriteConnection(client, leading), self) for _ in range(_WORKERS)]
        # A stack, so that light traffic keeps to a few warm connections.
        self._idle: list[asyncio.Future[None]] = []
        self._most_awake = IN_FLIGHT
        self._busy = asyncio.Event()
        self._paused_until = 0.0

    async def run(self) -> None:
        """Returns once a write has been refused because the term is over."""
        await until_one_ends(self._regroup(), *map(self._work, self._channels))

    def limit_rate(self, per_second: float, burst: int) -> None:
        """Events get an allowance of their own, as in kube-scheduler."""
        self.rate_limits = dict.fromkeys(self.lanes, _TokenBucket(per_second, burst))
        self.rate_limits[self.events] = _TokenBucket(per_second, burst)

    def submit(self, lane: Lane[ApiWrite], write: ApiWrite) -> None:
        lane.add(write)
        self._busy.set()
        if lane.prompt.running < lane.limit:
            self._wake()

    def pause(self, seconds: float) -> None:
        """Hold back every write, since the server cannot be reached."""
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    def pause_flow(self, lane: Lane[ApiWrite], flow: Flow[ApiWrite], seconds: float) -> None:
        """Even one write at a time is too many."""
        lane.set_paused(flow, True)
        self._loop.call_later(seconds, lane.set_paused, flow, False)

    def _retry(self, lane: Lane[ApiWrite], flow: Flow[ApiWrite], write: ApiWrite) -> None:
        lane.retry(flow, write)
        self._wake()

    def _wake(self) -> bool:
        if not self._idle or _WORKERS - len(self._idle) >= self._most_awake:
            return False
        if not (idle_worker := self._idle.pop()).done():
            idle_worker.set_result(None)
        return True

    async def _regroup(self) -> None:
        while await self._busy.wait():
            await asyncio.sleep(_REGROUP_SECONDS)
            overdue = time.monotonic() - _SLOW_SECONDS
            for channel in self._channels:
                if channel.sent_at < overdue:
                    channel.flow.slow = True
            self._most_awake = IN_FLIGHT
            for lane in self.lanes:
                lane.regroup()
                aside = lane.set_aside
                self._most_awake += max(aside.running, lane.limit if aside.turns else 0)
            while self._next() and self._wake():
                pass
            if not any(self.lanes):
                self._busy.clear()

    def _next(self) -> tuple[Lane[ApiWrite], Flow[ApiWrite]] | None:
        lanes, urgent_waiting = self.lanes, False
        room = sum([lane.prompt.running for lane in lanes]) < IN_FLIGHT
        for lane in lanes:
            # Events wait while a more urgent write is queued, even if workers are free: they
            # would compete with it for the API server's CPU.
            if urgent_waiting and lane is self.events:
                break
            if lane.prompt.turns:
                if room and (flow := lane.next_flow(lane.prompt)):
                    return lane, flow
                urgent_waiting = True
            if lane.set_aside.turns and (flow := lane.next_flow(lane.set_aside)):
                return lane, flow
        return None

    async def _work(self, channel: Channel) -> None:
        try:
            while True:
                while (wait := self._paused_until - time.monotonic()) > 0:
                    await asyncio.sleep(wait)
                if (turn := self._next()) is None:
                    self._idle.append(idle_worker := self._loop.create_future())
                    await idle_worker
                    continue
                channel.lane, channel.flow = lane, flow = turn
                write, channel.retry_after = lane.start(flow), None
                again = not await write.attempt(channel)
                lane.end(flow, again=again)
                if again:
                    delay = backoff(write.failures, channel.retry_after)
                    self._loop.call_later(delay, self._retry, lane, flow, write)
                    write.failures += 1
        except Fenced:
            pass
        finally:
            channel.close()
