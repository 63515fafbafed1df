"""How much work one pod may ask for. Each thing counted here costs a pass over the nodes."""

from berth_scheduler.model.pod import Spec


def beyond_limit(spec: Spec) -> str:
    """The first limit that the pod exceeds, as a sentence, or an empty string."""
    node_rules, pod_rules = spec.node_rules, spec.pod_rules
    terms = [term for selector in node_rules.required for term in selector.terms]
    terms += [term for term, _ in node_rules.preferred]
    requirements = [each for term in terms for each in (*term.labels, *term.names)]
    pod_terms = len(pod_rules.affinity) + len(pod_rules.anti_affinity) + len(pod_rules.preferred)
    for count, limit, what in (
        (len(terms) + len(requirements), 10_000, "node selector terms and requirements"),
        (len({each.key for each in requirements}), 512, "node labels in its selectors"),
        (sum(each.operator in ("Gt", "Lt") for each in requirements), 64, "Gt and Lt requirements"),
        (pod_terms, 128, "pod affinity and anti-affinity terms"),
        (len(spec.spread), 64, "topology spread constraints"),
        (len(spec.requests.asked), 128, "resources"),
        (len(spec.tolerations), 1024, "tolerations"),
    ):
        if count > limit:
            return f"it has {count:,} {what}, and the limit is {limit:,}"
    return ""
