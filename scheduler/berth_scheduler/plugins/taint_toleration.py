from collections.abc import Iterable

from berth_scheduler.framework.codes import Code
from berth_scheduler.framework.contract import Check, Plugin, Rejection, Scores
from berth_scheduler.framework.retries import Retry, node_became
from berth_scheduler.model.pod import Pod
from berth_scheduler.plugins.shared.node_matching import blocking_taints, soft_taints, tainted
from berth_scheduler.plugins.shared.scaling import percent_of_best
from berth_scheduler.state.nodes import Nodes


class TaintToleration(Plugin):
    weight = 3
    normalized = True
    repeatable = True

    def prepare(self, pod: Pod, nodes: Nodes) -> Check | None:
        mask = tainted(nodes, pod.spec.tolerations)
        if mask is None:
            return None
        return lambda view: [
            Rejection(view.pick(mask), "node(s) had untolerated taint(s)", code=Code.TAINT)
        ]

    def retry_on(self, pod: Pod, nodes: Nodes) -> Iterable[Retry]:
        tolerations = pod.spec.tolerations
        yield node_became(lambda node: not blocking_taints(node.taints, tolerations))

    def score(self, pod: Pod, nodes: Nodes) -> Scores:
        counts = soft_taints(nodes, pod.spec.tolerations)
        return 100.0 if counts is None else 100 - percent_of_best(counts, nodes)
