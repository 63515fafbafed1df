"""Records how an attempt ended, in state and in the queue, and says what to write."""

from collections.abc import Callable, Container, Hashable, Iterable, Sequence

from berth_scheduler.engine.attempt import Failure
from berth_scheduler.engine.decisions import Bind, Wait
from berth_scheduler.engine.placing import place
from berth_scheduler.engine.queue.scheduling_queue import LONGEST_WAIT, Backoff, Queue, QueueEntry
from berth_scheduler.framework.profile import Profile
from berth_scheduler.framework.retries import Retry
from berth_scheduler.model.node import Node
from berth_scheduler.model.pod import Pod
from berth_scheduler.state.cluster import Cluster


class Outcomes:
    def __init__(
        self,
        cluster: Cluster,
        served: Container[str],
        queue: Queue,
        clock: Callable[[], float],
        backoff: Backoff,
    ) -> None:
        self._cluster = cluster
        self._served = served
        self._queue = queue
        self._clock = clock
        self._backoff = backoff

    def bind(self, profile: Profile, pod: Pod, node: Node) -> Bind:
        """Raises `PluginError`. The entry stays, taken, until the API server shows the bind."""
        entry = self._queue.entries[pod.key]
        if entry.place != "taken":
            self._queue.take(entry)
        placement = place(profile, pod, node, self._cluster)
        return Bind(pod, node.name, placement, entry.attempts, entry.queued_at)

    def error(self, pod: Pod, message: str, keep_room_on: str = "") -> Wait:
        """An error says nothing of what would cure it, so the pod sits out its whole backoff."""
        self._cluster.nominate(pod, keep_room_on)
        entry, now = self._queue.entries[pod.key], self._clock()
        entry.errors += 1
        entry.since = now
        entry.not_before = entry.ready_at = now + self._backoff.after(entry.errors)
        self._queue.wake(entry, "ScheduleAttemptFailure", now)
        return Wait(
            pod, "SchedulerError", message, keep_room_on, repeat=_note_message(entry, message)
        )

    def keep_room(self, pod: Pod, node_name: str, victims: Sequence[Pod]) -> list[Pod]:
        """Nominate the pod, and return the pods of lower priority that lose their nomination."""
        cluster = self._cluster
        for victim in victims:
            cluster.mark_preempted(victim, True)
        rivals = cluster.nominations.on(node_name) if victims else ()
        displaced = [
            other
            for other in rivals
            if other.priority < pod.priority
            and not _same_gang(other, pod)
            # Another scheduler's nomination is for that scheduler to change.
            and other.spec.scheduler_name in self._served
            and cluster.current(other)
        ]
        for other in displaced:
            cluster.nominate(other, "")
        cluster.nominate(pod, node_name)
        return displaced

    def wait(
        self,
        pod: Pod,
        failure: Failure,
        group_key: Hashable,
        retries: Callable[[], Iterable[tuple[str, Retry]]],
        *,
        rest: float = 0.0,
        until: float | None = None,
    ) -> Wait:
        """Park the pod: for at least `rest` seconds, and no longer than `until`."""
        entry, now = self._queue.entries[pod.key], self._clock()
        entry.errors = 0
        entry.since = now
        nominated = self._cluster.pods[pod.key].nominated
        # A pod that has room kept for it should take it as soon as it is free.
        entry.ready_at = now if nominated else now + self._backoff.after(entry.attempts)
        entry.not_before = now + rest
        self._queue.park(
            entry, min(until or now + LONGEST_WAIT, now + LONGEST_WAIT), group_key, retries
        )
        return Wait(
            pod,
            "Unschedulable",
            failure.message,
            nominated,
            failure.eviction.victims if failure.eviction else (),
            tried_preemption=failure.tried_preemption,
            repeat=_note_message(entry, failure.message),
        )


def _same_gang(one: Pod, other: Pod) -> bool:
    return bool(one.gang) and one.gang == other.gang


def _note_message(entry: QueueEntry, message: str) -> bool:
    """Returns whether the last attempt ended with the same message."""
    repeat, entry.message = entry.message == message, message
    return repeat
