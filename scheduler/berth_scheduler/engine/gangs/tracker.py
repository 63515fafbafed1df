"""Follows each gang's members, and keeps its state and its job in the queue true to them."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from math import inf

from berth_scheduler.engine.gangs.placement import missing_members
from berth_scheduler.engine.gangs.states import TRANSITIONS, GangEvent, GangState
from berth_scheduler.engine.queue.job import Job
from berth_scheduler.engine.queue.scheduling_queue import Queue
from berth_scheduler.engine.reservations.holders import Reservations
from berth_scheduler.framework.profile import Profile
from berth_scheduler.model.pod import Pod
from berth_scheduler.state.cluster import Cluster
from berth_scheduler.state.gang_members import GangMembers

_CAUSE = "PodGroupUpdate"
_PARTLY_BOUND = GangState.BROKEN, GangState.STALLED


class Gang:
    def __init__(self, key: str, priority: int, now: float) -> None:
        self.key = key
        self.job = Job(key, priority, inf, now, is_gang=True)
        self.state = GangState.LACKING
        self.members: dict[str, tuple[int, float]] = {}
        """The pending members that its job stands for, which are all but the gated ones, each with
        its priority and creation time."""
        self.ranks: Counter[tuple[int, float]] = Counter()
        """How many members have each such pair. Most share one, so a member leaves with no scan."""
        self.unasked: dict[str, None] = {}
        """Those that have joined or changed since its last attempt."""
        self.since = now
        """When it began to wait, or broke. Its timeout counts from then."""
        self.reported: tuple[str, bool] | None = None
        """While it lacks members: the message that all got, and whether they kept nominations."""
        self.evicted_on: set[str] = set()
        """The nodes where its victims are still terminating."""


def _standing(pod: Pod | None) -> tuple[str, bool] | None:
    """The gang that a pod counts towards, and whether it counts as bound."""
    return (pod.gang, bool(pod.node_name)) if pod and GangMembers.counts(pod) else None


class GangTracker:
    def __init__(
        self,
        cluster: Cluster,
        profiles: Mapping[str, Profile],
        queue: Queue,
        reservations: Reservations,
        clock: Callable[[], float],
    ) -> None:
        self.gangs: dict[str, Gang] = {}
        """Those that have a bound or pending member of a scheduler that is served."""
        self.stalled: dict[str, None] = {}
        self.counts: Counter[GangState] = Counter()
        self._cluster = cluster
        self._profiles = profiles
        self._queue = queue
        self._reservations = reservations
        self._clock = clock
        self._deciding: Gang | None = None

    def fire(self, gang: Gang, event: GangEvent) -> None:
        old = gang.state
        if (new := TRANSITIONS[old].get(event)) is None:
            return
        gang.state, gang.job.rests = new, new is GangState.WAITING
        self.counts[old] -= 1
        self.counts[new] += 1
        if new is GangState.STALLED:
            self.stalled[gang.key] = None
        else:
            self.stalled.pop(gang.key, None)
        if new is GangState.BROKEN:
            gang.since = self._clock()
        elif new is not GangState.WAITING:
            self._reservations.leave(gang.job)
        if new not in _PARTLY_BOUND:
            self._reservations.forget_lost_members(gang.job)
        if new is GangState.RUNNING:
            self._hand_back(gang)
        elif old is GangState.RUNNING:
            for pod in self._cluster.gangs[gang.key].pending.values():
                self._enlist(gang, pod)

    @contextmanager
    def deciding(self, gang: Gang) -> Iterator[None]:
        """An attempt binds members one by one, and what it changes is no reason for another."""
        self._deciding = gang
        try:
            yield
        finally:
            self._deciding = None
        self.recount(gang.key, wake=False)

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        """Call it after the pod's own job has been added, woken or removed."""
        left, joined = old.gang if old else "", new.gang if new else ""
        wake = _standing(old) != _standing(new)
        if old and (gang := self.gangs.get(left)) and old.key in gang.members:
            job = self._queue.entries.get(old.key)
            if wake or job is None:
                self.discharge(gang, old.key)
        if new and joined and (gang := self._gang_of(new)):
            self.recount(joined, wake=wake)
            if gang.state is not GangState.RUNNING and self._enlist(gang, new):
                self.recount(joined)
        elif wake and joined:
            self.recount(joined)
        if left and left != joined:
            self.recount(left, wake=wake)
        if old and old.node_name and not (new and new.node_name and not new.terminating):
            self._member_leaves(old, new)

    def join(self, pod: Pod, not_before: float = 0.0) -> None:
        """The pod's own job was about to be tried or to back off, and its gang may not be whole."""
        if gang := self._gang_of(pod):
            self.recount(gang.key, wake=False)
            if gang.state is not GangState.RUNNING:
                self._enlist(gang, pod, force=True)
                gang.job.not_before = max(gang.job.not_before, not_before)
                self.recount(gang.key)

    def discharge(self, gang: Gang, key: str) -> None:
        """The gang's job no longer stands for this pod."""
        gang.ranks[rank := gang.members.pop(key)] -= 1
        if not gang.ranks[rank]:
            del gang.ranks[rank]
            if gang.ranks:
                gang.job.priority = max(priority for priority, _ in gang.ranks)
                gang.job.created = min(created for _, created in gang.ranks)
        gang.unasked.pop(key, None)
        self._queue.resize(gang.job, len(gang.members))
        self._reservations.leave(gang.job)

    def recount(self, key: str, wake: bool = True) -> None:
        gang, members = self.gangs.get(key), self._cluster.gangs.get(key)
        if gang is None or gang is self._deciding:
            return
        if members is None:
            self._drop(gang)
            return
        job, missing = gang.job, missing_members(key, self._cluster)
        if not gang.members:
            self.fire(gang, GangEvent.NONE_PENDING)
        if missing is not None and missing <= 0:
            self.fire(gang, GangEvent.WHOLE)
            return
        urgent = missing is not None and bool(members.bound)
        self.fire(gang, GangEvent.PARTLY_BOUND if urgent else GangEvent.UNBOUND)
        if missing is None:
            self._reservations.leave(job)
        wake, job.urgent = wake or urgent != job.urgent, urgent
        if not gang.members:
            self._queue.take(job)
        elif wake or job.place == "taken":
            self._queue.wake(job, _CAUSE, self._clock())

    def _gang_of(self, pod: Pod) -> Gang | None:
        profile = self._profiles.get(pod.spec.scheduler_name)
        if not (profile and profile.honours_gangs and GangMembers.counts(pod)):
            return None
        if (gang := self.gangs.get(pod.gang)) is None:
            gang = self.gangs[pod.gang] = Gang(pod.gang, pod.priority, self._clock())
            self.counts[gang.state] += 1
        return gang

    def _enlist(self, gang: Gang, pod: Pod, force: bool = False) -> bool:
        own, job, now = self._queue.entries.get(pod.key), gang.job, self._clock()
        if own is None or not self._profiles[pod.spec.scheduler_name].honours_gangs:
            return False
        # A pod that backs off after an error of its own joins when its turn comes.
        if not force and (own.place in ("gated", "taken", "member") or own.not_before > now):
            return False
        if gang.members:
            job.priority, job.created = (
                max(job.priority, pod.priority),
                min(job.created, pod.created),
            )
        else:
            job.arrive(pod.priority, pod.created)
            gang.since = job.queued_at = now
        self._queue.leave_to_gang(own)
        self._reservations.leave(own)
        if pod.key not in gang.members:
            gang.members[pod.key] = rank = pod.priority, pod.created
            gang.ranks[rank] += 1
        gang.unasked[pod.key] = None
        self._queue.resize(job, len(gang.members))
        return True

    def _hand_back(self, gang: Gang) -> None:
        """The minimum is met, so each of the rest is tried on its own."""
        self._queue.take(gang.job)
        gang.job.urgent, gang.job.errors, gang.reported = False, 0, None
        gang.job.victims = ()
        for key in sorted(gang.members):
            self.discharge(gang, key)
            self._queue.wake(self._queue.entries[key], _CAUSE, self._clock())

    def _drop(self, gang: Gang) -> None:
        self._queue.take(gang.job)
        self._reservations.leave(gang.job)
        self._reservations.forget_lost_members(gang.job)
        self.counts[gang.state] -= 1
        self.stalled.pop(gang.key, None)
        del self.gangs[gang.key]

    def _member_leaves(self, old: Pod, new: Pod | None) -> None:
        """A bound member has begun to terminate, or has gone."""
        gang, ended = self.gangs.get(old.gang), self._cluster.ended.get(old.key)
        if gang is None or gang.state not in _PARTLY_BOUND or (new and old.terminating):
            return
        given_up = old.assumed or old.preempted or bool(new and new.preempted)
        served = old.spec.scheduler_name in self._profiles
        if served and not (given_up or (ended and ended.succeeded)):
            if not gang.members:  # Its room is kept at the priority that a replacement will have.
                gang.job.priority = old.priority
            self._reservations.member_lost(gang.job, old)
