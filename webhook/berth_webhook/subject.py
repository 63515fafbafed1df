"""The pod or workload under review, with the few facts that decide which checks apply."""

from dataclasses import dataclass
from typing import Any

from msgspec import Struct

from berth_scheduler.emulation.workloads import TEMPLATE_PATHS, is_workload, replicas
from berth_scheduler.errors import FieldError
from berth_scheduler.manifests.manifest import Object
from berth_scheduler.model.wire import convert

ALLOW_ANNOTATION = "berth/allow-node-name"
MIRROR_ANNOTATION = "kubernetes.io/config.mirror"

Field = tuple[str, ...]


class _SubjectOwner(Struct, rename="camel"):
    api_version: str = ""
    kind: str = ""
    controller: bool | None = None


class _SubjectMetadata(Struct, rename="camel"):
    name: str | None = None
    generate_name: str | None = None
    namespace: str | None = None
    annotations: Object | None = None
    owner_references: list[_SubjectOwner] | None = None
    deletion_timestamp: Any = None


class _SubjectSpec(Struct, rename="camel"):
    node_name: str | None = None
    template: "_SubjectObject | None" = None
    job_template: "_SubjectObject | None" = None


class _SubjectCondition(Struct):
    type: str = ""
    status: Any = None


class _SubjectStatus(Struct):
    conditions: list[_SubjectCondition] | None = None


class _SubjectObject(Struct):
    metadata: _SubjectMetadata | None = None
    spec: _SubjectSpec | None = None
    status: _SubjectStatus | None = None


_NO_METADATA = _SubjectMetadata()


@dataclass(slots=True)
class Subject:
    kind: str
    name: str
    namespace: str
    body: Object
    # The pod's spec as written, and where it is within `body`.
    spec: Object
    path: Field
    node_name: str
    # How many pods run at once. A DaemonSet counts as one, since with a nodeName it has one pod.
    replicas: int
    # The object or its template has ALLOW_ANNOTATION: its author wants the nodeName.
    deliberate: bool
    # A mirror pod, or an object that a controller made from a workload. The workload was
    # reviewed, so a warning here would repeat that one.
    derived: bool
    # It will make no more pods: it is being deleted, or is a Job that has finished.
    ended: bool

    @property
    def pin(self) -> Field:
        """The path of the nodeName field."""
        return (*self.path, "nodeName")


def read(body: Object, namespace: str = "default") -> Subject | None:
    """None if `body` holds no pod spec. `namespace` applies if the object names none."""
    if not (isinstance(body.get("kind"), str) and is_workload(body)):
        return None
    kind = body["kind"]
    try:
        top = convert(body, _SubjectObject)
    except RecursionError as error:
        raise FieldError((), "its templates are nested too deeply") from error

    path = (*TEMPLATE_PATHS[kind], "spec")
    spec, template = body, body
    for key in path:
        template, spec = spec, spec.get(key) or {}
    if not spec:
        return None  # A kustomize patch, say.

    metadata = top.metadata or _NO_METADATA
    annotations = metadata.annotations or {}
    marks = (annotations, (template.get("metadata") or {}).get("annotations") or {})
    conditions = top.status.conditions if top.status and kind == "Job" else None
    count = replicas(body)
    return Subject(
        kind=kind,
        name=metadata.name or metadata.generate_name or "",
        namespace=metadata.namespace or namespace,
        body=body,
        spec=spec,
        path=path,
        node_name=spec.get("nodeName") or "",
        replicas=1 if count is None else count,
        deliberate=any(mark.get(ALLOW_ANNOTATION) == "true" for mark in marks),
        derived=(kind == "Pod" and MIRROR_ANNOTATION in annotations)
        or any(
            owner.controller and is_workload({"kind": owner.kind, "apiVersion": owner.api_version})
            for owner in metadata.owner_references or ()
        ),
        ended=metadata.deletion_timestamp is not None
        or any(c.type in ("Complete", "Failed") and c.status == "True" for c in conditions or ()),
    )
