from collections.abc import Iterable

import numpy as np

from berth_scheduler.framework.contract import Check, Plugin, Rejection
from berth_scheduler.framework.retries import Retry, node_became
from berth_scheduler.model.constraints import Taint, untolerated
from berth_scheduler.model.pod import Pod
from berth_scheduler.state.arrays import Mask
from berth_scheduler.state.nodes import Nodes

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
