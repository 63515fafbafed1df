"""Finds the pod or node that a user named, or says what they may have meant."""

from collections.abc import Collection

from berth_scheduler.errors import BerthError
from berth_scheduler.model.node import Node
from berth_scheduler.model.pod import Pod
from berth_scheduler.state.cluster import Cluster
from berth_scheduler.text import closest, did_you_mean


def find_node(name: str, cluster: Cluster) -> Node:
    """`name` is NAME or node/NAME."""
    name = name.removeprefix("node/").removeprefix("nodes/")
    if node := cluster.node(name):
        return node
    raise BerthError(
        f"there is no node {name}{did_you_mean(name, (n.name for n in cluster.nodes))}"
    )


def pod_hint(namespace: str, name: str, pods: Collection[Pod]) -> str:
    """The end of an error message, or nothing. It allows for a workload's name, or a typo."""
    meant = [pod for pod in pods if pod.name == name or pod.name.startswith(f"{name}-")]
    if not meant:
        beside = {pod.name: pod for pod in pods if pod.namespace == namespace}
        if not (close := closest(name, beside)):
            return ""
        meant = [beside[close]]
    # Of a workload's pods, the Pending one is the one that people ask about.
    best = min(meant, key=lambda pod: (pod.namespace != namespace, bool(pod.node_name), pod.key))
    return f"; did you mean {best.key}?"
