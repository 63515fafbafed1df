"""The engine: watches a cluster's state, and decides for one pod, or one gang, at a time."""

from collections.abc import Callable, Iterable
from random import Random

from berth_scheduler.engine.attempt import Failure, attempt
from berth_scheduler.engine.decisions import Bind, Decision, Wait
from berth_scheduler.engine.gangs.coordinator import GangCoordinator
from berth_scheduler.engine.outcomes import Outcomes
from berth_scheduler.engine.placing import release
from berth_scheduler.engine.preemption.search import awaits_victims
from berth_scheduler.engine.queue.scheduling_queue import Backoff, Queue, QueueEntry
from berth_scheduler.engine.queue.waking import Waker, retries_for
from berth_scheduler.framework.contract import PluginError
from berth_scheduler.framework.profile import Profile
from berth_scheduler.framework.retries import Retry
from berth_scheduler.model.groups import PodGroup
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.node import Node
from berth_scheduler.model.pod import Pod, Template, annotations_of
from berth_scheduler.model.records import Record
from berth_scheduler.state.cluster import Cluster


def _membership(pod: Pod | None) -> tuple[str, bool] | None:
    """The gang that a pod counts towards, and whether it counts as bound."""
    return None if pod is None or pod.terminating else (pod.gang, bool(pod.node_name))


class Engine:
    def __init__(
        self,
        cluster: Cluster,
        profiles: Iterable[Profile],
        *,
        clock: Callable[[], float],
        rng: Random,
        backoff: Backoff = Backoff(),  # noqa: B008
        pending: Iterable[Pod] | None = None,
    ) -> None:
        """With `pending`, only those of the pods that are already waiting enter the queue."""
        self.cluster = cluster
        self.profiles = {profile.name: profile for profile in profiles}
        self.queue = Queue()
        self.attempt_seconds = 0.0
        """How long the last step took to filter, score and preempt."""
        self._clock = clock
        self._rng = rng
        self._backoff = backoff
        self._waker = Waker(self.queue, cluster, clock)
        self._outcomes = Outcomes(cluster, self.profiles, self.queue, clock, backoff)
        self._gangs = GangCoordinator(
            cluster, self.profiles, self.queue, self._outcomes, clock, rng
        )
        self._failures: dict[Template, Failure] = {}
        self._failures_version = -1
        cluster.observers.append(self)
        for pod in cluster.pods.values() if pending is None else pending:
            if not pod.node_name:
                self._track(None, pod)
        for gang in cluster.gangs:
            self._gangs.changed(gang)

    def step(self) -> list[Decision] | None:
        """Make the next attempt. None if no pod is due."""
        began = self._clock()
        entry = self.queue.pop(began)
        if entry is None:
            return None
        pod = self.cluster.pods[entry.key]
        try:
            profile = self.profiles[pod.spec.scheduler_name]
            if profile.holds_back(pod):
                self.queue.gate(entry, "ScheduleAttemptFailure")
                self._gangs.changed(pod.gang)
                return []
            if pod.gang and (decisions := self._gangs.decide(pod, profile)) is not None:
                self.attempt_seconds = self._clock() - began
                return decisions
            return [self._decide(entry, pod)]
        except PluginError as error:
            return [self._outcomes.error(pod, str(error))]

    def stop(self) -> None:
        """Stop following the cluster, so that another engine can."""
        self.cluster.observers.remove(self)

    def next_due(self) -> float | None:
        """When `step` will next have a pod, by the engine's clock, unless state changes first."""
        return self.queue.next_due(self._clock())

    def bind_failed(self, bind: Bind, message: str) -> Wait | None:
        """Free the pod's room and try it again later. None if it is gone, or bound after all."""
        pod = self.cluster.current(bind.pod)
        if pod and not pod.assumed and pod.node_name == bind.node_name:
            return None
        release(bind.placement, self.cluster)
        pod = self.cluster.current(bind.pod)
        if pod is None or pod.key not in self.queue.entries:
            return None
        # The rest of a gang is bound or about to be, so this member's room must not be lost.
        wait = self._outcomes.error(pod, message, keep_room_on=bind.node_name if pod.gang else "")
        self._gangs.back_off(pod.gang, self.queue.entries[pod.key].not_before)
        self._gangs.changed(pod.gang)
        return wait

    def eviction_failed(self, wait: Wait, victim: Pod) -> None:
        """The victim stays, so the pods nominated to its node are tried again, after backoff."""
        cluster, now = self.cluster, self._clock()
        cluster.mark_preempted(victim, False)
        for pod in cluster.current(wait.pod), *cluster.nominations.on(victim.node_name):
            if pod and not pod.node_name and (entry := self.queue.entries.get(pod.key)):
                entry.not_before = now + self._backoff.after(entry.attempts)
                self.queue.wake(entry, "EvictionFailure", now)
                self._gangs.back_off(pod.gang, entry.not_before)

    def outside_data_changed(self) -> None:
        """Retry the pods that were rejected by a plugin that names no changes."""
        self._waker.anything_changed("OutsideDataChange")
        if any(gate.implements("refresh") for p in self.profiles.values() for gate in p.gates):
            for entry in [each for each in self.queue.entries.values() if each.place == "gated"]:
                self.queue.wake(entry, "OutsideDataChange", self._clock())

    def _decide(self, entry: QueueEntry, pod: Pod) -> Decision:
        profile, cluster = self.profiles[pod.spec.scheduler_name], self.cluster
        entry.attempts += 1
        began = self._clock()
        result = self._attempt(profile, pod)
        self.attempt_seconds = self._clock() - began
        if not isinstance(result, Failure):
            return self._outcomes.bind(profile, pod, result)

        displaced = []
        victims = result.eviction.victims if result.eviction else []
        if result.eviction:
            displaced = self._outcomes.keep_room(pod, *result.eviction[:2])
        elif not result.keeps_nomination:
            cluster.nominate(pod, "")
        pod = cluster.pods[pod.key]
        awaited = (pod.nominated,) if awaits_victims(pod, cluster) else ()

        def retries() -> list[tuple[str, Retry]]:
            if not result.plugins:
                return [(Kind.NODE, Retry(Kind.NODE))]
            return retries_for(pod, result.plugins, cluster, awaited, victims)

        # A plugin without hints has its pods woken by every change, so backoff must pace them.
        unhinted = not all(plugin.implements("retry_on") for plugin in result.plugins)
        rest = self._backoff.after(entry.attempts) if unhinted else 0.0
        group_key = pod.template, result.plugins, awaited, *(victim.uid for victim in victims)
        wait = self._outcomes.wait(pod, result, group_key, retries, rest=rest)
        return wait._replace(displaced=displaced) if displaced else wait

    def _attempt(self, profile: Profile, pod: Pod) -> Node | Failure:
        """While nothing changes, a pod fails as its sibling did."""
        shares = profile.repeatable and not pod.nominated
        if self._failures_version != self.cluster.version:
            self._failures.clear()
        elif shares and (failure := self._failures.get(pod.template)):
            return failure
        result = attempt(profile, pod, self.cluster, self._rng)
        if shares and isinstance(result, Failure) and not result.eviction:
            if len(self._failures) > 1024:
                self._failures.clear()
            self._failures[pod.template] = result
            self._failures_version = self.cluster.version
        return result

    def _track(self, old: Pod | None, new: Pod | None) -> None:
        """Keep one queue entry for each of our pods that the API server shows as unbound."""
        queue = self.queue
        if not (
            new
            and (new.assumed or not (new.node_name or new.terminating))
            and new.spec.scheduler_name in self.profiles
        ):
            if old:
                queue.remove(old.key)
            return
        entry = queue.entries.get(new.key)
        if entry is None:
            entry = queue.add(new.key, new.priority, self._clock())
            if not new.assumed:
                queue.activate(entry, "UnschedulablePodAdd")
        elif new.assumed:
            if entry.place != "taken":  # Someone else is binding it, as `berth bind` does.
                queue.take(entry)
        elif old and entry.place in ("gated", "unschedulable"):
            lost_room = old.nominated and not new.nominated
            edited = old.template is not new.template or (
                old.json is not new.json and annotations_of(old.json) != annotations_of(new.json)
            )
            if edited or lost_room or entry.place == "gated":
                queue.wake(entry, "UnschedulablePodUpdate", self._clock())

    # The cluster's observer.

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        self._track(old, new)
        self._waker.pod_changed(old, new)
        left, joined = old.gang if old else "", new.gang if new else ""
        if left or joined:
            recount = _membership(old) != _membership(new)
            for gang in filter(None, {left, joined}):
                # A new pending member is in the active queue, and its attempt covers the gang.
                self._gangs.changed(gang, wake=recount and bool(old or (new and new.node_name)))

    def node_changed(self, old: Node | None, new: Node | None) -> None:
        self._waker.node_changed(old, new)

    def record_changed(self, kind: Kind, old: Record | None, new: Record | None) -> None:
        self._waker.record_changed(kind, old, new)
        if isinstance(group := new or old, PodGroup):
            members = self.cluster.gangs.get(group.key)
            self._waker.wake(list(members.pending) if members else (), "PodGroupUpdate")
            self._gangs.changed(group.key)
