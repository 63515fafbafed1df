"""Tallies: sums over the pods of each node, which state keeps up to date once asked for."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Protocol

from msgspec import Struct

from berth_scheduler.model.pod import Template, gang_index_key, namespace_key
from berth_scheduler.model.selectors import IndexKeys, Selector


class Tally(Hashable, Protocol):
    """Equal tallies share one column, so `weight` may depend on nothing but the tally's fields."""

    if TYPE_CHECKING:  # mypy does not see the hash that a frozen dataclass is given.

        def __hash__(self) -> int:
            return 0

    def weight(self, pod: Template) -> float:
        """What one such pod adds to its node: a whole number."""

    def index_keys(self) -> list[IndexKeys]:
        """Spares weighing every pod. A pod with any weight has one key out of each entry."""
        return []


class Requested(Struct, frozen=True):
    """The requests for one resource. Each pod takes one of `pods`."""

    resource: str
    for_score: bool = False

    def weight(self, pod: Template) -> float:
        if self.resource == "pods":
            return 1
        requests = pod.spec.requests
        return (requests.held_for_score if self.for_score else requests.held).get(self.resource, 0)

    def index_keys(self) -> list[IndexKeys]:
        return [] if self.resource in ("pods", "cpu", "memory") else [(self.resource,)]


class Matching(Struct, frozen=True, cache_hash=True):
    """The number of pods that a selector matches."""

    selector: Selector
    namespaces: frozenset[str] | None
    """None is all of them."""
    terminating: bool = True
    """Whether terminating pods count."""

    def weight(self, pod: Template) -> float:
        return (
            (self.namespaces is None or pod.namespace in self.namespaces)
            and (self.terminating or not pod.terminating)
            and self.selector.matches(pod.labels)
        )

    def index_keys(self) -> list[IndexKeys]:
        index_keys = self.selector.index_keys()
        if self.namespaces is not None:
            index_keys.append(tuple(map(namespace_key, self.namespaces)))
        return index_keys


class InGang(Struct, frozen=True):
    """The number of a gang's members that are not terminating."""

    gang: str

    def weight(self, pod: Template) -> float:
        return pod.gang == self.gang and not pod.terminating

    def index_keys(self) -> list[IndexKeys]:
        return [(gang_index_key(self.gang),)]


class Opaque(Struct, frozen=True):
    """The number of pods that could not be read."""

    def weight(self, pod: Template) -> float:
        return pod.spec.opaque

    def index_keys(self) -> list[IndexKeys]:
        return []
