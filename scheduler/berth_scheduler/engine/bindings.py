"""Whether the room that another scheduler has chosen for a pod is still there.

Which node suits the pod is that scheduler's business. So only the rules are asked by which one pod
shuts another out, since each may have been placed in ignorance of the other.
"""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from berth_scheduler.framework.codes import SHORTAGES, Code
from berth_scheduler.framework.contract import Unschedulable
from berth_scheduler.model.complexity import beyond_limit
from berth_scheduler.model.node import Node
from berth_scheduler.model.pod import Pod
from berth_scheduler.plugins.inter_pod_affinity import InterPodAffinity
from berth_scheduler.plugins.node_ports import NodePorts
from berth_scheduler.plugins.node_resources_fit import NodeResourcesFit
from berth_scheduler.plugins.node_volume_limits import NodeVolumeLimits
from berth_scheduler.plugins.volume_restrictions import VolumeRestrictions
from berth_scheduler.state.cluster import Cluster

_FIT = NodeResourcesFit()
_OTHER_PLUGINS = (NodePorts(), VolumeRestrictions(), NodeVolumeLimits(), InterPodAffinity())
_CONTESTED = SHORTAGES | {
    Code.HOST_PORT,
    Code.DISK_CONFLICT,
    Code.CLAIM_IN_USE,
    Code.VOLUME_LIMIT,
    Code.POD_ANTI_AFFINITY,
    Code.EXISTING_ANTI_AFFINITY,
}


def nominees_ahead(pod: Pod, node: Node, cluster: Cluster) -> list[Pod]:
    """The pods that `pod` must leave room for there, and that its own scheduler does not know of.

    Pods that are only expected are left out: Berth leaves them room, but does not make others.
    """
    nominations = cluster.nominations
    if not nominations.on(node.name):
        return []
    slots, rows, _ = nominations.ahead_of(pod)
    ahead = (nominations.pods[slot] for slot in slots[rows == cluster.nodes.row_of(node.name)])
    own = pod.spec.scheduler_name
    return [
        each
        for each in ahead
        if each.spec.scheduler_name != own and cluster.current(each) and _is_big_enough(node, each)
    ]


def _is_big_enough(node: Node, pod: Pod) -> bool:
    return all(
        amount <= node.allocatable.get(name, amount) for name, amount in pod.requests.items()
    )


def conflicts(pod: Pod, node: Node, cluster: Cluster, nominees: Iterable[Pod] = ()) -> list[str]:
    """Why the pod cannot join those that count on the node, and the `nominees`."""
    if not nominees:
        return _conflicts(pod, node, cluster)
    # A view would not do: the filters look for a nominee's anti-affinity only in some cases.
    with cluster.trial():
        for nominee in nominees:
            cluster.assume(nominee, node.name)
        return _conflicts(pod, node, cluster)


def _conflicts(pod: Pod, node: Node, cluster: Cluster) -> list[str]:
    if pod.spec.problem and beyond_limit(pod.spec):
        return []  # Judging it would stall everyone else.
    # An extender or a DRA driver may supply a resource that the node does not list.
    unlisted = node.unlisted(pod.spec.requests.asked)
    fit = NodeResourcesFit(ignored_resources=unlisted) if unlisted else _FIT
    own = cluster.subset(np.array([cluster.nodes.row_of(node.name)]))
    reasons = []
    for plugin in (fit, *_OTHER_PLUGINS):
        with suppress(Unschedulable):  # Such as for a claim that the watch has yet to show.
            if check := plugin.prepare(pod, cluster.nodes):
                reasons += [r.reason for r in check(own) if r.mask[0] and r.code in _CONTESTED]
    return list(dict.fromkeys(reasons))
