"""Claims, volumes and what the CSI objects say about them."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import TypedDict

from msgspec import field

from berth_scheduler.model.quantity import Quantity, amounts
from berth_scheduler.model.records import ObjectWire, Record
from berth_scheduler.model.requests import ResourcesWire
from berth_scheduler.model.selectors import (
    IndexKeys,
    NodeSelector,
    NodeSelectorWire,
    NodeTerm,
    Requirement,
    Selector,
    SelectorWire,
)
from berth_scheduler.model.wire import FrozenWire, Labels, Metadata, StrictWire, Wire, controller_of

SELECTED_NODE = "volume.kubernetes.io/selected-node"


class Storage(Record, frozen=True):
    """What a claim asks for, and a volume offers."""

    resource_version: str
    storage_class: str
    size: int
    access_modes: frozenset[str]
    volume_mode: str
    attributes_class: str
    terminating: bool
    phase: str


class _StorageFields(TypedDict):
    name: str
    resource_version: str
    storage_class: str
    size: int
    access_modes: frozenset[str]
    volume_mode: str
    attributes_class: str
    terminating: bool
    phase: str


class _StorageSpec(Wire):
    storage_class_name: str | None = None
    access_modes: frozenset[str] | None = None
    volume_mode: str | None = None
    volume_attributes_class_name: str | None = None


class _Phase(Wire):
    phase: str = ""


def _storage(
    meta: Metadata, spec: _StorageSpec, sizes: dict[str, Quantity] | None, status: _Phase | None
) -> _StorageFields:
    return _StorageFields(
        name=meta.name,
        resource_version=meta.resource_version,
        storage_class=(meta.annotations or {}).get(
            "volume.beta.kubernetes.io/storage-class", spec.storage_class_name or ""
        ),
        size=amounts(sizes).get("storage", 0),
        access_modes=spec.access_modes or frozenset(),
        volume_mode=spec.volume_mode or "Filesystem",
        attributes_class=spec.volume_attributes_class_name or "",
        terminating=meta.deletion_timestamp is not None,
        phase=status.phase if status else "",
    )


class Claim(Storage, frozen=True):
    uid: str
    volume_name: str
    bound: bool
    selected_node: str | None
    selector: Selector | None
    owner_uid: str


class _ClaimSpec(_StorageSpec):
    volume_name: str = ""
    resources: ResourcesWire = field(default_factory=ResourcesWire)
    selector: SelectorWire | None = None


class ClaimWire(ObjectWire):
    spec: _ClaimSpec
    status: _Phase | None = None

    def read(self, namespace: str) -> Claim:
        meta, spec = self.metadata, self.spec
        annotations = meta.annotations or {}
        owner = controller_of(meta.owner_references)
        return Claim(
            namespace=namespace,
            **_storage(meta, spec, spec.resources.requests, self.status),
            uid=meta.uid,
            volume_name=spec.volume_name,
            bound=bool(spec.volume_name) and "pv.kubernetes.io/bind-completed" in annotations,
            selected_node=annotations.get(SELECTED_NODE),
            selector=spec.selector.read() if spec.selector else None,
            owner_uid=owner.uid if owner else "",
        )


class ClaimRef(FrozenWire, frozen=True):
    namespace: str = ""
    name: str = ""
    uid: str = ""

    def names(self, claim: Claim) -> bool:
        same_name = (self.namespace, self.name) == (claim.namespace, claim.name)
        return same_name and self.uid in ("", claim.uid)


class CsiSource(FrozenWire, frozen=True):
    driver: str = ""
    volume_handle: str = ""


class Volume(Storage, frozen=True):
    labels: Labels
    affinity: NodeSelector | None
    claim_ref: ClaimRef | None
    csi: CsiSource | None
    local: bool
    """Its data is on one node's disk."""

    def index_keys(self) -> list[IndexKeys]:
        """A free volume is found by its class, and a taken one by its claim."""
        ref = self.claim_ref
        return [((ref.namespace, ref.name),) if ref else (self.storage_class,)]


class _VolumeAffinity(StrictWire):
    required: NodeSelectorWire | None = None


class _VolumeSpec(_StorageSpec):
    capacity: dict[str, Quantity] | None = None
    node_affinity: _VolumeAffinity | None = None
    claim_ref: ClaimRef | None = None
    csi: CsiSource | None = None
    local: Wire | None = None
    host_path: Wire | None = None


class VolumeWire(ObjectWire):
    spec: _VolumeSpec
    status: _Phase | None = None

    def read(self, namespace: str) -> Volume:
        spec = self.spec
        required = spec.node_affinity.required if spec.node_affinity else None
        return Volume(
            namespace=namespace,
            **_storage(self.metadata, spec, spec.capacity, self.status),
            labels=MappingProxyType(self.metadata.labels or {}),
            affinity=required.read() if required else None,
            claim_ref=spec.claim_ref,
            csi=spec.csi,
            local=bool(spec.local or spec.host_path),
        )


class StorageClass(Record, frozen=True):
    provisioner: str
    waits_for_consumer: bool
    topologies: NodeSelector | None


class _TopologyLabel(StrictWire):
    key: str
    values: tuple[str, ...]


class _Topology(StrictWire):
    match_label_expressions: list[_TopologyLabel] | None = None


class StorageClassWire(ObjectWire):
    provisioner: str = ""
    volume_binding_mode: str | None = None
    allowed_topologies: list[_Topology] | None = None

    def read(self, namespace: str) -> StorageClass:
        terms = tuple(
            NodeTerm(tuple(Requirement(e.key, "In", e.values) for e in expressions or ()))
            for expressions in (t.match_label_expressions for t in self.allowed_topologies or ())
        )
        return StorageClass(
            namespace,
            self.metadata.name,
            self.provisioner,
            self.volume_binding_mode == "WaitForFirstConsumer",
            NodeSelector(terms) if terms else None,
        )


class CsiNode(Record, frozen=True):
    limits: Mapping[str, int]
    """The most volumes of each driver."""


class _Count(Wire):
    count: int | None = None


class _NodeDriver(Wire):
    name: str
    allocatable: _Count | None = None


class _CsiNodeSpec(Wire):
    drivers: list[_NodeDriver] | None = None


class CsiNodeWire(ObjectWire):
    spec: _CsiNodeSpec = field(default_factory=_CsiNodeSpec)

    def read(self, namespace: str) -> CsiNode:
        limits = {
            driver.name: driver.allocatable.count
            for driver in self.spec.drivers or ()
            if driver.allocatable and driver.allocatable.count is not None
        }
        return CsiNode(namespace, self.metadata.name, MappingProxyType(limits))


class CsiDriver(Record, frozen=True):
    reports_capacity: bool


class _CsiDriverSpec(Wire):
    storage_capacity: bool | None = None


class CsiDriverWire(ObjectWire):
    spec: _CsiDriverSpec = field(default_factory=_CsiDriverSpec)

    def read(self, namespace: str) -> CsiDriver:
        return CsiDriver(namespace, self.metadata.name, bool(self.spec.storage_capacity))


class Capacity(Record, frozen=True):
    storage_class: str
    topology: NodeSelector | None
    """None is every node."""
    largest: int
    """The largest volume that can be made there, or -1 if unknown."""

    def index_keys(self) -> list[IndexKeys]:
        return [(self.storage_class,)]


class CapacityWire(ObjectWire):
    storage_class_name: str = ""
    node_topology: SelectorWire | None = None
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None

    def read(self, namespace: str) -> Capacity:
        size = self.capacity if self.maximum_volume_size is None else self.maximum_volume_size
        topology: NodeSelector | None = NodeSelector(())  # Absent, it selects no node.
        if self.node_topology:
            requirements = self.node_topology.read().requirements
            topology = NodeSelector((NodeTerm(requirements),)) if requirements else None
        return Capacity(
            namespace,
            self.metadata.name,
            self.storage_class_name,
            topology,
            -1 if size is None else amounts({"storage": size})["storage"],
        )


class Attachment(Record, frozen=True):
    node_name: str
    driver: str
    volume_name: str

    def index_keys(self) -> list[IndexKeys]:
        return [(self.node_name,)]


class _AttachmentSource(Wire):
    persistent_volume_name: str | None = None


class _AttachmentSpec(Wire):
    node_name: str
    attacher: str
    source: _AttachmentSource


class AttachmentWire(ObjectWire):
    spec: _AttachmentSpec

    def read(self, namespace: str) -> Attachment:
        spec = self.spec
        volume = spec.source.persistent_volume_name or ""
        return Attachment(namespace, self.metadata.name, spec.node_name, spec.attacher, volume)
