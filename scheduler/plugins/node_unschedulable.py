from collections.abc import Iterable

import numpy as np

from scheduler.model.constraints import Taint, untolerated
from scheduler.model.pod import Pod
from scheduler.plugins.changes import Retry, node_became
from scheduler.plugins.contract import Check, Plugin, Rejection
from scheduler.state.arrays import Mask
from scheduler.state.view import Nodes

_CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")


def _cordoned(nodes: Nodes) -> Mask:
    return nodes.column("cordoned", lambda node: node.unschedulable, np.bool_)


def _any_cordoned(nodes: Nodes) -> bool:
    return bool(_cordoned(nodes).any())


class NodeUnschedulable(Plugin):
    """Keeps pods off cordoned nodes."""

    repeatable = True

    def prepare(self, pod: Pod, nodes: Nodes) -> Check | None:
        if nodes.memo("any cordoned", _any_cordoned) and untolerated(
            [_CORDON], pod.spec.tolerations
        ):
            return lambda view: [Rejection(_cordoned(view), "node(s) were unschedulable")]
        return None

    def retry_on(self, pod: Pod, nodes: Nodes) -> Iterable[Retry]:
        yield node_became(lambda node: not node.unschedulable)
