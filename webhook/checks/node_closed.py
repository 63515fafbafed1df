"""A pin to a node that is closed to new pods, by a cordon or a NoSchedule taint."""

from scheduler.model.constraints import untolerated
from scheduler.plugins.node_unschedulable import NodeUnschedulable
from webhook.case import Case
from webhook.checks import wording
from webhook.finding import Finding

ID = "node-closed"

_CORDON = NodeUnschedulable()


def check(case: Case) -> Finding | None:
    kind, site = case.subject.kind, case.site
    # A bare pod will run, and a closed node is the very one that people debug.
    if site is None or kind == "Pod":
        return None
    closing = [taint for taint in site.node.taints if taint.effect == "NoSchedule"]
    found = untolerated(closing, site.pod.spec.tolerations)
    if not (found or (site.node.unschedulable and site.rejects(_CORDON))):
        return None
    return Finding(
        f"the node has a NoSchedule taint; {wording.NO_DAEMON}"
        if kind == "DaemonSet"
        else "nodeName bypasses a cordon or NoSchedule taint; a drain will not keep its pods away",
        case.subject.pin,
        f"{wording.UNPIN} that is open, or tolerate the taint if the pods belong there.",
        lambda: f"not tolerated: {wording.taints(found)}" if found else "the node is cordoned",
    )
