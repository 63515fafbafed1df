"""Which pods rebalancing may evict."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from berth_scheduler.commands.rebalance.imbalance import ConstraintIndex
from berth_scheduler.emulation.owners import Identity, Owners, workload_of
from berth_scheduler.emulation.replacements import local_data
from berth_scheduler.engine.preemption.disruptions import Disruptions
from berth_scheduler.model.pod import SYSTEM_CRITICAL, Pod, Template
from berth_scheduler.state.cluster import Cluster

_KINDS = (("apps/v1", "ReplicaSet"), ("apps/v1", "StatefulSet"))


class Scope(NamedTuple):
    namespace: str | None
    """None is all of them."""
    schedulers: Collection[str]
    max_moves: int
    allow_downtime: bool = False


class Movable:
    """Each method returns why a pod must stay, to follow "it", or an empty string."""

    def __init__(
        self, cluster: Cluster, index: ConstraintIndex, owners: Owners, scope: Scope
    ) -> None:
        self._cluster, self._index = cluster, index
        self._owners, self._scope = owners, scope
        self._disruptions = Disruptions(cluster)
        self._workloads: dict[Identity, list[Template]] = defaultdict(list)
        for template, keys in index.pod_keys.items():
            if template.owner:
                self._workloads[workload_of(cluster.pods[keys[0]])].append(template)
        self._unsettled: dict[Identity, tuple[str, int]] = {}

    def by_kind(self, pod: Pod) -> str:
        """What the pod's template alone shows. It is cheap, and holds for its siblings too."""
        owner = pod.owner
        if pod.template.mirror:
            return "is a static pod"
        if owner is None:
            return "has no controller"
        if (owner.api_version, owner.kind) not in _KINDS:
            return f"belongs to a {owner.kind}"
        if pod.gang:
            return "belongs to a gang"
        if pod.priority >= SYSTEM_CRITICAL:
            return "is system-critical"
        if pod.template.do_not_evict:
            return f"is annotated {pod.template.do_not_evict}"
        if data := local_data(pod, self._cluster):
            return f"has local data ({', '.join(data)})"
        if pod.spec.scheduler_name not in self._scope.schedulers:
            return f"is scheduled by {pod.spec.scheduler_name}"
        return ""

    def by_state(self, pod: Pod) -> str:
        """The rest, for a pod that passed `by_kind`."""
        controller = self._owners.controller(pod)
        if controller is None:
            return "has a controller that Berth has not seen"
        if controller.refusal:
            return f"would not be replaced: {controller.refusal}"
        if controller.pinned_to:
            return "is pinned by nodeName"
        identity = workload_of(pod)
        if identity not in self._unsettled:
            self._unsettled[identity] = self._examine(identity, controller.replicas)
        trouble, ready = self._unsettled[identity]
        if trouble:
            return trouble
        if not pod.ready:
            return "is not Ready"
        if ready < 2 and not self._scope.allow_downtime:
            return "has no other Ready replica"
        refusal = self._disruptions.refusal(pod)
        return refusal and f"cannot be evicted: {refusal}"

    def _examine(self, workload: Identity, replicas: int | None) -> tuple[str, int]:
        """What is still changing in a workload, and the number of its Ready pods."""
        keys = (
            key for template in self._workloads[workload] for key in self._index.pod_keys[template]
        )
        pods = [self._cluster.pods[key] for key in keys]
        controller = self._owners.controller(pods[0])
        one_each = {pod.template: pod for pod in pods}.values()
        trouble = ""
        # Below a partition, pods are remade from an older template, which may set nodeName.
        if len({pod.owner for pod in one_each}) > 1 or (
            controller and any(map(controller._replace(partition=0).supersedes, one_each))
        ):
            trouble = "is in a rollout, or differs from its template"
        elif any(pod.terminating or not pod.node_name for pod in pods):
            trouble = "has a replica that is Pending or terminating"
        elif len(pods) != replicas:
            trouble = "is being scaled"
        elif controller and controller.ordered and not all(pod.ready for pod in pods):
            trouble = "has a replica that is not Ready, which holds up its StatefulSet"
        return trouble, sum(pod.ready for pod in pods)
