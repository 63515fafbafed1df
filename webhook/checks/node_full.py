"""A pin to a node that has no room for even one pod."""

from webhook.case import Case
from webhook.checks import wording
from webhook.finding import Finding

ID = "node-full"

# The kubelet evicts other pods to admit one of this priority.
_CRITICAL = 2_000_000_000


def check(case: Case) -> Finding | None:
    subject, site = case.subject, case.site
    if site is None or site.room:
        return None
    big_enough = all(site.node.allocatable.get(name, 0) >= n for name, n in site.needs.items())
    evicts = big_enough and site.pod.priority >= _CRITICAL
    outcome = "the kubelet will evict other pods" if evicts else wording.rejected(subject.kind)
    return Finding(
        f"it does not fit on the node; {outcome}",
        subject.pin,
        f"{wording.UNPIN} with room, or lower the requests.",
        lambda: wording.shortage(site, 1),
    )
