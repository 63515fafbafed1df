"""Rules on other schedulers' Bindings, so that one process gives out all of the cluster's room."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import msgspec

from berth_scheduler.engine.bindings import conflicts, nominees_ahead
from berth_scheduler.errors import BerthError
from berth_scheduler.kube.client import Client
from berth_scheduler.kube.mirror import Mirror
from berth_scheduler.kube.resources import PODS
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.node import Node
from berth_scheduler.model.pod import SYSTEM_CRITICAL, Pod
from berth_scheduler.model.pod_reader import read_pod
from berth_scheduler.model.wire import Metadata, Wire
from berth_scheduler.service.holds import Holds
from berth_scheduler.state.bounded_cache import BoundedCache

# The other scheduler has its own watches, and may hear of a pod or a node a moment sooner.
_WATCH_LAG_SECONDS = 0.1
# A ruling makes at most two reads, and the API server waits one second for it.
_READ_SECONDS = 0.35
_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
# A scheduler that wants a node for this long, with no pod arriving there, has seen all that Berth
# has. It counts room differently, and the kubelet will settle which of the two is right.
INSISTING_SECONDS = 30.0


class _Target(Wire):
    name: str = ""


class BindingWire(Wire):
    metadata: Metadata
    target: _Target


class _Identity(Wire):
    uid: str = ""


class _ListedPod(Wire):
    metadata: _Identity


class _PodList(Wire):
    items: list[_ListedPod] | None = None


class _FirstRefusal(NamedTuple):
    at: float
    neighbours: frozenset[str]


class BindingJudge:
    def __init__(
        self,
        client: Client,
        mirror: Mirror,
        holds: Holds,
        *,
        own_namespace: str,
        may_refuse: Callable[[], bool],
    ) -> None:
        self._client = client
        self._mirror = mirror
        self._cluster = mirror.cluster
        self._holds = holds
        self._own_namespace = own_namespace
        self._may_refuse = may_refuse
        self._refusals: BoundedCache[_FirstRefusal] = BoundedCache(2048)
        self._lists: dict[str, asyncio.Task[list[Pod]]] = {}

    async def rule(self, namespace: str, binding: BindingWire, *, dry_run: bool) -> str | None:
        """The reason to refuse, or None. A pod that is let through counts on its node at once."""
        node_name = binding.target.name
        pod = await self._find(namespace, binding.metadata, node_name)
        if pod and pod.assumed and not dry_run and self._holds.release(pod):
            pod = self._cluster.pods[pod.key]
        if pod is None or pod.terminating or pod.spec.gates:
            return None  # The API server refuses these itself.
        if pod.node_name:
            return self._already_placed(pod, node_name)
        reasons = self._reasons(pod, node_name)
        if reasons:
            gone = await asyncio.shield(self._gone_from(node_name))
            pod = self._cluster.current(pod) or pod
            if pod.node_name:
                return self._already_placed(pod, node_name)
            with self._cluster.trial():
                for each in filter(self._cluster.current, gone):
                    self._cluster.delete(Kind.POD, each.key)
                reasons = self._reasons(pod, node_name)
        if reasons:
            return f"the room on {node_name} has gone to another pod: {', '.join(reasons)}"
        if not dry_run:
            self._holds.add(pod, node_name)
        return None

    def _already_placed(self, pod: Pod, node_name: str) -> str | None:
        """A pod cannot count on two nodes, so a second Binding must not overtake the first."""
        if pod.assumed and pod.node_name != node_name and self._refusable(pod):
            return f"the pod is already being bound to {pod.node_name}"
        return None

    def _refusable(self, pod: Pod) -> bool:
        exempt = pod.priority >= SYSTEM_CRITICAL or pod.namespace == self._own_namespace
        return not exempt and self._may_refuse()

    def _reasons(self, pod: Pod, node_name: str) -> list[str]:
        cluster = self._cluster
        node = cluster.node(node_name)
        if node is None or node.problem or pod.spec.opaque or not self._refusable(pod):
            return []
        nominees = nominees_ahead(pod, node, cluster)
        reasons = conflicts(pod, node, cluster, nominees)
        return [] if reasons and not nominees and self._insists(pod, node) else reasons

    def _insists(self, pod: Pod, node: Node) -> bool:
        now, neighbours = time.monotonic(), frozenset(each.uid for each in node.pods)
        first = self._refusals[pod.uid, node.name]
        if first is None or not neighbours <= first.neighbours:
            self._refusals.keep((pod.uid, node.name), _FirstRefusal(now, neighbours))
            return False
        return now - first.at >= INSISTING_SECONDS

    async def _find(self, namespace: str, wanted: Metadata, node_name: str) -> Pod | None:
        """The pod, from the watch if that shows it in time, and otherwise from the server."""

        def named(pod: Pod | None) -> Pod | None:
            return pod if pod and wanted.uid in ("", pod.uid) else None

        cluster, key = self._cluster, f"{namespace}/{wanted.name}"
        deadline = time.monotonic() + _WATCH_LAG_SECONDS
        while not (named(cluster.pods.get(key)) and cluster.nodes.row_of(node_name) is not None):
            if time.monotonic() > deadline:
                break
            await asyncio.sleep(0.005)
        if pod := named(cluster.pods.get(key)):
            return pod
        raw = None
        with suppress(BerthError, TimeoutError):
            async with asyncio.timeout(_READ_SECONDS):
                raw = await self._client.get(PODS, namespace, wanted.name)
        return named(cluster.pods.get(key)) or named(read_pod(raw) if raw else None)

    def _gone_from(self, node_name: str) -> asyncio.Task[list[Pod]]:
        """A new node draws many Bindings at once, so those that are refused share one list."""
        if node_name not in self._lists:
            task = self._lists[node_name] = asyncio.create_task(self._list_gone(node_name))
            task.add_done_callback(lambda _: self._lists.pop(node_name))
        return self._lists[node_name]

    async def _list_gone(self, node_name: str) -> list[Pod]:
        """The node's pods that have ended, though the watch has not yet said so."""
        bound = [pod for pod in self._cluster.pods_on(node_name) if not pod.assumed]
        if not bound:
            return []
        # From the server's cache, which has an index by node, and no older than what we know.
        params = {
            "fieldSelector": f"spec.nodeName={node_name},{_UNFINISHED}",
            "resourceVersion": self._mirror.watches[Kind.POD].version,
            "resourceVersionMatch": "NotOlderThan",
        }
        try:
            async with asyncio.timeout(_READ_SECONDS):
                raw = await self._client.call("GET", PODS.path(), params=params)
        except (BerthError, TimeoutError):
            return []
        listed = {pod.metadata.uid for pod in msgspec.json.decode(raw, type=_PodList).items or ()}
        return [pod for pod in bound if pod.uid not in listed]
