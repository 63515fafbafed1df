"""The rules that a gang sets for each member. No profile can turn them off."""

from collections.abc import Iterable, Iterator

import numpy as np

from berth_scheduler.framework.codes import Code
from berth_scheduler.framework.contract import Check, Plugin, Rejection, Unschedulable
from berth_scheduler.framework.retries import PodEvent, Retry, node_relabelled
from berth_scheduler.model.groups import PodGroup
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.pod import Pod
from berth_scheduler.state.arrays import Mask
from berth_scheduler.state.nodes import Nodes
from berth_scheduler.state.tallies import InGang


def outside_domain(group: PodGroup, nodes: Nodes) -> Iterator[tuple[Mask, str]]:
    """The nodes that the group's required topology rules out, and why."""
    for label in group.required_topology:
        codes, values, _ = nodes.domains(label)
        yield codes == 0, f"node(s) didn't have the label {label}, which the PodGroup requires"
        # Members are split only if a label or the group changed later. The largest part then holds.
        members = np.bincount(codes, nodes.tally(InGang(group.key)), minlength=1)
        members[0] = 0
        if members.any():
            largest: list[int] = np.flatnonzero(members == members.max()).tolist()
            home = min(largest, key=lambda code: values[code])
            reason = f"node(s) were outside the PodGroup's domain {label}={values[home]}"
            yield (codes != home) & (codes != 0), reason


class GangDomain(Plugin):
    repeatable = True

    def prepare(self, pod: Pod, nodes: Nodes) -> Check | None:
        if pod.spec.unsupported_gang:
            raise Unschedulable(pod.spec.problem)
        gang = pod.template.gang
        if not (gang and (group := nodes.objects.pod_groups.get(gang))):
            return None
        if group.problem:
            raise Unschedulable(f"Berth cannot honour this pod's PodGroup: {group.problem}")
        if not (outside := list(outside_domain(group, nodes))):
            return None
        return lambda view: [
            Rejection(view.pick(mask), reason, code=Code.GANG_DOMAIN) for mask, reason in outside
        ]

    def retry_on(self, pod: Pod, nodes: Nodes) -> Iterable[Retry]:
        if not pod.spec.unsupported_gang:
            yield Retry(Kind.NODE, node_relabelled)
            yield Retry(PodEvent.REMOVED, index_keys=InGang(pod.gang).index_keys())
