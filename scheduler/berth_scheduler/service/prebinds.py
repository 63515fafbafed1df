"""Placed pods that wait for their pre-bind steps, such as the binding of their volumes.

Such a pod keeps its room on the node, and occupies none of the writer's workers. The members of a
gang share one wait, so that none is bound until all can be.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from berth_scheduler.engine.decisions import Bind
from berth_scheduler.engine.pre_binds import PreBindError, pre_binds_ready
from berth_scheduler.framework.contract import PluginError, Write
from berth_scheduler.kube.client import MERGE_PATCH
from berth_scheduler.kube.writes.writer import LENIENT, ApiWrite, Channel, Writer, transient
from berth_scheduler.model.pod import Pod
from berth_scheduler.model.records import Record
from berth_scheduler.model.storage import Claim, Volume
from berth_scheduler.state.cluster import Cluster

# Every waiting pod is checked this often, and also as soon as one of its claims changes.
_SWEEP_SECONDS = 1.0


class PreBindProblem(NamedTuple):
    pod: Pod
    message: str


class PreBindWait:
    def __init__(self, done: Callable[[PreBindProblem | None], None]) -> None:
        """`done` is called once: with None when all the pods may be bound, or with a problem."""
        self.done = done
        self.pods: list[_WaitingPod] = []
        self.unready: set[_WaitingPod] = set()


@dataclass(eq=False)
class _WaitingPod:
    bind: Bind
    wait: PreBindWait
    began: float
    unwritten: Counter[str]
    """By plugin, how many writes the API server has yet to accept. It holds no zeros."""

    def claims(self) -> set[str]:
        pod = self.bind.pod
        return {f"{pod.namespace}/{use.name}" for use in pod.template.claims}


class _PreBindWrite(ApiWrite):
    def __init__(self, owner: "PreBinds", waiter: _WaitingPod, plugin: str, write: Write) -> None:
        super().__init__()
        self._owner = owner
        self._waiter = waiter
        self._plugin = plugin
        self._write = write

    @property
    def namespace(self) -> str:
        return self._waiter.bind.pod.namespace

    async def attempt(self, channel: Channel) -> bool:
        if self._waiter not in self._owner.waiting:
            return True
        kind, result, patch = self._write
        path = kind.resource.path(result.namespace, result.name) + LENIENT
        response = await channel.send("PATCH", path, msgspec.json.encode(patch), MERGE_PATCH)
        if transient(response):
            return False
        if response.ok:
            self._waiter.unwritten -= Counter([self._plugin])
            self._owner.check(self._waiter)
        else:
            self._owner.fail(self._waiter, str(PreBindError(self._plugin, response.message)))
        return True


class PreBinds:
    def __init__(self, cluster: Cluster, writer: Writer) -> None:
        self.waiting: set[_WaitingPod] = set()
        self._cluster = cluster
        self._writer = writer
        self._by_claim: dict[str, set[_WaitingPod]] = {}
        self._to_check: set[_WaitingPod] = set()
        self._wake = asyncio.Event()

    def extend(self, wait: PreBindWait, binds: Iterable[Bind]) -> None:
        """Begin these pods' steps, as a part of `wait`."""
        added = [self._start(wait, bind) for bind in binds]
        wait.pods += added
        wait.unready.update(added)
        for waiter in added:
            self.check(waiter)

    def _start(self, wait: PreBindWait, bind: Bind) -> _WaitingPod:
        steps = bind.placement.pre_binds
        writes = [(plugin, write) for plugin, step in steps.items() for write in step.writes]
        waiter = _WaitingPod(bind, wait, time.monotonic(), Counter(plugin for plugin, _ in writes))
        self.waiting.add(waiter)
        for claim in waiter.claims():
            self._by_claim.setdefault(claim, set()).add(waiter)
        for plugin, write in writes:
            self._writer.submit(self._writer.volumes, _PreBindWrite(self, waiter, plugin, write))
        return waiter

    def record_changed(self, record: Record | None) -> None:
        """The cluster calls this in the middle of an update, so `run` does the checking later."""
        if isinstance(record, Volume) and record.claim_ref:
            key = f"{record.claim_ref.namespace}/{record.claim_ref.name}"
        elif isinstance(record, Claim):
            key = record.key
        else:
            return
        if key in self._by_claim:
            self._to_check |= self._by_claim[key]
            self._wake.set()

    async def run(self) -> None:
        while True:
            try:
                async with asyncio.timeout(_SWEEP_SECONDS):
                    while await self._wake.wait():
                        self._wake.clear()
                        while self._to_check:
                            self.check(self._to_check.pop())
            except TimeoutError:
                for waiter in list(self.waiting):
                    self.check(waiter)

    def check(self, waiter: _WaitingPod) -> None:
        """End the wait if all its pods may be bound now, or this one never will be."""
        wait = waiter.wait
        if waiter not in self.waiting or self._failed_meanwhile(waiter):
            return
        if waiter in wait.unready:
            steps, waited = waiter.bind.placement.pre_binds, time.monotonic() - waiter.began
            try:
                if pre_binds_ready(steps, self._cluster.nodes, waited, waiter.unwritten):
                    wait.unready.remove(waiter)
            except PluginError as error:
                self.fail(waiter, str(error))
                return
        # Members that were ready long ago may have been deleted since the last sweep.
        if not wait.unready and not any(map(self._failed_meanwhile, wait.pods)):
            self._finish(wait, None)

    def fail(self, waiter: _WaitingPod, message: str) -> None:
        if waiter in self.waiting:
            self._finish(waiter.wait, PreBindProblem(waiter.bind.pod, message))

    def _failed_meanwhile(self, waiter: _WaitingPod) -> bool:
        pod = self._cluster.current(waiter.bind.pod)
        if pod is None or not pod.assumed or pod.terminating:
            self.fail(waiter, "the pod no longer waits")
        elif self._cluster.node(pod.node_name) is None:
            self.fail(waiter, f'node "{pod.node_name}" was deleted')
        return waiter not in self.waiting

    def _finish(self, wait: PreBindWait, problem: PreBindProblem | None) -> None:
        for waiter in wait.pods:
            self.waiting.remove(waiter)
            for claim in waiter.claims():
                self._by_claim[claim].remove(waiter)
                if not self._by_claim[claim]:
                    del self._by_claim[claim]
        wait.pods.clear()
        wait.unready.clear()
        wait.done(problem)
