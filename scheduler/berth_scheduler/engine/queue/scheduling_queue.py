"""The pending pods, each in one of four places: active, backoff, unschedulable or gated."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from heapq import heapify, heappop, heappush
from itertools import count
from typing import Any, Literal, NamedTuple

from berth_scheduler.engine.queue.unschedulable import UnschedulablePods
from berth_scheduler.framework.retries import Retry

Place = Literal["active", "backoff", "unschedulable", "gated", "taken"]

LONGEST_WAIT = 300.0
"""An unschedulable pod is tried again after this long, whatever has or has not changed."""


class Backoff(NamedTuple):
    initial: float = 1.0
    longest: float = 10.0

    def after(self, failures: int) -> float:
        return min(self.initial * 2.0 ** min(failures - 1, 30), self.longest)


class QueueEntry:
    __slots__ = (
        *("attempts", "errors", "skipped_backoff_until", "key", "message", "not_before", "place"),
        *("priority", "queued_at", "ready_at", "since", "ticket", "urgent"),
    )

    def __init__(self, key: str, priority: int, now: float) -> None:
        self.key = key
        self.priority = priority
        self.urgent = False
        """It completes a gang that is partly bound, so it goes before all others."""
        self.place: Place = "taken"
        self.ticket = 0
        """Changes with each move. A heap item that carries an older ticket is out of date."""
        self.queued_at = self.since = self.skipped_backoff_until = now
        self.attempts = self.errors = 0
        self.ready_at = now
        """When its backoff ends."""
        self.not_before = now
        """Until then it is not tried, even if nothing else is waiting."""
        self.message = ""


class _Heap:
    """Removing from the middle of a heap is slow, so out-of-date items are skipped instead."""

    def __init__(self) -> None:
        self._items: list[tuple[Any, ...]] = []
        self._sweep_at = 64

    def push(self, entry: QueueEntry, *order: float) -> None:
        heappush(self._items, (*order, entry.ticket, entry))
        if len(self._items) > self._sweep_at:
            self._items = [item for item in self._items if item[-2] == item[-1].ticket]
            heapify(self._items)
            self._sweep_at = 2 * len(self._items) + 64

    def first(self) -> tuple[float, QueueEntry] | None:
        items = self._items
        while items and items[0][-2] != items[0][-1].ticket:
            heappop(items)
        return (items[0][0], items[0][-1]) if items else None


class Queue:
    def __init__(self) -> None:
        self.entries: dict[str, QueueEntry] = {}
        self.unschedulable = UnschedulablePods()
        self.sizes: Counter[Place] = Counter()
        self.arrivals: Counter[tuple[Place, str]] = Counter()
        """How many pods have entered each place, by cause."""
        self._tickets = count(1)
        self._active = _Heap()
        self._early = _Heap()  # In backoff, but may go when no pod is active.
        self._timers = _Heap()

    def add(self, key: str, priority: int, now: float) -> QueueEntry:
        entry = self.entries[key] = QueueEntry(key, priority, now)
        self.sizes["taken"] += 1
        return entry

    def remove(self, key: str) -> None:
        if entry := self.entries.pop(key, None):
            self.take(entry)
            self.sizes["taken"] -= 1

    def _move(self, entry: QueueEntry, place: Place, cause: str) -> None:
        if entry.place == "unschedulable":
            self.unschedulable.leave(entry.key)
        self.sizes[entry.place] -= 1
        self.sizes[place] += 1
        if cause:
            self.arrivals[place, cause] += 1
        entry.place = place
        entry.ticket = next(self._tickets)

    def take(self, entry: QueueEntry) -> None:
        """Take the pod out of every queue, for an attempt or a bind."""
        self._move(entry, "taken", "")

    def gate(self, entry: QueueEntry, cause: str) -> None:
        self._move(entry, "gated", cause)

    def activate(self, entry: QueueEntry, cause: str) -> None:
        self._move(entry, "active", cause)
        self._active.push(entry, not entry.urgent, -entry.priority, entry.since)

    def wake(self, entry: QueueEntry, cause: str, now: float) -> None:
        """Make the pod active, or put it in backoff if that is not over."""
        if entry.not_before > now:
            self._move(entry, "backoff", cause)
            self._timers.push(entry, entry.not_before)
        elif entry.ready_at <= now or entry.urgent:
            self.activate(entry, cause)
        elif entry.skipped_backoff_until <= now:
            # If the pod waited out its backoff, one of lower priority could take the room that
            # woke it. So it skips the backoff, but only once in each period, or it could spin.
            entry.skipped_backoff_until = entry.ready_at
            self.activate(entry, cause)
        else:
            self._move(entry, "backoff", cause)
            self._timers.push(entry, entry.ready_at)
            self._early.push(entry, -entry.priority, entry.since)

    def park(
        self,
        entry: QueueEntry,
        until: float,
        group_key: Hashable,
        retries: Callable[[], Iterable[tuple[str, Retry]]],
    ) -> None:
        self._move(entry, "unschedulable", "ScheduleAttemptFailure")
        self.unschedulable.park(entry.key, group_key, retries)
        self._timers.push(entry, until)

    def pop(self, now: float) -> QueueEntry | None:
        while (timer := self._timers.first()) and timer[0] <= now:
            entry = timer[1]
            cause = "BackoffComplete" if entry.place == "backoff" else "UnschedulableTimeout"
            self.wake(entry, cause, now)
        if first := self._active.first() or self._early.first():
            self.take(first[1])
            return first[1]
        return None

    def next_due(self, now: float) -> float | None:
        """When `pop` will next have a pod, unless the cluster changes first."""
        if self._active.first() or self._early.first():
            return now
        timer = self._timers.first()
        return timer[0] if timer else None
