"""From a pod's JSON to a `Pod`. A sibling of a known pod costs one decode and two look-ups."""

from collections.abc import Hashable
from datetime import datetime
from math import inf
from sys import intern
from types import MappingProxyType
from weakref import WeakValueDictionary

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from berth_scheduler.model.conventions import read_membership
from berth_scheduler.model.pod import ClaimUse, Condition, Disk, Pod, Spec, Template
from berth_scheduler.model.pod_annotations import MIRROR, KnownAnnotations, eviction_objection
from berth_scheduler.model.pod_spec import (
    Named,
    PlacementWire,
    PodVolumeWire,
    SpecWire,
    opaque_spec,
    read_spec,
)
from berth_scheduler.model.requests import ContainerStatusWire
from berth_scheduler.model.wire import Metadata, Owner, Source, Wire, as_json, controller_of, decode


class _PodMetadata(Wire):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    labels: dict[str, str] | None = None
    annotations: KnownAnnotations | None = None
    owner_references: list[Owner] | None = None
    creation_timestamp: datetime | None = None
    deletion_timestamp: str | None = None


class _PodStatus(Wire):
    phase: str = ""
    start_time: datetime | None = None
    nominated_node_name: str = ""
    conditions: list[Condition] | None = None
    container_statuses: list[ContainerStatusWire] | None = None
    init_container_statuses: list[ContainerStatusWire] | None = None


class _PodWire(Wire):
    metadata: _PodMetadata
    spec: SpecWire
    status: _PodStatus | None = None


class _PodOutline(Wire):
    """The least that must be known of a pod: which one it is, and where."""

    metadata: Metadata
    spec: PlacementWire


class _VolumeNames(Wire):
    volumes: list[Named]


class _NamedVolumes(Wire):
    spec: _VolumeNames


_decode = msgspec.json.Decoder(_PodWire).decode
_encode = msgspec.json.Encoder().encode
_NO_STATUS = _PodStatus()

# An entry lives as long as some pod uses it.
_specs: WeakValueDictionary[Hashable, Spec] = WeakValueDictionary()
_templates: WeakValueDictionary[Hashable, Template] = WeakValueDictionary()


def read_pod(source: Source) -> Pod:
    """Read a pod. One that is not understood comes back with `spec.problem` set."""
    return read_pod_and_phase(source)[0]


def read_pod_and_phase(source: Source) -> tuple[Pod, str]:
    data = as_json(source)
    try:
        wire = _decode(data)
    except msgspec.DecodeError as error:
        return _outline(data, error), ""
    meta, status = wire.metadata, wire.status or _NO_STATUS
    node_name = wire.spec.node_name

    ready = preempted = infeasible = False
    scheduled = None
    for condition in status.conditions or ():
        kind = condition.type
        if kind == "Ready":
            ready = condition.status == "True"
        elif kind == "PodScheduled":
            scheduled = condition
        elif kind == "DisruptionTarget":
            preempted = condition.status == "True" and condition.reason == "PreemptionByScheduler"
        elif kind == "PodResizePending":
            infeasible = condition.reason == "Infeasible"

    template = _template(wire, status, infeasible, data)
    key = f"{template.namespace}/{meta.name}"
    timed = meta.creation_timestamp if template.gang or not node_name else None
    created = timed.timestamp() if timed else inf
    if node_name:
        return Pod(
            key=key,
            name=meta.name,
            namespace=template.namespace,
            uid=meta.uid or key,
            labels=template.labels,
            template=template,
            node_name=intern(node_name),
            start_time=status.start_time.timestamp() if status.start_time else inf,
            ready=ready,
            preempted=preempted and template.terminating,
            created=created,
        ), status.phase
    return Pod(
        key=key,
        name=meta.name,
        namespace=template.namespace,
        uid=meta.uid or key,
        labels=template.labels,
        template=template,
        json=bytes(data),
        resource_version=meta.resource_version,
        generation=meta.generation,
        condition=scheduled,
        status_nominated=status.nominated_node_name,
        nominated=status.nominated_node_name,
        created=created,
    ), status.phase


def _template(wire: _PodWire, status: _PodStatus, infeasible: bool, data: bytes | Raw) -> Template:
    meta, spec_wire = wire.metadata, wire.spec
    namespace = meta.namespace or "default"
    volumes = spec_wire.volumes
    spec_wire.node_name = spec_wire.volumes = None  # These differ between siblings.
    statuses = [
        container
        for group in (status.container_statuses, status.init_container_statuses)
        for container in group or ()
        if container.resources
    ]
    spec_key = _encode((spec_wire, namespace, statuses, infeasible))
    spec = _specs.get(spec_key)
    if spec is None:
        spec = _specs[spec_key] = read_spec(spec_wire, namespace, statuses, infeasible)

    terminating = meta.deletion_timestamp is not None
    annotations = meta.annotations or {}
    if MIRROR in annotations:
        annotations[MIRROR] = ""  # The value is a hash, which differs from node to node.
    key = spec, _encode((meta.labels, meta.owner_references, terminating, annotations, volumes))
    template = _templates.get(key)
    if template is not None:
        return template
    volumes, labels = volumes or [], meta.labels or {}
    gang, task, problem = read_membership(namespace, labels, annotations, spec_wire.gang_fields())
    if problem and not spec.problem:
        problem = f"Berth cannot honour this pod's gang: {problem}"
        spec = _specs.setdefault(
            (spec, problem), replace(spec, problem=problem, unsupported_gang=True)
        )
    template = Template(
        intern(namespace),
        MappingProxyType(labels),
        spec,
        controller_of(meta.owner_references),
        terminating,
        MIRROR in annotations,
        _claims(volumes, meta.name, data),
        tuple([disk for volume in volumes for disk in _disks(volume)]),
        any(volume.empty_dir for volume in volumes),
        any(volume.host_path for volume in volumes),
        eviction_objection(annotations),
        gang,
        task,
    )
    # An ephemeral claim is named after its pod, so no sibling can share such a template.
    if not any(claim.ephemeral for claim in template.claims):
        _templates[key] = template
    return template


def _claims(volumes: list[PodVolumeWire], pod_name: str, data: bytes | Raw) -> tuple[ClaimUse, ...]:
    claims = []
    named: list[Named] = []
    for position, volume in enumerate(volumes):
        if volume.persistent_volume_claim:
            claims.append(ClaimUse(volume.persistent_volume_claim.claim_name, ephemeral=False))
        elif volume.ephemeral:
            named = named or decode(data, _NamedVolumes).spec.volumes
            claims.append(ClaimUse(f"{pod_name}-{named[position].name}", ephemeral=True))
    return tuple(dict.fromkeys(claims))


def _disks(volume: PodVolumeWire) -> list[Disk]:
    if disk := volume.gce_persistent_disk:
        return [Disk(("disk", "gce", disk.pd_name), disk.read_only)]
    if disk := volume.aws_elastic_block_store:
        return [Disk(("disk", "ebs", disk.volume_id), read_only=False)]  # Never shared.
    if disk := volume.iscsi:
        return [Disk(("disk", "iscsi", disk.iqn), disk.read_only)]
    if disk := volume.rbd:
        return [
            Disk(("disk", "rbd", monitor, disk.pool, disk.image), disk.read_only)
            for monitor in disk.monitors or ()
        ]
    return []


def _outline(data: bytes | Raw, error: Exception) -> Pod:
    outline = decode(data, _PodOutline)
    meta = outline.metadata
    namespace = meta.namespace or "default"
    labels, annotations = MappingProxyType(meta.labels or {}), meta.annotations or {}
    template = Template(
        namespace,
        labels,
        opaque_spec(outline.spec, error),
        controller_of(meta.owner_references),
        terminating=meta.deletion_timestamp is not None,
        mirror=False,
        do_not_evict=eviction_objection(annotations),
        gang=read_membership(namespace, labels, annotations, outline.spec.gang_fields()).gang,
    )
    key = f"{namespace}/{meta.name}"
    pod = Pod(
        key=key,
        name=meta.name,
        namespace=namespace,
        uid=meta.uid or key,
        labels=labels,
        template=template,
    )
    if outline.spec.node_name:
        return pod.bound_to(outline.spec.node_name)
    return replace(pod, json=bytes(data), resource_version=meta.resource_version)
