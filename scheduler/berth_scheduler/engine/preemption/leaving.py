"""The pods that are on their way out, whose room will come free with no further eviction."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.pod import Pod
from berth_scheduler.state.cluster import Cluster
from berth_scheduler.state.derived import DerivedState

_FAILED_NODE_TAINTS = "node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"


class _TerminatingOrPreempted(DerivedState):
    def __init__(self) -> None:
        self.pods: dict[str, Pod] = {}

    def add(self, pod: Pod) -> None:
        if pod.terminating or pod.preempted:
            self.pods[pod.key] = pod

    def remove(self, pod: Pod) -> None:
        self.pods.pop(pod.key, None)


def _is_leaving(pod: Pod, cluster: Cluster) -> bool:
    """One on a failed node may never end."""
    node = cluster.node(pod.node_name) if pod.terminating or pod.preempted else None
    return node is not None and not any(taint.key in _FAILED_NODE_TAINTS for taint in node.taints)


def still_leaving(pods: Iterable[Pod], cluster: Cluster) -> list[Pod]:
    return [pod for pod in map(cluster.current, pods) if pod and _is_leaving(pod, cluster)]


@contextmanager
def without_leaving_pods(cluster: Cluster) -> Iterator[list[Pod]]:
    """A trial in which they have gone. It yields them."""
    leaving = still_leaving(cluster.nodes.derived(_TerminatingOrPreempted).pods.values(), cluster)
    with cluster.trial():
        for pod in leaving:
            cluster.delete(Kind.POD, pod.key)
        yield leaving
