"""Each node's pods in order of importance, as matrices, so preemption can try all nodes at once."""

from collections.abc import Sequence
from math import inf

import numpy as np

from berth_scheduler.model.node import Node
from berth_scheduler.model.pod import Pod
from berth_scheduler.state.arrays import Numbers
from berth_scheduler.state.pod_index import PodIndex


class Ranking:
    """Row r, column k is the k-th most important pod on node r that could be evicted."""

    def __init__(self) -> None:
        self.stale: set[int] = set()
        self.pods: dict[int, list[Pod]] = {}
        self._allocate(0, 0)

    def _allocate(self, rows: int, width: int) -> None:
        self.priorities: Numbers = np.full((rows, width), inf)  # Padding is below no priority.
        self.template_ids = np.zeros((rows, width), np.intp)
        self.start_times: Numbers = np.zeros((rows, width))
        self.gangs = np.zeros((rows, width), np.int64)
        """The hash of the gang's key, which is 0 for a pod that is in none."""

    def refresh(self, nodes: Sequence[Node], pod_index: PodIndex, any_gang: bool) -> None:
        rows, width = self.priorities.shape
        stale = [row for row in self.stale if row < len(nodes)]
        for row in self.stale.difference(stale):
            self.pods.pop(row, None)
        self.stale.clear()
        widest = max((len(nodes[row].pods) for row in stale), default=0)
        if len(nodes) > rows or widest > width:
            self._allocate(len(nodes) + len(nodes) // 4, max(width, widest + widest // 4))
            stale = list(range(len(nodes)))
        for row in stale:
            # Deleting a mirror pod frees nothing: the kubelet goes on running the static pod.
            pods = [pod for pod in nodes[row].pods if not pod.template.mirror]
            pods.sort(key=lambda pod: (-pod.template.spec.priority, pod.start_time))
            count = len(pods)
            self.pods[row] = pods
            self.priorities[row, :count] = [pod.template.spec.priority for pod in pods]
            self.priorities[row, count:] = inf
            self.template_ids[row, :count] = [pod_index.id_of(pod.template) for pod in pods]
            self.start_times[row, :count] = [pod.start_time for pod in pods]
            self.gangs[row, :count] = [hash(pod.gang) for pod in pods] if any_gang else 0
