"""A pin to a node that has no room for even one pod."""

from berth_webhook.checks import wording
from berth_webhook.context import CheckContext
from berth_webhook.finding import Finding

ID = "node-full"

# The kubelet evicts other pods to admit one of this priority.
_CRITICAL = 2_000_000_000


def check(context: CheckContext) -> Finding | None:
    subject, pinned = context.subject, context.pinned
    if pinned is None or pinned.room:
        return None
    big_enough = all(pinned.node.allocatable.get(name, 0) >= n for name, n in pinned.needs.items())
    evicts = big_enough and pinned.pod.priority >= _CRITICAL
    outcome = "the kubelet will evict other pods" if evicts else wording.rejected(subject.kind)
    return Finding(
        f"it does not fit on the node; {outcome}",
        subject.pin,
        f"{wording.UNPIN} with room, or lower the requests.",
        lambda: wording.shortage(pinned, 1),
    )
