from collections.abc import Iterable

import numpy as np
from msgspec import Struct

from berth_scheduler.framework.codes import Code
from berth_scheduler.framework.contract import Check, Plugin, Rejection
from berth_scheduler.framework.retries import PodEvent, Retry, node_added
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.pod import Disk, Pod, Template, claim_key
from berth_scheduler.model.selectors import IndexKeys
from berth_scheduler.plugins.shared.claims import named_claims, own_claim_changed
from berth_scheduler.state.nodes import Nodes

_IN_USE = (
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode"
    " already in-use by another pod"
)


class _SharingDisks(Struct, frozen=True):
    disks: tuple[Disk, ...]

    def weight(self, pod: Template) -> float:
        return any(
            ours.identity == theirs.identity and not (ours.read_only and theirs.read_only)
            for ours in self.disks
            for theirs in pod.disks
        )

    def index_keys(self) -> list[IndexKeys]:
        return [tuple(disk.identity for disk in self.disks)]


class _UsingClaims(Struct, frozen=True):
    namespace: str
    names: frozenset[str]

    def weight(self, pod: Template) -> float:
        return pod.namespace == self.namespace and any(c.name in self.names for c in pod.claims)

    def index_keys(self) -> list[IndexKeys]:
        return [tuple(claim_key(self.namespace, name) for name in self.names)]


class VolumeRestrictions(Plugin):
    """Inline disks that cannot be shared, and ReadWriteOncePod claims."""

    repeatable = True

    def prepare(self, pod: Pod, nodes: Nodes) -> Check | None:
        disks = pod.template.disks
        if not disks and not pod.template.claims:
            return None
        exclusive = [
            c.name for c in named_claims(pod, nodes) if "ReadWriteOncePod" in c.access_modes
        ]
        using = _UsingClaims(pod.namespace, frozenset(exclusive))
        users = nodes.tally(using).sum() if exclusive else 0
        if not disks and not users:
            return None  # As upstream: a claim is not kept for a nominated pod.

        def check(view: Nodes) -> Iterable[Rejection]:
            if disks:
                shared = view.tally(_SharingDisks(disks)) > 0
                yield Rejection(
                    shared, "node(s) had no available disk", evictable=True, code=Code.DISK_CONFLICT
                )
            if exclusive:
                change = view.change(using)
                taken = np.full(len(view), users > 0) if change is None else users + change > 0
                yield Rejection(taken, _IN_USE, evictable=True, code=Code.CLAIM_IN_USE)

        return check

    def retry_on(self, pod: Pod, nodes: Nodes) -> Iterable[Retry]:
        names = frozenset(use.name for use in pod.template.claims)
        yield Retry(Kind.NODE, node_added)
        yield own_claim_changed(pod)
        yield Retry(PodEvent.REMOVED, index_keys=_UsingClaims(pod.namespace, names).index_keys())
        yield Retry(PodEvent.REMOVED, index_keys=_SharingDisks(pod.template.disks).index_keys())
