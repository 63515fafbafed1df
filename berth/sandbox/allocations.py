"""What the simulated kubelets have granted to each pod. It does no I/O.

A pod's status is written some time after the verdict on it, so the verdicts are kept here. After a
restart they are read back from the statuses.
"""

from collections.abc import Callable
from dataclasses import dataclass

from berth.sandbox import kubelet
from berth.sandbox.kubelet import Object
from berth_scheduler.emulation.kubelet import EVICTED, StatusReason, admit
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.node import Node, read_node
from berth_scheduler.model.pod import Pod
from berth_scheduler.model.pod_reader import read_pod
from berth_scheduler.state.cluster import Cluster


@dataclass(slots=True)
class Allocation:
    uid: str
    node: str
    left_alone: bool = False
    granted: Object | None = None
    """The `resources` of each container, by its name. None until the pod is admitted."""
    failure: StatusReason | None = None
    resize_pending: StatusReason | None = None
    stopping_since: float | None = None


@dataclass(slots=True)
class _RoomRequest:
    """A new pod, or a resize."""

    version: int
    """The pod's resourceVersion when this was first seen, which orders a node's requests."""
    pod: Pod
    resources: Object


class Allocations:
    """Calls `node_due` when `judge` may have work on a node, and `pod_due` after a verdict."""

    def __init__(self, node_due: Callable[[str], None], pod_due: Callable[[str], None]) -> None:
        self.pods: dict[str, Allocation] = {}
        """Every bound pod that has not finished, by key."""
        self.version = 0
        """That of the newest request."""
        self._node_due = node_due
        self._pod_due = pod_due
        self._admitted = Cluster()
        self._requests: dict[str, dict[str, _RoomRequest]] = {}  # By node name, then pod key.

    def observe(self, key: str, pod: Object | None) -> None:
        """Call it for each change to a bound pod, in the order of the watch."""
        if pod is None or kubelet.has_finished(pod):
            self._forget(key)
            return
        uid, simulated = pod["metadata"]["uid"], kubelet.is_simulated(pod)
        started = kubelet.has_started(pod)
        if known := self.pods.get(key):
            handed_back = known.left_alone and simulated and not started
            if known.uid != uid or handed_back:
                self._forget(key)
        allocation = self.pods.setdefault(key, Allocation(uid, pod["spec"]["nodeName"]))
        allocation.left_alone = not simulated
        if allocation.failure:
            return
        if started and allocation.granted is None:
            reported = kubelet.reported_resources(pod)
            self._grant(_sized(pod, reported), reported)

        wanted = kubelet.wanted_resources(pod)
        may_resize = simulated and "deletionTimestamp" not in pod["metadata"]
        if allocation.granted is None or (may_resize and wanted != allocation.granted):
            self._request(key, pod, wanted)
        else:
            self._withdraw(key)

    def revisit_nodes(self) -> None:
        for name in self._requests:
            self._node_due(name)

    def forget_node(self, name: str) -> None:
        self._admitted.delete(Kind.NODE, name)

    def judge(self, name: str, node_json: bytes, read_after: int = 0) -> bool:
        """Rule on a node's requests in order. Returns whether it must be called with a fresh node.

        The node's watch can be behind the pods', and a failure is final. So a pod is failed only if
        its request is no newer than `read_after`, the `version` before the node was read.
        """
        if name not in self._requests:
            return False
        node = self._admitted.node(name)
        if node is None or node.json != node_json:
            self._admitted.put_node(read_node(node_json))
            node = self._admitted.node(name)
            assert node
        for key, request in sorted(self._requests[name].items(), key=lambda each: each[1].version):
            allocation = self.pods[key]
            if allocation.failure:
                continue  # It was evicted earlier in this loop.
            # What Berth cannot read is no fault to a kubelet.
            if allocation.left_alone or request.pod.spec.problem or node.problem:
                self._grant(request.pod, request.resources)
            elif allocation.granted is not None:
                self._resize(request, node)
            elif not self._admit(request, node, may_fail=request.version <= read_after):
                return True
        return False

    def _admit(self, request: _RoomRequest, node: Node, may_fail: bool) -> bool:
        verdict = admit(request.pod, node, self._admitted)
        rejection, victims = verdict.rejection, verdict.victims
        if (rejection or victims) and not may_fail:
            return False
        if rejection:
            self._fail(request.pod.key, rejection)
        else:
            for victim in victims:
                self._fail(victim.key, EVICTED)
            self._grant(request.pod, request.resources)
        return True

    def _resize(self, request: _RoomRequest, node: Node) -> None:
        key = request.pod.key
        with self._admitted.trial():
            self._admitted.delete(Kind.POD, key)
            pending = admit(request.pod, node, self._admitted).resize_pending
        if pending is None:
            self._release(key)
            self._grant(request.pod, request.resources)
        elif pending != self.pods[key].resize_pending:
            self.pods[key].resize_pending = pending
            self._pod_due(key)

    def _request(self, key: str, pod: Object, resources: Object) -> None:
        node = self.pods[key].node
        requests = self._requests.setdefault(node, {})
        earlier = requests.get(key)
        if earlier and earlier.resources == resources:
            version = earlier.version
        else:
            version = int(pod["metadata"]["resourceVersion"])
            self.pods[key].resize_pending = None
        requests[key] = _RoomRequest(version, _sized(pod, resources), resources)
        self.version = max(self.version, version)
        self._node_due(node)

    def _withdraw(self, key: str) -> None:
        allocation = self.pods[key]
        allocation.resize_pending = None
        requests = self._requests.get(allocation.node, {})
        if requests.pop(key, None) and not requests:
            del self._requests[allocation.node]

    def _grant(self, pod: Pod, resources: Object) -> None:
        self._withdraw(pod.key)
        self._admitted.put_pod(pod)
        self.pods[pod.key].granted = resources
        self._pod_due(pod.key)

    def _fail(self, key: str, failure: StatusReason) -> None:
        self._release(key)
        self.pods[key].failure = failure
        self._pod_due(key)

    def _forget(self, key: str) -> None:
        if key in self.pods:
            self._release(key)
            del self.pods[key]

    def _release(self, key: str) -> None:
        self._withdraw(key)
        self._admitted.delete(Kind.POD, key)
        if (node := self.pods[key].node) in self._requests:
            self._node_due(node)  # A deferred resize may fit now.


def _sized(pod: Object, resources: Object) -> Pod:
    """The pod with just these resources. A scheduler would count a pending resize as well."""
    spec = pod["spec"] | {
        group: [each | {"resources": resources[each["name"]]} for each in pod["spec"][group]]
        for group in ("initContainers", "containers")
        if group in pod["spec"]
    }
    return read_pod({"metadata": pod["metadata"], "spec": spec})
