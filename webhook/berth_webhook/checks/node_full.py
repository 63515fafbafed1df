"""A pin to a node that has no room for even one pod."""

from berth_webhook.checks import wording
from berth_webhook.context import CheckContext
from berth_webhook.finding import Finding

ID = "node-full"


def check(context: CheckContext) -> Finding | None:
    subject, pinned = context.subject, context.pinned
    if pinned is None or pinned.room:
        return None
    outcome = (
        "the kubelet will evict other pods" if pinned.victims else wording.rejected(subject.kind)
    )
    return Finding(
        f"it does not fit on the node; {outcome}",
        subject.pin,
        f"{wording.UNPIN} with room, or lower the requests.",
        lambda: wording.shortage(pinned, 1),
    )
