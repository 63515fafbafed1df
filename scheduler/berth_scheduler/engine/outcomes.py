"""Records how an attempt ended, in state and in the queue, and says what to write."""

from collections.abc import Callable, Container, Sequence
from math import inf

from berth_scheduler.engine.decisions import Bind, Wait
from berth_scheduler.engine.placing import place
from berth_scheduler.engine.queue.job import Job
from berth_scheduler.engine.queue.scheduling_queue import LONGEST_WAIT, Backoff, Queue
from berth_scheduler.engine.queue.unschedulable import WaitFor
from berth_scheduler.framework.profile import Profile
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
        """Raises `PluginError`. The job stays, taken, until the API server shows the bind."""
        job = self._queue.entries[pod.key]
        if job.place != "taken":
            self._queue.take(job)
        placement = place(profile, pod, node, self._cluster)
        return Bind(pod, node.name, placement, job.attempts, job.queued_at)

    def error(self, pod: Pod, message: str, keep_room_on: str = "") -> Wait:
        """An error says nothing of what would cure it, so the pod sits out its whole backoff."""
        self._cluster.nominate(pod, keep_room_on)
        job, now = self._queue.entries[pod.key], self._clock()
        job.errors += 1
        job.not_before = job.ready_at = now + self._backoff.after(job.errors)
        self._queue.wake(job, "ScheduleAttemptFailure", now)
        return Wait(
            pod, "SchedulerError", message, keep_room_on, repeat=_note_message(job, message)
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

    def park(self, job: Job, wait_for: WaitFor, until: float = inf) -> None:
        """Set the job aside until a change could help it, or at the latest `until`."""
        self._queue.park(job, min(until, self._clock() + LONGEST_WAIT), wait_for)

    def report(self, pod: Pod, message: str) -> Wait:
        job = self._queue.entries[pod.key]
        job.errors = 0
        nominated = self._cluster.pods[pod.key].nominated
        return Wait(pod, "Unschedulable", message, nominated, repeat=_note_message(job, message))


def _same_gang(one: Pod, other: Pod) -> bool:
    return bool(one.gang) and one.gang == other.gang


def _note_message(job: Job, message: str) -> bool:
    """Returns whether the last attempt ended with the same message."""
    repeat, job.message = job.message == message, message
    return repeat
