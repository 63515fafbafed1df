"""The objects other than pods and nodes."""

from collections.abc import Hashable, Iterable, Mapping
from types import MappingProxyType
from typing import Generic, TypeVar

from scheduler.model.groups import NAMESPACE_NAME, Budget, Group, Namespace, PodGroup
from scheduler.model.kinds import Kind, Record
from scheduler.model.storage import (
    Attachment,
    Capacity,
    Claim,
    CsiDriver,
    CsiNode,
    StorageClass,
    Volume,
)
from scheduler.model.wire import Labels
from scheduler.state.trait_index import TraitIndex

R = TypeVar("R", bound=Record)
G = TypeVar("G", bound=Group)


class Shelf(Generic[R]):
    """The objects of one kind, read-only."""

    def __init__(self, records: Mapping[str, R], index: TraitIndex[str]) -> None:
        self.all = MappingProxyType(records)
        """By `namespace/name`, or `name`."""
        self.get = self.all.get
        self._index = index

    def under(self, trait: Hashable) -> list[R]:
        """Those whose `clues` name the trait."""
        return [self.all[key] for key in self._index.under(trait)]

    def count_under(self, trait: Hashable) -> int:
        return len(self._index.under(trait))

    def candidates(self, traits: Iterable[Hashable]) -> list[R]:
        return [self.all[key] for key in self._index.candidates(traits)]


class Store:
    def __init__(self) -> None:
        self.records: dict[Kind, dict[str, Record]] = {kind: {} for kind in Kind}
        self.indexes: dict[Kind, TraitIndex[str]] = {kind: TraitIndex() for kind in Kind}

    def set(self, kind: Kind, key: str, record: Record | None) -> None:
        self.indexes[kind].discard(key)
        if record is None:
            self.records[kind].pop(key, None)
        else:
            self.records[kind][key] = record
            self.indexes[kind].add(key, record.clues())


class Objects:
    """What plugins may read of a store."""

    def __init__(self, store: Store) -> None:
        def shelf(kind: Kind, _: type[R]) -> Shelf[R]:
            return Shelf(store.records[kind], store.indexes[kind])  # type: ignore[arg-type]

        self.namespaces = shelf(Kind.NAMESPACE, Namespace)
        self.services = shelf(Kind.SERVICE, Group)
        self.controllers = MappingProxyType(
            {
                ("v1", "ReplicationController"): shelf(Kind.REPLICATION_CONTROLLER, Group),
                ("apps/v1", "ReplicaSet"): shelf(Kind.REPLICA_SET, Group),
                ("apps/v1", "StatefulSet"): shelf(Kind.STATEFUL_SET, Group),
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

    def selecting(self, shelf: Shelf[G], namespace: str, labels: Labels) -> list[G]:
        """The Services or budgets of a namespace whose selector matches these labels."""
        return [
            group
            for group in shelf.candidates([(namespace, label) for label in labels.items()])
            if group.namespace == namespace and group.selector and group.selector.matches(labels)
        ]
