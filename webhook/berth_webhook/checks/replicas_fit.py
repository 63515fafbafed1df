"""A pin to a node that has room for some of the replicas."""

from berth_webhook.checks import wording
from berth_webhook.context import CheckContext
from berth_webhook.finding import Finding

ID = "replicas-fit"


def check(context: CheckContext) -> Finding | None:
    subject, pinned = context.subject, context.pinned
    if pinned is None or not 0 < pinned.room < subject.replicas:
        return None
    return Finding(
        "not all replicas fit on the node in nodeName; the kubelet will reject the rest",
        subject.pin,
        f"{wording.UNPIN} for each replica, or run fewer.",
        lambda: (
            f"{pinned.room} of {subject.replicas} fit; {wording.shortage(pinned, subject.replicas)}"
        ),
    )
