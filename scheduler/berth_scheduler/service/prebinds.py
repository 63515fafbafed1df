"""Pods that wait for their volumes. They hold their room, and no worker."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

import msgspec

from berth_scheduler.engine.decisions import Bind
from berth_scheduler.framework import contract
from berth_scheduler.kube.client import MERGE_PATCH
from berth_scheduler.kube.writes.writer import LENIENT, ApiWrite, Channel, Writer, transient
from berth_scheduler.model.records import Record
from berth_scheduler.model.storage import Claim, Volume
from berth_scheduler.state.cluster import Cluster

# A change to one of its claims prompts a look at once. This catches everything else.
_SWEEP_SECONDS = 1.0


@dataclass(eq=False)
class _Waiter:
    bind: Bind
    done: Callable[[str | None], None]
    deadline: float
    unwritten: int

    def claims(self) -> set[str]:
        pod = self.bind.pod
        return {f"{pod.namespace}/{use.name}" for use in pod.template.claims}


class _Patch(ApiWrite):
    def __init__(self, owner: "PreBinds", waiter: _Waiter, write: contract.Write) -> None:
        super().__init__()
        self._owner = owner
        self._waiter = waiter
        self._write = write

    async def attempt(self, channel: Channel) -> bool:
        if self._waiter not in self._owner.waiting:
            return True
        kind, result, patch = self._write
        path = kind.resource.path(result.namespace, result.name) + LENIENT
        response = await channel.send("PATCH", path, msgspec.json.encode(patch), MERGE_PATCH)
        if transient(response):
            return False
        if response.ok:
            self._waiter.unwritten -= 1
            self._owner.look_at(self._waiter)
        else:
            self._owner.finish(self._waiter, _problem(response.message))
        return True


def _problem(cause: str) -> str:
    return f'running PreBind plugin "VolumeBinding": binding volumes: {cause}'


class PreBinds:
    def __init__(self, cluster: Cluster, writer: Writer) -> None:
        self.waiting: set[_Waiter] = set()
        self._cluster = cluster
        self._writer = writer
        self._by_claim: dict[str, set[_Waiter]] = {}
        self._prompted: set[_Waiter] = set()
        self._wake = asyncio.Event()

    def start(self, bind: Bind, done: Callable[[str | None], None]) -> None:
        """`done` is called once: with None when the pod may be bound, or with the problem."""
        steps = bind.placement.pre_binds.values()
        writes = [write for step in steps for write in step.writes]
        deadline = time.monotonic() + max(step.timeout for step in steps)
        waiter = _Waiter(bind, done, deadline, len(writes))
        self.waiting.add(waiter)
        for claim in waiter.claims():
            self._by_claim.setdefault(claim, set()).add(waiter)
        for write in writes:
            self._writer.submit(self._writer.volumes, _Patch(self, waiter, write))
        self.look_at(waiter)

    def record_changed(self, record: Record | None) -> None:
        """State is in mid-change, so the look comes later."""
        if isinstance(record, Volume) and record.claim_ref:
            key = f"{record.claim_ref.namespace}/{record.claim_ref.name}"
        elif isinstance(record, Claim):
            key = record.key
        else:
            return
        if key in self._by_claim:
            self._prompted |= self._by_claim[key]
            self._wake.set()

    async def run(self) -> None:
        while True:
            try:
                async with asyncio.timeout(_SWEEP_SECONDS):
                    while await self._wake.wait():
                        self._wake.clear()
                        while self._prompted:
                            self.look_at(self._prompted.pop())
            except TimeoutError:
                for waiter in list(self.waiting):
                    self.look_at(waiter)

    def look_at(self, waiter: _Waiter) -> None:
        steps, nodes = waiter.bind.placement.pre_binds.values(), self._cluster.nodes
        pod = self._cluster.current(waiter.bind.pod)
        try:
            if pod is None or not pod.assumed:
                problem = _problem("the pod no longer waits")
            elif not waiter.unwritten and all(step.ready(nodes) for step in steps):
                problem = None
            elif time.monotonic() > waiter.deadline:
                problem = _problem("context deadline exceeded")
            else:
                return
        except contract.PluginError as error:
            problem = str(error)
        except Exception as error:  # `ready` may be a user's code.
            problem = f"running a PreBind plugin: {type(error).__name__}: {error}"
        self.finish(waiter, problem)

    def finish(self, waiter: _Waiter, problem: str | None) -> None:
        if waiter not in self.waiting:
            return
        self.waiting.remove(waiter)
        for claim in waiter.claims():
            self._by_claim[claim].remove(waiter)
            if not self._by_claim[claim]:
                del self._by_claim[claim]
        waiter.done(problem)
