from collections.abc import Iterable

from berth_scheduler.framework.codes import Code
from berth_scheduler.framework.contract import Check, Plugin, Rejection
from berth_scheduler.framework.retries import Retry, node_became
from berth_scheduler.model.constraints import CORDON, untolerated
from berth_scheduler.model.pod import Pod
from berth_scheduler.plugins.shared.node_matching import cordoned
from berth_scheduler.state.nodes import Nodes


def _any_cordoned(nodes: Nodes) -> bool:
    return bool(cordoned(nodes).any())


class NodeUnschedulable(Plugin):
    """Keeps pods off cordoned nodes."""

    repeatable = True

    def prepare(self, pod: Pod, nodes: Nodes) -> Check | None:
        if nodes.memo("berth/any cordoned", _any_cordoned) and untolerated(
            [CORDON], pod.spec.tolerations
        ):
            return lambda view: [
                Rejection(cordoned(view), "node(s) were unschedulable", code=Code.CORDONED)
            ]
        return None

    def retry_on(self, pod: Pod, nodes: Nodes) -> Iterable[Retry]:
        yield node_became(lambda node: not node.unschedulable)
