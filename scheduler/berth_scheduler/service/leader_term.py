"""One unbroken term of leadership: an engine, a writer, and the loop between them."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from random import Random

from berth_scheduler.config import Policy
from berth_scheduler.emulation.daemons import ExpectedDaemons
from berth_scheduler.engine.bindings import conflicts
from berth_scheduler.engine.decisions import Bind
from berth_scheduler.engine.engine import Engine
from berth_scheduler.engine.foreign_nominations import ForeignNominations
from berth_scheduler.engine.placing import release
from berth_scheduler.kube.client import Client
from berth_scheduler.kube.mirror import Mirror
from berth_scheduler.kube.tasks import until_one_ends
from berth_scheduler.kube.writes.writer import IN_FLIGHT, Writer
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.node import Node
from berth_scheduler.model.pod import Pod
from berth_scheduler.model.records import Record
from berth_scheduler.service.daemon_sets import DaemonSets
from berth_scheduler.service.dispatch import Dispatcher
from berth_scheduler.service.group_admission import GroupAdmission
from berth_scheduler.service.metrics import Metrics

# The engine shares the event loop with the watches, the writes and the Lease. It yields this often.
_SLICE_SECONDS = 0.003
_IDLE_SECONDS = 0.2
# Deciding pauses when this many binds wait for a worker. Binds go out in order, so a longer queue
# would delay a pod of high priority that arrives now.
_BINDS_AHEAD = 2 * IN_FLIGHT
# At shutdown, binds get most of the 30 s that Kubernetes allows by default. Other writes get only a
# moment, because the standby cannot take over until they end.
_BIND_DRAIN_SECONDS = 20.0
_REST_DRAIN_SECONDS = 0.5


class LeaderTerm:
    def __init__(
        self,
        client: Client,
        mirror: Mirror,
        daemon_sets: DaemonSets,
        policy: Policy,
        metrics: Metrics,
        leading: Callable[[], bool],
    ) -> None:
        self.cluster = mirror.cluster
        self.engine = Engine(
            self.cluster,
            policy.profiles,
            clock=time.monotonic,
            wall_clock=time.time,
            rng=Random(),
            backoff=policy.backoff,
        )
        self.writer = Writer(client, leading, metrics.answers)
        if policy.connection.qps:
            self.writer.limit_rate(policy.connection.qps, policy.connection.burst or 100)
        self._mirror = mirror
        self._daemon_sets = daemon_sets
        self._daemons = ExpectedDaemons(self.cluster, time.monotonic)
        self._foreign_nominations = ForeignNominations(self.cluster, policy.names)
        self._admission = GroupAdmission(client, self.cluster, policy.names, leading)
        self._metrics = metrics
        self._leading = leading
        self._woken = asyncio.Event()
        self._dispatcher = Dispatcher(self.engine, self.writer, metrics, self.wake)

    def wake(self) -> None:
        self._woken.set()

    async def run(self, stop: asyncio.Event) -> None:
        """Schedule until leadership lapses, or until `stop` is set and the binds have ended."""
        self.cluster.observers.append(self)
        self._mirror.on_change = self.wake
        stop_daemons = self._daemon_sets.feed(self._daemons, self.cluster)
        self._metrics.term_began(self.engine.queue, self.writer.lanes)
        try:
            await until_one_ends(
                self.writer.run(),
                self._dispatcher.pre_binds.run(),
                self._admission.run(),
                self._decide(stop),
            )
        finally:
            self._metrics.term_ended()
            self._metrics.events_dropped.inc(len(self.writer.events))
            self._mirror.on_change = lambda: None
            self.cluster.observers.remove(self)
            self.engine.stop()
            stop_daemons()

    async def _decide(self, stop: asyncio.Event) -> None:
        loop, binds = asyncio.get_running_loop(), self.writer.binds
        while self._leading() and not stop.is_set():
            self._woken.clear()
            pause = _IDLE_SECONDS
            if binds.backlog >= _BINDS_AHEAD:
                await asyncio.sleep(0.005)
                continue
            if self._mirror.current:
                self._foreign_nominations.sweep(time.monotonic())
                if not self._daemons.update() or self._decide_some():
                    await asyncio.sleep(0)
                    continue
                if (due := self.engine.next_due()) is not None:
                    pause = min(pause, max(due - time.monotonic(), 0.001))
            timer = loop.call_later(pause, self.wake)
            await self._woken.wait()
            timer.cancel()
        await self._drain(lambda: len(binds), _BIND_DRAIN_SECONDS)
        await self._drain(lambda: sum(map(len, self.writer.lanes)), _REST_DRAIN_SECONDS)

    def _decide_some(self) -> bool:
        """Decide for one slice of time. Returns False if no pod is left to try."""
        step, dispatcher, timed = (
            self.engine.step,
            self._dispatcher,
            self._metrics.algorithm.observe,
        )
        began = time.monotonic()
        deadline = began + _SLICE_SECONDS
        while began < deadline:
            decisions = step()
            if decisions is None:
                return False
            if decisions:
                timed(self.engine.attempt_seconds)
            for decision in decisions:
                if isinstance(decision, Bind):
                    dispatcher.bind(decision, began)
                else:
                    dispatcher.wait(decision, began)
            began = time.monotonic()
        return True

    async def _drain(self, left: Callable[[], int], seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while left() and self._leading():
                    await asyncio.sleep(0.01)

    def forget_decisions(self) -> None:
        """Undo what this term assumed and the server has not confirmed: another may lead next."""
        cluster = self.cluster
        for binding in self._dispatcher.unsettled:
            release(binding.decision.placement, cluster)
        for pod in list(cluster.pods.values()):
            if pod.preempted and not pod.terminating:
                cluster.mark_preempted(pod, False)
            if pod.nomination_decided and not pod.node_name:
                cluster.revert(pod)

    # The cluster's observer.

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and not new:
            self._dispatcher.forget(old)
        if new and new.node_name and not new.assumed and not (old and old.node_name):
            self._bound_unasked(new, by_binding=old is not None)

    def _bound_unasked(self, pod: Pod, *, by_binding: bool) -> None:
        """A pod has arrived on its node, and the leader had not counted it there."""
        if by_binding and self._metrics.serves_admission:
            self._metrics.unreviewed.inc()
        node = self.cluster.node(pod.node_name)
        if node is None:
            return
        # A pinned pod that overfills its node is a race only if a bind to it was in flight.
        served = self.engine.profiles if by_binding else ()
        if any(each.assumed or each.spec.scheduler_name in served for each in node.pods):
            with self.cluster.trial():
                self.cluster.delete(Kind.POD, pod.key)
                if conflicts(pod, node, self.cluster):
                    self._metrics.races.inc()

    def node_changed(self, old: Node | None, new: Node | None) -> None:
        pass

    def ended_changed(self, gang: str) -> None:
        pass

    def record_changed(self, kind: Kind, old: Record | None, new: Record | None) -> None:
        self._dispatcher.pre_binds.record_changed(new or old)
        self._admission.record_changed(new)
