from collections.abc import Iterable

import numpy as np

from berth_scheduler.framework.codes import Code
from berth_scheduler.framework.contract import Check, Plugin, Rejection, Unschedulable
from berth_scheduler.framework.retries import Retry, node_relabelled
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.pod import Pod
from berth_scheduler.model.selectors import Requirement
from berth_scheduler.model.storage import Claim, Volume
from berth_scheduler.plugins.shared.claims import named_claims, own_claim_changed
from berth_scheduler.plugins.shared.node_matching import meeting
from berth_scheduler.state.arrays import Mask
from berth_scheduler.state.nodes import Nodes

# Each label, and the one that stands in for it on a node.
_LABELS = {
    f"{prefix}.kubernetes.io/{level}": f"topology.kubernetes.io/{level}"
    for prefix in ("failure-domain.beta", "topology")
    for level in ("zone", "region")
}


def _volume(claim: Claim, nodes: Nodes) -> Volume | None:
    if claim.volume_name:
        if (volume := nodes.objects.volumes.get(claim.volume_name)) is None:
            raise Unschedulable(f'persistentvolume "{claim.volume_name}" not found')
        return volume
    storage_class = nodes.objects.storage_classes.get(claim.storage_class)
    if storage_class is None or not storage_class.waits_for_consumer:
        raise Unschedulable("PersistentVolume had no name")
    return None


def _outside(nodes: Nodes, label: str, zones: tuple[str, ...]) -> Mask:
    inside = np.where(
        nodes.has_label(label),
        meeting(nodes, (Requirement(label, "In", zones),)),
        meeting(nodes, (Requirement(_LABELS[label], "In", zones),)),
    )
    zoned = np.logical_or.reduce([nodes.has_label(key) for key in _LABELS])
    mask: Mask = zoned & ~inside
    return mask


class VolumeZone(Plugin):
    """Honours the zone and region labels of bound volumes."""

    repeatable = True

    def prepare(self, pod: Pod, nodes: Nodes) -> Check | None:
        if not pod.template.claims:
            return None
        masks = []
        for claim in named_claims(pod, nodes):
            if volume := _volume(claim, nodes):
                for label in _LABELS.keys() & volume.labels.keys():
                    zones = tuple(zone.strip() for zone in volume.labels[label].split("__"))
                    if all(zones):  # Upstream passes over a label that it cannot parse.
                        masks.append(_outside(nodes, label, zones))
        reason = "node(s) had no available volume zone"
        return lambda view: [
            Rejection(view.pick(mask), reason, code=Code.VOLUME_ZONE) for mask in masks
        ]

    def retry_on(self, pod: Pod, nodes: Nodes) -> Iterable[Retry]:
        yield Retry(Kind.NODE, node_relabelled)
        yield own_claim_changed(pod)
        yield Retry(Kind.VOLUME, lambda c: not (c.old and c.new) or c.old.labels != c.new.labels)
        yield Retry(Kind.STORAGE_CLASS)
