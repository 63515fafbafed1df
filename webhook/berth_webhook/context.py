"""All that a check is given: the object under review, and the cluster."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np

from berth_scheduler.config.defaults import default_profile
from berth_scheduler.emulation.admission import Admission
from berth_scheduler.emulation.kubelet import PinnedNode, admit
from berth_scheduler.emulation.workloads import Workload
from berth_scheduler.framework.profile import Profile
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.node import Node
from berth_scheduler.model.pod import Pod
from berth_scheduler.model.pod_reader import read_pod
from berth_scheduler.model.selectors import Selector, SelectorWire
from berth_scheduler.state.cluster import Cluster
from berth_scheduler.state.tallies import Matching
from berth_webhook.subject import Subject

_DEFAULT_PROFILE = default_profile()


@dataclass(frozen=True)
class Live:
    """The cluster as it is now."""

    cluster: Cluster
    profiles: Sequence[Profile] = ()

    def profile_of(self, pod: Pod) -> Profile:
        """A scheduler that is not ours is taken to decide as kube-scheduler does."""
        ours = (each for each in self.profiles if each.name == pod.spec.scheduler_name)
        return next(ours, _DEFAULT_PROFILE)


@dataclass
class CheckContext:
    """Everything costly is worked out when a check first asks for it."""

    subject: Subject
    admission: Admission
    # None while there is no state to trust.
    live: Live | None
    # Pods of an earlier version may be running.
    replaces: bool

    @cached_property
    def workload(self) -> Workload:
        body = self.subject.body
        metadata = (body.get("metadata") or {}) | {"namespace": self.subject.namespace}
        return Workload(body | {"metadata": metadata}, self.admission)

    @cached_property
    def pod(self) -> Pod:
        subject = self.subject
        if subject.node_name and subject.kind not in ("DaemonSet", "StatefulSet"):
            # A kubelet reads only the spec, which the other controllers leave as it is written.
            metadata = {"name": subject.name, "namespace": subject.namespace}
            return read_pod(self.admission.admit({"metadata": metadata, "spec": subject.spec}))
        return read_pod(next(self.workload.pods([0])))

    @cached_property
    def pinned(self) -> PinnedNode | None:
        """The node that the pods are pinned to, if it is there and they can be judged on it."""
        node = self.live.cluster.node(self.subject.node_name) if self.live else None
        if self.live is None or node is None or node.problem or self.pod.spec.opaque:
            return None
        self.set_own_pods_aside(node)
        return admit(self.pod, node, self.live.cluster)

    def set_own_pods_aside(self, node: Node | None = None) -> None:
        """Take the workload's present pods off one node, or off all. Checks run in a trial."""
        if not (self.replaces and self.live):
            return
        cluster, namespace = self.live.cluster, self.subject.namespace
        if node:
            hosts = [node]
        else:
            counts = cluster.nodes.tally(Matching(self._selector, frozenset((namespace,))))
            hosts = [cluster.nodes[row] for row in np.flatnonzero(counts).tolist()]
        is_own = self._is_own()
        pods = [p for host in hosts for p in host.pods if p.namespace == namespace and is_own(p)]
        for pod in pods:
            cluster.delete(Kind.POD, pod.key)

    @cached_property
    def _selector(self) -> Selector:
        written = self.subject.body["spec"].get("selector") or {}
        if self.subject.kind == "ReplicationController":
            return Selector.of(written or self.workload.labels)
        return msgspec.convert(written, SelectorWire).read()

    def _is_own(self) -> Callable[[Pod], bool]:
        kind, name = self.subject.kind, self.subject.name

        def job_of(pod: Pod) -> str:
            return pod.owner.name if pod.owner and pod.owner.kind == "Job" else ""

        match kind:
            case "Pod":
                return lambda pod: pod.name == name
            case "Job":
                return lambda pod: job_of(pod) == name
            case "CronJob":
                return lambda pod: job_of(pod).rpartition("-")[0] == name
        selector = self._selector
        return lambda pod: bool(selector.requirements) and selector.matches(pod.labels)
