"""One shape for every kind that makes pods."""

from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Struct

from scheduler.errors import BerthError

ALLOW_ANNOTATION = "berth/allow-node-name"
MIRROR_ANNOTATION = "kubernetes.io/config.mirror"

# The API group of each kind that is judged. A custom resource may have the same kind.
GROUPS = {
    "Pod": "",
    "ReplicationController": "",
    "DaemonSet": "apps",
    "Deployment": "apps",
    "ReplicaSet": "apps",
    "StatefulSet": "apps",
    "CronJob": "batch",
    "Job": "batch",
}

Object = dict[str, Any]
Field = tuple[str, ...]


class _Owner(Struct, rename="camel"):
    api_version: str = ""
    kind: str = ""
    controller: bool | None = None


class _Metadata(Struct, rename="camel"):
    name: str | None = None
    generate_name: str | None = None
    namespace: str | None = None
    annotations: Object | None = None
    owner_references: list[_Owner] | None = None
    deletion_timestamp: Any = None


class _PodSpec(Struct, rename="camel"):
    node_name: str | None = None


class _Spec(_PodSpec):
    """The fields read here, of a pod or of any workload."""

    replicas: int | None = None
    parallelism: int | None = None
    completions: int | None = None
    template: "_Object | None" = None
    job_template: "_Object | None" = None


class _Object(Struct):
    metadata: _Metadata | None = None
    spec: _Spec | None = None


_NO_METADATA, _NO_SPEC, _NO_OBJECT = _Metadata(), _Spec(), _Object()


@dataclass(slots=True)
class Workload:
    kind: str
    name: str
    namespace: str
    body: Object
    # Where the pod's spec is within `body`.
    path: Field
    node_name: str
    # How many pods run at once. A DaemonSet has one on the node that it is pinned to.
    replicas: int
    # The pin is marked as meant.
    deliberate: bool
    # It is a mirror pod, or a controller copied it from a template of a judged kind.
    derived: bool
    deleting: bool

    @property
    def pin(self) -> Field:
        return (*self.path, "nodeName")


def is_judged(group: str, kind: str) -> bool:
    return GROUPS.get(kind) == group


def group_of(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def read(kind: str, body: Object, namespace: str) -> Workload:
    """`namespace` is for an object that names none."""
    try:
        top = msgspec.convert(body, _Object)
    except (msgspec.ValidationError, RecursionError) as error:
        raise BerthError(f"not a valid {kind}: {error}") from error
    metadata, spec = top.metadata or _NO_METADATA, top.spec or _NO_SPEC

    path: Field = ("spec",)
    if kind == "CronJob":
        spec = (spec.job_template or _NO_OBJECT).spec or _NO_SPEC
        path += ("jobTemplate", "spec")
    template = top
    if kind != "Pod":
        template = spec.template or _NO_OBJECT
        path += ("template", "spec")

    annotations = metadata.annotations or {}
    marks = (annotations, (template.metadata or _NO_METADATA).annotations or {})
    return Workload(
        kind=kind,
        name=metadata.name or metadata.generate_name or "",
        namespace=metadata.namespace or namespace,
        body=body,
        path=path,
        node_name=(template.spec or _NO_SPEC).node_name or "",
        replicas=_replicas(kind, spec),
        deliberate=any(mark.get(ALLOW_ANNOTATION) == "true" for mark in marks),
        derived=(kind == "Pod" and MIRROR_ANNOTATION in annotations)
        or any(
            owner.controller and is_judged(group_of(owner.api_version), owner.kind)
            for owner in metadata.owner_references or ()
        ),
        deleting=metadata.deletion_timestamp is not None,
    )


def _replicas(kind: str, spec: _Spec) -> int:
    if kind in ("Pod", "DaemonSet"):
        return 1
    if kind in ("Job", "CronJob"):
        at_once = 1 if spec.parallelism is None else spec.parallelism
        return at_once if spec.completions is None else min(at_once, spec.completions)
    return 1 if spec.replicas is None else spec.replicas
