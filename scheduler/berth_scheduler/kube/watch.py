"""Paged lists, and watches that resume.

Objects arrive as `msgspec.Raw` slices of a larger buffer. Decode them at once, or copy them with
`bytes()`: a slice that is kept keeps its whole page alive.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Protocol

import msgspec

from berth_scheduler.errors import BerthError
from berth_scheduler.kube.client import ApiError, ApiStatus, Client, backoff, read
from berth_scheduler.kube.resources import PODS
from berth_scheduler.model.resources import Resource

log = logging.getLogger(__name__)

# For each page etcd counts all the keys that remain, so small pages make a long list quadratic.
PAGE_SIZE = 2500
# How long the server keeps a watch open. A dead connection looks like a quiet one until the server
# fails to end the watch on time, so this is short.
WATCH_SECONDS = 30
_IDLE_MARGIN_SECONDS = 3
# A burst of events shares the event loop with the engine, the writes and the Lease.
_EVENTS_A_SLICE, _SLICE_SECONDS = 16, 0.01
_ABSENT_POLL_SECONDS = 3.0
# A server that has just started refuses authorised requests for about a second.
_START_GRACE_SECONDS = 2.0


class WatchEvent(msgspec.Struct, gc=False):
    type: str  # ADDED, MODIFIED or DELETED
    object: msgspec.Raw


class Receiver(Protocol):
    def list_started(self) -> None:
        """A list begins. One that fails begins again, with no `list_finished` in between."""

    def listed(self, items: Sequence[msgspec.Raw]) -> None:
        """One page."""

    def list_finished(self) -> None:
        """Whatever was not listed since `list_started` is gone."""

    def changed(self, changes: Sequence[WatchEvent]) -> None:
        """Changes since the list, in order."""


class _ListMetadata(msgspec.Struct, rename="camel"):
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")


class Page(msgspec.Struct):
    metadata: _ListMetadata
    items: list[msgspec.Raw] | None = None


class _Versioned(msgspec.Struct):
    metadata: _ListMetadata


_decode_changes = msgspec.json.Decoder(WatchEvent).decode_lines


def _decode_events(lines: bytes) -> list[WatchEvent]:
    try:
        return _decode_changes(lines)
    except msgspec.DecodeError as error:
        raise ApiError(500, f"the stream is garbled: {error}") from error


async def _page(client: Client, path: str, params: Mapping[str, str]) -> Page:
    try:
        return msgspec.json.decode(await client.call("GET", path, params=params), type=Page)
    except msgspec.DecodeError as error:
        server = client.credentials.server
        raise BerthError(f"{server} does not answer as a Kubernetes API server") from error


async def pages(
    client: Client, resource: Resource, namespace: str = "", **selectors: str
) -> AsyncIterator[Page]:
    """One consistent list. `selectors` are `fieldSelector` and `labelSelector`."""
    path, params = resource.path(namespace), {**selectors, "limit": str(PAGE_SIZE)}
    page = await _page(client, path, params)
    while token := page.metadata.next_page:
        # The server prepares the next page while the caller works on this one.
        ahead = asyncio.create_task(_page(client, path, {**params, "continue": token}))
        try:
            await asyncio.sleep(0.001)
            yield page
            page = await ahead
        finally:
            ahead.cancel()
    yield page


async def served_version(client: Client, resource: Resource) -> Resource:
    """The resource at the first of its versions that the server has, or else at the last."""
    if not resource.older:
        return resource
    *newer, oldest = resource.versions
    for each in newer:
        try:
            await _page(client, each.path(), {"limit": "1"})
            return each
        except ApiError as error:
            if error.status != 404:
                raise
    return oldest


async def list_all(
    client: Client, resource: Resource, namespace: str = "", **selectors: str
) -> list[bytes]:
    """Every object of a small list. Items of built-in kinds carry no `kind` or `apiVersion`."""
    found = pages(client, resource, namespace, **selectors)
    return [bytes(item) async for page in found for item in page.items or ()]


class Watch:
    """Keeps a receiver up to date with one resource."""

    def __init__(
        self,
        client: Client,
        resource: Resource,
        receiver: Receiver,
        *,
        seconds: int = WATCH_SECONDS,
        **selectors: str,
    ) -> None:
        self.resource = self._any_version = resource
        self.synced = asyncio.Event()
        self.lists = 0
        self.failures = 0
        # False from a failure until the stream is open again: the receiver may be behind.
        self.connected = False
        self._client = client
        self._receiver = receiver
        self._seconds = seconds
        self._selectors = selectors
        self.version = ""
        """The resourceVersion up to which the receiver has heard."""
        self._absent = False
        """An optional resource that the server does not have."""
        self._idle_timeout: asyncio.Timeout | None = None
        self._target_version = 0  # What `catch_up` waits for.
        self._caught_up = asyncio.Event()
        self._caught_up.set()

    async def run(self) -> None:
        """List, then watch for ever. Raises only for a failure before the first sync."""
        in_a_row, started = 0, time.monotonic()
        while True:
            try:
                if not self.version:
                    await self.list()
                if self._absent:
                    self._opened()
                    self._caught_up.set()
                    await asyncio.sleep(_ABSENT_POLL_SECONDS)
                else:
                    await self._stream()
                in_a_row = 0
            except BerthError as error:
                in_a_row = 1 if self.connected else in_a_row + 1
                self.connected = False
                self.failures += 1
                status = error.status if isinstance(error, ApiError) else 0
                if status in (404, 410):
                    self.version = ""
                transient = status in (410, 429) or status >= 500
                starting = time.monotonic() - started < _START_GRACE_SECONDS
                if not (self.synced.is_set() or transient or (status == 403 and starting)):
                    raise
                # A single failure is routine, so log the second in a row and every 20th after it.
                # An unreachable server fails every watch alike, so only that of pods logs it.
                worth_logging = in_a_row % 20 == 2 and (status or self.resource is PODS)
                if worth_logging and (transient or self.synced.is_set()):
                    log.warning("watch of %s interrupted: %s", self.resource, error)
                await asyncio.sleep(backoff(in_a_row - 1, getattr(error, "retry_after", None)))

    async def list(self) -> None:
        """Give the receiver one whole list."""
        target = self._target_version
        self._receiver.list_started()
        try:
            self.resource = await served_version(self._client, self._any_version)
            async for page in pages(self._client, self.resource, **self._selectors):
                self._receiver.listed(page.items or ())
            self.version, self._absent = page.metadata.resource_version, False
            self.lists += 1
        except ApiError as error:
            # The server checks RBAC before it looks for the kind, so a CRD that is not installed
            # can give 403 as well as 404.
            never_allowed = error.status == 403 and not self.lists
            if not (self.resource.optional and (error.status == 404 or never_allowed)):
                raise
            if never_allowed and not self._absent:
                log.info("going on without %s: %s", self.resource, error)
            self._absent = True
        self._receiver.list_finished()
        if target == self._target_version:
            self._caught_up.set()

    async def catch_up(self) -> None:
        """Return once the receiver has every change that was stored before this call.

        A consistent read gives etcd's present version, which all resources share. This watch gets
        to that version only if its own resource changes. So the open stream is replaced by a probe:
        a watch of one second, which shows that nothing was missed if it ends with no event.
        """
        if self._absent:
            return
        try:
            page = await _page(self._client, self.resource.path(), {"limit": "1"})
        except ApiError as error:
            if self.resource.optional and error.status == 404:
                return
            raise
        self._target_version = int(page.metadata.resource_version)
        if int(self.version or 0) < self._target_version:
            self._caught_up.clear()
            if self._idle_timeout is not None and not self._idle_timeout.expired():
                self._idle_timeout.reschedule(0)
            await self._caught_up.wait()

    def _opened(self) -> None:
        self.connected = True
        self.synced.set()

    async def _stream(self) -> None:
        probing, version = not self._caught_up.is_set(), self.version
        seconds = 1 if probing else self._seconds
        params = {
            **self._selectors,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": version,
            "timeoutSeconds": str(seconds),
        }
        clock = asyncio.get_running_loop().time
        began = clock()
        try:
            async with (
                asyncio.timeout(seconds + _IDLE_MARGIN_SECONDS) as idle_timeout,
                self._client.open(
                    "GET", self.resource.path(), params=params, timeout=None
                ) as answer,
            ):
                self._idle_timeout = idle_timeout
                if answer.status != 200:
                    raise (await read(answer)).error()
                self._opened()
                if not probing and not self._caught_up.is_set():
                    return
                rest, yielded_at = b"", clock()
                while chunk := await answer.content.readany():
                    lines, _, rest = (rest + chunk).rpartition(b"\n")
                    events = _decode_events(lines)
                    for first in range(0, len(events) or 1, _EVENTS_A_SLICE):
                        if not probing and not self._caught_up.is_set():
                            return
                        if not idle_timeout.expired():
                            idle_timeout.reschedule(clock() + seconds + _IDLE_MARGIN_SECONDS)
                        self._deliver(events[first : first + _EVENTS_A_SLICE])
                        if clock() - yielded_at > _SLICE_SECONDS:
                            await asyncio.sleep(0)
                            yielded_at = clock()
        except TimeoutError:
            if probing or self._caught_up.is_set():
                raise self._client.unreachable(TimeoutError()) from None
            return  # catch_up() ended this stream, to start a probe.
        finally:
            self._idle_timeout = None
        if self.version == version:
            if clock() - began < 0.9:
                await asyncio.sleep(0.1)  # Do not spin on a server that ends watches at once.
            elif probing:
                self._caught_up.set()

    def _deliver(self, events: Sequence[WatchEvent]) -> None:
        failure = events[-1] if events and events[-1].type == "ERROR" else None
        events = events[:-1] if failure else events
        if events:
            self._receiver.changed([event for event in events if event.type != "BOOKMARK"])
            last = msgspec.json.decode(events[-1].object, type=_Versioned)
            self.version = last.metadata.resource_version
            if int(self.version) >= self._target_version:
                self._caught_up.set()
        if failure is not None:
            status = msgspec.json.decode(failure.object, type=ApiStatus)
            raise ApiError(status.code, status.message)
