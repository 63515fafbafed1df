"""Objects that gather pods: namespaces, Services, controllers, budgets and gangs."""

from datetime import datetime
from math import inf
from types import MappingProxyType

from msgspec import Raw, field
from msgspec.json import encode

from berth_scheduler.model.quantity import Amounts, Quantity, amounts
from berth_scheduler.model.records import ObjectWire, Record
from berth_scheduler.model.selectors import IndexKeys, Selector, SelectorWire
from berth_scheduler.model.wire import Labels, Wire, decode_optional

NAMESPACE_NAME = "kubernetes.io/metadata.name"


class Namespace(Record, frozen=True):
    labels: Labels


class NamespaceWire(ObjectWire):
    def read(self, namespace: str) -> Namespace:
        name = self.metadata.name
        labels = (self.metadata.labels or {}) | {NAMESPACE_NAME: name}
        return Namespace(namespace, name, MappingProxyType(labels))


class SelectorRecord(Record, frozen=True):
    """A Service or a controller: the pods of its namespace that match its selector."""

    selector: Selector | None

    def index_keys(self) -> list[IndexKeys]:
        if self.selector is None:
            return [()]
        return [tuple((self.namespace, key) for key in keys) for keys in self.selector.index_keys()]


class _PlainSpec(Wire):
    selector: dict[str, str] | None = None


class MapSelectorWire(ObjectWire):
    spec: _PlainSpec = field(default_factory=_PlainSpec)

    def read(self, namespace: str) -> SelectorRecord:
        labels = self.spec.selector
        return SelectorRecord(
            namespace, self.metadata.name, Selector.of(labels) if labels else None
        )


class _SelectorSpec(Wire):
    selector: SelectorWire | None = None

    def read(self) -> Selector | None:
        return self.selector.read() if self.selector else None


class SetSelectorWire(ObjectWire):
    spec: _SelectorSpec = field(default_factory=_SelectorSpec)

    def read(self, namespace: str) -> SelectorRecord:
        return SelectorRecord(namespace, self.metadata.name, self.spec.read())


class Budget(SelectorRecord, frozen=True):
    allowed: int
    disrupted: frozenset[str]
    """Names of pods whose eviction `allowed` already accounts for."""
    healthy: int = 0
    desired_healthy: int = 0
    always_evicts_unready: bool = False


class _BudgetSpec(_SelectorSpec):
    unhealthy_pod_eviction_policy: str | None = None


class _BudgetStatus(Wire):
    disruptions_allowed: int = 0
    disrupted_pods: dict[str, str] | None = None
    current_healthy: int = 0
    desired_healthy: int = 0


class BudgetWire(ObjectWire):
    spec: _BudgetSpec = field(default_factory=_BudgetSpec)
    status: _BudgetStatus | None = None

    def read(self, namespace: str) -> Budget:
        status = self.status or _BudgetStatus()
        return Budget(
            namespace,
            self.metadata.name,
            self.spec.read(),
            status.disruptions_allowed,
            frozenset(status.disrupted_pods or ()),
            status.current_healthy,
            status.desired_healthy,
            self.spec.unhealthy_pod_eviction_policy == "AlwaysAllow",
        )


class PodGroup(Record, frozen=True):
    min_member: int
    min_resources: Amounts
    timeout: int | None
    succeeded: int
    uid: str = ""
    created: float = inf
    """`creationTimestamp`. A group from a manifest has none, and so is the newest."""


class _PodGroupSpec(Wire):
    min_member: int | None = None
    min_resources: dict[str, Quantity] | None = None
    schedule_timeout_seconds: int | None = None


class _PodGroupStatus(Wire):
    succeeded: int = 0


class PodGroupWire(ObjectWire):
    spec: _PodGroupSpec = field(default_factory=_PodGroupSpec)
    status: _PodGroupStatus | None = None

    def read(self, namespace: str) -> PodGroup:
        stamp = encode(self.metadata.creation_timestamp)
        created = decode_optional(Raw(stamp), datetime, "metadata.creationTimestamp")
        return PodGroup(
            namespace,
            self.metadata.name,
            max(1, self.spec.min_member or 1),
            MappingProxyType(amounts(self.spec.min_resources)),
            self.spec.schedule_timeout_seconds or None,
            self.status.succeeded if self.status else 0,
            self.metadata.uid,
            created.timestamp() if created else inf,
        )
