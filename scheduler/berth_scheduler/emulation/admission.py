"""What the API server does to a new object, as far as it bears on scheduling."""

from collections.abc import Iterable, Iterator

from berth_scheduler.emulation import limits
from berth_scheduler.emulation.decoding import decoded
from berth_scheduler.errors import BerthError
from berth_scheduler.manifests.manifest import Object
from berth_scheduler.model.pod import DEFAULT_SCHEDULER

_SYSTEM_PRIORITIES = {"system-cluster-critical": 2000000000, "system-node-critical": 2000001000}
_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"


class RefusedError(BerthError):
    """The API server would not create this pod."""


class Admission:
    """The API server's default admission plugins, and the objects that they consult.

    `complete` says that it was given every such object of the cluster. Only then does `admit` raise
    `RefusedError` for a pod that the server would refuse. Otherwise a PriorityClass that it lacks
    may well exist, so `admit` fills in what it can and refuses nothing.
    """

    KINDS = ("PriorityClass", "LimitRange", "RuntimeClass", "StorageClass")

    def __init__(self, objects: Iterable[Object] = (), *, complete: bool = False) -> None:
        self.complete = complete
        # By kind and namespace, then by name.
        self._objects: dict[tuple[str, str], dict[str, Object]] = {}
        for name, value in _SYSTEM_PRIORITIES.items():
            self.add({"kind": "PriorityClass", "metadata": {"name": name}, "value": value})
        for obj in objects:
            self.add(obj)

    def add(self, obj: Object) -> None:
        """Keep `obj` if its kind is one of `KINDS`, and ignore it otherwise."""
        if obj["kind"] in self.KINDS:
            obj = decoded(obj)
            by_name = self._objects.setdefault(_kind_and_namespace(obj), {})
            by_name[obj["metadata"].get("name", "")] = obj

    def remove(self, obj: Object) -> None:
        by_name = self._objects.get(_kind_and_namespace(obj), {})
        by_name.pop(obj["metadata"].get("name", ""), None)
        if not by_name:
            self._objects.pop(_kind_and_namespace(obj), None)

    def all_of(self, kind: str, namespace: str = "") -> dict[str, Object]:
        return self._objects.get((kind, namespace), {})

    def admit(self, pod: Object) -> Object:
        """A copy of `pod` as the server would store it. Raises `FieldError` for a wrong type."""
        return self._admit(pod, refuse=self.complete)

    def defaulted(self, pod: Object) -> Object:
        """Like `admit`, for a pod that already runs and so cannot be refused."""
        return self._admit(pod, refuse=False)

    def _admit(self, pod: Object, *, refuse: bool) -> Object:
        pod = decoded(pod, "Pod")
        metadata, spec = pod.setdefault("metadata", {}), pod.setdefault("spec", {})
        metadata["namespace"] = metadata.get("namespace") or "default"
        spec["schedulerName"] = spec.get("schedulerName") or DEFAULT_SCHEDULER
        _default_ports(spec)
        limits.default_requests(spec)
        ranges = list(self.all_of("LimitRange", metadata["namespace"]).values())
        for limit_range in ranges:
            limits.apply_range(spec, limit_range)
        _default_tolerations(spec)
        _merge_label_keys(spec, metadata.get("labels", {}))
        faults = [*self._set_priority(spec), *self._set_runtime(spec)]
        if refuse:
            faults += [*limits.violations(spec, ranges), *_invalid(spec)]
            if faults:
                raise RefusedError(faults[0])
        return pod

    def admit_claim(self, claim: Object) -> Object:
        claim = decoded(claim, "PersistentVolumeClaim")
        defaults = [
            storage_class["metadata"]
            for storage_class in self.all_of("StorageClass").values()
            if storage_class["metadata"].get("annotations", {}).get(_DEFAULT_CLASS) == "true"
        ]
        spec = claim.setdefault("spec", {})
        if defaults:
            defaults.sort(key=lambda metadata: metadata.get("name", ""))
            # A class from a file has no timestamp yet. "~" sorts after any date, so it wins.
            newest = max(defaults, key=lambda metadata: str(metadata.get("creationTimestamp", "~")))
            spec.setdefault("storageClassName", newest.get("name", ""))
        return claim

    def _set_priority(self, spec: Object) -> Iterator[str]:
        """Fill in `spec` from its PriorityClass, and yield each reason to refuse the pod."""
        classes = self.all_of("PriorityClass")
        if name := spec.get("priorityClassName"):
            chosen = classes.get(name)
            if chosen is None:
                yield f"no PriorityClass is named {name}"
                return
        else:
            defaults = (c for c in classes.values() if c.get("globalDefault"))
            chosen = min(defaults, key=lambda c: c.get("value", 0), default={})
            if chosen:
                spec["priorityClassName"] = chosen["metadata"].get("name")
        for field, value in (
            ("priority", chosen.get("value", 0)),
            ("preemptionPolicy", chosen.get("preemptionPolicy", "PreemptLowerPriority")),
        ):
            if spec.setdefault(field, value) != value:
                yield f"spec.{field} differs from that of its PriorityClass; leave it out"

    def _set_runtime(self, spec: Object) -> Iterator[str]:
        """Fill in `spec` from its RuntimeClass, and yield each reason to refuse the pod."""
        if not (name := spec.get("runtimeClassName")):
            return
        runtime = self.all_of("RuntimeClass").get(name)
        if runtime is None:
            yield f"no RuntimeClass is named {name}"
            return
        if overhead := runtime.get("overhead", {}).get("podFixed"):
            spec["overhead"] = overhead
        scheduling = runtime.get("scheduling", {})
        for key, value in scheduling.get("nodeSelector", {}).items():
            if spec.setdefault("nodeSelector", {}).setdefault(key, value) != value:
                yield f"its nodeSelector conflicts with that of RuntimeClass {name} on {key}"
        spec["tolerations"] = _merged(spec["tolerations"] + scheduling.get("tolerations", []))


def _kind_and_namespace(obj: Object) -> tuple[str, str]:
    namespace = obj["metadata"].get("namespace") or "default"
    return obj["kind"], namespace if obj["kind"] == "LimitRange" else ""


def _invalid(spec: Object) -> Iterator[str]:
    if not spec.get("containers"):
        yield "it has no containers"
    if spec.get("nodeName") and spec.get("schedulingGates"):
        yield "nodeName cannot be set together with schedulingGates"


def _default_ports(spec: Object) -> None:
    for container in limits.containers(spec):
        for port in container.get("ports", ()):
            port["protocol"] = port.get("protocol") or "TCP"
            if spec.get("hostNetwork") and not port.get("hostPort"):
                port["hostPort"] = port.get("containerPort", 0)


def _default_tolerations(spec: Object) -> None:
    tolerations = spec.setdefault("tolerations", [])
    covered = {t.get("key", "") for t in tolerations if t.get("effect", "") in ("", "NoExecute")}
    for key in ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"):
        if covered.isdisjoint((key, "")):
            tolerations.append(
                {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
            )


def _merged(tolerations: list[Object]) -> list[Object]:
    """Drop each toleration that another one covers, as the RuntimeClass admission plugin does."""
    kept: list[Object] = []
    for index, toleration in enumerate(tolerations):
        later = (other for other in tolerations[index + 1 :] if other != toleration)
        if not any(_covers(other, toleration) for other in (*kept, *later)):
            kept.append(toleration)
    return kept


def _covers(wide: Object, narrow: Object) -> bool:
    exists = wide.get("operator") == "Exists"
    forever = float("inf")
    return wide == narrow or (
        (wide.get("key") == narrow.get("key") or (exists and not wide.get("key")))
        and wide.get("effect", "") in ("", narrow.get("effect"))
        and wide.get("tolerationSeconds", forever) >= narrow.get("tolerationSeconds", forever)
        and (
            exists
            or (narrow.get("operator") == "Equal" and wide.get("value") == narrow.get("value"))
        )
    )


def label_key_terms(spec: Object) -> Iterator[Object]:
    """The spread constraints and pod affinity terms: all that may have `matchLabelKeys`."""
    yield from spec.get("topologySpreadConstraints", ())
    for kind in ("podAffinity", "podAntiAffinity"):
        affinity = spec.get("affinity", {}).get(kind, {})
        yield from affinity.get("requiredDuringSchedulingIgnoredDuringExecution", ())
        for weighted in affinity.get("preferredDuringSchedulingIgnoredDuringExecution", ()):
            yield weighted.get("podAffinityTerm", {})


def _merge_label_keys(spec: Object, labels: dict[str, str]) -> None:
    for term in label_key_terms(spec):
        for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")):
            for key in term.get(field, ()):
                if key in labels and "labelSelector" in term:
                    expressions = term["labelSelector"].setdefault("matchExpressions", [])
                    expressions.append({"key": key, "operator": operator, "values": [labels[key]]})
