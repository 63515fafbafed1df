"""Jobs that fit nowhere, filed by the changes that could help them."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from typing import NamedTuple

from berth_scheduler.engine.queue.job import Job
from berth_scheduler.engine.queue.order import Order
from berth_scheduler.framework.retries import Change, Retry
from berth_scheduler.state.key_index import KeyIndex

ANY_CHANGE = "AnyChange"


class WaitFor(NamedTuple):
    """What a job waits for. Jobs with equal keys form a group, and share one answer."""

    key: Hashable
    retries: Callable[[], Iterable[tuple[str, Retry]]] = list
    """Gives pairs of an event and a hint."""
    in_turn: bool = False
    """If one of these jobs fails, so would the rest. So freed room is offered to one at a time."""
    has_room: Callable[[Job], bool] | None = None
    """For jobs that lack resources: a sum that is quicker than an attempt, and true if in doubt."""
    held_back: bool = False
    """A reservation is in the way."""
    plugins: frozenset[str] = frozenset()
    """Those in the way. If they differ from the group's, this answer replaces the older one."""


class WaitGroup:
    """Jobs that wait for the same changes, so that each change is judged once for all."""

    __slots__ = ("hints", "jobs", "line", "offered_to", "reasons", "told", "wait_for")

    def __init__(self, wait_for: WaitFor, order: Order) -> None:
        self.wait_for = wait_for
        self.jobs: dict[Job, None] = {}
        self.line = order.line()
        self.hints: list[RetryHint] = []
        self.reasons: list[Callable[[], bool]] = []
        """Each says whether some room that was freed is still there."""
        self.told = False
        """Its jobs' messages name the reservation that now holds them back."""
        self.offered_to: Job | None = None
        """The job whose turn it is. The others wait until it has been taken for its attempt."""


class RetryHint:
    __slots__ = ("event", "group", "when")

    def __init__(self, group: WaitGroup, event: str, when: Callable[[Change], bool] | None) -> None:
        self.group = group
        self.event = event
        self.when = when

    def helps(self, change: Change) -> bool:
        try:
            return self.when is None or self.when(change)
        except Exception:  # A hint that fails wakes the job, so that it cannot be stranded.
            return True


class UnschedulableJobs:
    def __init__(self, order: Order) -> None:
        self.group_of: dict[Job, WaitGroup] = {}
        self.passed_over: dict[WaitGroup, None] = {}
        """Those that may have room when a reservation ends, though no hint of theirs says so."""
        self._order = order
        self._groups: dict[Hashable, WaitGroup] = {}
        self._hints: dict[str, KeyIndex[RetryHint]] = {}

    def __len__(self) -> int:
        return len(self.group_of)

    def groups(self) -> Collection[WaitGroup]:
        return self._groups.values()

    def awaits(self, event: str) -> bool:
        return event in self._hints

    def park(self, job: Job, wait_for: WaitFor) -> WaitGroup:
        if (group := self._groups.get(wait_for.key)) is None:
            group = self._groups[wait_for.key] = WaitGroup(wait_for, self._order)
            self._file(group)
        elif group.wait_for.plugins != wait_for.plugins:
            self._unfile(group)
            group.wait_for = wait_for
            self._file(group)
        group.jobs[job] = None
        group.line.push(job)
        self.group_of[job] = group
        if wait_for.held_back:
            self.passed_over[group], group.told = None, True
        return group

    def leave(self, job: Job) -> None:
        group = self.group_of.pop(job)
        del group.jobs[job]
        group.line.remove(job)
        if not group.jobs:
            del self._groups[group.wait_for.key]
            self.passed_over.pop(group, None)
            self._unfile(group)

    def _file(self, group: WaitGroup) -> None:
        for event, retry in group.wait_for.retries():
            group.hints.append(hint := RetryHint(group, event, retry.when))
            if event not in self._hints:
                self._hints[event] = KeyIndex()
            self._hints[event].add(hint, retry.index_keys)

    def _unfile(self, group: WaitGroup) -> None:
        # A group and its hints refer to each other. Emptying the lists frees both at once, and not
        # at the next garbage collection, which is rare.
        group.reasons.clear()
        while group.hints:
            hint = group.hints.pop()
            hints = self._hints[hint.event]
            hints.discard(hint)
            if not hints:
                del self._hints[hint.event]

    def hints(self, event: str, keys: Iterable[Hashable]) -> Iterator[RetryHint]:
        if event in self._hints:
            yield from list(self._hints[event].candidates(keys))
