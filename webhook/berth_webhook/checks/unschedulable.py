"""A pod that no present node could hold, even if it were emptied.

Only lint says this: at admission it would be a false alarm wherever an autoscaler adds nodes.
"""

import numpy as np
from msgspec.structs import replace

from berth_scheduler.engine.filtering import Filters, Objection, Verdict, unavailable
from berth_scheduler.plugins.inter_pod_affinity import InterPodAffinity
from berth_scheduler.plugins.node_resources_fit import NodeResourcesFit
from berth_scheduler.plugins.shared.claims import find_claim
from berth_webhook.context import CheckContext
from berth_webhook.finding import Finding

ID = "unschedulable"


def check(context: CheckContext) -> Finding | None:
    subject, live = context.subject, context.live
    if live is None:
        return None
    pod, nodes = context.pod, live.cluster.nodes
    # Claims that are yet to be bound, and the pods that this one wants near, may come with it.
    claims = [(use, find_claim(pod, use.name, nodes)) for use in pod.template.claims]
    bound = tuple(use for use, claim in claims if claim and claim.bound and not use.ephemeral)
    pod = replace(pod, template=replace(pod.template, claims=bound))
    if pod.spec.problem:
        return None
    objections = Filters(live.profile_of(pod), pod, live.cluster).judge().objections
    lasting = [each for each in objections if not isinstance(each.plugin, InterPodAffinity)]
    if _could_hold(len(nodes), lasting):
        return None
    reasons, plugins, _ = Verdict(len(nodes), lasting).report()
    # A DaemonSet for nodes that are not there makes no pods, and is meant to.
    if subject.kind == "DaemonSet" and not any(isinstance(p, NodeResourcesFit) for p in plugins):
        return None
    return Finding(
        "no present node could hold its pods; they will stay Pending",
        subject.path,
        "Lower the requests, loosen the selectors, add a toleration, or add a node that suits.",
        lambda: unavailable(len(nodes), reasons or "the cluster has none"),
    )


def _could_hold(size: int, objections: list[Objection]) -> bool:
    hopeless = np.zeros(size, np.bool_)
    for _, rejection, _ in objections:
        hopeless |= rejection.mask & np.logical_not(rejection.evictable)
    return not hopeless.all()
