"""Counts a pod on its node from the moment that another scheduler's Binding is let through."""

import asyncio
import time
from collections.abc import Callable
from typing import NamedTuple

from berth_scheduler.errors import BerthError
from berth_scheduler.kube.client import Client
from berth_scheduler.kube.resources import PODS
from berth_scheduler.kube.tasks import together
from berth_scheduler.kube.writes.pods import decode_pod
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.pod import Pod
from berth_scheduler.state.cluster import Cluster

# Shorter than kube-scheduler's longest backoff, so that a pod whose Binding another webhook always
# refuses does not keep its room from one try to the next.
HOLD_SECONDS = 5.0
_SWEEP_SECONDS = 0.25
_READS_AT_ONCE = 32


class _Hold(NamedTuple):
    uid: str
    until: float


class Holds:
    def __init__(self, client: Client, cluster: Cluster, on_lapse: Callable[[], object]) -> None:
        self._client = client
        self._cluster = cluster
        self._on_lapse = on_lapse
        self._holds: dict[str, _Hold] = {}
        """By the pod's key, oldest first."""

    def add(self, pod: Pod, node_name: str) -> None:
        self._cluster.assume(pod, node_name)
        self._holds.pop(pod.key, None)
        self._holds[pod.key] = _Hold(pod.uid, time.monotonic() + HOLD_SECONDS)

    def holds(self, pod: Pod) -> bool:
        hold = self._holds.get(pod.key)
        return pod.assumed and hold is not None and hold.uid == pod.uid

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            await together(*map(self.settle, self._overdue()))

    def _overdue(self) -> list[Pod]:
        """The held pods that the watch should have shown as bound by now."""
        now, overdue, landed = time.monotonic(), list[Pod](), []
        for key, hold in self._holds.items():
            if hold.until > now or len(overdue) == _READS_AT_ONCE:
                break
            pod = self._cluster.pods.get(key)
            if pod and pod.assumed and pod.uid == hold.uid:
                overdue.append(pod)
            else:
                landed.append(key)
        for key in landed:
            del self._holds[key]
        return overdue

    async def settle(self, pod: Pod) -> None:
        """End the hold. The pod stays counted if the server has it bound: the watch may be late."""
        hold = self._holds.get(pod.key)
        try:
            raw = await self._client.get(PODS, pod.namespace, pod.name)
        except BerthError:
            return
        if hold is None or self._holds.get(pod.key) is not hold:
            return
        current, stored = self._cluster.current(pod), decode_pod(raw) if raw else None
        if current and (stored is None or stored.metadata.uid != pod.uid):
            self._cluster.delete(Kind.POD, pod.key)
            self._on_lapse()
        elif current and stored and not stored.spec.node_name and current.assumed:
            self._cluster.revert(current)
            self._on_lapse()
        self._holds.pop(pod.key, None)
