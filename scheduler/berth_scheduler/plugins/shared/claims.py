"""What the volume plugins share."""

from berth_scheduler.framework.contract import Unschedulable
from berth_scheduler.framework.retries import Retry
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.pod import Pod
from berth_scheduler.model.storage import Claim
from berth_scheduler.state.nodes import Nodes


def find_claim(pod: Pod, name: str, nodes: Nodes) -> Claim | None:
    return nodes.objects.claims.get(f"{pod.namespace}/{name}")


def named_claims(pod: Pod, nodes: Nodes) -> list[Claim]:
    """The claims that a pod names itself, without its ephemeral ones."""
    claims = []
    for use in pod.template.claims:
        if not use.ephemeral:
            if (claim := find_claim(pod, use.name, nodes)) is None:
                raise Unschedulable(f'persistentvolumeclaim "{use.name}" not found')
            claims.append(claim)
    return claims


def own_claim_changed(pod: Pod) -> Retry:
    keys = tuple(f"{pod.namespace}/{use.name}" for use in pod.template.claims)
    return Retry(Kind.CLAIM, index_keys=[keys])
