"""A pin to a node that the pod's own nodeSelector or node affinity rules out."""

from functools import partial

from berth_scheduler.emulation.kubelet import PinnedNode
from berth_webhook.checks import wording
from berth_webhook.context import CheckContext
from berth_webhook.finding import Finding

ID = "node-mismatch"


def check(context: CheckContext) -> Finding | None:
    subject, pinned = context.subject, context.pinned
    if pinned is None or not pinned.mismatch:
        return None
    outcome = wording.NO_DAEMON if subject.kind == "DaemonSet" else wording.rejected(subject.kind)
    selects = "nodeSelector" in subject.spec
    rule = "selectors" if selects and "affinity" in subject.spec else None
    rule = rule or ("nodeSelector" if selects else "node affinity")
    return Finding(
        f"the node fails its {rule}; {outcome}",
        (*subject.path, "nodeSelector" if selects else "affinity"),
        f"{wording.UNPIN} that matches.",
        partial(_labels, pinned),
    )


def _labels(pinned: PinnedNode) -> str:
    selectors, labels = pinned.pod.spec.node_rules.required, pinned.node.labels
    keys = {each.key for selector in selectors for term in selector.terms for each in term.labels}
    found = [f"{key}={labels[key]}" if key in labels else f"no {key}" for key in sorted(keys)]
    return f"{pinned.node.name} has {', '.join(found) or 'another name'}"
