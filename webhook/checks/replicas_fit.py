"""A pin to a node that has room for some of the replicas."""

from webhook.case import Case
from webhook.checks import wording
from webhook.finding import Finding

ID = "replicas-fit"


def check(case: Case) -> Finding | None:
    subject, site = case.subject, case.site
    if site is None or not 0 < site.room < subject.replicas:
        return None
    return Finding(
        "not all replicas fit on the node in nodeName; the kubelet will reject the rest",
        subject.pin,
        f"{wording.UNPIN} for each replica, or run fewer.",
        lambda: (
            f"{site.room} of {subject.replicas} fit; {wording.shortage(site, subject.replicas)}"
        ),
    )
