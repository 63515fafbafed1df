from collections import Counter
from collections.abc import Iterable
from math import inf

import numpy as np
from msgspec import Struct

from berth_scheduler.framework.codes import Code
from berth_scheduler.framework.contract import Check, Plugin, Rejection
from berth_scheduler.framework.retries import PodEvent, Retry, node_added
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.node import Node
from berth_scheduler.model.pod import Pod, Template
from berth_scheduler.model.selectors import IndexKeys
from berth_scheduler.plugins.shared.claims import find_claim, own_claim_changed
from berth_scheduler.state.arrays import Numbers
from berth_scheduler.state.nodes import Nodes

_Volumes = set[tuple[str, str]]  # Driver and handle.


class _ClaimCount(Struct, frozen=True):
    def weight(self, pod: Template) -> float:
        return len(pod.claims)

    def index_keys(self) -> list[IndexKeys]:
        return []


def _volumes(pods: Iterable[Pod], nodes: Nodes) -> _Volumes:
    found = set()
    for pod in pods:
        for use in pod.template.claims:
            if (claim := find_claim(pod, use.name, nodes)) is None:
                continue
            if volume := nodes.objects.volumes.get(claim.volume_name):
                if volume.csi:
                    found.add((volume.csi.driver, volume.csi.volume_handle))
            elif storage_class := nodes.objects.storage_classes.get(claim.storage_class):
                found.add((storage_class.provisioner, f"to be made for {claim.key}"))
    return found


def _limits(nodes: Nodes, driver: str) -> Numbers | None:
    def compute(everyone: Nodes) -> Numbers | None:
        records = [everyone.objects.csi_nodes.get(node.name) for node in everyone]
        limits = np.array([r.limits.get(driver, inf) if r else inf for r in records], np.float64)
        return limits if np.isfinite(limits).any() else None

    return nodes.memo(("berth/volume limits", driver), compute, [Kind.NODE, Kind.CSI_NODE])


def _attachment_counts(everyone: Nodes) -> Numbers:
    count = everyone.objects.attachments.count_under
    return np.array([count(node.name) for node in everyone], np.float64)


def _exceeds(node: Node, wanted: _Volumes, nodes: Nodes) -> bool:
    objects = nodes.objects
    used = _volumes(node.pods, nodes)
    new = Counter(driver for driver, _ in wanted - used)
    for attachment in objects.attachments.under(node.name):
        if (volume := objects.volumes.get(attachment.volume_name)) and volume.csi:
            used.add((attachment.driver, volume.csi.volume_handle))
    in_use = Counter(driver for driver, _ in used)
    limits = record.limits if (record := objects.csi_nodes.get(node.name)) else {}
    return any(in_use[driver] + count > limits.get(driver, inf) for driver, count in new.items())


class NodeVolumeLimits(Plugin):
    """Keeps within the number of volumes that each CSI driver can attach to a node."""

    repeatable = True

    def prepare(self, pod: Pod, nodes: Nodes) -> Check | None:
        if not pod.template.claims:
            return None
        wanted = _volumes([pod], nodes)
        by_driver = [_limits(nodes, driver) for driver in {driver for driver, _ in wanted}]
        limits = [limit for limit in by_driver if limit is not None]
        if not limits:
            return None
        attached = nodes.memo("berth/attachments", _attachment_counts, [Kind.NODE, Kind.ATTACHMENT])
        slack = np.minimum.reduce(limits) - attached - len(wanted)

        def check(view: Nodes) -> Iterable[Rejection]:
            # Counting every claim as its own volume clears most nodes; the rest get a real count.
            over = view.tally(_ClaimCount()) > view.pick(slack)
            for position in np.flatnonzero(over).tolist():
                over[position] = _exceeds(view[position], wanted, view)
            yield Rejection(
                over, "node(s) exceed max volume count", evictable=True, code=Code.VOLUME_LIMIT
            )

        return check

    def retry_on(self, pod: Pod, nodes: Nodes) -> Iterable[Retry]:
        yield Retry(Kind.NODE, node_added)
        yield Retry(Kind.CSI_NODE)
        yield Retry(Kind.ATTACHMENT, lambda change: change.new is None)
        yield own_claim_changed(pod)
        yield Retry(PodEvent.REMOVED, lambda change: bool(change.old.template.claims))
