"""A PodGroup's `minResources`: room for members yet to be made, such as Spark's executors."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from berth_scheduler.model.pod import Pod
from berth_scheduler.model.quantity import is_scalar
from berth_scheduler.model.requests import CORE_RESOURCES
from berth_scheduler.plugins.shared.node_matching import cordoned, tainted
from berth_scheduler.state.cluster import Cluster


def outstanding(gang: str, cluster: Cluster) -> Counter[str]:
    """The part of `minResources` that the gang's bound members do not cover."""
    group, members = cluster.objects.pod_groups.get(gang), cluster.gangs.get(gang)
    if not (group and group.min_resources and members and members.bound):
        return Counter()
    left = Counter(group.min_resources)
    for spec, count in Counter(pod.spec for pod in members.bound.values()).items():
        left.subtract({name: count * n for name, n in {"pods": 1, **spec.requests.held}.items()})
    return +left


def shortfall(gang: str, members: Sequence[Pod], promised: Iterable[str], cluster: Cluster) -> str:
    """Say which resources the cluster lacks, on top of what it owes to the `promised` gangs."""
    needs = outstanding(gang, cluster)
    if not needs:
        return ""
    owed = sum((outstanding(other, cluster) for other in promised if other != gang), Counter[str]())
    nodes = cluster.nodes
    uncordoned = ~cordoned(nodes)
    tolerated = np.zeros(len(nodes), np.bool_)
    for tolerations in {pod.spec.tolerations for pod in members}:
        mask = tainted(nodes, tolerations)
        tolerated |= True if mask is None else ~mask
    short = []
    for name, amount in sorted(needs.items()):
        if name == "pods" or name in CORE_RESOURCES or is_scalar(name):
            # A Spark driver asks for no GPU and tolerates no GPU node's taint, but its executors
            # will do both. So taints count only for resources that a present member asks for.
            foreign = is_scalar(name) and not any(name in pod.requests for pod in members)
            usable = uncordoned if foreign else uncordoned & tolerated
            if np.maximum(nodes.free(name), 0)[usable].sum() < amount + owed[name]:
                short.append(name)
    return f"too little {' and '.join(short)} is free for its minResources" if short else ""
