"""A pin to a node that does not offer a device which the pod asks for."""

from berth_webhook.checks import wording
from berth_webhook.context import CheckContext
from berth_webhook.finding import Finding

ID = "resource-missing"


def check(context: CheckContext) -> Finding | None:
    pinned = context.pinned
    if pinned is None or not pinned.missing:
        return None
    return Finding(
        "the node does not offer a requested resource; the kubelet will start pods without it",
        context.subject.pin,
        f"{wording.UNPIN} that has it.",
        lambda: f"{pinned.node.name} has no {', '.join(pinned.missing)}",
    )
