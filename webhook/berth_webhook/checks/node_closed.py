"""A pin to a node that is closed to new pods, by a cordon or a NoSchedule taint."""

from berth_scheduler.model.constraints import CORDON, untolerated
from berth_webhook.checks import wording
from berth_webhook.context import CheckContext
from berth_webhook.finding import Finding

ID = "node-closed"


def check(context: CheckContext) -> Finding | None:
    kind, pinned = context.subject.kind, context.pinned
    # A bare pod will run, and a closed node is the very one that people debug.
    if pinned is None or kind == "Pod":
        return None
    closing = [taint for taint in pinned.node.taints if taint.effect == "NoSchedule"]
    found = untolerated(closing, pinned.pod.spec.tolerations)
    if not (
        found or (pinned.node.unschedulable and untolerated([CORDON], pinned.pod.spec.tolerations))
    ):
        return None
    return Finding(
        f"the node has a NoSchedule taint; {wording.NO_DAEMON}"
        if kind == "DaemonSet"
        else "nodeName bypasses a cordon or NoSchedule taint; a drain will not keep its pods away",
        context.subject.pin,
        f"{wording.UNPIN} that is open, or tolerate the taint if the pods belong there.",
        lambda: f"not tolerated: {wording.taints(found)}" if found else "the node is cordoned",
    )
