"""A pin to a node that has room for some of the replicas."""

from berth_webhook.checks import wording
from berth_webhook.context import CheckContext
from berth_webhook.finding import Finding

ID = "replicas-fit"


def check(context: CheckContext) -> Finding | None:
    subject, pinned = context.subject, context.pinned
    if pinned is None or pinned.room >= subject.replicas or not pinned.room_by_evicting:
        return None
    fit, outcome = pinned.room_by_evicting, "reject the rest"
    if fit >= subject.replicas:
        if not pinned.room:
            return None  # node-full says so.
        fit, outcome = pinned.room, "evict other pods"
    return Finding(
        f"not all replicas fit on the node in nodeName; the kubelet will {outcome}",
        subject.pin,
        f"{wording.UNPIN} for each replica, or run fewer.",
        lambda: f"{fit} of {subject.replicas} fit; {wording.shortage(pinned, subject.replicas)}",
    )
