"""A pin to a node that does not offer a device which the pod asks for."""

from webhook.case import Case
from webhook.checks import wording
from webhook.finding import Finding

ID = "resource-missing"


def check(case: Case) -> Finding | None:
    site = case.site
    if site is None or not site.missing:
        return None
    return Finding(
        "the node does not offer a requested resource; the kubelet will start pods without it",
        case.subject.pin,
        f"{wording.UNPIN} that has it.",
        lambda: f"{site.node.name} has no {', '.join(site.missing)}",
    )
