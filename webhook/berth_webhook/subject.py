"""What is judged: a pod or a workload, with the few facts that decide which checks apply."""

from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Struct

from berth_scheduler.emulation.workloads import TEMPLATE_PATHS, is_workload, replicas
from berth_scheduler.manifests.manifest import FieldError, Object

ALLOW_ANNOTATION = "berth/allow-node-name"
MIRROR_ANNOTATION = "kubernetes.io/config.mirror"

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


class _Spec(Struct, rename="camel"):
    node_name: str | None = None
    template: "_Object | None" = None
    job_template: "_Object | None" = None


class _Condition(Struct):
    type: str = ""
    status: Any = None


class _Status(Struct):
    conditions: list[_Condition] | None = None


class _Object(Struct):
    metadata: _Metadata | None = None
    spec: _Spec | None = None
    status: _Status | None = None


_NO_METADATA = _Metadata()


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
    # How many pods run at once. A pinned DaemonSet has one.
    replicas: int
    # The pin is marked as meant.
    deliberate: bool
    # A mirror pod, or a copy that a controller made of a template that was judged.
    derived: bool
    # It will make no more pods: it is being deleted, or is a Job that has finished.
    ended: bool

    @property
    def pin(self) -> Field:
        return (*self.path, "nodeName")


def read(body: Object, namespace: str = "default") -> Subject | None:
    """None for whatever holds no pod spec. `namespace` is for an object that names none."""
    if not (isinstance(body.get("kind"), str) and is_workload(body)):
        return None
    kind = body["kind"]
    try:
        top = msgspec.convert(body, _Object)
    except (msgspec.ValidationError, RecursionError) as error:
        raise _field_error(str(error)) from error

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


def _field_error(message: str) -> FieldError:
    cause, found, path = message.partition(" - at `$.")
    return FieldError(path.removesuffix("`").split(".") if found else (), cause)
