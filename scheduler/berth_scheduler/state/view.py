"""Views: some of the nodes, each as it would be with some pods added or taken away.

Say that node `a` holds pods x and y, and `b` holds z. To ask "would the pod fit on `a` without x,
and on `b` without z?" in one pass, make a view of the rows [a, b] with one `PodDelta`: step -1,
positions [0, 1], pods [x, z]. Position 0 then lacks x but still sees z on `b`, and position 1 lacks
z but still sees x. So each position answers its own question, and the cluster is not changed.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from berth_scheduler.model.node import Node
from berth_scheduler.model.pod import Pod
from berth_scheduler.state.arrays import Numbers, Rows, read_only
from berth_scheduler.state.nodes import Nodes
from berth_scheduler.state.pod_index import PodIndex
from berth_scheduler.state.tallies import Tally


class PodDelta:
    """Pods added to positions of a view (`step` 1), or taken from them (`step` -1)."""

    def __init__(
        self, step: int, positions: Rows, template_ids: Rows, pod_at: Callable[[int], Pod]
    ) -> None:
        """`pod_at(i)` is the pod at `positions[i]`. It is asked only if `node.pods` is read."""
        self.step = step
        self._positions = positions
        self._template_ids = template_ids
        self._pod_at = pod_at
        self._changes: dict[Tally, Numbers] = {}

    def change(self, tally: Tally, pod_index: PodIndex, length: int) -> Numbers:
        if (change := self._changes.get(tally)) is None:
            weights = pod_index.weights(tally).take(self._template_ids)
            sums = np.bincount(self._positions, weights, length).astype(np.float64, copy=False)
            change = self._changes[tally] = sums if self.step > 0 else -sums
        return change

    def pods(self, position: int) -> list[Pod]:
        return [self._pod_at(i) for i in self._by_position.get(position, ())]

    @cached_property
    def _by_position(self) -> dict[int, list[int]]:
        found: dict[int, list[int]] = {}
        for i, position in enumerate(self._positions.tolist()):
            found.setdefault(position, []).append(i)
        return found


class _PodsAfter(Collection[Pod]):
    """A node's pods after some deltas, worked out only if a plugin looks."""

    def __init__(self, pods: Collection[Pod], deltas: Sequence[PodDelta], position: int) -> None:
        self._source = pods, deltas, position

    @cached_property
    def _pods(self) -> list[Pod]:
        before, deltas, position = self._source
        pods = {pod.key: pod for pod in before}
        for delta in deltas:
            for pod in delta.pods(position):
                if delta.step > 0:
                    pods[pod.key] = pod
                else:
                    del pods[pod.key]
        return list(pods.values())

    def __iter__(self) -> Iterator[Pod]:
        return iter(self._pods)

    def __len__(self) -> int:
        return len(self._pods)

    def __contains__(self, pod: object) -> bool:
        return pod in self._pods


class View(Nodes):
    """`base` with one more delta. Every tally, and each node's `pods`, reflect all its deltas."""

    __slots__ = ("_base", "_changes", "_deltas")

    def __init__(self, base: Nodes, delta: PodDelta) -> None:
        super().__init__(base._tables, base._rows)
        self._base = base if isinstance(base, View) else None
        self._deltas: tuple[PodDelta, ...] = (
            (*self._base._deltas, delta) if self._base is not None else (delta,)
        )
        self._changes: dict[Tally, Numbers] = {}

    def __getitem__(self, position: int) -> Node:
        node = super().__getitem__(position)
        return replace(node, pods=_PodsAfter(node.pods, self._deltas, position))

    def __iter__(self) -> Iterator[Node]:
        return map(self.__getitem__, range(len(self)))

    def tally(self, tally: Tally) -> Numbers:
        return super().tally(tally) + self._change(tally)

    def change(self, tally: Tally) -> Numbers:
        return read_only(self._change(tally))

    def _change(self, tally: Tally) -> Numbers:
        # Preemption stacks a view for each pod that it puts back. Summing all the deltas for each
        # would be quadratic, so start from the nearest view that knows its sum.
        unknown: list[View] = []
        view: View | None = self
        while view is not None and tally not in view._changes:
            unknown.append(view)
            view = view._base
        change = None if view is None else view._changes[tally]
        for view in reversed(unknown):
            own = view._deltas[-1].change(tally, self._tables.pod_index, len(self))
            change = view._changes[tally] = own if change is None else change + own
        return self._changes[tally]
