"""Runs the engine on a virtual clock, and plays the API server's part in its decisions."""

from collections.abc import Callable, Collection, Iterable
from functools import cached_property, partial
from heapq import heappop, heappush
from itertools import count
from math import inf
from random import Random

from berth_scheduler.engine.decisions import Bind, Decision, Wait
from berth_scheduler.engine.engine import Engine
from berth_scheduler.engine.queue.scheduling_queue import Backoff
from berth_scheduler.framework.profile import Profile
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.pod import Pod
from berth_scheduler.state.cluster import Cluster


class Driver:
    """The same cluster, seed and calls give the same decisions.

    One that is made inside a trial plays there, and is dropped with it. Outside a trial, call
    `engine.stop` when it is no longer needed.
    """

    def __init__(
        self,
        cluster: Cluster,
        profiles: Iterable[Profile],
        *,
        seed: int = 0,
        pending: Collection[Pod] | None = None,
        bind_seconds: float = 0.0,
        stop_seconds: float = 0.0,
        on_decision: Callable[[Decision], object] = lambda decision: None,
        on_preempted: Callable[[Pod, Pod], object] = lambda victim, preemptor: None,
    ) -> None:
        """A bind lands after `bind_seconds`, and a victim is gone after `stop_seconds`.

        With `math.inf` that is left to the caller. `pending` is as for `Engine`.
        """
        self.now = 0.0
        self.cluster = cluster
        self.engine = Engine(
            cluster,
            profiles,
            clock=lambda: self.now,
            wall_clock=lambda: self.epoch + self.now,
            rng=Random(seed),
            pending=pending,
        )
        self.bind_seconds, self.stop_seconds = bind_seconds, stop_seconds
        self._on_decision, self._on_preempted = on_decision, on_preempted
        self._events: list[tuple[float, int, Callable[[], object]]] = []
        self._order = count()
        self._landed = 0

    @cached_property
    def epoch(self) -> float:
        """The date at which the clock was 0. The last that a pod shows is the nearest known."""
        times = (
            time for pod in self.cluster.pods.values() for time in (pod.created, pod.start_time)
        )
        return max((time for time in times if time < inf), default=0.0)

    def submit(self, pod: Pod, profile: Profile) -> None:
        """Create a pending pod, and serve its scheduler name with this profile."""
        self.engine.profiles.setdefault(pod.spec.scheduler_name, profile)
        self.cluster.put_pod(pod)

    def after(self, seconds: float, event: Callable[[], object]) -> None:
        if not seconds:
            event()
        elif seconds < inf:
            heappush(self._events, (self.now + seconds, next(self._order), event))

    def step(self) -> bool:
        """Let the events that are due happen, and make one attempt. False if no pod is due."""
        while self._events and self._events[0][0] <= self.now:
            heappop(self._events)[2]()
        decisions = self.engine.step()
        for decision in decisions or ():
            self._on_decision(decision)
            if isinstance(decision, Bind):
                self.after(self.bind_seconds, partial(self.confirm, decision))
            elif decision.nominated:
                self._evict_for(decision)
        return decisions is not None

    def run_active(self) -> None:
        """Attempt the pods in the active queue, and leave those in backoff. No time passes."""
        while self.engine.queue.any_active():
            self.step()

    def settle(self) -> None:
        """Run until no event is left, and a round with every backoff over has changed nothing.

        A pod whose plugin keeps failing is due again and again, so an empty queue may never come.
        """
        rested = False
        while True:
            landed = self._landed
            while self.step():
                pass
            if self._events:
                self.now, rested = self._events[0][0], False
            elif kept_until := self.engine.reservations.kept_until:
                self.now, rested = kept_until, False
            elif rested and landed == self._landed:
                return
            else:
                self.now, rested = self.now + Backoff().longest, True

    def confirm(self, bind: Bind) -> None:
        """Show the pod as bound, as the watch would."""
        if (pod := self.cluster.current(bind.pod)) and pod.assumed:
            self._landed += 1
            self.cluster.put_pod(pod.bound_to(bind.node_name))

    def _evict_for(self, wait: Wait) -> None:
        # The pod may also be waiting for victims that the cluster's own scheduler chose earlier.
        earlier = [pod for pod in self.cluster.pods_on(wait.nominated) if pod.preempted]
        for victim in {pod.key: pod for pod in (*wait.victims, *earlier)}.values():
            self.after(self.stop_seconds, partial(self._remove, victim, wait.pod))

    def _remove(self, victim: Pod, preemptor: Pod) -> None:
        if self.cluster.current(victim):
            self._landed += 1
            self.cluster.delete(Kind.POD, victim.key)
            self._on_preempted(victim, preemptor)
