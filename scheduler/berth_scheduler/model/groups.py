"""Objects that gather pods: namespaces, Services, controllers, budgets and gangs."""

from collections.abc import Mapping
from math import inf
from types import MappingProxyType

from msgspec import field

from berth_scheduler.model.quantity import Amounts
from berth_scheduler.model.records import ObjectWire, Record
from berth_scheduler.model.selectors import IndexKeys, Selector, SelectorWire
from berth_scheduler.model.wire import Labels, Wire

NAMESPACE_NAME = "kubernetes.io/metadata.name"
PLUGINS_GROUP = "scheduling.x-k8s.io"
_NONE: Mapping[str, int] = MappingProxyType({})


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


def gang_key(namespace: str, name: str, api_group: str) -> str:
    """`namespace/name` for scheduler-plugins' PodGroup, and `namespace/name@api group` for others.

    Three kinds are named PodGroup, and a namespace may have one of each under the same name.
    """
    key = f"{namespace}/{name}"
    return key if api_group == PLUGINS_GROUP else f"{key}@{api_group}"


class PodGroup(Record, frozen=True):
    """A PodGroup of any convention."""

    min_member: int = 1
    min_resources: Amounts = field(default_factory=lambda: _NONE)
    timeout: int | None = None
    uid: str = ""
    created: float = inf
    """`creationTimestamp`. A group from a manifest has none, and so is the newest."""
    api_group: str = PLUGINS_GROUP
    min_task_member: Mapping[str, int] = field(default_factory=lambda: _NONE)
    """Of `min_member`, how many must belong to each task."""
    required_topology: tuple[str, ...] = ()
    """Node labels. All members must share one value of each."""
    preferred_topology: tuple[str, ...] = ()
    """Node labels, narrowest first."""
    disrupted_whole: bool = False
    """Its `disruptionMode` is `all`: preemption must take all of its members, or none."""
    awaits_admission: bool = False
    """It is Volcano's, and no scheduler has yet moved it on from the phase Pending."""
    problem: str = ""
    """Why Berth cannot place its members, if it cannot."""

    @property
    def key(self) -> str:
        """The same as its members' `gang`."""
        return gang_key(self.namespace, self.name, self.api_group)
