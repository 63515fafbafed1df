"""The members of a gang that have ended, and whether the live ones are the tail of their run.

A PodGroup can be used again, as by a CronJob, while the pods of its last run are still there. Only
the pods tell the runs apart, so that a restart changes nothing.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from datetime import datetime
from functools import cached_property
from itertools import chain
from math import inf
from typing import NamedTuple, Protocol

from berth_scheduler.model.wire import Owner, Source, Wire, as_json, controller_of, decode

RETRY_SECONDS = 600
"""A pod with no controller is a retry only if it is made this soon after the last pod ended."""


def owner_key(owner: Owner | None) -> str:
    return owner.uid or owner.name if owner else ""


class LiveMember(Protocol):
    @property
    def created(self) -> float: ...

    @property
    def start_time(self) -> float: ...


class _Transition(Wire):
    type: str = ""
    status: str = ""
    last_transition_time: datetime | None = None


class LifetimeStatus(Wire):
    phase: str = "Pending"
    start_time: datetime | None = None
    conditions: list[_Transition] | None = None


class _LifetimeMetadata(Wire):
    owner_references: list[Owner] | None = None
    creation_timestamp: datetime | None = None
    deletion_timestamp: str | None = None


class Lifetime(Wire):
    """The part of a pod that shows which run it belongs to."""

    metadata: _LifetimeMetadata
    status: LifetimeStatus

    @property
    def owner(self) -> str:
        return owner_key(controller_of(self.metadata.owner_references))

    @property
    def created(self) -> float:
        return time.timestamp() if (time := self.metadata.creation_timestamp) else inf

    @property
    def start_time(self) -> float:
        return time.timestamp() if (time := self.status.start_time) else inf


class EndedMember(NamedTuple):
    gang: str
    owner: str
    succeeded: bool
    created: float
    ended: float

    @classmethod
    def read(cls, gang: str, source: Source) -> "EndedMember":
        return cls.of(gang, decode(as_json(source), Lifetime))

    @classmethod
    def of(cls, gang: str, pod: Lifetime) -> "EndedMember":
        conditions = pod.status.conditions or ()
        # A pod's conditions change for the last time when its containers stop.
        changes = [each.last_transition_time for each in conditions]
        # A pod that exits cleanly when it is told to stop also has the phase Succeeded.
        stopped = bool(pod.metadata.deletion_timestamp) or any(
            (each.type, each.status) == ("DisruptionTarget", "True") for each in conditions
        )
        return cls(
            gang,
            pod.owner,
            pod.status.phase == "Succeeded" and not stopped,
            pod.created,
            max((time.timestamp() for time in changes if time), default=-inf),
        )


class _LastRun:
    """The pods whose lives overlap, one with the next, up to the last success, and any since."""

    def __init__(self, pods: Collection[EndedMember], last_success: float) -> None:
        self.first_created: dict[str, float] = {}
        """By controller, over all runs."""
        last_created: dict[str, float] = {}
        for pod in sorted(pods, key=lambda pod: pod.created):
            self.first_created.setdefault(pod.owner, pod.created)
            last_created[pod.owner] = pod.created
        run, began = [], last_success
        for pod in sorted(pods, key=lambda pod: -pod.ended):
            if pod.ended > began or pod.ended == last_success:
                run.append(pod)
                began = min(began, pod.created)
        self.ended = run[0].ended
        self.owners = {pod.owner for pod in run}
        self.succeeded = sum(pod.succeeded for pod in run)
        self.failed = sum(not p.succeeded and p.ended > last_created[p.owner] for p in run)
        """Those that were not retried."""

    def lacks(self, count: int, owners: Collection[str], began: float, minimum: int) -> bool:
        """Whether `count` pods, made from `began` on, are just those that it is short of."""
        bare = set(owners) == {""}
        if bare != (self.owners == {""}):
            return False
        if bare and began <= self.ended + RETRY_SECONDS and self.succeeded + count == minimum:
            return True
        known = self.succeeded + self.failed
        # A controller that made all the other members would have made these too.
        if not bare and len(self.owners) == 1 < known:
            return False
        return known + count == minimum  # They replace pods that were deleted.


class EndedOfGang:
    def __init__(self) -> None:
        self.pods: dict[str, EndedMember] = {}
        self._successes: Counter[str] = Counter()
        """By controller."""

    def add(self, key: str, pod: EndedMember) -> None:
        if pod.succeeded:
            self._last_success = max(self._last_success, pod.ended)
            self._successes[pod.owner] += 1
        self.pods[key] = pod
        vars(self).pop("_last_run", None)

    def remove(self, key: str) -> None:
        if (pod := self.pods.pop(key)).succeeded:
            self._successes[pod.owner] -= 1
            if not self._successes[pod.owner]:
                del self._successes[pod.owner]
            if pod.ended == vars(self).get("_last_success"):
                del self._last_success
        vars(self).pop("_last_run", None)

    @cached_property
    def _last_success(self) -> float:
        return max((pod.ended for pod in self.pods.values() if pod.succeeded), default=-inf)

    @cached_property
    def _last_run(self) -> _LastRun:
        return _LastRun(self.pods.values(), self._last_success)

    def in_tail(
        self,
        owners: Collection[str],
        bound: Collection[LiveMember],
        pending: Collection[LiveMember],
        minimum: int,
    ) -> bool:
        """Whether a member has succeeded in the run of these live ones, which have `owners`."""
        if not self._successes:
            return False
        if any(owner and owner in self._successes for owner in owners):
            return True
        if not bound and len(pending) >= minimum:
            return False
        count = len(bound) + len(pending)
        # A whole run may have been made early, and have waited for the last one to end.
        starts = (pod.created if count < minimum else pod.start_time for pod in bound)
        began = inf
        for start in chain(starts, (pod.created for pod in pending)):
            if (began := min(began, start)) < self._last_success:
                return True
        run = self._last_run
        if any(run.first_created.get(owner, inf) < self._last_success for owner in owners if owner):
            return True
        return run.lacks(count, owners, began, minimum)


class EndedMembers:
    """The members that have succeeded or failed, for as long as the API server keeps them."""

    def __init__(self) -> None:
        self._by_key: dict[str, EndedMember] = {}
        self._by_gang: dict[str, EndedOfGang] = {}
        self.get = self._by_key.get
        self.of_gang = self._by_gang.get

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_key)

    def put(self, key: str, new: EndedMember | None) -> None:
        if old := self._by_key.pop(key, None):
            self._by_gang[old.gang].remove(key)
            if not self._by_gang[old.gang].pods:
                del self._by_gang[old.gang]
        if new:
            self._by_key[key] = new
            self._by_gang.setdefault(new.gang, EndedOfGang()).add(key, new)
