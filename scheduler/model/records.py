"""Reads an object of any kind but Pod and Node."""

from typing import Protocol

from scheduler.model import groups, storage
from scheduler.model.kinds import Kind, Record, namespace_of
from scheduler.model.wire import Metadata, Source, as_json, decode


class _Readable(Protocol):
    metadata: Metadata

    def read(self, namespace: str) -> Record: ...


_WIRES: dict[Kind, type[_Readable]] = {
    Kind.NAMESPACE: groups.NamespaceWire,
    Kind.SERVICE: groups.PlainGroupWire,
    Kind.REPLICATION_CONTROLLER: groups.PlainGroupWire,
    Kind.REPLICA_SET: groups.GroupWire,
    Kind.STATEFUL_SET: groups.GroupWire,
    Kind.BUDGET: groups.BudgetWire,
    Kind.POD_GROUP: groups.PodGroupWire,
    Kind.VOLUME: storage.VolumeWire,
    Kind.CLAIM: storage.ClaimWire,
    Kind.STORAGE_CLASS: storage.StorageClassWire,
    Kind.CSI_NODE: storage.CsiNodeWire,
    Kind.CSI_DRIVER: storage.CsiDriverWire,
    Kind.CAPACITY: storage.CapacityWire,
    Kind.ATTACHMENT: storage.AttachmentWire,
}


def read_record(kind: Kind, source: Source) -> Record:
    wire = decode(as_json(source), _WIRES[kind])
    return wire.read(namespace_of(kind, wire.metadata))
