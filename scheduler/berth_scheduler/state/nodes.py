"""`Nodes`: the cluster as columns, which is all that a plugin sees of it."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from berth_scheduler.model.constraints import PodTerm
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.node import Node
from berth_scheduler.model.pod import Pod
from berth_scheduler.model.selectors import Selector
from berth_scheduler.model.wire import Labels
from berth_scheduler.state.arrays import Array, Mask, Numbers, Rows, read_only
from berth_scheduler.state.derived import D
from berth_scheduler.state.node_table import Domains
from berth_scheduler.state.tables import Tables
from berth_scheduler.state.tallies import Matching, Requested, Tally

T = TypeVar("T")

_NODES = (Kind.NODE,)


class Nodes:
    """All nodes, or some of them. Arrays have one entry a node, in order, and are read-only.

    A filter may be shown nodes with pods added or taken away, to judge a nomination or a
    preemption. Everything here that counts pods reflects that.
    """

    __slots__ = ("_feasible", "_rows", "_tables", "objects")

    def __init__(
        self, tables: Tables, rows: Rows | None = None, feasible: Mask | None = None
    ) -> None:
        self._tables = tables
        self._rows = rows
        self._feasible = feasible
        self.objects = tables.objects
        """Namespaces, Services, claims, volumes and the like."""

    def __len__(self) -> int:
        return len(self._tables.nodes.nodes if self._rows is None else self._rows)

    def __getitem__(self, position: int) -> Node:
        return self._tables.nodes.nodes[position if self._rows is None else self._rows[position]]

    def __iter__(self) -> Iterator[Node]:
        if self._rows is None:
            return iter(self._tables.nodes.nodes)
        return map(self.__getitem__, range(len(self)))

    def row_of(self, name: str) -> int | None:
        """A node's position among all nodes."""
        return self._tables.nodes.row_of.get(name)

    def pick(self, values: Array) -> Array:
        """From an array over all nodes to one over these."""
        rows = self._rows
        return values[: len(self._tables.nodes.nodes)] if rows is None else values[rows]  # type: ignore[return-value]

    # What nodes are.

    def allocatable(self, resource: str) -> Numbers:
        """Millicores for `cpu`; bytes or a count for all else."""
        return self.column(
            ("berth/allocatable", resource), lambda n: n.allocatable.get(resource, 0)
        )

    def column(
        self, key: Hashable, read: Callable[[Node], Any], dtype: DTypeLike = np.float64
    ) -> NDArray[Any]:
        """`read(node)` for each node, kept under `key`. It may read nothing but the node's own
        fields, and not its pods: it runs again only when that node changes."""
        return self.pick(self._tables.nodes.column(key, read, dtype))

    def grouped(self, key: Hashable, read: Callable[[Node], Hashable]) -> Domains:
        """Like `column`, for values that repeat: judge each once, then gather by `codes`."""
        domains = self._tables.nodes.domains(key, read)
        return domains if self._rows is None else domains._replace(codes=self.pick(domains.codes))

    def domains(self, label: str) -> Domains:
        """Nodes grouped by a label. Code 0 is for those without it."""
        return self.grouped(("berth/label", label), lambda node: node.labels.get(label))

    def has_label(self, label: str, value: str | None = None) -> Mask:
        """With this value, or without `value` with any."""
        codes, _, code_of = self.domains(label)
        mask: Mask = codes != 0 if value is None else codes == code_of.get(value, -1)
        return mask

    def image(self, name: str) -> tuple[list[int], int]:
        """The rows of all nodes that hold an image, and its size as first reported."""
        table = self._tables.nodes
        return list(table.image_rows.get(name, ())), table.image_sizes.get(name, 0)

    # What runs on them.

    def requested(self, resource: str) -> Numbers:
        """The requests of each node's pods. For `pods`, their number."""
        return self.tally(Requested(resource))

    def free(self, resource: str) -> Numbers:
        return self.allocatable(resource) - self.requested(resource)

    def count(self, labels: Labels, namespace: str | None = None) -> Numbers:
        """The number of pods with all these labels, in one namespace or in all."""
        namespaces = None if namespace is None else frozenset((namespace,))
        return self.tally(Matching(Selector.of(labels), namespaces))

    def tally(self, tally: Tally) -> Numbers:
        """The sum of `tally.weight` over each node's pods."""
        return self.pick(self._tables.pod_index.sums(tally))

    def change(self, tally: Tally) -> Numbers | None:
        """The part of `tally` that is due to added and removed pods, or None if there are none."""
        return None

    def terms_selecting(self, pod: Pod, repelling: bool) -> list[PodTerm]:
        """Other pods' terms that match this one: their required anti-affinity, or all the rest."""
        terms = self._tables.pod_index.terms[repelling]
        if not terms:
            return []
        namespace_labels = self.objects.namespace_labels(pod.namespace)
        return [
            term
            for term in terms.candidates(pod.labels.items())
            if term.covers(pod.namespace, namespace_labels) and term.selects(pod.labels)
        ]

    def any_unreadable_pod(self) -> bool:
        """Whether some placed pod's requests or anti-affinity are unknown."""
        return self._tables.pod_index.opaque > 0

    def unlisted_namespaces(self) -> set[str]:
        """Namespaces whose pods arrived before the Namespace object did."""
        return self._tables.pod_index.namespaces.keys() - self.objects.namespaces.all.keys()

    # Scoring.

    @property
    def feasible(self) -> Mask:
        """While scoring, the nodes that passed every filter. Other nodes' scores are ignored."""
        return np.ones(len(self), np.bool_) if self._feasible is None else self._feasible

    @property
    def feasible_count(self) -> int:
        return len(self) if self._feasible is None else int(np.count_nonzero(self._feasible))

    def narrowed(self, feasible: Mask) -> "Nodes":
        """The same nodes, with another `feasible`."""
        return Nodes(self._tables, self._rows, read_only(feasible))

    def of_feasible(self, values: Array) -> Array:
        """The entries of the `feasible` nodes."""
        if self._feasible is None:
            return values
        # Indexing by the mask is several times slower when True and False alternate, as they do
        # for one zone of several.
        return values.take(self._feasible.nonzero()[0])  # type: ignore[return-value]

    # Work that several pods can share.

    def memo(
        self, key: Hashable, compute: Callable[["Nodes"], T], kinds: Sequence[Kind] = _NODES
    ) -> T:
        """`compute(all nodes)`, kept under `key` until a node or an object of `kinds` changes.

        For a node that means its labels, taints, cordon, allocatable or images.
        """
        if kinds is not _NODES and Kind.NODE not in kinds:
            kinds = *kinds, Kind.NODE  # An array by row is wrong once a node has come or gone.
        memos = self._tables.memos
        if memo := memos.get(key, kinds):
            return memo[2]  # type: ignore[no-any-return]
        value = compute(_CopyingNodes(self._tables))
        if isinstance(value, np.ndarray):
            value.setflags(write=False)
        memos.keep(key, kinds, value)
        return value

    def derived(self, make: Callable[..., D], *args: Hashable) -> D:
        """The cluster's own `make(*args)`, up to date. Equal arguments give the same object.

        It shows the whole cluster as it is, without nominations or a preemption's would-be victims.
        """
        return self._tables.derived_state(make, args)


class _CopyingNodes(Nodes):
    """What a memo is computed from. A memo can outlive a trial that edits the columns in place."""

    __slots__ = ()

    def pick(self, values: Array) -> Array:
        return read_only(super().pick(values).copy())

    def grouped(self, key: Hashable, read: Callable[[Node], Hashable]) -> Domains:
        domains = super().grouped(key, read)
        return domains._replace(codes=self.pick(domains.codes))
