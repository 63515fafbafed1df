"""Rules on other schedulers' Bindings, so that one process gives out all of the cluster's room."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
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
# A pod that is still there this long after its grace period may never go.
_STUCK = timedelta(seconds=60)
_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
# A scheduler that wants a node for this long, with no pod arriving there, has seen all that is
# bound. So it is not racing anyone.
INSISTING_SECONDS = 30.0


class _Target(Wire):
    name: str = ""


class BindingWire(Wire):
    metadata: Metadata
    target: _Target


class _Identity(Wire):
    uid: str = ""
    deletion_timestamp: datetime | None = None


class _ListedPod(Wire):
    metadata: _Identity


class _PodList(Wire):
    items: list[_ListedPod] | None = None


class _NodeOnServer(NamedTuple):
    gone: Sequence[Pod] = ()
    """Its pods that have ended, though the watch has not yet said so."""
    makes_room: bool = True
    """A pod is ending there, and is not stuck."""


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
        self._lists: dict[str, asyncio.Task[_NodeOnServer]] = {}

    async def rule(self, namespace: str, binding: BindingWire, *, dry_run: bool) -> str | None:
        """The reason to refuse, or None. A pod that is let through counts on its node at once."""
        node_name = binding.target.name
        pod = await self._find(namespace, binding.metadata, node_name)
        if pod and self._holds.holds(pod) and pod.node_name != node_name and not dry_run:
            with suppress(TimeoutError):  # An earlier Binding of it may have landed.
                await asyncio.wait_for(self._holds.settle(pod), _READ_SECONDS)
            pod = self._cluster.current(pod)
        if pod is None or pod.terminating or pod.spec.gates:
            return None  # The API server refuses these itself.
        if pod.node_name:
            return self._already_placed(pod, node_name)
        if self._reasons(pod, node_name):
            on_server = await asyncio.shield(self._look_at(node_name))
            known = self._cluster.pods.get(pod.key, pod)
            if known.node_name or known.uid != pod.uid:
                return self._already_placed(known, node_name) if known.uid == pod.uid else None
            with self._cluster.trial():
                for each in filter(self._cluster.current, on_server.gone):
                    self._cluster.delete(Kind.POD, each.key)
                reasons = self._reasons(known, node_name, on_server)
            if reasons:
                return f"the room on {node_name} has gone to another pod: {', '.join(reasons)}"
            pod = known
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

    def _reasons(
        self, pod: Pod, node_name: str, on_server: _NodeOnServer | None = None
    ) -> list[str]:
        cluster = self._cluster
        node = cluster.node(node_name)
        if node is None or node.problem or pod.spec.opaque or not self._refusable(pod):
            return []
        nominees = nominees_ahead(pod, node, cluster)
        reasons = conflicts(pod, node, cluster, nominees)
        if not (reasons and on_server):
            return reasons
        if not self._insists(pod, node, restart=bool(nominees) and on_server.makes_room):
            return reasons
        with cluster.trial():
            for each in [each for each in cluster.pods.values() if each.assumed]:
                cluster.forget(each)
            if conflicts(pod, node, cluster):
                return []  # It knows all this, and so counts room differently.
        # A nominee has had its chance, unless it waits for its gang's victims on other nodes.
        return conflicts(pod, node, cluster, [each for each in nominees if each.gang])

    def _insists(self, pod: Pod, node: Node, *, restart: bool) -> bool:
        now, neighbours = time.monotonic(), frozenset(p.uid for p in node.pods if not p.assumed)
        first = self._refusals[pod.uid, node.name]
        if restart or first is None or not neighbours <= first.neighbours:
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

    def _look_at(self, node_name: str) -> asyncio.Task[_NodeOnServer]:
        """A new node draws many Bindings at once, so those that are refused share one list."""
        if node_name not in self._lists:
            task = self._lists[node_name] = asyncio.create_task(self._list_pods(node_name))
            task.add_done_callback(lambda _: self._lists.pop(node_name))
        return self._lists[node_name]

    async def _list_pods(self, node_name: str) -> _NodeOnServer:
        bound = [pod for pod in self._cluster.pods_on(node_name) if not pod.assumed]
        if not bound:
            return _NodeOnServer(makes_room=False)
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
            return _NodeOnServer()
        listed = [pod.metadata for pod in msgspec.json.decode(raw, type=_PodList).items or ()]
        uids, stuck_before = {each.uid for each in listed}, datetime.now(UTC) - _STUCK
        return _NodeOnServer(
            [pod for pod in bound if pod.uid not in uids],
            any(
                each.deletion_timestamp and each.deletion_timestamp > stuck_before
                for each in listed
            ),
        )
