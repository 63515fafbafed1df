"""The kinds of API object that scheduling depends on."""

from enum import StrEnum

from msgspec import Struct

from scheduler.model.selectors import Clue
from scheduler.model.wire import Metadata, Source, Wire, as_json, decode


class Kind(StrEnum):
    POD = "Pod"
    NODE = "Node"
    NAMESPACE = "Namespace"
    SERVICE = "Service"
    REPLICATION_CONTROLLER = "ReplicationController"
    REPLICA_SET = "ReplicaSet"
    STATEFUL_SET = "StatefulSet"
    BUDGET = "PodDisruptionBudget"
    POD_GROUP = "PodGroup"
    VOLUME = "PersistentVolume"
    CLAIM = "PersistentVolumeClaim"
    STORAGE_CLASS = "StorageClass"
    CSI_NODE = "CSINode"
    CSI_DRIVER = "CSIDriver"
    CAPACITY = "CSIStorageCapacity"
    ATTACHMENT = "VolumeAttachment"


_CLUSTER_WIDE = frozenset(
    {
        Kind.NODE,
        Kind.NAMESPACE,
        Kind.VOLUME,
        Kind.STORAGE_CLASS,
        Kind.CSI_NODE,
        Kind.CSI_DRIVER,
        Kind.ATTACHMENT,
    }
)


class Record(Struct, frozen=True):
    """What is kept of an object other than a pod or a node."""

    namespace: str
    name: str

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    def clues(self) -> list[Clue]:
        """How the store's index finds it. By default it does not."""
        return [()]


class ObjectWire(Wire):
    metadata: Metadata


def namespace_of(kind: Kind, meta: Metadata) -> str:
    return "" if kind in _CLUSTER_WIDE else meta.namespace or "default"


def key_of(kind: Kind, source: Source) -> str:
    """`namespace/name`, or `name` for a kind that has no namespace."""
    meta = decode(as_json(source), ObjectWire).metadata
    return Record(namespace_of(kind, meta), meta.name).key
