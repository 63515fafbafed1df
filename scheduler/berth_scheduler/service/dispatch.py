"""Turns the engine's decisions into writes, and tells it how they ended."""

import logging
import time
from collections.abc import Callable

from berth_scheduler.engine.decisions import Bind, Wait
from berth_scheduler.engine.engine import Engine
from berth_scheduler.kube.writes import binds, evictions
from berth_scheduler.kube.writes.conditions import Conditions
from berth_scheduler.kube.writes.events import Events
from berth_scheduler.kube.writes.writer import Writer
from berth_scheduler.model.pod import Pod
from berth_scheduler.service.metrics import Metrics
from berth_scheduler.service.prebinds import PreBinds
from berth_scheduler.text import printable

log = logging.getLogger(__name__)

_BIND_FAILED = 'running Bind plugin "DefaultBinder": '


class Dispatcher:
    def __init__(
        self, engine: Engine, writer: Writer, metrics: Metrics, wake: Callable[[], None]
    ) -> None:
        self.engine = engine
        self.cluster = engine.cluster
        self.writer = writer
        self.metrics = metrics
        self.wake = wake
        self.conditions = Conditions(writer)
        self.events = Events(writer, metrics.events_dropped.inc)
        self.pre_binds = PreBinds(engine.cluster, writer)
        # Pods that hold room, and whose bind the server has not answered yet.
        self.unsettled: set[_DispatchedBind] = set()

    def bind(self, decision: Bind, began: float) -> None:
        binding = _DispatchedBind(self, decision, began)
        self.unsettled.add(binding)
        self.conditions.withdraw(decision.pod)
        if decision.placement.pre_binds:
            self.pre_binds.start(decision, binding.pre_binds_ended)
        else:
            self.writer.submit(self.writer.binds, binding)

    def wait(self, decision: Wait, began: float) -> None:
        pod, metrics = decision.pod, self.metrics
        result = "unschedulable" if decision.reason == "Unschedulable" else "error"
        metrics.attempt(result, pod.spec.scheduler_name, time.monotonic() - began)
        if decision.tried_preemption:
            metrics.preemptions.inc()
        if decision.victims:
            metrics.victims.observe(len(decision.victims))
        for victim in decision.victims:
            self.writer.submit(self.writer.evictions, _DispatchedEviction(self, decision, victim))
        for other in decision.displaced:
            self.conditions.report(other, other.json, nominated="")
        if result == "error" and not decision.repeat:
            log.warning("%s: %s", pod.key, printable(decision.message))
        self.report(pod, decision.reason, decision.message, decision.nominated)

    def forget(self, pod: Pod) -> None:
        """Drop what is kept about a pod that was deleted."""
        self.conditions.forget(pod)
        self.events.forget(pod)

    def report(self, pod: Pod, reason: str, message: str, nominated: str | None = None) -> None:
        self.conditions.report(pod, pod.json, failure=(reason, message), nominated=nominated)
        self.events.failed(pod, pod.spec.scheduler_name, message)


class _DispatchedBind(binds.BindWrite):
    __slots__ = ("_began", "_owner", "_step_began", "decision")

    def __init__(self, owner: Dispatcher, decision: Bind, began: float) -> None:
        super().__init__(decision.pod, decision.node_name)
        self.decision = decision
        self._owner = owner
        self._began = began
        self._step_began = time.monotonic()

    def pre_binds_ended(self, problem: str | None) -> None:
        self._end_step("PreBind", "Error" if problem else "Success")
        if problem:
            self._give_up(problem, report=True)
        else:
            self._owner.writer.submit(self._owner.writer.binds, self)

    def bound(self) -> None:
        owner, decision = self._owner, self.decision
        profile, now = decision.pod.spec.scheduler_name, self._end_step("Bind", "Success")
        owner.unsettled.discard(self)
        owner.metrics.attempt("scheduled", profile, now - self._began)
        owner.metrics.bound(decision.attempts, now - decision.queued_at)
        owner.conditions.withdraw(decision.pod)
        owner.events.scheduled(decision.pod, profile, self.node)

    def failed(self, message: str, *, pending: bool) -> None:
        self._end_step("Bind", "Error")
        self._give_up(_BIND_FAILED + message, report=pending)

    def delayed(self, message: str) -> None:
        self._owner.report(self.decision.pod, "SchedulerError", _BIND_FAILED + message)

    def _end_step(self, step: str, status: str) -> float:
        now, profile = time.monotonic(), self.decision.pod.spec.scheduler_name
        self._owner.metrics.steps[step, status, profile].observe(now - self._step_began)
        self._step_began = now
        return now

    def _give_up(self, message: str, *, report: bool) -> None:
        owner = self._owner
        owner.unsettled.discard(self)
        wait = owner.engine.bind_failed(self.decision, message)
        if wait and report:
            owner.wait(wait, self._began)
        else:
            profile = self.decision.pod.spec.scheduler_name
            owner.metrics.attempt("error", profile, time.monotonic() - self._began)
        owner.wake()


class _DispatchedEviction(evictions.EvictionWrite):
    __slots__ = ("_decision", "_owner", "_pod")

    def __init__(self, owner: Dispatcher, decision: Wait, victim: Pod) -> None:
        super().__init__(victim, decision.pod.spec.scheduler_name)
        self._owner = owner
        self._decision = decision
        self._pod = victim

    def wanted(self) -> bool:
        preemptor = self._owner.cluster.current(self._decision.pod)
        if preemptor and preemptor.nominated == self._decision.nominated:
            return True
        self._cancel()
        return False

    def evicted(self) -> None:
        preemptor, node = self._decision.pod, self._pod.node_name
        self._owner.events.preempted(self._pod, preemptor.spec.scheduler_name, preemptor, node)

    def failed(self, message: str) -> None:
        log.warning("cannot preempt %s: %s", self._pod.key, printable(message))
        self._cancel()

    def _cancel(self) -> None:
        self._owner.engine.eviction_failed(self._decision, self._pod)
        self._owner.wake()
