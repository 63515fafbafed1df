"""Stands in for the kubelet of every node: `python -m berth.sandbox.simulator KUBECONFIG SECONDS`.

It works from the present state of each object, so a lost or refused write is simply done again.
"""

import asyncio
import logging
import sys
from collections import defaultdict
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from berth.sandbox import kubelet
from berth.sandbox.allocations import Allocation, Allocations
from berth.sandbox.kubelet import Object
from berth_scheduler.errors import BerthError
from berth_scheduler.kube.client import STRATEGIC_PATCH, ApiError, Client
from berth_scheduler.kube.credentials import Credentials
from berth_scheduler.kube.raw_store import RawStore
from berth_scheduler.kube.resources import LEASES, PODS
from berth_scheduler.kube.watch import Watch
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.resources import Resource
from berth_scheduler.runtime import event_loop

log = logging.getLogger(__name__)

_WORKERS = 8
_RETRY_SECONDS = 1.0


class _PodStore(RawStore):
    """Knows when a list is under way, during which it lacks some pods and holds deleted ones."""

    def __init__(self, on_change: Callable[[str], None], on_listed: Callable[[], None]) -> None:
        super().__init__(PODS, on_change=on_change)
        self.complete = False
        self._on_listed = on_listed

    def list_started(self) -> None:
        super().list_started()
        self.complete = False

    def list_finished(self) -> None:
        super().list_finished()
        self.complete = True
        self._on_listed()


class _WorkQueue:
    """Calls `reconcile` for each object that is revisited, never twice at once for one object."""

    def __init__(
        self, store: RawStore, reconcile: Callable[[str, Object], Awaitable[None]]
    ) -> None:
        self.store = store
        self._reconcile = reconcile
        self._queue: asyncio.Queue[str] = asyncio.Queue()
        self._due: set[str] = set()
        self._busy: set[str] = set()

    def revisit(self, key: str) -> None:
        if key not in self._due:
            self._due.add(key)
            if key not in self._busy:
                self._queue.put_nowait(key)

    async def work(self) -> None:
        while True:
            key = await self._queue.get()
            self._due.remove(key)
            self._busy.add(key)
            try:
                if item := self.store.get(key):
                    await self._reconcile(key, item)
            except BerthError as error:
                # A conflict or a deletion needs no timer: its watch event queues the object again.
                if not (isinstance(error, ApiError) and error.status in (404, 409)):
                    log.warning("cannot update %s: %s", key.rpartition("/")[2], error)
                    asyncio.get_running_loop().call_later(_RETRY_SECONDS, self.revisit, key)
            self._busy.remove(key)
            if key in self._due:
                self._queue.put_nowait(key)


class Simulator:
    def __init__(self, client: Client, heartbeat_seconds: float) -> None:
        self._client = client
        self._heartbeat_seconds = heartbeat_seconds
        node_store = RawStore(Kind.NODE.resource, on_change=self._node_changed)
        self._pod_store = _PodStore(self._pod_changed, self._pods_listed)
        self._nodes = _WorkQueue(node_store, self._reconcile_node)
        self._pods = _WorkQueue(self._pod_store, self._reconcile_pod)
        self._allocations = Allocations(self._nodes.revisit, self._pods.revisit)
        self._live: dict[str, str] = {}  # Node name to uid.
        # By node name, the pods that are bound to a node which is not live yet.
        self._awaiting_node: defaultdict[str, set[str]] = defaultdict(set)

    async def run(self) -> None:
        await asyncio.gather(
            Watch(self._client, Kind.NODE.resource, self._nodes.store).run(),
            Watch(self._client, PODS, self._pods.store, fieldSelector="spec.nodeName!=").run(),
            self._renew_leases(),
            *(queue.work() for queue in (self._nodes, self._pods) for _ in range(_WORKERS)),
        )

    def _is_live(self, node: str) -> bool:
        return node in self._live and node in self._nodes.store.items

    def _node_changed(self, name: str) -> None:
        if name not in self._nodes.store.items:
            self._allocations.forget_node(name)
        self._nodes.revisit(name)

    def _pod_changed(self, key: str) -> None:
        self._allocations.observe(key, self._pod_store.get(key))
        self._pods.revisit(key)

    def _pods_listed(self) -> None:
        self._allocations.revisit_nodes()

    async def _reconcile_node(self, name: str, node: Object) -> None:
        if not kubelet.is_simulated(node):
            self._live.pop(name, None)
            return
        self._live[name] = node["metadata"]["uid"]
        for pod in self._awaiting_node.pop(name, ()):
            self._pods.revisit(pod)
        if kubelet.is_registered(node):
            await self._admit_pods(name)
        else:
            await self._patch_status(
                Kind.NODE.resource, node, kubelet.node_registration(node, _now())
            )

    async def _admit_pods(self, name: str) -> None:
        allocations = self._allocations
        if self._pod_store.complete and allocations.judge(name, self._nodes.store.items[name]):
            version = allocations.version
            fresh = await self._client.call("GET", Kind.NODE.resource.path("", name))
            node = msgspec.json.decode(fresh)
            # Otherwise the end of the list, or the node's own event, brings the node back here.
            if (
                self._pod_store.complete
                and kubelet.is_simulated(node)
                and kubelet.is_registered(node)
            ):
                allocations.judge(name, fresh, read_after=version)

    async def _reconcile_pod(self, key: str, pod: Object) -> None:
        metadata, node = pod["metadata"], pod["spec"]["nodeName"]
        if not kubelet.is_simulated(pod):
            return
        if not self._is_live(node):
            self._awaiting_node[node].add(key)
        elif (allocation := self._allocations.pods.get(key)) is None:  # It has finished.
            if metadata.get("deletionGracePeriodSeconds"):
                await self._remove(pod)
        elif "deletionTimestamp" in metadata and allocation.granted and not allocation.failure:
            await self._stop(key, pod, allocation)
        elif patch := self._next_status(key, pod, allocation):
            await self._patch_status(PODS, pod, patch)

    async def _stop(self, key: str, pod: Object, allocation: Allocation) -> None:
        # The deletionTimestamp is in whole seconds, too coarse to count a short stop from.
        clock = asyncio.get_running_loop().time()
        allocation.stopping_since = allocation.stopping_since or clock
        if self._waits(key, allocation.stopping_since + kubelet.stop_seconds(pod) - clock):
            return
        if pod["metadata"].get("finalizers"):
            # The Job controller keeps its finalizer until the pod has stopped.
            stopped = kubelet.pod_progress(pod, "Failed", kubelet.reported_resources(pod), _now())
            await self._patch_status(PODS, pod, stopped)
        else:
            await self._remove(pod)

    def _next_status(self, key: str, pod: Object, allocation: Allocation) -> Object | None:
        granted, now = allocation.granted, _now()
        if granted is None:
            return kubelet.pod_rejection(allocation.failure, now) if allocation.failure else None
        if allocation.failure:
            return kubelet.pod_eviction(pod, allocation.failure, granted, now)
        if not kubelet.is_ready(pod):
            return kubelet.pod_progress(pod, "Running", granted, now)
        if (seconds := kubelet.run_seconds(pod)) is not None:
            started = datetime.fromisoformat(pod["status"].get("startTime", now))
            if not self._waits(key, seconds - (datetime.now(UTC) - started).total_seconds()):
                return kubelet.pod_progress(pod, "Succeeded", granted, now)
        if allocation.resize_pending is None and granted != kubelet.wanted_resources(pod):
            return None  # The verdict on its resize is still to come.
        return kubelet.pod_resize(pod, granted, allocation.resize_pending, now)

    def _waits(self, key: str, seconds: float) -> bool:
        """Whether any time is left. If so, the pod is revisited when it is over."""
        if seconds > 0:
            asyncio.get_running_loop().call_later(seconds + 0.01, self._pods.revisit, key)
        return seconds > 0

    async def _remove(self, pod: Object) -> None:
        metadata = pod["metadata"]
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
        path = PODS.path(metadata["namespace"], metadata["name"])
        await self._client.call("DELETE", path, options)

    async def _patch_status(self, kind: Resource, seen: Object, patch: Object) -> None:
        metadata = seen["metadata"]
        patch.setdefault("metadata", {})["resourceVersion"] = metadata["resourceVersion"]
        path = kind.path(metadata.get("namespace", ""), metadata["name"], "status")
        await self._client.call("PATCH", path, patch, content_type=STRATEGIC_PATCH)

    async def _renew_leases(self) -> None:
        """Renew each live node's Lease once a period, spread evenly over it."""
        clock = asyncio.get_running_loop().time
        while True:
            self._live = {name: uid for name, uid in self._live.items() if self._is_live(name)}
            names, began = list(self._live), clock()
            for turn, name in enumerate(names, 1):
                await asyncio.sleep(began + self._heartbeat_seconds * turn / len(names) - clock())
                if self._is_live(name):
                    await self._renew(name)
            if not names:
                await asyncio.sleep(1)

    async def _renew(self, name: str) -> None:
        try:
            await self._client.call(
                "PATCH",
                LEASES.path("kube-node-lease", name),
                kubelet.node_lease(name, self._live[name], 4 * self._heartbeat_seconds, _now()),
                params={"fieldManager": "kubelet", "force": "true"},
                content_type="application/apply-patch+yaml",
            )
        except BerthError as error:
            log.warning("cannot renew the Lease of %s: %s", name, error)


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


async def _main(kubeconfig: str, heartbeat_seconds: str) -> None:
    async with Client(Credentials(Path(kubeconfig))) as client:
        await Simulator(client, float(heartbeat_seconds)).run()


if __name__ == "__main__":
    event_loop.run(_main(*sys.argv[1:]))
