"""Turns changes to the cluster into retries of the jobs that they could help.

Freed room could help thousands of jobs, and is used up by the first few. So those are not woken.
Each wait group is offered it, in the queue's order, and an offer lapses once the room has gone.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from math import inf

from berth_scheduler.engine.queue.job import Job
from berth_scheduler.engine.queue.scheduling_queue import Queue
from berth_scheduler.engine.queue.unschedulable import ANY_CHANGE, RetryHint, WaitGroup
from berth_scheduler.framework.contract import Plugin
from berth_scheduler.framework.retries import Change, NodeEvent, PodEvent, Retry
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.node import Node
from berth_scheduler.model.pod import Pod
from berth_scheduler.model.records import Record
from berth_scheduler.state.cluster import Cluster

_UNPLANNED_REMOVAL = "UnplannedPodDelete"
_MOST_REASONS = 4
"""A group with more is simply tried. Asking its hints about every further pod would cost more."""
_SPARE_ATTEMPTS = 8
"""After a pod's end, this many pods that cannot start are tried anyway, to renew their messages."""


def _node_key(name: str) -> Hashable:
    return "node", name, ""


def retries_for(
    pod: Pod,
    plugins: Iterable[Plugin],
    cluster: Cluster,
    awaited_nodes: Sequence[str] = (),
    victims: Sequence[Pod] = (),
) -> list[tuple[str, Retry]]:
    """What to wake a pod for. `awaited_nodes` are where its victims are on their way out."""

    def not_just_one_victim(change: Change) -> bool:
        """The pod needs all its victims gone, so an attempt before then would only cost writes."""
        ours = any(victim.uid == change.old.uid for victim in victims)
        # A victim whose bind has failed still exists, but on no node.
        return not (ours and any(pod and pod.node_name for pod in map(cluster.current, victims)))

    filed: list[tuple[str, Retry]] = []
    for plugin in plugins:
        try:
            retries = plugin.retry_on(pod, cluster.nodes)
            named = None if retries is None else [(str(retry.on), retry) for retry in retries]
        except Exception:  # Without its hints the pod wakes on any change, and is not stranded.
            named = None
        filed += [(ANY_CHANGE, Retry(Kind.NODE))] if named is None else named
    if awaited_nodes:
        # The room of another preemptor's victim is kept for that preemptor. Waking every preemptor
        # for every victim would be quadratic, so these hints hear only of other removals.
        filed = [(_UNPLANNED_REMOVAL if e == PodEvent.REMOVED else e, r) for e, r in filed]
        keys = tuple(map(_node_key, awaited_nodes))
        filed.append((PodEvent.REMOVED, Retry(PodEvent.REMOVED, not_just_one_victim, [keys])))
        filed.append((Kind.NODE, Retry(Kind.NODE, index_keys=[tuple(awaited_nodes)])))
    return filed


def _cause(kind: Kind, old: object, new: object) -> str:
    return kind.resource.kind + ("Add" if old is None else "Delete" if new is None else "Update")


def _always() -> bool:
    return True


class _Removal:
    """A pod has left a node. Hints can be asked again later, with the room that is left by then."""

    def __init__(self, change: Change, cluster: Cluster) -> None:
        self._change, self._cluster, self._version = change, cluster, cluster.version

    def still_helps(self, hint: RetryHint) -> bool:
        if self._version != self._cluster.version:
            self._version, node = self._cluster.version, self._change.node
            node = node and (self._cluster.node(node.name) or node)
            self._change = Change(self._change.old, None, node)
        return hint.helps(self._change)


class Waker:
    def __init__(self, queue: Queue, cluster: Cluster, clock: Callable[[], float]) -> None:
        self._queue = queue
        self._unschedulable = queue.unschedulable
        self._cluster = cluster
        self._clock = clock
        self._spare_attempts = 0

    def wake(self, jobs: Iterable[Job | None], cause: str) -> None:
        for job in jobs:
            if job and job.place == "unschedulable":
                self._queue.wake(job, cause, self._clock())

    def anything_changed(self, cause: str) -> None:
        if self._unschedulable.awaits(ANY_CHANGE):
            self._notify(ANY_CHANGE, Change(None, None), (), cause)

    def offer_to_all(self, *, lacking_resources: bool = False, from_priority: float = -inf) -> None:
        """Room may be had in a way that no hint knows of, by jobs of at least that priority."""
        for group in list(self._unschedulable.groups()):
            suits = group.hints and (group.wait_for.has_room or not lacking_resources)
            if suits and next(iter(group.jobs)).priority >= from_priority:
                self._offer(group, _always)

    def offer_to_passed_over(self) -> None:
        for group in list(self._unschedulable.passed_over):
            group.told = False
            self._offer(group, _always)

    def worth_trying(self, job: Job, group: WaitGroup) -> bool:
        if not any(reason() for reason in group.reasons):
            return False
        has_room = group.wait_for.has_room
        if has_room is None or has_room(job):
            return True
        if self._spare_attempts > 0 and not group.told:
            self._spare_attempts -= job.size
            return True
        self._unschedulable.passed_over[group] = None
        return False

    def _offer(self, group: WaitGroup, reason: Callable[[], bool]) -> None:
        if not group.wait_for.in_turn:
            self.wake(list(group.jobs), PodEvent.REMOVED)
            return
        if len(group.reasons) < _MOST_REASONS:
            group.reasons.append(reason)
        else:
            group.reasons[:] = [_always] * _MOST_REASONS
        self._queue.offer(group)

    def _notify(self, event: str, change: Change, keys: Iterable[Hashable], cause: str) -> None:
        helped = {h.group: None for h in self._unschedulable.hints(event, keys) if h.helps(change)}
        self.wake([job for group in helped for job in group.jobs], cause)

    def _notify_of_removal(self, event: str, change: Change, keys: Iterable[Hashable]) -> None:
        removal = _Removal(change, self._cluster)
        for hint in self._unschedulable.hints(event, keys):
            if _always not in hint.group.reasons and hint.helps(change):
                self._offer(hint.group, partial(removal.still_helps, hint))

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if not self._unschedulable:
            return
        if new is None:
            self._spare_attempts = _SPARE_ATTEMPTS
        was_on = old and (old.node_name or old.nominated)
        is_on = new and (new.node_name or new.nominated)
        stays = bool(old and new and was_on == is_on and old.template is new.template)
        if old and was_on and not (stays and new and (new.node_name or not old.node_name)):
            self._pod_event(PodEvent.REMOVED, old, Change(old, None, self._cluster.node(was_on)))
        if new and new.node_name and not (stays and old and old.node_name):
            node = self._cluster.node(new.node_name)
            self._pod_event(PodEvent.ADDED, new, Change(None, new, node))

    def _pod_event(self, event: PodEvent, pod: Pod, change: Change) -> None:
        if change.node is None:
            return
        for name in [event, _UNPLANNED_REMOVAL] if change.old and not pod.preempted else [event]:
            if self._unschedulable.awaits(name):
                keys = [*pod.template.keys(), _node_key(change.node.name)]
                if change.old:
                    self._notify_of_removal(name, change, keys)
                else:
                    self._notify(name, change, keys, event)
        self.anything_changed(event)

    def node_changed(self, old: Node | None, new: Node | None) -> None:
        cause = _cause(Kind.NODE, old, new)
        if old and new and old.places_like(new):
            self._notify(NodeEvent.OTHER_UPDATE, Change(old, new, new), [new.name], cause)
        elif node := new or old:
            self._notify(Kind.NODE, Change(old, new, new), [node.name], cause)
            self.offer_to_passed_over()
            if old is None:  # Pods that were bound to it before it was seen start to count.
                for pod in node.pods:
                    self._pod_event(PodEvent.ADDED, pod, Change(None, pod, new))
            elif new is None:  # Claims and domains that its pods held are free.
                for pod in self._cluster.pods_on(node.name):
                    self._pod_event(PodEvent.REMOVED, pod, Change(pod, None, old))
        self.anything_changed(cause)

    def record_changed(self, kind: Kind, old: Record | None, new: Record | None) -> None:
        if self._unschedulable and (record := new or old):
            self._notify(kind, Change(old, new), [record.key], _cause(kind, old, new))
            self.anything_changed(_cause(kind, old, new))
