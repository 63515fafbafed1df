"""Gangs in the queue: the pods of a PodGroup are bound together, or all wait and hold nothing."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from math import inf
from random import Random

from berth_scheduler.engine.attempt import Failure
from berth_scheduler.engine.decisions import Bind, Decision, Wait
from berth_scheduler.engine.filtering import Filters
from berth_scheduler.engine.gangs.min_resources import outstanding
from berth_scheduler.engine.gangs.placement import (
    bound_together,
    is_ready,
    missing_members,
    place_gang,
)
from berth_scheduler.engine.gangs.placer import GangPlacement
from berth_scheduler.engine.outcomes import Outcomes
from berth_scheduler.engine.placing import release
from berth_scheduler.engine.preemption.search import awaits_victims
from berth_scheduler.engine.queue.scheduling_queue import Queue
from berth_scheduler.engine.queue.waking import retries_for
from berth_scheduler.framework.contract import Plugin, PluginError
from berth_scheduler.framework.profile import Profile
from berth_scheduler.framework.retries import PodEvent, Retry
from berth_scheduler.model.groups import PodGroup
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.pod import Pod
from berth_scheduler.state.cluster import Cluster

REST_FACTOR = 20
"""A stuck gang rests this many times as long as its attempt took, to leave time for other pods."""
PROMISE_SECONDS = 60
"""How long a started gang's unused `minResources` is owed to it, if it sets no timeout."""

_Retries = Callable[[], Iterable[tuple[str, Retry]]]


@dataclass
class GangWait:
    """What is remembered of a gang while it waits."""

    since: float
    resting_until: float = 0.0
    reported: tuple[str, bool] | None = None
    """While it lacks members: the message that all got, and whether they kept their nominations."""
    unready: list[str] = field(default_factory=list)
    """Pending members that were not ready to schedule when all were last asked."""
    evicted_on: set[str] = field(default_factory=set)
    """The nodes where its victims are still terminating."""
    expired_timeout: int = 0
    """The timeout that ran out before its victims had gone. Further victims would be as slow, so
    the gang preempts again only under a longer timeout."""


class GangCoordinator:
    def __init__(
        self,
        cluster: Cluster,
        profiles: Mapping[str, Profile],
        queue: Queue,
        outcomes: Outcomes,
        clock: Callable[[], float],
        rng: Random,
    ) -> None:
        self._cluster = cluster
        self._profiles = profiles
        self._queue = queue
        self._outcomes = outcomes
        self._clock = clock
        self._rng = rng
        self._waiting: dict[str, GangWait] = {}
        self._promises: dict[str, float] = {}
        # Gangs that were woken and not yet tried. If the member that was woken turns out to be
        # gated, another has to be woken in its place.
        self._due: set[str] = set()

    def changed(self, gang: str, wake: bool = False) -> None:
        """Put a partly bound gang first in the queue. One member's attempt covers them all."""
        members = self._cluster.gangs.get(gang)
        if not members:
            self._promises.pop(gang, None)
        if not (members and members.pending):
            self._waiting.pop(gang, None)
            self._due.discard(gang)
            return
        if wake := wake or gang in self._due:
            self._due.add(gang)
        elif not members.bound:
            return
        urgent = bool(members.bound) and (missing_members(gang, self._cluster) or 0) > 0
        entries = filter(None, map(self._queue.entries.get, members.pending))
        if entry := next((e for e in entries if e.place not in ("gated", "taken")), None):
            promoted, entry.urgent = urgent and not entry.urgent, urgent
            if wake if entry.place == "unschedulable" else promoted:
                self._queue.wake(entry, "PodGroupUpdate", self._clock())

    def back_off(self, gang: str, until: float) -> None:
        """A write for one member failed. Any member's attempt would repeat it, so all wait."""
        if (missing_members(gang, self._cluster) or 0) > 0:
            state = self._waiting.setdefault(gang, GangWait(self._clock()))
            state.resting_until = max(state.resting_until, until)

    def decide(self, pod: Pod, profile: Profile) -> list[Decision] | None:
        """None if the pod is to be placed on its own, as when the gang has its minimum."""
        gang, cluster, now = pod.gang, self._cluster, self._clock()
        entry = self._queue.entries[pod.key]
        entry.urgent = False
        self._due.discard(gang)
        needed = bound_together(pod, profile, cluster)
        if needed == 0:
            # The other members may be parked for the gang's sake, with no hints of their own.
            if profile.honours_gangs and gang in self._waiting:
                del self._waiting[gang]
                for key in cluster.gangs[gang].pending:
                    if (other := self._queue.entries.get(key)) and other.place == "unschedulable":
                        self._queue.activate(other, "PodGroupUpdate")
            return None
        state = self._waiting.setdefault(gang, GangWait(now))
        if state.resting_until > now:
            entry.not_before = state.resting_until
            self._queue.wake(entry, "ScheduleAttemptFailure", now)
            decisions: list[Decision] = []
        elif needed is None:
            decisions = self._lacking(pod, None, "it does not exist yet")
        else:
            group = cluster.objects.pod_groups.all[gang]
            if members := self._quorum(pod, needed):
                decisions = self._attempt(group, members)
            else:
                why = f"fewer than its minMember of {group.min_member} pods are ready to schedule"
                decisions = self._lacking(pod, group, why)
        self._due.discard(gang)  # What this attempt changed is no reason for another.
        self.changed(gang)
        return decisions

    def _quorum(self, pod: Pod, needed: int) -> list[Pod]:
        """The members that are ready to schedule, or none if they are too few."""
        pending, state = self._cluster.gangs[pod.gang].pending, self._waiting[pod.gang]
        # Gates are lifted one member at a time, and asking every member each time would be
        # quadratic. So first ask just enough of those that were not ready last time.
        spare, still = len(pending) - needed, list[str]()
        while state.unready and len(still) <= spare:
            key = state.unready.pop()
            if key in pending and not self._admitted(pending[key]):
                still.append(key)
        if len(still) > spare:
            state.unready += still
            return []
        members = self._ready(pod)
        keys = {member.key for member in members}
        state.unready = [key for key in pending if key not in keys]
        return members if len(members) >= needed else []

    def _ready(self, pod: Pod) -> list[Pod]:
        """`pod` has just passed the gates. If they were asked again and held it back, it would be
        in no queue."""
        pending = self._cluster.gangs[pod.gang].pending_in_order()
        return [other for other in pending if other is pod or self._admitted(other)]

    def _admitted(self, pod: Pod) -> bool:
        return pod.key in self._queue.entries and is_ready(pod, self._profiles)

    def _lacking(self, pod: Pod, group: PodGroup | None, why: str) -> list[Decision]:
        gang = pod.gang
        members, state = self._cluster.gangs[gang], self._waiting[gang]
        message = self._message(gang, group, why)
        keeps_room = bool(group and members.bound) and not self._expired(gang, group)
        pods = [pod] if state.reported == (message, keeps_room) else self._ready(pod)
        state.reported = message, keeps_room
        if not keeps_room:
            self._give_up_room(pods)
        return [*self._wait(pods, gang, group, message, list)]

    def _attempt(self, group: PodGroup, members: list[Pod]) -> list[Decision]:
        gang, started = group.key, self._clock()
        state = self._waiting[gang]
        state.reported = None
        for pod in members:
            self._queue.entries[pod.key].attempts += 1
        self._promises = {
            other: until
            for other, until in self._promises.items()
            if until > started and outstanding(other, self._cluster)
        }
        found, awaiting_victims = self._search(group, members)
        if found.enough and not found.victims:
            return self._bind(group, members, found)

        displaced: dict[str, list[Pod]] = {}
        why = "room is being made for it by preemption"
        if found.enough:
            displaced = self._nominate(members, found)
            state.since = started
            state.evicted_on = {each.node.name for each in found.assignments if each.victims}
        elif not awaiting_victims:
            self._give_up_room(members)
            why = found.objection or self._fitting(group, found)
        retries = partial(self._retries, members, found, sorted(state.evicted_on))
        waits = self._wait(members, gang, group, self._message(gang, group, why), retries)
        # Parking the members can take longer than the search did, so it counts towards the rest.
        finished = self._clock()
        state.resting_until = finished + REST_FACTOR * (finished - started)
        return self._with_victims_and_errors(waits, found, displaced)

    def _search(self, group: PodGroup, members: list[Pod]) -> tuple[GangPlacement, bool]:
        """Also returns whether the gang should go on waiting for victims that it chose earlier."""
        gang, cluster = group.key, self._cluster
        state = self._waiting[gang]
        state.evicted_on = {
            name
            for name in state.evicted_on
            if cluster.node(name) and any(pod.preempted for pod in cluster.pods_on(name))
        }
        victims_remain = bool(state.evicted_on) or any(awaits_victims(p, cluster) for p in members)
        awaiting_victims = victims_remain and not self._expired(gang, group)
        nominated = any(pod.nominated for pod in members)
        if victims_remain and nominated and not awaiting_victims:
            state.expired_timeout = group.timeout or 0
        may_preempt = not victims_remain and (group.timeout or inf) > state.expired_timeout

        place = partial(
            place_gang, gang, cluster, self._profiles, self._rng, promised=self._promises
        )
        found = place(members=members, may_preempt=may_preempt and not nominated)
        if nominated and not (found.enough or awaiting_victims):
            # The room that is kept for one member may be just what another needs.
            with cluster.trial():
                self._give_up_room(members)
                found = place(
                    members=[cluster.pods[pod.key] for pod in members], may_preempt=may_preempt
                )
        return found, awaiting_victims

    def _nominate(self, members: list[Pod], found: GangPlacement) -> dict[str, list[Pod]]:
        """Returns, by member, the other pods that lose their nomination to it."""
        self._give_up_room([pod for pod in members if pod.key in found.failures])
        return {
            pod.key: self._outcomes.keep_room(pod, node.name, victims)
            for pod, node, victims in found.assignments
        }

    def _with_victims_and_errors(
        self, waits: list[Wait], found: GangPlacement, displaced: dict[str, list[Pod]]
    ) -> list[Decision]:
        victims_of = {each.pod.key: each.victims for each in found.assignments if found.enough}
        decisions: list[Decision] = []
        for wait in waits:
            key = wait.pod.key
            if isinstance(error := found.failures.get(key), PluginError):
                wait = self._outcomes.error(wait.pod, str(error))
            elif victims_of.get(key):
                wait = wait._replace(
                    victims=victims_of[key], displaced=displaced[key], tried_preemption=True
                )
            decisions.append(wait)
        return decisions

    def _bind(self, group: PodGroup, members: list[Pod], found: GangPlacement) -> list[Decision]:
        binds: list[Bind] = []
        try:
            for pod, node, _ in found.assignments:
                binds.append(
                    self._outcomes.bind(self._profiles[pod.spec.scheduler_name], pod, node)
                )
        except PluginError as error:
            for bind in reversed(binds):
                release(bind.placement, self._cluster)
            return [self._outcomes.error(pod, str(error)) for pod in members]
        self._waiting.pop(group.key, None)
        if outstanding(group.key, self._cluster):
            self._promises[group.key] = self._clock() + (group.timeout or PROMISE_SECONDS)
        for key in found.failures:  # The minimum is met, so each of the rest is tried on its own.
            self._queue.activate(self._queue.entries[key], "PodGroupUpdate")
        return [*binds]

    def _give_up_room(self, pods: list[Pod]) -> None:
        for pod in pods:
            self._cluster.nominate(pod, "")

    def _deadline(self, gang: str, group: PodGroup | None) -> float | None:
        return self._waiting[gang].since + group.timeout if group and group.timeout else None

    def _expired(self, gang: str, group: PodGroup | None) -> bool:
        deadline = self._deadline(gang, group)
        return deadline is not None and deadline <= self._clock()

    def _message(self, gang: str, group: PodGroup | None, why: str) -> str:
        late = ""
        if group and self._expired(gang, group):
            late = f" is still incomplete after its scheduleTimeoutSeconds of {group.timeout}"
        return f'PodGroup "{gang.partition("/")[2]}"{late}: {why.removesuffix(".")}.'

    @staticmethod
    def _fitting(group: PodGroup, found: GangPlacement) -> str:
        fit = group.min_member - found.needed + len(found.assignments)
        failure = next(iter(found.failures.values()))
        cause = failure.message if isinstance(failure, Failure) else str(failure)
        return f"{fit} of {group.min_member} fit. For the next, {cause}"

    def _retries(
        self, members: list[Pod], found: GangPlacement, awaited: list[str]
    ) -> list[tuple[str, Retry]]:
        failures = [f for f in found.failures.values() if isinstance(f, Failure)]
        plugins = set[Plugin]().union(*{failure.plugins for failure in failures})
        if found.objection or not plugins:
            return [(on, Retry(on)) for on in (Kind.NODE, PodEvent.REMOVED)]
        # A member that got a node could leave it to one that got none, if other nodes opened to
        # it. So the plugins that reject any member count too.
        for pod in {pod.spec: pod for pod in members}.values():
            with suppress(PluginError):
                filters = Filters(self._profiles[pod.spec.scheduler_name], pod, self._cluster)
                plugins.update(objection.plugin for objection in filters.judge().objections)
        nodes = self._cluster.nodes
        # The members of an Indexed Job differ in one label. They share their hints, unless another
        # pod's anti-affinity tells them apart.
        unlike = {
            (pod.spec, pod.template.claims, *nodes.terms_selecting(pod, repelling=True)): pod
            for pod in members
        }
        return [
            retry
            for pod in unlike.values()
            for retry in retries_for(pod, plugins, self._cluster, awaited)
        ]

    def _wait(
        self, pods: list[Pod], gang: str, group: PodGroup | None, message: str, retries: _Retries
    ) -> list[Wait]:
        now = self._clock()
        moments = [self._deadline(gang, group) or now, *self._promises.values()]
        until = min((moment for moment in moments if moment > now), default=None)
        # A wait group keeps the hints of its first pod. With the gang's key for a name, a member
        # still parked from the last attempt would keep the old hints in force.
        group_key = object()
        failure = Failure(message)
        return [self._outcomes.wait(pod, failure, group_key, retries, until=until) for pod in pods]
