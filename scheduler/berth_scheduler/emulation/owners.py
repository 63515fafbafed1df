"""Reads the controllers of the pods that a plan would move, when the plan asks."""

from collections.abc import Mapping
from math import inf

import msgspec

from berth_scheduler.emulation.admission import Admission, RefusedError
from berth_scheduler.emulation.replacements import Controller
from berth_scheduler.emulation.workloads import replicas, template_pod
from berth_scheduler.errors import FieldError
from berth_scheduler.manifests.manifest import Object
from berth_scheduler.model.pod import Pod
from berth_scheduler.model.pod_reader import read_pod
from berth_scheduler.model.wire import Unreadable

API_VERSIONS = {
    "ReplicaSet": "apps/v1",
    "StatefulSet": "apps/v1",
    "ReplicationController": "v1",
    "Job": "batch/v1",
}
_DEFAULT_BACKOFF_LIMIT = 6


class Owners:
    """A `Background` over objects as JSON, by kind and then by key. Good for one plan."""

    def __init__(self, objects: Mapping[str, Mapping[str, bytes]], admission: Admission) -> None:
        self._objects, self._admission = objects, admission
        self._read: dict[tuple[str, str, str], Controller | None] = {}

    def json(self, pod: Pod) -> bytes:
        return self._objects["Pod"].get(pod.key, b'{"metadata":{}}')

    def controller(self, pod: Pod) -> Controller | None:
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
