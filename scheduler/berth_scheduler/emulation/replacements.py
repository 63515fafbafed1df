"""What takes the place of an evicted pod. Nothing moves: a controller makes a new one."""

from msgspec.structs import replace

from berth_scheduler.emulation.owners import Owners, ordinal_of
from berth_scheduler.model.constraints import HOSTNAME
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.pod import Pod
from berth_scheduler.model.selectors import NodeSelector
from berth_scheduler.model.wire import Owner
from berth_scheduler.state.cluster import Cluster


def blocking_ordinals(cluster: Cluster, owners: Owners) -> dict[Owner | None, Pod]:
    """For each StatefulSet that is held up, the first pod that it waits for."""
    unready = [
        pod
        for pod in cluster.pods.values()
        if not pod.ready and pod.owner and pod.owner.kind == "StatefulSet" and not pod.terminating
    ]
    return {
        pod.owner: pod
        for pod in sorted(unready, key=ordinal_of, reverse=True)
        if (own := owners.controller(pod)) and own.ordered and ordinal_of(pod) in own.ordinals
    }


def local_data(pod: Pod, cluster: Cluster) -> list[str]:
    """The kinds of volume whose contents do not follow the pod."""
    template = pod.template
    kinds = ["emptyDir"] * template.empty_dir + ["hostPath"] * template.host_path
    for use in template.claims:
        claim = cluster.objects.claims.get(f"{pod.namespace}/{use.name}")
        volume = cluster.objects.volumes.get(claim.volume_name) if claim else None
        if use.ephemeral:
            kinds.append("ephemeral volume")
        elif volume and (volume.local or _tied_to_one_node(volume.affinity, cluster)):
            kinds.append("local volume")
    return list(dict.fromkeys(kinds))


def replacement(pod: Pod, owners: Owners, cluster: Cluster, uid: str = "") -> Pod:
    """The pending pod that replaces `pod`, under the same name. Call it inside a trial."""
    uid = uid or pod.uid
    template = replace(pod.template, terminating=False) if pod.terminating else pod.template
    controller = owners.controller(pod)
    if controller and controller.template and controller.supersedes(pod):
        template = replace(template, spec=controller.template.spec)
    if any(use.ephemeral for use in template.claims):
        kept = [u for u in template.claims if not u.ephemeral or _renew(pod, uid, u.name, cluster)]
        template = replace(template, claims=tuple(kept))
    return Pod(pod.key, pod.name, pod.namespace, uid, pod.labels, template, json=owners.json(pod))


def _renew(pod: Pod, owner_uid: str, name: str, cluster: Cluster) -> bool:
    """Make an ephemeral claim anew. False if the scheduler has no say in where its volume goes."""
    claim = cluster.objects.claims.get(f"{pod.namespace}/{name}")
    storage_class = cluster.objects.storage_classes.get(claim.storage_class) if claim else None
    if not (claim and storage_class and storage_class.waits_for_consumer):
        return False
    fresh = replace(
        claim, uid="new", owner_uid=owner_uid, volume_name="", bound=False, selected_node=None
    )
    cluster.put_record(Kind.CLAIM, fresh)
    return True


def _tied_to_one_node(affinity: NodeSelector | None, cluster: Cluster) -> bool:
    """CSI drivers for local disks say so only by a topology label whose value is a node's name."""
    return affinity is not None and any(
        requirement.key == HOSTNAME or any(map(cluster.node, requirement.values))
        for term in affinity.terms
        for requirement in term.labels
    )
