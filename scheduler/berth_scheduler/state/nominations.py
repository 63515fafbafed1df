"""Pending pods for which room is kept on a node."""

from collections.abc import Collection, Mapping

import numpy as np

from berth_scheduler.model.pod import Pod
from berth_scheduler.state.arrays import Rows, widened


def expected_key(key: str) -> str:
    """The key under which room is kept for a pod without nominating it. No name has a space."""
    return f"expected {key}"


class Nominations:
    def __init__(self) -> None:
        self.pods: list[Pod] = []
        self._slot_of: dict[str, int] = {}
        self._by_node: dict[str, dict[str, Pod]] = {}
        # Node row or -1, priority, template id, and whether the pod has yet to be created.
        self._columns = np.zeros((0, 4), np.intp)

    def on(self, node_name: str) -> Collection[Pod]:
        return self._by_node.get(node_name, {}).values()

    def add(self, pod: Pod, row: int, template_id: int) -> None:
        slot = self._slot_of[pod.key] = len(self.pods)
        self.pods.append(pod)
        self._by_node.setdefault(pod.nominated, {})[pod.key] = pod
        if slot == len(self._columns):
            self._columns = widened(self._columns, slot + 1)
        self._columns[slot] = row, pod.priority, template_id, not pod.uid

    def remove(self, pod: Pod) -> None:
        slot, last = self._slot_of.pop(pod.key), self.pods.pop()
        if last.key != pod.key:
            self.pods[slot] = last
            self._slot_of[last.key] = slot
            self._columns[slot] = self._columns[len(self.pods)]
        neighbours = self._by_node[pod.nominated]
        del neighbours[pod.key]
        if not neighbours:
            del self._by_node[pod.nominated]

    def follow(self, node_name: str, row_of: Mapping[str, int]) -> None:
        """Note that a node came, went or moved to another row."""
        for pod in self.on(node_name):
            self._columns[self._slot_of[pod.key], 0] = row_of.get(node_name, -1)

    def ahead_of(self, pod: Pod) -> tuple[Rows, Rows, Rows]:
        """Slots, rows and template ids of the nominations that `pod` must leave room for."""
        rows, priorities, ids, _ = self._columns[: len(self.pods)].T
        binding = (priorities >= pod.priority) & (rows >= 0)
        for own in (pod.key, expected_key(pod.key)):
            if own in self._slot_of:
                binding[self._slot_of[own]] = False
        slots = np.flatnonzero(binding)
        return slots, rows[slots], ids[slots]

    def rows_of_uncreated(self, pod: Pod) -> Rows:
        """The nodes on which `pod` must leave room for a pod that may never come."""
        slots, rows, _ = self.ahead_of(pod)
        return np.unique(rows[self._columns[slots, 3] > 0])
