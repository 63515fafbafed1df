"""The waiting jobs, each in one place: active, backoff, unschedulable or gated."""

from collections import Counter
from collections.abc import Callable
from heapq import heapify, heappop, heappush
from itertools import count
from math import inf
from typing import NamedTuple

from berth_scheduler.engine.queue.job import Job, Place
from berth_scheduler.engine.queue.order import Order
from berth_scheduler.engine.queue.time_budget import TimeBudget
from berth_scheduler.engine.queue.unschedulable import UnschedulableJobs, WaitFor, WaitGroup
from berth_scheduler.framework.retries import PodEvent

LONGEST_WAIT = 300.0
"""An unschedulable job is tried again after this long, whatever has or has not changed."""


class Backoff(NamedTuple):
    initial: float = 1.0
    longest: float = 10.0

    def after(self, failures: int) -> float:
        return min(self.initial * 2.0 ** min(failures - 1, 30), self.longest)


class _Timers:
    def __init__(self) -> None:
        self._items: list[tuple[float, int, Job]] = []
        self._sweep_at = 64

    def push(self, job: Job, due: float) -> None:
        heappush(self._items, (due, job.ticket, job))
        if len(self._items) > self._sweep_at:
            self._items = [item for item in self._items if item[1] == item[2].ticket]
            heapify(self._items)
            self._sweep_at = 2 * len(self._items) + 64

    def first(self) -> tuple[float, int, Job] | None:
        items = self._items
        while items and items[0][1] != items[0][2].ticket:
            heappop(items)
        return items[0] if items else None


class Queue:
    def __init__(self, order: Order) -> None:
        self.order = order
        self.entries: dict[str, Job] = {}
        """Each pending pod's own job. The gangs' jobs pass through the same places."""
        self.unschedulable = UnschedulableJobs(order)
        self.sizes: Counter[Place] = Counter()
        """In pods."""
        self.arrivals: Counter[tuple[Place, str]] = Counter()
        """How many jobs have entered each place, by cause."""
        self.budget = TimeBudget()
        """For the attempts of all jobs that `rest`."""
        self._tickets = count(1)
        self._active = order.line()  # It also has the unschedulable jobs that are offered room.
        self._early = order.line()  # In backoff, but may go when no job is active.
        self._resting = order.line()  # In backoff until the budget allows.
        self._timers = _Timers()
        self._offers: dict[Job, WaitGroup] = {}

    def add(self, job: Job) -> Job:
        self.entries[job.key] = job
        self.sizes["taken"] += 1
        return job

    def remove(self, key: str) -> None:
        if job := self.entries.pop(key, None):
            self.take(job)
            self.sizes["taken"] -= 1

    def resize(self, job: Job, size: int) -> None:
        self.sizes[job.place] += size - job.size
        job.size = size

    def _move(self, job: Job, place: Place, cause: str) -> None:
        old = job.place
        if old == "active":
            self._active.remove(job)
        elif old == "backoff":
            self._early.remove(job)
            self._resting.remove(job)
        elif old == "unschedulable":
            self._active.remove(job)
            self.unschedulable.leave(job)
        self.sizes[old] -= job.size
        self.sizes[place] += job.size
        if cause:
            self.arrivals[place, cause] += 1
        job.place = place
        job.ticket = next(self._tickets)
        if job in self._offers and place not in ("active", "backoff"):
            group = self._offers.pop(job)
            group.offered_to = None
            self.offer(group)

    def take(self, job: Job) -> None:
        """Take the job out of every queue, for an attempt or a bind."""
        self._move(job, "taken", "")

    def gate(self, job: Job, cause: str) -> None:
        self._move(job, "gated", cause)

    def leave_to_gang(self, job: Job) -> None:
        self._move(job, "member", "")

    def activate(self, job: Job, cause: str) -> None:
        self._move(job, "active", cause)
        self._active.push(job)

    def wake(self, job: Job, cause: str, now: float) -> None:
        """Make the job active, or put it in backoff if that is not over."""
        if job.not_before > now:
            self._move(job, "backoff", cause)
            self._timers.push(job, job.not_before)
        elif job.ready_at <= now:
            self.activate(job, cause)
        elif job.skipped_backoff_until <= now:
            # If the pod waited out its backoff, one of lower priority could take the room that
            # woke it. So it skips the backoff, but only once in each period, or it could spin.
            job.skipped_backoff_until = job.ready_at
            self.activate(job, cause)
        else:
            self._move(job, "backoff", cause)
            self._timers.push(job, job.ready_at)
            self._early.push(job)

    def park(self, job: Job, until: float, wait_for: WaitFor) -> None:
        self._move(job, "unschedulable", "ScheduleAttemptFailure")
        # This job has just failed with all the room that there is, so the others need not try.
        self._withdraw(self.unschedulable.park(job, wait_for))
        self._timers.push(job, until)

    def offer(self, group: WaitGroup) -> None:
        """Let the group's first job have a turn, if its `reasons` still hold when that comes."""
        if group.reasons and group.offered_to is None and (job := group.line.first()):
            group.offered_to, self._offers[job] = job, group
            self._active.push(job)

    def _withdraw(self, group: WaitGroup) -> None:
        group.reasons.clear()
        if job := group.offered_to:
            group.offered_to = None
            del self._offers[job]
            if job.place == "unschedulable":
                self._active.remove(job)

    def pop(self, now: float, worth_trying: Callable[[Job, WaitGroup], bool]) -> Job | None:
        """`worth_trying` is asked when a job that was offered room comes to the front."""
        while (timer := self._timers.first()) and timer[0] <= now:
            cause = "BackoffComplete" if timer[2].place == "backoff" else "UnschedulableTimeout"
            self.wake(timer[2], cause, now)
        resting = self.budget.spent_until > now
        if not resting and (job := self._resting.first()):
            self.activate(job, "BackoffComplete")
        while job := self._active.first() or self._early.first():
            if job.place == "unschedulable":
                if worth_trying(job, group := self._offers[job]):
                    self.wake(job, PodEvent.REMOVED, now)
                else:
                    self._withdraw(group)
            elif resting and job.rests:
                self._move(job, "backoff", "ScheduleAttemptFailure")
                self._resting.push(job)
            else:
                self.take(job)
                return job
        return None

    def any_active(self) -> bool:
        return self._active.first() is not None

    def next_due(self, now: float) -> float:
        """When `pop` may next have a job, unless the cluster changes first. It can be `inf`."""
        if self._active.first() or self._early.first():
            return now
        timer = self._timers.first()
        rested = self.budget.spent_until if self._resting.first() else inf
        return min(timer[0], rested) if timer else rested
