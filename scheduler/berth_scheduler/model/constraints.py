"""What a pod asks of nodes and of other pods: tolerations, affinity and spread."""

from collections.abc import Iterable
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from berth_scheduler.model.selectors import (
    IndexKeys,
    NodeSelector,
    NodeSelectorWire,
    NodeTerm,
    NodeTermWire,
    Selector,
    SelectorWire,
)
from berth_scheduler.model.wire import FrozenWire, Labels, StrictWire, Wire

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class Taint(FrozenWire, frozen=True):
    key: str
    effect: str
    value: str = ""

    def __str__(self) -> str:
        return f"{self.key}{'=' if self.value else ''}{self.value}:{self.effect}"


CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")
"""A controller adds it to each cordoned node, and a pod that tolerates it ignores a cordon."""


class Toleration(FrozenWire, frozen=True, forbid_unknown_fields=True):
    key: str = ""
    operator: Literal["", "Equal", "Exists"] = ""
    value: str = ""
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] = ""
    toleration_seconds: int | None = None

    def tolerates(self, taint: Taint) -> bool:
        return (
            self.effect in ("", taint.effect)
            and self.key in ("", taint.key)
            and (self.operator == "Exists" or self.value == taint.value)
        )


def untolerated(taints: Iterable[Taint], tolerations: tuple[Toleration, ...]) -> list[Taint]:
    return [taint for taint in taints if not any(t.tolerates(taint) for t in tolerations)]


class NodeRules(Struct, frozen=True, cache_hash=True):
    """A pod's `nodeSelector` and node affinity."""

    required: tuple[NodeSelector, ...] = ()
    """All of them must hold."""
    preferred: tuple[tuple[NodeTerm, int], ...] = ()


class _PreferredNodeTerm(StrictWire):
    weight: int
    preference: NodeTermWire = field(default_factory=NodeTermWire)


class NodeAffinityWire(StrictWire):
    required: NodeSelectorWire | None = field(default=None, name=_REQUIRED)
    preferred: list[_PreferredNodeTerm] | None = field(default=None, name=_PREFERRED)

    def read(self, node_selector: Labels | None = None) -> NodeRules:
        required = [self.required.read()] if self.required else []
        if node_selector:
            required.append(NodeSelector((NodeTerm(Selector.of(node_selector).requirements),)))
        preferred = tuple((term.preference.read(), term.weight) for term in self.preferred or ())
        return NodeRules(tuple(required), preferred)


class PodTerm(Struct, frozen=True, cache_hash=True):
    """One term of pod affinity or anti-affinity."""

    topology_key: str
    selector: Selector | None
    namespaces: frozenset[str]
    namespace_selector: Selector | None = None
    repels: bool = False
    """It is required anti-affinity, the only kind of term that keeps other pods away too."""

    def covers(self, namespace: str, namespace_labels: Labels) -> bool:
        return namespace in self.namespaces or (
            self.namespace_selector is not None
            and self.namespace_selector.matches(namespace_labels)
        )

    def selects(self, labels: Labels) -> bool:
        return self.selector is not None and self.selector.matches(labels)

    def index_keys(self) -> list[IndexKeys]:
        return [()] if self.selector is None else self.selector.index_keys()


class PodRules(Struct, frozen=True):
    """A pod's affinity and anti-affinity to other pods."""

    affinity: tuple[PodTerm, ...] = ()
    anti_affinity: tuple[PodTerm, ...] = ()
    preferred: tuple[tuple[PodTerm, int], ...] = ()
    """Anti-affinity has a negative weight."""

    def terms(self) -> set[PodTerm]:
        return {*self.affinity, *self.anti_affinity, *(term for term, _ in self.preferred)}


class _PodTermWire(StrictWire):
    topology_key: str
    label_selector: SelectorWire | None = None
    namespaces: list[str] | None = None
    namespace_selector: SelectorWire | None = None
    # The API server merges these two into the selector when the pod is created.
    match_label_keys: list[str] | None = None
    mismatch_label_keys: list[str] | None = None

    def read(self, namespace: str, repels: bool = False) -> PodTerm:
        return PodTerm(
            self.topology_key,
            self.label_selector.read() if self.label_selector else None,
            frozenset(self.namespaces or (() if self.namespace_selector else (namespace,))),
            self.namespace_selector.read() if self.namespace_selector else None,
            repels,
        )


class _PreferredPodTerm(StrictWire):
    weight: int
    pod_affinity_term: _PodTermWire


class _PodAffinityWire(StrictWire):
    required: list[_PodTermWire] | None = field(default=None, name=_REQUIRED)
    preferred: list[_PreferredPodTerm] | None = field(default=None, name=_PREFERRED)


class PodAffinitiesWire(Wire):
    """The part of `spec.affinity` that still matters once the pod is placed."""

    pod_affinity: _PodAffinityWire | None = None
    pod_anti_affinity: _PodAffinityWire | None = None

    def read(self, namespace: str) -> PodRules:
        near = self.pod_affinity or _PodAffinityWire()
        apart = self.pod_anti_affinity or _PodAffinityWire()
        return PodRules(
            tuple(term.read(namespace) for term in near.required or ()),
            tuple(term.read(namespace, repels=True) for term in apart.required or ()),
            tuple(
                (term.pod_affinity_term.read(namespace), sign * term.weight)
                for sign, side in ((1, near), (-1, apart))
                for term in side.preferred or ()
            ),
        )


class AffinityWire(PodAffinitiesWire, forbid_unknown_fields=True):
    node_affinity: NodeAffinityWire | None = None


class Spread(Struct, frozen=True, cache_hash=True):
    """A topology spread constraint."""

    topology_key: str
    max_skew: int
    hard: bool
    selector: Selector | None = None
    min_domains: int = 1
    honors_affinity: bool = True
    honors_taints: bool = False
    label_keys: tuple[str, ...] = ()


class SpreadWire(StrictWire):
    topology_key: str
    max_skew: Annotated[int, Meta(gt=0)]
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"]
    label_selector: SelectorWire | None = None
    min_domains: int | None = None
    node_affinity_policy: Literal["Honor", "Ignore"] | None = None
    node_taints_policy: Literal["Honor", "Ignore"] | None = None
    match_label_keys: tuple[str, ...] | None = None

    def read(self) -> Spread:
        return Spread(
            self.topology_key,
            self.max_skew,
            self.when_unsatisfiable == "DoNotSchedule",
            self.label_selector.read() if self.label_selector else None,
            self.min_domains or 1,
            self.node_affinity_policy != "Ignore",
            self.node_taints_policy == "Honor",
            self.match_label_keys or (),
        )
