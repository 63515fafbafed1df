"""The objects other than pods and nodes."""

from collections.abc import Hashable, Iterable, Mapping
from types import MappingProxyType
from typing import Generic, TypeVar

from berth_scheduler.model.groups import NAMESPACE_NAME, Budget, Namespace, PodGroup, SelectorRecord
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.records import Record
from berth_scheduler.model.storage import (
    Attachment,
    Capacity,
    Claim,
    CsiDriver,
    CsiNode,
    StorageClass,
    Volume,
)
from berth_scheduler.model.wire import Labels
from berth_scheduler.state.key_index import KeyIndex

R = TypeVar("R", bound=Record)
G = TypeVar("G", bound=SelectorRecord)


class RecordSet(Generic[R]):
    """The objects of one kind, read-only."""

    def __init__(self, records: Mapping[str, R], index: KeyIndex[str]) -> None:
        self.all = MappingProxyType(records)
        """By `namespace/name`, or `name`."""
        self.get = self.all.get
        self._index = index

    def under(self, trait: Hashable) -> list[R]:
        """Those whose `index_keys` name the trait."""
        return [self.all[key] for key in self._index.under(trait)]

    def count_under(self, trait: Hashable) -> int:
        return len(self._index.under(trait))

    def candidates(self, traits: Iterable[Hashable]) -> list[R]:
        return [self.all[key] for key in self._index.candidates(traits)]


class Store:
    def __init__(self) -> None:
        self.records: dict[Kind, dict[str, Record]] = {kind: {} for kind in Kind}
        self.indexes: dict[Kind, KeyIndex[str]] = {kind: KeyIndex() for kind in Kind}

    def set(self, kind: Kind, key: str, record: Record | None) -> None:
        self.indexes[kind].discard(key)
        if record is None:
            self.records[kind].pop(key, None)
        else:
            self.records[kind][key] = record
            self.indexes[kind].add(key, record.index_keys())


class Objects:
    """What plugins may read of a store."""

    def __init__(self, store: Store) -> None:
        def shelf(kind: Kind, _: type[R]) -> RecordSet[R]:
            return RecordSet(store.records[kind], store.indexes[kind])  # type: ignore[arg-type]

        self.namespaces = shelf(Kind.NAMESPACE, Namespace)
        self.services = shelf(Kind.SERVICE, SelectorRecord)
        self.controllers = MappingProxyType(
            {
                ("v1", "ReplicationController"): shelf(Kind.REPLICATION_CONTROLLER, SelectorRecord),
                ("apps/v1", "ReplicaSet"): shelf(Kind.REPLICA_SET, SelectorRecord),
                ("apps/v1", "StatefulSet"): shelf(Kind.STATEFUL_SET, SelectorRecord),
            }
        )
        self.budgets = shelf(Kind.BUDGET, Budget)
        self.pod_groups = shelf(Kind.POD_GROUP, PodGroup)
        self.volumes = shelf(Kind.VOLUME, Volume)
        self.claims = shelf(Kind.CLAIM, Claim)
        self.storage_classes = shelf(Kind.STORAGE_CLASS, StorageClass)
        self.csi_nodes = shelf(Kind.CSI_NODE, CsiNode)
        self.csi_drivers = shelf(Kind.CSI_DRIVER, CsiDriver)
        self.capacities = shelf(Kind.CAPACITY, Capacity)
        self.attachments = shelf(Kind.ATTACHMENT, Attachment)

    def namespace_labels(self, name: str) -> Labels:
        namespace = self.namespaces.get(name)
        return namespace.labels if namespace else {NAMESPACE_NAME: name}

    def selecting(self, shelf: RecordSet[G], namespace: str, labels: Labels) -> list[G]:
        """The Services or budgets of a namespace whose selector matches these labels."""
        return [
            group
            for group in shelf.candidates([(namespace, label) for label in labels.items()])
            if group.namespace == namespace and group.selector and group.selector.matches(labels)
        ]
