"""A pin to a node that the pod's own nodeSelector or node affinity rules out."""

from functools import partial

from scheduler.plugins.node_affinity import NodeAffinity
from webhook.case import Case, Site
from webhook.checks import wording
from webhook.finding import Finding

ID = "node-mismatch"

_FILTER = NodeAffinity()


def check(case: Case) -> Finding | None:
    subject, site = case.subject, case.site
    if site is None or not site.rejects(_FILTER):
        return None
    outcome = wording.NO_DAEMON if subject.kind == "DaemonSet" else wording.rejected(subject.kind)
    selects = "nodeSelector" in subject.spec
    rule = "selectors" if selects and "affinity" in subject.spec else None
    rule = rule or ("nodeSelector" if selects else "node affinity")
    return Finding(
        f"the node fails its {rule}; {outcome}",
        (*subject.path, "nodeSelector" if selects else "affinity"),
        f"{wording.UNPIN} that matches.",
        partial(_labels, site),
    )


def _labels(site: Site) -> str:
    selectors, labels = site.pod.spec.node_rules.required, site.node.labels
    keys = {each.key for selector in selectors for term in selector.terms for each in term.labels}
    found = [f"{key}={labels[key]}" if key in labels else f"no {key}" for key in sorted(keys)]
    return f"{site.node.name} has {', '.join(found) or 'another name'}"
