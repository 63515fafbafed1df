"""Who may be evicted for a pod, and which victims cost least. The search itself is the engine's."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

import numpy as np
from msgspec import Struct

from berth_scheduler.model.pod import Pod, Template
from berth_scheduler.model.selectors import IndexKeys
from berth_scheduler.state.arrays import Mask, Numbers, Rows
from berth_scheduler.state.cluster import Cluster
from berth_scheduler.state.tallies import Requested


class VictimSets(NamedTuple):
    """The victims on each of several nodes, as flat arrays: by node, most important first."""

    firsts: Rows
    """Where each node's victims begin."""
    priorities: Numbers
    over_budget: Mask
    pods_stopped: Numbers
    """1 for a pod on its own. A member that breaks its gang stops them all, and one of a gang that
    is broken already stops none."""

    def total(self, values: Numbers | Mask) -> Numbers:
        """The sum for each node."""
        return np.add.reduceat(values.astype(np.float64), self.firsts)


class VictimPolicy(Protocol):
    def allows(self, pod: Pod, victim: Template) -> bool:
        """Whether such a pod may be evicted to make room for `pod`."""

    def any_eligible(self, pod: Pod, cluster: Cluster) -> bool:
        """False saves a search. It must be quick."""

    def eligible(self, pod: Pod, rows: Rows, cluster: Cluster) -> Mask:
        """`allows` for these rows of `cluster.ranking()`, as a matrix that the caller may edit."""

    def evictable(self, pod: Pod, resource: str, cluster: Cluster) -> Numbers:
        """By node, no less than what the eligible pods hold of a resource."""

    def costs(self, victims: VictimSets) -> Iterable[Numbers]:
        """Costs by node. The least of the first wins, and each later one breaks ties."""


class _RequestedBelow(Struct, frozen=True):
    requested: Requested
    priority: int

    def weight(self, pod: Template) -> float:
        return self.requested.weight(pod) if pod.priority < self.priority else 0

    def index_keys(self) -> list[IndexKeys]:
        return self.requested.index_keys()


class LowerPriority:
    """kube-scheduler's policy, in which a victim weighs as much as the pods that it stops."""

    def allows(self, pod: Pod, victim: Template) -> bool:
        return victim.priority < pod.priority

    def any_eligible(self, pod: Pod, cluster: Cluster) -> bool:
        return min(cluster.pod_index.priorities, default=pod.priority) < pod.priority

    def eligible(self, pod: Pod, rows: Rows, cluster: Cluster) -> Mask:
        lower: Mask = cluster.ranking().priorities[rows] < pod.priority
        return lower

    def evictable(self, pod: Pod, resource: str, cluster: Cluster) -> Numbers:
        return cluster.nodes.tally(_RequestedBelow(Requested(resource), pod.priority))

    def costs(self, victims: VictimSets) -> Iterable[Numbers]:
        yield victims.total(victims.over_budget)
        yield victims.priorities[victims.firsts]
        yield victims.total((victims.priorities + 2**31) * victims.pods_stopped)
        yield victims.total(victims.pods_stopped)
        yield victims.total(np.ones(len(victims.priorities)))
