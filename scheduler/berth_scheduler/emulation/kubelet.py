"""What a kubelet does with a pod that names its node. No scheduler sees such a pod.

The kubelet checks less than a scheduler does, never waits, and knows nothing of nominations.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from berth_scheduler.framework.contract import Plugin, Unschedulable
from berth_scheduler.framework.readable import Readable
from berth_scheduler.model.constraints import Taint, untolerated
from berth_scheduler.model.node import Node
from berth_scheduler.model.pod import SYSTEM_CRITICAL, Pod
from berth_scheduler.model.quantity import Amounts
from berth_scheduler.model.requests import CORE_RESOURCES
from berth_scheduler.plugins.node_affinity import NodeAffinity
from berth_scheduler.plugins.node_ports import NodePorts
from berth_scheduler.plugins.node_resources_fit import NodeResourcesFit, shortage_reason
from berth_scheduler.state.cluster import Cluster

_FIT, _AFFINITY, _PORTS, _READABLE = NodeResourcesFit(), NodeAffinity(), NodePorts(), Readable()


class StatusReason(NamedTuple):
    """What a kubelet writes in a pod's status, or in one of its conditions."""

    reason: str
    message: str


EVICTED = StatusReason("Preempting", "Preempted in order to admit critical pod")
"""Of each of the `victims`."""


class PinnedNode:
    """One kubelet's verdict on one pod. Read it before the cluster next changes.

    The kubelet runs these built-in filters, whatever the scheduler's profile is.
    """

    def __init__(self, pod: Pod, node: Node, cluster: Cluster) -> None:
        self.pod = pod
        self.node = node
        self._all = cluster.nodes
        self._own = cluster.subset(np.array([cluster.nodes.row_of(node.name)]))
        self.missing = node.unlisted(pod.spec.requests.asked)
        """The extended resources that the node does not list. The pod starts without them."""
        self.needs = {name: n for name, n in _FIT.needs(pod).items() if name not in self.missing}
        self.free = {
            name: int(self._own.free(name)[0]) if name in node.allocatable else 0
            for name in self.needs
        }
        self.room = self._copies(self.free)
        """How many such pods there are resources for."""

    @cached_property
    def room_by_evicting(self) -> int:
        """The same once every pod has gone that the kubelet would evict for them."""
        freed = _held(self._evictable, self.needs)
        return self._copies({name: self.free[name] + freed[name] for name in self.needs})

    @cached_property
    def mismatch(self) -> list[str]:
        """How the node fails the pod's `nodeSelector` or required node affinity."""
        return self._reasons_of(_AFFINITY)

    @cached_property
    def port_conflict(self) -> list[str]:
        return self._reasons_of(_PORTS)

    @cached_property
    def no_execute_taints(self) -> list[Taint]:
        """Those that the pod does not tolerate. The kubelet ignores taints of other effects."""
        taints = [taint for taint in self.node.taints if taint.effect == "NoExecute"]
        return untolerated(taints, self.pod.spec.tolerations)

    @cached_property
    def victims(self) -> list[Pod]:
        """The pods that the kubelet evicts for a critical pod that lacks nothing but room."""
        if self.room or not self.room_by_evicting:
            return []
        return _choose_victims(self._evictable, self._shortfall())

    @cached_property
    def reasons(self) -> list[str]:
        """Why the pod will not run there. Empty if it will, once the `victims` have gone."""
        short = () if self.victims else map(shortage_reason, self._shortfall())
        return list(dict.fromkeys([*self._reasons_of(_READABLE), *short, *self._other_reasons()]))

    @cached_property
    def rejection(self) -> StatusReason | None:
        """How the kubelet fails the pod, if it does. It names only the first fault."""
        faults = {
            "NodeAffinity": self.mismatch,
            "NodePorts": self.port_conflict,
            "TaintToleration": self._taint_reasons(),
        }
        fault = next((name for name, reasons in faults.items() if reasons), None)
        short, critical = self._first_short(), _is_critical(self.pod)
        if short and not critical:
            reason, message = f"OutOf{short}", self._shortage_message(short)
        elif fault:
            reason, message = fault, f"Predicate {fault} failed: {faults[fault][0]}"
        elif short and not self.victims:
            reason = "UnexpectedAdmissionError"
            message = f"no set of running pods found to reclaim resources: {short}"
        else:
            return None
        return StatusReason(reason, f"Pod was rejected: {message}")

    @cached_property
    def resize_pending(self) -> StatusReason | None:
        """Why a running pod cannot have these requests now. Its old ones must not count."""
        for name in self._shortfall():
            need, capacity = self.needs[name], self.node.allocatable.get(name, 0)
            if need > capacity:
                amounts = f"{name}, requested: {need}, capacity: {capacity}"
                return StatusReason("Infeasible", f"Node didn't have enough capacity: {amounts}")
        short = self._first_short()
        return StatusReason("Deferred", self._shortage_message(short)) if short else None

    def _first_short(self) -> str | None:
        short = self._shortfall()
        return next((name for name in ("pods", *CORE_RESOURCES, *short) if name in short), None)

    def _shortage_message(self, name: str) -> str:
        capacity = self.node.allocatable.get(name, 0)
        return (
            f"Node didn't have enough resource: {name}, requested: {self.needs[name]}, "
            f"used: {capacity - self.free[name]}, capacity: {capacity}"
        )

    @cached_property
    def _evictable(self) -> list[Pod]:
        if not _is_critical(self.pod) or self._other_reasons():
            return []
        priority = self.pod.priority
        return [pod for pod in self.node.pods if not _is_critical(pod) or pod.priority < priority]

    def _copies(self, free: Amounts) -> int:
        return max(0, min(free[name] // need for name, need in self.needs.items()))

    def _shortfall(self) -> dict[str, int]:
        return {name: n - self.free[name] for name, n in self.needs.items() if n > self.free[name]}

    def _other_reasons(self) -> list[str]:
        return [*self.mismatch, *self.port_conflict, *self._taint_reasons()]

    def _taint_reasons(self) -> list[str]:
        return [f"NoExecute taint {taint.key}" for taint in self.no_execute_taints]

    def _reasons_of(self, plugin: Plugin) -> list[str]:
        try:
            check = plugin.prepare(self.pod, self._all)
        except Unschedulable as refusal:
            return [str(refusal)]
        return [each.reason for each in check(self._own) if each.mask[0]] if check else []


def admit(pod: Pod, node: Node, cluster: Cluster) -> PinnedNode:
    """It changes nothing. The pod must not count on the node yet."""
    return PinnedNode(pod, node, cluster)


def _is_critical(pod: Pod) -> bool:
    return pod.template.mirror or pod.priority >= SYSTEM_CRITICAL


def _choose_victims(pods: list[Pod], shortfall: Amounts) -> list[Pod]:
    """Each QoS class gives up only what the classes below it could not cover if they went whole."""
    by_class = [[pod for pod in pods if _qos_rank(pod) == rank] for rank in range(3)]
    victims: list[Pod] = []
    for rank in (2, 1, 0):
        victims += _nearest(by_class[rank], _less(shortfall, chain(victims, *by_class[:rank])))
    return victims


def _qos_rank(pod: Pod) -> int:
    """0 for BestEffort, 1 for Burstable and 2 for Guaranteed."""
    if pod.spec.limits.guaranteed:
        return 2
    return int("cpu" in pod.requests or "memory" in pod.requests)


def _nearest(pods: list[Pod], shortfall: Amounts) -> Iterator[Pod]:
    """Again and again, the pod that leaves the least missing. Of equals, the smallest."""

    def cost(pod: Pod) -> tuple[float, int, int]:
        distance = sum(
            (left / shortfall[name]) ** 2 for name, left in _less(shortfall, [pod]).items()
        )
        return distance, pod.requests.get("memory", 0), pod.requests.get("cpu", 0)

    pods = pods.copy()
    while shortfall:
        pods.remove(victim := min(pods, key=cost))
        shortfall = _less(shortfall, [victim])
        yield victim


def _less(shortfall: Amounts, gone: Iterable[Pod]) -> dict[str, int]:
    """What is still missing once these pods have gone."""
    freed = _held(list(gone), shortfall)
    return {
        name: amount - freed[name] for name, amount in shortfall.items() if amount > freed[name]
    }


def _held(pods: list[Pod], resources: Iterable[str]) -> dict[str, int]:
    return {
        name: len(pods) if name == "pods" else sum(pod.requests.get(name, 0) for pod in pods)
        for name in resources
    }
