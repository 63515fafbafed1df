"""A template that names its node."""

from webhook.finding import Finding
from webhook.workload import Workload

ID = "node-name"


def check(workload: Workload) -> Finding | None:
    # A bare pinned pod is how a node is debugged. The other checks speak if it will not run.
    if not workload.node_name or workload.deliberate or workload.kind == "Pod":
        return None
    risk = (
        " (single point of failure); use nodeSelector"
        if workload.replicas > 1
        else "; use nodeSelector or node affinity"
    )
    return Finding(f"{'.'.join(workload.pin)} bypasses the scheduler{risk}", workload.pin, "")
