"""The workload and the controller that a pod belongs to."""

from collections.abc import Mapping
from math import inf
from typing import NamedTuple

import msgspec

from berth_scheduler.emulation.admission import Admission, RefusedError
from berth_scheduler.emulation.workloads import replicas, template_pod
from berth_scheduler.errors import FieldError
from berth_scheduler.manifests.manifest import Object
from berth_scheduler.model.constraints import NodeRules
from berth_scheduler.model.kinds import RESOURCES
from berth_scheduler.model.pod import Pod
from berth_scheduler.model.pod_reader import read_pod
from berth_scheduler.model.selectors import Requirement
from berth_scheduler.model.wire import Unreadable

API_VERSIONS = {
    kind: RESOURCES[kind].api_version
    for kind in ("ReplicaSet", "StatefulSet", "ReplicationController", "Job")
}
_DEFAULT_BACKOFF_LIMIT = 6


Identity = tuple[str, str, str]
"""A workload's kind, namespace and name."""


class Controller(NamedTuple):
    """The object that owns a pod."""

    template: Pod | None = None
    """A pod as it would make one now. None if it would make none."""
    refusal: str = ""
    """Why it would make none."""
    replicas: int | None = None
    revision: str = ""
    """The revision that a StatefulSet gives its new pods, from `partition` up."""
    partition: int = 0
    failures_left: float = inf
    """The evictions that a Job survives."""
    ordinals: range = range(0)
    """Those that a StatefulSet keeps filled."""
    ordered: bool = False
    """It makes no pod while one of a lower ordinal is not Ready, as a StatefulSet by default."""

    @property
    def pinned_to(self) -> str:
        return self.template.node_name if self.template else ""

    def supersedes(self, pod: Pod) -> bool:
        """Whether its template has changed since it made the pod.

        Admission adds sidecars and selectors to a pod, so a pod that asks for more than its
        template is no sign of a change.
        """
        if self.template is None:
            return False
        if self.revision:
            held_back = 0 <= ordinal_of(pod) < self.partition
            own = pod.labels.get("controller-revision-hash", self.revision)
            return own != self.revision and not held_back
        new, old = self.template.spec, pod.spec
        return not _requirements(new.node_rules) <= _requirements(old.node_rules) or any(
            amount > old.requests.held.get(name, 0) for name, amount in new.requests.held.items()
        )


def ordinal_of(pod: Pod) -> int:
    """Its number in a StatefulSet, or -1."""
    suffix = pod.name.rpartition("-")[2]
    return int(suffix) if suffix.isdecimal() else -1


def revision_of(pod: Pod) -> str:
    label = pod.labels.get("pod-template-hash") or pod.labels.get("controller-revision-hash", "")
    return label.rpartition("-")[2]


def workload_of(pod: Pod) -> Identity:
    """A Deployment's ReplicaSets are one workload."""
    owner = pod.owner
    if owner is None:
        return "Pod", pod.namespace, pod.name
    if owner.kind == "ReplicaSet" and owner.name.endswith(suffix := f"-{revision_of(pod)}"):
        return "Deployment", pod.namespace, owner.name.removesuffix(suffix)
    return owner.kind, pod.namespace, owner.name


def title_of(pod: Pod) -> str:
    kind, namespace, name = workload_of(pod)
    return f"{kind} {namespace}/{name}"


class Owners:
    """What state does not keep about placed pods, read on demand. Good for one plan.

    `objects` has the pods and their controllers as JSON, by kind and then by key.
    """

    def __init__(self, objects: Mapping[str, Mapping[str, bytes]], admission: Admission) -> None:
        self._objects, self._admission = objects, admission
        self._read: dict[tuple[str, str, str], Controller | None] = {}

    def json(self, pod: Pod) -> bytes:
        """The whole API object, or nothing if it is not at hand."""
        return self._objects["Pod"].get(pod.key, b"")

    def controller(self, pod: Pod) -> Controller | None:
        """None if the pod's owner is not at hand, or is of a kind that Berth does not know."""
        owner = pod.owner
        if owner is None or API_VERSIONS.get(owner.kind) != owner.api_version:
            return None
        identity = owner.kind, pod.namespace, owner.name
        if identity not in self._read:
            raw = self._objects.get(owner.kind, {}).get(f"{pod.namespace}/{owner.name}")
            known = {"kind": owner.kind, "apiVersion": owner.api_version}
            try:
                self._read[identity] = self._of(msgspec.json.decode(raw) | known) if raw else None
            except (FieldError, Unreadable):
                self._read[identity] = None
        return self._read[identity]

    def _of(self, obj: Object) -> Controller:
        kind = obj["kind"]
        if obj["metadata"].get("deletionTimestamp"):
            return Controller(refusal=f"its {kind} is being deleted")
        try:
            draft = template_pod(obj, self._admission)
        except RefusedError as error:
            return Controller(refusal=f"the API server would refuse a new pod: {error}")
        spec, status = obj["spec"], obj.get("status") or {}
        rolling = (spec.get("updateStrategy") or {}).get("rollingUpdate") or {}
        count, stateful = replicas(obj) or 0, kind == "StatefulSet"
        first = (spec.get("ordinals") or {}).get("start") or 0
        return Controller(
            template=read_pod(draft),
            replicas=count,
            revision=status.get("updateRevision", ""),
            partition=rolling.get("partition", 0),
            failures_left=_failures_left(spec, status) if kind == "Job" else inf,
            ordinals=range(first, first + count) if stateful else range(0),
            ordered=stateful and spec.get("podManagementPolicy") != "Parallel",
        )


def _failures_left(spec: Object, status: Object) -> float:
    """The first rule of a failure policy that names evictions decides what one counts for."""
    for rule in (spec.get("podFailurePolicy") or {}).get("rules", ()):
        if any(each.get("type") == "DisruptionTarget" for each in rule.get("onPodConditions", ())):
            if rule.get("action") != "Count":
                return inf if rule.get("action") == "Ignore" else 0
            break
    if (per_index := spec.get("backoffLimitPerIndex")) is not None:
        return inf if per_index else 0
    return float(spec.get("backoffLimit", _DEFAULT_BACKOFF_LIMIT) - status.get("failed", 0))


def _requirements(rules: NodeRules) -> set[Requirement]:
    terms = (term for selector in rules.required for term in selector.terms)
    return {requirement for term in terms for requirement in (*term.labels, *term.names)}
