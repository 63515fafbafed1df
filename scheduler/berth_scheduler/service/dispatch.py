"""Turns the engine's decisions into writes, and tells it how they ended."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from berth_scheduler.engine.decisions import Bind, GangNotice, Wait
from berth_scheduler.engine.engine import Engine
from berth_scheduler.kube.writes import binds, evictions
from berth_scheduler.kube.writes.conditions import Conditions
from berth_scheduler.kube.writes.events import Events
from berth_scheduler.kube.writes.writer import Writer
from berth_scheduler.model.pod import Pod
from berth_scheduler.service.metrics import Metrics
from berth_scheduler.service.prebinds import PreBindProblem, PreBinds, PreBindWait
from berth_scheduler.text import printable

log = logging.getLogger(__name__)

_BIND_FAILED = 'running Bind plugin "DefaultBinder": '


@dataclass
class _HeldBinds:
    bindings: list["_DispatchedBind"]
    wait: PreBindWait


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
        self._starting: list[_DispatchedBind] = []
        """The binds of the gang that is being handed over."""
        self._held: dict[str, _HeldBinds] = {}
        """By gang, the binds that wait for some member's pre-bind steps."""
        engine.on_notice, metrics.gangs.engine = self._notice, engine

    def bind(self, decision: Bind, began: float) -> None:
        binding = _DispatchedBind(self, decision, began)
        self.unsettled.add(binding)
        self.conditions.withdraw(decision.pod)
        if decision.starts_gang:
            self._starting.append(binding)
            if len(self._starting) == decision.starts_gang:
                gang, self._starting = self._starting, []
                self._send(gang, decision.pod.gang)
        elif decision.placement.pre_binds or self._held:
            # A member above the minimum must not be bound before those that make it up.
            self._send([binding], decision.pod.gang if decision.pod.gang in self._held else "")
        else:
            self.writer.submit(self.writer.binds, binding)

    def _send(self, bindings: list["_DispatchedBind"], gang: str) -> None:
        """Send all of them once every pre-bind step is ready, or none."""
        decisions = [binding.decision for binding in bindings]
        if held := self._held.get(gang):
            held.bindings += bindings
            self.pre_binds.extend(held.wait, decisions)
        elif any(decision.placement.pre_binds for decision in decisions):

            def ended(problem: PreBindProblem | None) -> None:
                self._held.pop(gang, None)
                for binding in bindings:
                    binding.pre_binds_ended(problem, with_gang=bool(gang))

            wait = PreBindWait(ended)
            if gang:
                self._held[gang] = _HeldBinds(bindings, wait)
            self.pre_binds.extend(wait, decisions)
        else:
            for binding in bindings:
                self.writer.submit(self.writer.binds, binding)

    def _notice(self, notice: GangNotice) -> None:
        self.metrics.gangs.notice(notice)
        self.events.about_gang(notice.group, notice.reason, notice.scheduler_name, notice.message)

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

    @property
    def priority(self) -> int:
        return self.decision.pod.priority

    def pre_binds_ended(self, problem: PreBindProblem | None, *, with_gang: bool) -> None:
        self._end_step("PreBind", "Error" if problem else "Success")
        if problem:
            pod, message = problem
            if pod is not self.decision.pod:
                message = f'its PodGroup\'s member "{pod.name}" could not be bound: {message}'
            # None of them was bound, so the gang has no claim on the room.
            self._give_up(message, report=True, keep_room=not with_gang)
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

    def _give_up(self, message: str, *, report: bool, keep_room: bool = True) -> None:
        owner = self._owner
        owner.unsettled.discard(self)
        wait = owner.engine.bind_failed(self.decision, message, keep_room=keep_room)
        if wait and report:
            owner.wait(wait, self._began)
        else:
            profile = self.decision.pod.spec.scheduler_name
            owner.metrics.attempt("error", profile, time.monotonic() - self._began)
        owner.wake()


class _DispatchedEviction(evictions.EvictionWrite):
    __slots__ = ("_decision", "_owner", "_pod")

    def __init__(self, owner: Dispatcher, decision: Wait, victim: Pod) -> None:
        stalled = victim.gang in decision.stalled
        super().__init__(victim, decision.pod.spec.scheduler_name, within_budget=stalled)
        self._owner = owner
        self._decision = decision
        self._pod = victim

    def wanted(self) -> bool:
        preemptor = self._owner.cluster.current(self._decision.pod)
        if preemptor and preemptor.nominated == self._decision.nominated:
            return True
        # The pod may have started on the first node that came free. The rest of the gang goes too.
        if preemptor and preemptor.node_name and self._pod.node_name != self._decision.nominated:
            return True
        self._cancel()
        return False

    def evicted(self) -> None:
        preemptor, node = self._decision.pod, self._pod.node_name
        if self.within_budget:
            self._owner.metrics.gangs.evicted_pods.inc()
            self._owner.events.evicted(self._pod, preemptor.spec.scheduler_name, preemptor)
        else:
            self._owner.events.preempted(self._pod, preemptor.spec.scheduler_name, preemptor, node)

    def failed(self, message: str) -> None:
        log.warning(
            "cannot %s %s: %s",
            "evict" if self.within_budget else "preempt",
            self._pod.key,
            printable(message),
        )
        self._cancel()

    def _cancel(self) -> None:
        self._owner.engine.eviction_failed(self._decision, self._pod)
        self._owner.wake()
