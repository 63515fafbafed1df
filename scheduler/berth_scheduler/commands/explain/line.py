"""A waiting job's place in Berth's queue, and the reservations that it has or must respect."""

from collections.abc import Callable, Iterator

from berth_scheduler.commands.explain.result import Cause, PlaceInLine
from berth_scheduler.engine.queue.job import Job
from berth_scheduler.engine.queue.order import ArrivalOrder, by_order
from berth_scheduler.engine.reservations.choice import pods_in_the_way
from berth_scheduler.engine.reservations.holders import Reservations
from berth_scheduler.engine.waiting_jobs import waiting_jobs
from berth_scheduler.framework.profile import Profile
from berth_scheduler.model.pod import Pod
from berth_scheduler.state.cluster import Cluster
from berth_scheduler.text import counted, some

MOST_AHEAD = 20


def _title(job: Job) -> str:
    return f"{'PodGroup' if job.is_gang else 'pod'} {job.key}"


class WaitingLine:
    """It is worked out from the cluster, as a scheduler that has just started would."""

    def __init__(
        self, pod: Pod, profile_for: Callable[[str], Profile], cluster: Cluster, now: float
    ) -> None:
        names = {each.spec.scheduler_name for each in cluster.pods.values() if not each.node_name}
        self._profiles = profiles = {name: profile_for(name) for name in names}
        self._cluster, self._now, order = cluster, now, ArrivalOrder()
        self._reservations = Reservations(cluster, profiles, order, lambda: 0.0, lambda: now)
        self._job: Job | None = None
        jobs = []
        for job, demand in waiting_jobs(cluster, profiles):
            jobs.append(job)
            self._reservations.waits(job, demand)
            if any(each.key == pod.key for each in demand.pods):
                self._job = job
        self._jobs = sorted(jobs, key=by_order(order))
        if self._job:
            # Only the scheduler knows for how long a gang has been broken.
            self._reservations.update((), stalled=[job.key for job in jobs if job.urgent])

    def profile_for(self, name: str) -> Profile:
        """With a filter for the reservations that bind the pod's job."""
        return (self._reservations.profiles_for(self._job) if self._job else self._profiles)[name]

    def place(self) -> PlaceInLine | None:
        """None if the pod is not in Berth's queue."""
        if self._job is None:
            return None
        index, held = self._jobs.index(self._job), self._reservations.held.get(self._job)
        return PlaceInLine(
            index + 1,
            len(self._jobs),
            [_title(job) for job in self._jobs[: min(index, MOST_AHEAD)]],
            sorted(held.amounts) if held else [],
            sorted(pod.key for pod in pods_in_the_way(held, self._cluster, self._now))
            if held
            else [],
            [_title(each.job) for each in self._reservations.binding(self._job)],
        )


def line_findings(line: PlaceInLine, *, is_gang: bool, held_back: bool) -> Iterator[Cause]:
    """`held_back` says that a reservation rules out some node."""
    if is_gang or held_back or line.reserved_nodes:
        text = f"It is number {line.place:,} of {counted(line.jobs, 'job')} in line"
        more = line.place - 1 - min(len(line.ahead), 3)
        behind = f", behind {', '.join(line.ahead[:3])}" if line.ahead else ""
        yield Cause("in-line", f"{text}{behind}{f' and {more:,} more' if more else ''}.")
    if line.reserved_nodes:
        ending = f" It waits for {some(line.waits_for)} to end." if line.waits_for else ""
        yield Cause(
            "has-reservation", f"Room on {some(line.reserved_nodes)} is reserved for it.{ending}"
        )
    if held_back:
        yield Cause(
            "held-back", f"Room that it could use is reserved for {some(line.reserved_for)}."
        )
