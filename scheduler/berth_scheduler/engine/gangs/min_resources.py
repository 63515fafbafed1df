"""A PodGroup's `minResources`: room for members yet to be made, such as Spark's executors."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from berth_scheduler.framework.gang_domain import outside_domain
from berth_scheduler.model.groups import PodGroup
from berth_scheduler.model.pod import Pod
from berth_scheduler.model.quantity import is_scalar
from berth_scheduler.model.requests import CORE_RESOURCES
from berth_scheduler.plugins.shared.node_matching import cordoned, tainted, unwanted
from berth_scheduler.state.arrays import Mask
from berth_scheduler.state.cluster import Cluster


def uncovered(group: PodGroup, members: Iterable[Pod]) -> Counter[str]:
    """The part of `minResources` that these members do not cover."""
    left = Counter(
        {
            name: amount
            for name, amount in group.min_resources.items()
            if name == "pods" or name in CORE_RESOURCES or is_scalar(name)
        }
    )
    for spec, count in Counter(pod.spec for pod in members).items() if left else ():
        left.subtract({name: count * n for name, n in {"pods": 1, **spec.requests.held}.items()})
    return +left


def outstanding(gang: str, cluster: Cluster) -> Counter[str]:
    """What a gang that has started is still owed."""
    group, members = cluster.objects.pod_groups.get(gang), cluster.gangs.get(gang)
    if not (group and members and members.bound):
        return Counter()
    return uncovered(group, members.bound.values())


def shortfall(
    gang: str, promised: Iterable[str], cluster: Cluster, within: Mask | None = None
) -> str:
    """Say which resources are lacking, on top of what is owed to the `promised` gangs.

    Call it in the trial that places the members. `within` is the domain that is being tried.
    """
    needs = outstanding(gang, cluster)
    if not needs:
        return ""
    owed = {other: outstanding(other, cluster) for other in promised if other != gang}
    short = []
    for name, amount in sorted(needs.items()):
        usable = _usable(gang, name, cluster) & (True if within is None else within)
        rivals = [
            debt[name]
            for other, debt in owed.items()
            if debt[name] and (usable & _usable(other, name, cluster)).any()
        ]
        if np.maximum(cluster.nodes.free(name), 0)[usable].sum() < float(amount + sum(rivals)):
            short.append(name)
    return f"too little {' and '.join(short)} is free for its minResources" if short else ""


def _usable(gang: str, resource: str, cluster: Cluster) -> Mask:
    """The nodes whose labels and taints admit a member that asks for the resource."""
    nodes, members = cluster.nodes, cluster.gangs[gang]
    allowed = ~cordoned(nodes)
    for outside, _ in outside_domain(cluster.objects.pod_groups.all[gang], nodes):
        allowed &= ~outside
    specs = {pod.spec for pod in (*members.bound.values(), *members.pending.values())}
    askers = {spec for spec in specs if resource in spec.requests.held}
    # A Spark driver asks for no GPU and may not run on a GPU node, but its executors will.
    if not askers and is_scalar(resource):
        return allowed
    admitted = np.zeros(len(nodes), np.bool_)
    for spec in askers or specs:
        barred, repelled = unwanted(nodes, spec.node_rules), tainted(nodes, spec.tolerations)
        admitted |= ~barred if repelled is None else ~(barred | repelled)
    return allowed & admitted
