"""The objects other than pods and nodes."""

from collections.abc import Hashable, Iterable, Mapping
from types import MappingProxyType
from typing import Generic, TypeVar

from berth_scheduler.model.groups import NAMESPACE_NAME, Budget, Namespace, PodGroup, SelectorRecord
from berth_scheduler.model.kinds import POD_GROUPS, Kind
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

    def under(self, key: Hashable) -> list[R]:
        """Those whose `index_keys` have this one."""
        return [self.all[key] for key in self._index.under(key)]

    def count_under(self, key: Hashable) -> int:
        return len(self._index.under(key))

    def candidates(self, keys: Iterable[Hashable]) -> list[R]:
        return [self.all[key] for key in self._index.candidates(keys)]


class Store:
    def __init__(self) -> None:
        self.records: dict[Kind, dict[str, Record]] = {kind: {} for kind in Kind}
        self.indexes: dict[Kind, KeyIndex[str]] = {kind: KeyIndex() for kind in Kind}
        self.pod_groups: dict[str, PodGroup] = {}
        """Those of every convention."""

    def set(self, kind: Kind, key: str, record: Record | None) -> None:
        self.indexes[kind].discard(key)
        if record is None:
            self.records[kind].pop(key, None)
            if kind in POD_GROUPS.values():
                self.pod_groups.pop(key, None)
        else:
            self.records[kind][key] = record
            self.indexes[kind].add(key, record.index_keys())
            if isinstance(record, PodGroup):
                self.pod_groups[key] = record


class Objects:
    """What plugins may read of a store."""

    def __init__(self, store: Store) -> None:
        self._sets = {kind: RecordSet(store.records[kind], store.indexes[kind]) for kind in Kind}

        def typed(kind: Kind, _: type[R]) -> RecordSet[R]:
            return self._sets[kind]  # type: ignore[return-value]

        self.namespaces = typed(Kind.NAMESPACE, Namespace)
        self.services = typed(Kind.SERVICE, SelectorRecord)
        self.controllers = MappingProxyType(
            {
                ("v1", "ReplicationController"): typed(Kind.REPLICATION_CONTROLLER, SelectorRecord),
                ("apps/v1", "ReplicaSet"): typed(Kind.REPLICA_SET, SelectorRecord),
                ("apps/v1", "StatefulSet"): typed(Kind.STATEFUL_SET, SelectorRecord),
            }
        )
        self.budgets = typed(Kind.BUDGET, Budget)
        self.pod_groups = RecordSet(store.pod_groups, KeyIndex())
        """Those of every convention, each under its members' `gang`."""
        self.volumes = typed(Kind.VOLUME, Volume)
        self.claims = typed(Kind.CLAIM, Claim)
        self.storage_classes = typed(Kind.STORAGE_CLASS, StorageClass)
        self.csi_nodes = typed(Kind.CSI_NODE, CsiNode)
        self.csi_drivers = typed(Kind.CSI_DRIVER, CsiDriver)
        self.capacities = typed(Kind.CAPACITY, Capacity)
        self.attachments = typed(Kind.ATTACHMENT, Attachment)

    def of(self, kind: Kind) -> RecordSet[Record]:
        """Any kind but Pod and Node. The attributes above are the same sets, with exact types."""
        if kind in (Kind.POD, Kind.NODE):
            raise ValueError(f"{kind} is not among the objects; use the nodes and their pods")
        return self._sets[kind]

    def namespace_labels(self, name: str) -> Labels:
        namespace = self.namespaces.get(name)
        return namespace.labels if namespace else {NAMESPACE_NAME: name}

    def selecting(self, records: RecordSet[G], namespace: str, labels: Labels) -> list[G]:
        """The Services or budgets of a namespace whose selector matches these labels."""
        return [
            group
            for group in records.candidates([(namespace, label) for label in labels.items()])
            if group.namespace == namespace and group.selector and group.selector.matches(labels)
        ]
