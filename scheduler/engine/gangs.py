"""Gangs in the queue: the pods of a PodGroup are bound together, or all wait and hold nothing."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from random import Random

from scheduler.engine.attempt import Failure
from scheduler.engine.decisions import Bind, Decision, Wait
from scheduler.engine.gang_resources import outstanding, shortfall
from scheduler.engine.outcomes import Outcomes
from scheduler.engine.placing import release
from scheduler.engine.preemption import awaits_victims
from scheduler.engine.profile import Profile
from scheduler.engine.queue import Queue
from scheduler.engine.seating import Seating, Usher
from scheduler.engine.waking import retries_for
from scheduler.model.groups import PodGroup
from scheduler.model.kinds import Kind
from scheduler.model.pod import Pod
from scheduler.plugins.changes import PodEvent, Retry
from scheduler.plugins.contract import Plugin, PluginError
from scheduler.state.cluster import Cluster

REST_FACTOR = 20
"""A stuck gang rests this many times as long as its attempt took, to leave time for other pods."""
PROMISE_SECONDS = 60
"""How long a started gang's unused `minResources` is owed to it, if it sets no timeout."""

_Retries = Callable[[], Iterable[tuple[str, Retry]]]


@dataclass
class _Vigil:
    """What is remembered of a gang while it waits."""

    since: float
    resting_until: float = 0.0
    message: str = ""
    evicted_on: set[str] = field(default_factory=set)


def missing_members(gang: str, cluster: Cluster) -> int | None:
    """How many more members must be bound, or None if the PodGroup does not exist."""
    group, members = cluster.objects.pod_groups.get(gang), cluster.tables.gangs.get(gang)
    if group is None:
        return None
    bound = len(members.bound) if members else 0
    # With none bound, `succeeded` may be left from an earlier run.
    return group.min_member - bound - (group.succeeded if bound else 0)


class Gangs:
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
        self._vigils: dict[str, _Vigil] = {}
        self._promises: dict[str, float] = {}

    def changed(self, gang: str, wake: bool = False) -> None:
        """Put a partly bound gang first in line. One member is enough: it brings the others."""
        members = self._cluster.tables.gangs.get(gang)
        if not members:
            self._promises.pop(gang, None)
        if not (members and members.pending):
            self._vigils.pop(gang, None)
            return
        urgent = bool(members.bound) and (missing_members(gang, self._cluster) or 0) > 0
        entries = filter(None, map(self._queue.entries.get, members.pending))
        if entry := next((e for e in entries if e.place not in ("gated", "taken")), None):
            promoted, entry.urgent = urgent and not entry.urgent, urgent
            if wake if entry.place == "unschedulable" else promoted:
                self._queue.wake(entry, "PodGroupUpdate", self._clock())

    def decide(self, pod: Pod) -> list[Decision] | None:
        """None if the gang has its minimum, so that the pod is placed like any other."""
        gang, cluster, now = pod.gang, self._cluster, self._clock()
        entry = self._queue.entries[pod.key]
        entry.urgent = False
        needed = missing_members(gang, cluster)
        if needed is not None and needed <= 0:
            if self._vigils.pop(gang, None):  # Others were waiting for the gang, not for room.
                for key in cluster.tables.gangs[gang].pending:
                    if (other := self._queue.entries.get(key)) and other.place == "unschedulable":
                        self._queue.activate(other, "PodGroupUpdate")
            return None
        vigil = self._vigils.setdefault(gang, _Vigil(now))
        if vigil.resting_until > now:
            entry.not_before = vigil.resting_until
            self._queue.wake(entry, "ScheduleAttemptFailure", now)
            decisions: list[Decision] = []
        elif needed is None:
            decisions = self._lacking(pod, None, "it does not exist yet")
        else:
            group, pending = (
                cluster.objects.pod_groups.all[gang],
                cluster.tables.gangs[gang].pending,
            )
            members = (
                list(filter(self._admitted, pending.values())) if len(pending) >= needed else []
            )
            if len(members) < needed:
                why = f"fewer than its minMember of {group.min_member} pods are ready to schedule"
                decisions = self._lacking(pod, group, why)
            else:
                decisions = self._seat(group, members, needed)
        self.changed(gang)
        return decisions

    def _admitted(self, pod: Pod) -> bool:
        if pod.key not in self._queue.entries:
            return False
        try:
            return not self._profiles[pod.spec.scheduler_name].holds_back(pod)
        except PluginError:  # Its own turn reports it.
            return False

    def _lacking(self, pod: Pod, group: PodGroup | None, why: str) -> list[Decision]:
        gang = pod.gang
        members, vigil = self._cluster.tables.gangs[gang], self._vigils[gang]
        message = self._message(gang, group, why)
        told = message == vigil.message
        pods = [pod] if told else list(filter(self._admitted, members.pending.values()))
        if not members.bound or self._expired(gang, group):
            self._give_up_room(pods)
        return [*self._wait(pods, gang, group, message, list)]

    def _seat(self, group: PodGroup, members: list[Pod], needed: int) -> list[Decision]:
        gang, cluster, started = group.key, self._cluster, self._clock()
        vigil = self._vigils[gang]
        for pod in members:
            self._queue.entries[pod.key].attempts += 1
        self._promises = {
            other: until
            for other, until in self._promises.items()
            if until > started and outstanding(other, cluster)
        }
        vigil.evicted_on = {
            name for name in vigil.evicted_on if any(p.preempted for p in cluster.pods_on(name))
        }
        evicting = bool(vigil.evicted_on) or any(awaits_victims(p, cluster) for p in members)
        objection = partial(shortfall, gang, members, self._promises, cluster)
        usher = Usher(self._profiles, members, needed, cluster, self._rng, objection)
        seating = usher.seat(may_preempt=not evicting)
        enough = usher.suffices(seating)
        if enough and not any(seat.victims for seat in seating.seats):
            return self._bind(group, seating)

        displaced: dict[str, list[Pod]] = {}
        if enough:
            self._give_up_room(members)
            for pod, node, victims in seating.seats:
                displaced[pod.key] = self._outcomes.keep_room(pod, node.name, victims)
            vigil.since = started
            vigil.evicted_on = {seat.node.name for seat in seating.seats if seat.victims}
        elif not evicting or self._expired(gang, group):
            self._give_up_room(members)
        if enough or (evicting and not self._expired(gang, group)):
            why = "room is being made for it by preemption"
        else:
            why = seating.objection or self._fitting(group, needed, seating)
        finished = self._clock()
        vigil.resting_until = finished + REST_FACTOR * (finished - started)
        retries = partial(self._retries, members, seating, sorted(vigil.evicted_on))
        waits = self._wait(members, gang, group, self._message(gang, group, why), retries)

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

    def _bind(self, group: PodGroup, seating: Seating) -> list[Decision]:
        binds: list[Bind] = []
        try:
            for pod, node, _ in seating.seats:
                binds.append(
                    self._outcomes.bind(self._profiles[pod.spec.scheduler_name], pod, node)
                )
        except PluginError as error:
            for bind in reversed(binds):
                release(bind.placement, self._cluster)
            return [self._outcomes.error(seat.pod, str(error)) for seat in seating.seats]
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
    def _fitting(group: PodGroup, needed: int, seating: Seating) -> str:
        fit = group.min_member - needed + len(seating.seats)
        failure = next(iter(seating.failures.values()))
        cause = failure.message if isinstance(failure, Failure) else str(failure)
        return f"{fit} of {group.min_member} fit. For the next, {cause}"

    def _retries(
        self, members: list[Pod], seating: Seating, awaited: list[str]
    ) -> list[tuple[str, Retry]]:
        failures = [f for f in seating.failures.values() if isinstance(f, Failure)]
        plugins = set[Plugin]().union(*{failure.plugins for failure in failures})
        if seating.objection or not plugins:
            return [(on, Retry(on)) for on in (Kind.NODE, PodEvent.REMOVED)]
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
        vigil, now = self._vigils[gang], self._clock()
        vigil.message = message
        moments = [self._deadline(gang, group) or now, *self._promises.values()]
        until = min((moment for moment in moments if moment > now), default=None)
        for pod in pods:  # All leave first, so that the bay is made anew from these retries.
            self._queue.take(self._queue.entries[pod.key])
        failure, rest = Failure(message), vigil.resting_until - now
        return [
            self._outcomes.wait(pod, failure, gang, retries, rest=rest, until=until) for pod in pods
        ]
