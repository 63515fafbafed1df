from collections.abc import Iterable

import numpy as np

from berth_scheduler.framework.codes import Code
from berth_scheduler.framework.contract import (
    Check,
    Plugin,
    PluginError,
    Rejection,
    Scores,
    Unschedulable,
    unsatisfied,
)
from berth_scheduler.framework.retries import Change, Retry, node_relabelled
from berth_scheduler.model.constraints import NodeRules
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.pod import Pod
from berth_scheduler.plugins.shared.node_matching import matching_term, named_nodes, unwanted
from berth_scheduler.plugins.shared.scaling import percent_of_best
from berth_scheduler.state.arrays import Numbers
from berth_scheduler.state.nodes import Nodes


class NodeAffinity(Plugin):
    weight = 2
    normalized = True
    repeatable = True

    def __init__(self, added_affinity: NodeRules = NodeRules()) -> None:  # noqa: B008
        self._added = added_affinity

    def prepare(self, pod: Pod, nodes: Nodes) -> Check | None:
        rules = pod.spec.node_rules
        if not rules.required and not self._added.required:
            return None
        names = named_nodes(rules)
        if names is not None and not names:
            raise Unschedulable("pod affinity terms conflict")
        unnamed = None
        if names:
            unnamed = np.ones(len(nodes), np.bool_)
            unnamed[[row for row in map(nodes.row_of, names) if row is not None]] = False

        def check(view: Nodes) -> Iterable[Rejection]:
            if unnamed is not None:
                reason = unsatisfied(self.name)
                yield Rejection(
                    view.pick(unnamed), reason, overriding=True, code=Code.NODE_NOT_NAMED
                )
            if self._added.required:
                reason = "node(s) didn't match scheduler-enforced node affinity"
                yield Rejection(unwanted(view, self._added), reason, code=Code.ADDED_NODE_AFFINITY)
            if rules.required:
                reason = "node(s) didn't match Pod's node affinity/selector"
                yield Rejection(unwanted(view, rules), reason, code=Code.NODE_AFFINITY)

        return check

    def retry_on(self, pod: Pod, nodes: Nodes) -> Iterable[Retry]:
        rules = pod.spec.node_rules

        def now_matches(change: Change) -> bool:
            row = nodes.row_of(change.new.name) if change.new else None
            if row is None or not node_relabelled(change):
                return False
            return not (unwanted(nodes, rules)[row] or unwanted(nodes, self._added)[row])

        yield Retry(Kind.NODE, now_matches)

    def score(self, pod: Pod, nodes: Nodes) -> Scores:
        preferred = pod.spec.node_rules.preferred + self._added.preferred
        if not preferred:
            return None

        def weights(everyone: Nodes) -> Numbers:
            total = np.zeros(len(everyone))
            for term, weight in preferred:
                if term.fault and weight:
                    raise PluginError("PreScore", self.name, term.fault)
                total += weight * matching_term(everyone, term)
            return total

        return percent_of_best(nodes.memo(("berth/preferred nodes", preferred), weights), nodes)
