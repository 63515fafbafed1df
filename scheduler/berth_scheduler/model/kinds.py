"""The one table of the kinds of API object that Berth reads."""

from collections.abc import Mapping
from enum import StrEnum
from typing import TYPE_CHECKING, Any, Self

from berth_scheduler.model import groups, pod_groups, storage
from berth_scheduler.model.records import ObjectWire, Record
from berth_scheduler.model.resources import Resource
from berth_scheduler.model.wire import Source, as_json, decode

_STORAGE = "storage.k8s.io"


class Kind(StrEnum):
    """The kinds that the cluster's state holds. Each row has the place in the API, and the reader.

    A new row is all that the watches, the commands' loaders and the store need.
    """

    resource: Resource
    wire: type[ObjectWire]

    if not TYPE_CHECKING:  # A type checker would take this for the signature of `Kind("Pod")`.

        def __new__(cls, resource: Resource, wire: type[ObjectWire] = ObjectWire) -> Self:
            name = resource.kind
            if name in cls._value2member_map_:  # A later kind of the same name, as kubectl has it.
                name = f"{name}.{resource.group}"
            member = str.__new__(cls, name)
            member._value_, member.resource, member.wire = name, resource, wire
            return member

    POD = Resource("Pod", "pods")
    NODE = Resource("Node", "nodes", namespaced=False)
    NAMESPACE = Resource("Namespace", "namespaces", namespaced=False), groups.NamespaceWire
    SERVICE = Resource("Service", "services"), groups.MapSelectorWire
    REPLICATION_CONTROLLER = (
        Resource("ReplicationController", "replicationcontrollers"),
        groups.MapSelectorWire,
    )
    REPLICA_SET = Resource("ReplicaSet", "replicasets", "apps"), groups.SetSelectorWire
    STATEFUL_SET = Resource("StatefulSet", "statefulsets", "apps"), groups.SetSelectorWire
    BUDGET = Resource("PodDisruptionBudget", "poddisruptionbudgets", "policy"), groups.BudgetWire
    POD_GROUP = pod_groups.PluginsGroupWire.resource, pod_groups.PluginsGroupWire
    UPSTREAM_POD_GROUP = pod_groups.UpstreamGroupWire.resource, pod_groups.UpstreamGroupWire
    VOLCANO_POD_GROUP = pod_groups.VolcanoGroupWire.resource, pod_groups.VolcanoGroupWire
    VOLUME = Resource("PersistentVolume", "persistentvolumes", namespaced=False), storage.VolumeWire
    CLAIM = Resource("PersistentVolumeClaim", "persistentvolumeclaims"), storage.ClaimWire
    STORAGE_CLASS = (
        Resource("StorageClass", "storageclasses", _STORAGE, namespaced=False),
        storage.StorageClassWire,
    )
    CSI_NODE = Resource("CSINode", "csinodes", _STORAGE, namespaced=False), storage.CsiNodeWire
    CSI_DRIVER = (
        Resource("CSIDriver", "csidrivers", _STORAGE, namespaced=False),
        storage.CsiDriverWire,
    )
    CAPACITY = (
        Resource("CSIStorageCapacity", "csistoragecapacities", _STORAGE),
        storage.CapacityWire,
    )
    ATTACHMENT = (
        Resource("VolumeAttachment", "volumeattachments", _STORAGE, namespaced=False),
        storage.AttachmentWire,
    )


POD_GROUPS = {
    kind.resource.group: kind for kind in Kind if issubclass(kind.wire, pod_groups.PodGroupWire)
}
"""The kinds that are named PodGroup, by API group."""

RESOURCES: dict[str, Resource] = {str(kind): kind.resource for kind in Kind} | {
    resource.kind: resource
    for resource in (
        # No plugin reads these. They make pods, or give them defaults.
        Resource("Deployment", "deployments", "apps"),
        Resource("DaemonSet", "daemonsets", "apps"),
        Resource("Job", "jobs", "batch"),
        Resource("CronJob", "cronjobs", "batch"),
        Resource("LimitRange", "limitranges"),
        Resource("PriorityClass", "priorityclasses", "scheduling.k8s.io", namespaced=False),
        Resource("RuntimeClass", "runtimeclasses", "node.k8s.io", namespaced=False),
    )
}
KINDS: dict[str, Kind] = {str(kind): kind for kind in Kind}
_BUILT_IN_GROUPS = {kind.resource.group for kind in Kind if not kind.resource.optional}
WORKLOAD_KINDS = frozenset(
    "Pod Deployment ReplicaSet ReplicationController StatefulSet DaemonSet Job CronJob".split()  # noqa: SIM905
)
_WORKLOAD_VERSIONS = tuple({RESOURCES[kind].api_version for kind in WORKLOAD_KINDS})


def makes_pods(kind: str, api_version: str) -> bool:
    """Other projects reuse these kinds' names in their own groups, as Volcano does `Job`."""
    return kind in WORKLOAD_KINDS and api_version in _WORKLOAD_VERSIONS


def kind_of(obj: Mapping[str, Any]) -> Kind | None:
    """None for a kind that the state does not hold, or for another API group's kind of its name."""
    kind = KINDS.get(obj["kind"])
    if kind is None or "apiVersion" not in obj:
        return kind
    group = obj["apiVersion"].rpartition("/")[0]
    if kind is Kind.POD_GROUP:
        return POD_GROUPS.get(group)
    return kind if group in _BUILT_IN_GROUPS else None


def key_of(kind: str, source: Source) -> str:
    """`namespace/name`, or `name` for a kind that has no namespace. See also `gang_key`."""
    metadata = decode(as_json(source), ObjectWire).metadata
    resource = RESOURCES[kind]
    namespace = resource.namespace_of(metadata)
    if resource.kind == Kind.POD_GROUP:
        return groups.gang_key(namespace, metadata.name, resource.group)
    return Record(namespace, metadata.name).key


def read_record(kind: Kind, source: Source) -> Record:
    """Read an object of any kind but Pod and Node."""
    wire = decode(as_json(source), kind.wire)
    return wire.read(kind.resource.namespace_of(wire.metadata))
