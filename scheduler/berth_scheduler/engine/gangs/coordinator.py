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
from berth_scheduler.engine.gangs.min_resources import outstanding, shortfall
from berth_scheduler.engine.gangs.placer import GangPlacement, GangPlacer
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
    told: tuple[str, bool] | None = None
    """While it lacks members: what all were told, and whether they kept their room."""
    absent: list[str] = field(default_factory=list)
    """Pending members that were not ready to schedule when all were last asked."""
    evicted_on: set[str] = field(default_factory=set)
    outlasted: int = 0
    """The timeout that ran out before its victims had gone. Evicting more would end the same."""


def missing_members(gang: str, cluster: Cluster) -> int | None:
    """How many more members must be bound, or None if the PodGroup does not exist."""
    group, members = cluster.objects.pod_groups.get(gang), cluster.gangs.get(gang)
    if group is None:
        return None
    bound = len(members.bound) if members else 0
    # With none bound, `succeeded` may be left from an earlier run.
    return group.min_member - bound - (group.succeeded if bound else 0)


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
        self._vigils: dict[str, GangWait] = {}
        self._promises: dict[str, float] = {}
        self._due: set[str] = set()  # Woken, and not yet tried: the chosen member may be gated.

    def changed(self, gang: str, wake: bool = False) -> None:
        """Put a partly bound gang first in line. One member is enough: it brings the others."""
        members = self._cluster.gangs.get(gang)
        if not members:
            self._promises.pop(gang, None)
        if not (members and members.pending):
            self._vigils.pop(gang, None)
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

    def rest(self, gang: str, until: float) -> None:
        """A write failed. Any member's turn would repeat it, so all sit out the backoff."""
        if (missing_members(gang, self._cluster) or 0) > 0:
            vigil = self._vigils.setdefault(gang, GangWait(self._clock()))
            vigil.resting_until = max(vigil.resting_until, until)

    def decide(self, pod: Pod) -> list[Decision] | None:
        """None if the gang has its minimum, so that the pod is placed like any other."""
        gang, cluster, now = pod.gang, self._cluster, self._clock()
        entry = self._queue.entries[pod.key]
        entry.urgent = False
        self._due.discard(gang)
        needed = missing_members(gang, cluster)
        if needed is not None and needed <= 0:
            if self._vigils.pop(gang, None):  # Others were waiting for the gang, not for room.
                for key in cluster.gangs[gang].pending:
                    if (other := self._queue.entries.get(key)) and other.place == "unschedulable":
                        self._queue.activate(other, "PodGroupUpdate")
            return None
        vigil = self._vigils.setdefault(gang, GangWait(now))
        if vigil.resting_until > now:
            entry.not_before = vigil.resting_until
            self._queue.wake(entry, "ScheduleAttemptFailure", now)
            decisions: list[Decision] = []
        elif needed is None:
            decisions = self._lacking(pod, None, "it does not exist yet")
        else:
            group = cluster.objects.pod_groups.all[gang]
            if members := self._quorum(pod, needed):
                decisions = self._seat(group, members, needed)
            else:
                why = f"fewer than its minMember of {group.min_member} pods are ready to schedule"
                decisions = self._lacking(pod, group, why)
        self._due.discard(gang)  # Its own changes are no reason for another attempt.
        self.changed(gang)
        return decisions

    def _quorum(self, pod: Pod, needed: int) -> list[Pod]:
        """The members that are ready to schedule, or none if they are too few."""
        pending, vigil = self._cluster.gangs[pod.gang].pending, self._vigils[pod.gang]
        # Ask the known absentees first: asking all, as each is ungated, would be quadratic.
        spare, still = len(pending) - needed, list[str]()
        while vigil.absent and len(still) <= spare:
            key = vigil.absent.pop()
            if key in pending and not self._admitted(pending[key]):
                still.append(key)
        if len(still) > spare:
            vigil.absent += still
            return []
        members = self._ready(pod)
        keys = {member.key for member in members}
        vigil.absent = [key for key in pending if key not in keys]
        return members if len(members) >= needed else []

    def _ready(self, pod: Pod) -> list[Pod]:
        """`pod` has just passed the gates, and would be lost if they now said otherwise."""
        pending = self._cluster.gangs[pod.gang].pending
        return [other for other in pending.values() if other is pod or self._admitted(other)]

    def _admitted(self, pod: Pod) -> bool:
        if pod.key not in self._queue.entries:
            return False
        try:
            return not self._profiles[pod.spec.scheduler_name].holds_back(pod)
        except PluginError:  # Its own turn reports it.
            return False

    def _lacking(self, pod: Pod, group: PodGroup | None, why: str) -> list[Decision]:
        gang = pod.gang
        members, vigil = self._cluster.gangs[gang], self._vigils[gang]
        message = self._message(gang, group, why)
        keeps_room = bool(group and members.bound) and not self._expired(gang, group)
        pods = [pod] if vigil.told == (message, keeps_room) else self._ready(pod)
        vigil.told = message, keeps_room
        if not keeps_room:
            self._give_up_room(pods)
        return [*self._wait(pods, gang, group, message, list)]

    def _seat(self, group: PodGroup, members: list[Pod], needed: int) -> list[Decision]:
        gang, cluster, started = group.key, self._cluster, self._clock()
        vigil = self._vigils[gang]
        vigil.told = None
        for pod in members:
            self._queue.entries[pod.key].attempts += 1
        self._promises = {
            other: until
            for other, until in self._promises.items()
            if until > started and outstanding(other, cluster)
        }
        vigil.evicted_on = {
            name
            for name in vigil.evicted_on
            if cluster.node(name) and any(pod.preempted for pod in cluster.pods_on(name))
        }
        evicting = bool(vigil.evicted_on) or any(awaits_victims(p, cluster) for p in members)
        patient = evicting and not self._expired(gang, group)
        holds_room = any(pod.nominated for pod in members)
        if evicting and holds_room and not patient:
            vigil.outlasted = group.timeout or 0
        may_preempt = not evicting and (group.timeout or inf) > vigil.outlasted
        seating, enough = self._try(gang, members, needed, may_preempt and not holds_room)
        if holds_room and not (enough or patient):
            with cluster.trial():  # The room kept for one member may be what another needs.
                self._give_up_room(members)
                afresh = [cluster.pods[pod.key] for pod in members]
                seating, enough = self._try(gang, afresh, needed, may_preempt)
        if enough and not any(seat.victims for seat in seating.seats):
            return self._bind(group, members, seating)

        displaced: dict[str, list[Pod]] = {}
        if enough:
            self._give_up_room([pod for pod in members if pod.key in seating.failures])
            for pod, node, victims in seating.seats:
                displaced[pod.key] = self._outcomes.keep_room(pod, node.name, victims)
            vigil.since = started
            vigil.evicted_on = {seat.node.name for seat in seating.seats if seat.victims}
        elif not patient:
            self._give_up_room(members)
        if enough or patient:
            why = "room is being made for it by preemption"
        else:
            why = seating.objection or self._fitting(group, needed, seating)
        retries = partial(self._retries, members, seating, sorted(vigil.evicted_on))
        waits = self._wait(members, gang, group, self._message(gang, group, why), retries)
        finished = self._clock()  # Parking the members can take longer than failing to seat them.
        vigil.resting_until = finished + REST_FACTOR * (finished - started)

        victims_of = {seat.pod.key: seat.victims for seat in seating.seats if enough}
        decisions: list[Decision] = []
        for wait in waits:
            key = wait.pod.key
            if isinstance(error := seating.failures.get(key), PluginError):
                wait = self._outcomes.error(wait.pod, str(error))
            elif victims_of.get(key):
                wait = wait._replace(
                    victims=victims_of[key], displaced=displaced[key], tried_preemption=True
                )
            decisions.append(wait)
        return decisions

    def _try(
        self, gang: str, members: list[Pod], needed: int, may_preempt: bool
    ) -> tuple[GangPlacement, bool]:
        objection = partial(shortfall, gang, members, self._promises, self._cluster)
        usher = GangPlacer(self._profiles, members, needed, self._cluster, self._rng, objection)
        seating = usher.seat(may_preempt)
        return seating, usher.suffices(seating)

    def _bind(self, group: PodGroup, members: list[Pod], seating: GangPlacement) -> list[Decision]:
        binds: list[Bind] = []
        try:
            for pod, node, _ in seating.seats:
                binds.append(
                    self._outcomes.bind(self._profiles[pod.spec.scheduler_name], pod, node)
                )
        except PluginError as error:
            for bind in reversed(binds):
                release(bind.placement, self._cluster)
            return [self._outcomes.error(pod, str(error)) for pod in members]
        self._vigils.pop(group.key, None)
        if outstanding(group.key, self._cluster):
            self._promises[group.key] = self._clock() + (group.timeout or PROMISE_SECONDS)
        for key in seating.failures:  # Beyond the minimum, so each now tries on its own.
            self._queue.activate(self._queue.entries[key], "PodGroupUpdate")
        return [*binds]

    def _give_up_room(self, pods: list[Pod]) -> None:
        for pod in pods:
            self._cluster.nominate(pod, "")

    def _deadline(self, gang: str, group: PodGroup | None) -> float | None:
        return self._vigils[gang].since + group.timeout if group and group.timeout else None

    def _expired(self, gang: str, group: PodGroup | None) -> bool:
        deadline = self._deadline(gang, group)
        return deadline is not None and deadline <= self._clock()

    def _message(self, gang: str, group: PodGroup | None, why: str) -> str:
        late = ""
        if group and self._expired(gang, group):
            late = f" is still incomplete after its scheduleTimeoutSeconds of {group.timeout}"
        return f'PodGroup "{gang.partition("/")[2]}"{late}: {why.removesuffix(".")}.'

    @staticmethod
    def _fitting(group: PodGroup, needed: int, seating: GangPlacement) -> str:
        fit = group.min_member - needed + len(seating.seats)
        failure = next(iter(seating.failures.values()))
        cause = failure.message if isinstance(failure, Failure) else str(failure)
        return f"{fit} of {group.min_member} fit. For the next, {cause}"

    def _retries(
        self, members: list[Pod], seating: GangPlacement, awaited: list[str]
    ) -> list[tuple[str, Retry]]:
        failures = [f for f in seating.failures.values() if isinstance(f, Failure)]
        plugins = set[Plugin]().union(*{failure.plugins for failure in failures})
        if seating.objection or not plugins:
            return [(on, Retry(on)) for on in (Kind.NODE, PodEvent.REMOVED)]
        # A seated member might make way, if what keeps it from other nodes were cured.
        for pod in {pod.spec: pod for pod in members}.values():
            with suppress(PluginError):
                filters = Filters(self._profiles[pod.spec.scheduler_name], pod, self._cluster)
                plugins.update(objection.plugin for objection in filters.judge().objections)
        nodes = self._cluster.nodes
        # Indexed members differ in a label, which matters only where others' terms select by it.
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
        bay = object()  # A new one: a member left in the last would keep its alarms in force.
        failure = Failure(message)
        return [self._outcomes.wait(pod, failure, bay, retries, until=until) for pod in pods]
