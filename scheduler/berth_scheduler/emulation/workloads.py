"""The pods that Kubernetes' controllers make from a workload."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from berth_scheduler.emulation.admission import Admission, label_key_terms
from berth_scheduler.emulation.decoding import decoded
from berth_scheduler.errors import FieldError
from berth_scheduler.manifests.manifest import Object
from berth_scheduler.model.kinds import makes_pods

# Where each kind keeps the `metadata` and `spec` of its pods.
TEMPLATE_PATHS: dict[str, tuple[str, ...]] = {
    "Pod": (),
    "CronJob": ("spec", "jobTemplate", "spec", "template"),
    **dict.fromkeys(
        ("Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job"),
        ("spec", "template"),
    ),
}
_NO_CLUSTER = Admission()
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def is_workload(obj: Object) -> bool:
    return makes_pods(obj["kind"], obj.get("apiVersion", "v1"))


def replicas(workload: Object) -> int | None:
    """How many pods run at once. None for a DaemonSet, where the nodes decide."""
    kind = workload["kind"]
    if kind in ("Pod", "DaemonSet"):
        return 1 if kind == "Pod" else None
    path = TEMPLATE_PATHS[kind][:-1]
    spec = _at(workload, path)

    def count(field: str, default: int) -> int:
        value = default if spec.get(field) is None else spec[field]
        if type(value) is not int or value < 0:
            raise FieldError((*path, field), "expected a whole number, 0 or more, with no quotes")
        return value

    if kind not in ("Job", "CronJob"):
        return count("replicas", 1)
    if spec.get("suspend") or workload["spec"].get("suspend"):
        return 0
    parallelism = count("parallelism", 1)
    return min(parallelism, count("completions", parallelism))


def template_pod(workload: Object, admission: Admission = _NO_CLUSTER) -> Object:
    """The first pod of `workload` (or the Pod itself) as the API server would store it.

    The cost does not depend on the number of replicas. Raises `FieldError` for a wrong type.
    """
    return next(Workload(workload, admission).pods([0]))


class Workload:
    """Makes a workload's pods. They share their common parts, so treat them as read-only."""

    def __init__(
        self, workload: Object, admission: Admission = _NO_CLUSTER, revision: str = ""
    ) -> None:
        """`revision` is the template hash that running pods carry, for new pods to match them.

        Berth cannot compute the controllers' hash, and by default makes up its own.
        """
        self.object = workload = decoded(workload)
        self.kind: str = workload["kind"]
        metadata = workload.setdefault("metadata", {})
        self.name: str = metadata.get("name") or metadata.get("generateName") or "unnamed"
        self.namespace: str = metadata.get("namespace") or "default"
        self._admission = admission
        self._spec = _at(workload, TEMPLATE_PATHS[self.kind][:-1])
        template = _at(workload, TEMPLATE_PATHS[self.kind])
        if "spec" not in template:
            raise FieldError((*TEMPLATE_PATHS[self.kind], "spec"), "missing")
        self._revision = revision or _digest(template)
        self.labels: dict[str, str] = template.get("metadata", {}).get("labels", {})
        self._uid = metadata.get("uid") or _digest([self.kind, self.namespace, self.name], 32)
        # Real names end in random letters. The digest keeps two workloads of one name apart.
        self._prefix = f"{self.name}-{_digest([self.kind, self._revision], 5)}"
        self.owner = self._owner()
        self._base_pod = self._unnamed_pod(template)

    def pods(self, indexes: Iterable[int]) -> Iterator[Object]:
        """The replicas with these numbers, from 0."""
        keys = {
            key
            for term in label_key_terms(self._base_pod["spec"])
            for key in (*term.get("matchLabelKeys", ()), *term.get("mismatchLabelKeys", ()))
        }
        admitted = self._admission.admit(self._base_pod)
        for index in indexes:
            name, own_labels = self._identity(index)
            metadata = {**self._base_pod["metadata"], "name": name}
            metadata["labels"] = metadata["labels"] | own_labels
            # Admission copies the labels that matchLabelKeys names into selectors. If one of them
            # differs between replicas, each replica must be admitted by itself.
            if not keys.isdisjoint(own_labels):
                admitted = self._admission.admit({**self._base_pod, "metadata": metadata})
            pod = {**admitted, "metadata": metadata}
            if claims := self._spec.get("volumeClaimTemplates"):
                pod["spec"] = _with_claims(pod["spec"], claims, name)
            yield pod

    def daemon_pod(self, pod: Object, node: str) -> Object:
        """`pod`, one of `pods`, tied to `node` as the DaemonSet controller does it."""
        field = {"key": "metadata.name", "operator": "In", "values": [node]}
        affinity = pod["spec"].get("affinity", {})
        tied = affinity.get("nodeAffinity", {}) | {
            _REQUIRED: {"nodeSelectorTerms": [{"matchFields": [field]}]}
        }
        return pod | {
            "metadata": pod["metadata"] | {"name": f"{self.name}-{node}"},
            "spec": pod["spec"] | {"affinity": affinity | {"nodeAffinity": tied}},
        }

    def claims(self, pod: Object) -> Iterator[Object]:
        """The claims that controllers create for `pod`: a StatefulSet's, and ephemeral ones."""
        name = pod["metadata"]["name"]
        for template in self._spec.get("volumeClaimTemplates", ()):
            yield self._claim(template, {"name": f"{_name(template)}-{name}"})
        for volume in pod["spec"].get("volumes", ()):
            if template := volume.get("ephemeral", {}).get("volumeClaimTemplate"):
                metadata = {"name": f"{name}-{volume.get('name')}"}
                yield self._claim(template, metadata | {"ownerReferences": [_reference(pod)]})

    def _claim(self, template: Object, metadata: Object) -> Object:
        claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "spec": template.get("spec")}
        claim["metadata"] = metadata | {"namespace": self.namespace}
        return self._admission.admit_claim(claim)

    def _owner(self) -> Object | None:
        """The pods' controller. PodTopologySpread's default constraints use its selector."""
        if self.kind == "Pod":
            return None
        metadata = {"name": self.name, "namespace": self.namespace, "uid": self._uid}
        owner = {**self.object, "metadata": metadata, "spec": self._spec}
        if self.kind == "Deployment":
            metadata["name"] = f"{self.name}-{self._revision}"
            selector = self._spec.get("selector", {})
            labels = selector.get("matchLabels", {}) | {"pod-template-hash": self._revision}
            owner |= {
                "kind": "ReplicaSet",
                "spec": {"selector": selector | {"matchLabels": labels}},
            }
        elif self.kind == "CronJob":
            owner["kind"] = "Job"
        elif self.kind == "ReplicationController" and not self._spec.get("selector"):
            owner["spec"] = {"selector": self.labels}
        return owner

    def _unnamed_pod(self, template: Object) -> Object:
        """The pod that the controller would create, without one replica's name and own labels."""
        written, spec = template.get("metadata", {}), template["spec"]
        metadata: Object = {"namespace": self.namespace, "labels": self.labels}
        if self.owner is None:
            metadata = written | metadata
        else:
            metadata["labels"] = metadata["labels"] | self._controller_labels()
            metadata["ownerReferences"] = [_reference(self.owner)]
            if "annotations" in written:
                metadata["annotations"] = written["annotations"]
        if self.kind == "DaemonSet":
            spec = spec | {"tolerations": _daemon_tolerations(spec)}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}

    def _controller_labels(self) -> dict[str, str]:
        match self.kind:
            case "Deployment":
                return {"pod-template-hash": self._revision}
            case "StatefulSet":
                return {"controller-revision-hash": f"{self.name}-{self._revision}"}
            case "DaemonSet":
                return {"controller-revision-hash": self._revision, "pod-template-generation": "1"}
            case "Job" | "CronJob" if not self._spec.get("manualSelector"):
                labels = {"job-name": self.name, "controller-uid": self._uid}
                return labels | {f"batch.kubernetes.io/{key}": v for key, v in labels.items()}
        return {}

    def _identity(self, index: int) -> tuple[str, dict[str, str]]:
        """The name of a replica, and the labels that only it has."""
        if self.kind == "Pod":
            return self.name, {}
        if self.kind == "StatefulSet":
            ordinal = str(index + self._spec.get("ordinals", {}).get("start", 0))
            name = f"{self.name}-{ordinal}"
            return name, {
                "statefulset.kubernetes.io/pod-name": name,
                "apps.kubernetes.io/pod-index": ordinal,
            }
        name = f"{self._prefix}-{index}"
        if self._spec.get("completionMode") == "Indexed":
            return name, {"batch.kubernetes.io/job-completion-index": str(index)}
        return name, {}


def _at(obj: Object, path: tuple[str, ...]) -> Object:
    for depth, key in enumerate(path, 1):
        if not isinstance(obj.get(key), dict):
            raise FieldError(path[:depth], "expected a mapping" if obj.get(key) else "missing")
        obj = obj[key]
    return obj


def _name(obj: Object) -> str:
    return str(obj.get("metadata", {}).get("name", ""))


def _digest(value: Any, length: int = 10) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:length]


def _reference(owner: Object) -> Object:
    return {
        "apiVersion": owner.get("apiVersion", ""),
        "kind": owner["kind"],
        "name": _name(owner),
        "uid": owner["metadata"].get("uid", ""),
        "controller": True,
    }


def _with_claims(spec: Object, templates: list[Object], pod_name: str) -> Object:
    names = [_name(template) for template in templates]
    volumes = [
        {"name": n, "persistentVolumeClaim": {"claimName": f"{n}-{pod_name}"}} for n in names
    ]
    volumes += [volume for volume in spec.get("volumes", ()) if volume.get("name") not in names]
    return spec | {"volumes": volumes}


def _daemon_tolerations(spec: Object) -> list[Object]:
    effects = dict.fromkeys(("not-ready", "unreachable"), "NoExecute")
    closed = ["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"]
    closed += ["network-unavailable"] if spec.get("hostNetwork") else []
    tolerations = list(spec.get("tolerations", ()))
    for condition, effect in (effects | dict.fromkeys(closed, "NoSchedule")).items():
        added = {"key": f"node.kubernetes.io/{condition}", "operator": "Exists", "effect": effect}
        tolerations = [added if added.items() <= t.items() else t for t in tolerations]
        if added not in tolerations:
            tolerations.append(added)
    return tolerations
