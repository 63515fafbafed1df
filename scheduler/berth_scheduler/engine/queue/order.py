"""Which job goes first. The queue, waking and reservations all follow one `Order`."""

from collections.abc import Callable
from functools import cmp_to_key
from heapq import heapify, heappop, heappush
from typing import Any, Protocol

from berth_scheduler.engine.queue.job import Job


class Line(Protocol):
    """Some jobs. They may be ranked as late as in `first`, if the order changes with binds."""

    def push(self, job: Job) -> None:
        """Add the job, or rank it anew."""

    def remove(self, job: Job) -> None:
        """Take the job out, if it is in."""

    def first(self) -> Job | None: ...


class Order(Protocol):
    def line(self) -> Line:
        """A new, empty one."""

    def ahead(self, job: Job, other: Job) -> bool: ...


def by_order(order: Order) -> Callable[[Job], Any]:
    """A key for sorting."""

    def compare(job: Job, other: Job) -> int:
        return -1 if order.ahead(job, other) else 1

    return cmp_to_key(compare)


def _rank(job: Job) -> tuple[Any, ...]:
    return -job.priority, not job.urgent, job.created, job.serial, job


class _Heap:
    """Removing from the middle of a heap is slow, so out-of-date items are skipped instead."""

    __slots__ = ("_current", "_items")

    def __init__(self) -> None:
        self._items: list[tuple[Any, ...]] = []
        self._current: dict[Job, tuple[Any, ...]] = {}

    def push(self, job: Job) -> None:
        item = self._current[job] = _rank(job)
        heappush(self._items, item)
        if len(self._items) > 2 * len(self._current) + 64:
            self._items = list(self._current.values())
            heapify(self._items)

    def remove(self, job: Job) -> None:
        self._current.pop(job, None)

    def first(self) -> Job | None:
        items = self._items
        while items:
            job: Job = items[0][-1]
            if self._current.get(job) is items[0]:
                return job
            heappop(items)
        return None


class ArrivalOrder:
    """By priority, then partly bound gangs, then by arrival."""

    def line(self) -> Line:
        return _Heap()

    def ahead(self, job: Job, other: Job) -> bool:
        return _rank(job) < _rank(other)
