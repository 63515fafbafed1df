from collections.abc import Iterable
from functools import partial

import numpy as np
from msgspec.structs import replace

from berth_scheduler.framework.codes import Code
from berth_scheduler.framework.contract import (
    Check,
    Plugin,
    PluginError,
    PreBind,
    Rejection,
    Unschedulable,
    Write,
)
from berth_scheduler.framework.retries import Change, Retry, node_relabelled
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.node import Node
from berth_scheduler.model.pod import ClaimUse, Pod
from berth_scheduler.model.storage import SELECTED_NODE, Claim, ClaimRef, Volume
from berth_scheduler.plugins.shared.claims import find_claim, own_claim_changed
from berth_scheduler.plugins.shared.volume_matching import (
    has_capacity,
    match,
    provisionable,
    reachable,
)
from berth_scheduler.state.nodes import Nodes


def _usable_claim(pod: Pod, use: ClaimUse, nodes: Nodes) -> Claim:
    claim = find_claim(pod, use.name, nodes)
    named = f'persistentvolumeclaim "{use.name}"'
    if claim is None:
        if use.ephemeral:
            raise Unschedulable(f"waiting for ephemeral volume controller to create the {named}")
        raise Unschedulable(f"{named} not found")
    if claim.phase == "Lost":
        raise Unschedulable(f'{named} bound to non-existent persistentvolume "{claim.volume_name}"')
    if claim.terminating:
        raise Unschedulable(f"{named} is being deleted")
    if use.ephemeral and claim.owner_uid != pod.uid:
        raise Unschedulable(f"PVC {claim.key} was not created for pod {pod.key} (pod is not owner)")
    return claim


def _sorted_claims(pod: Pod, nodes: Nodes) -> tuple[list[Claim], list[Claim]]:
    """The bound claims, and those that wait for this pod's node, smallest first."""
    claims = [_usable_claim(pod, use, nodes) for use in pod.template.claims]
    waiting = sorted((claim for claim in claims if not claim.bound), key=lambda claim: claim.size)
    for claim in waiting:
        storage_class = nodes.objects.storage_classes.get(claim.storage_class)
        if claim.volume_name or not (storage_class and storage_class.waits_for_consumer):
            raise Unschedulable("pod has unbound immediate PersistentVolumeClaims")
    return [claim for claim in claims if claim.bound], waiting


def _bound_rejections(claims: list[Claim], nodes: Nodes) -> Iterable[Rejection]:
    near = np.ones(len(nodes), np.bool_)
    missing = False
    for claim in claims:
        volume = nodes.objects.volumes.get(claim.volume_name)
        if missing := volume is None:
            break
        near &= reachable(volume.affinity, nodes)
    yield Rejection(
        ~near,
        "node(s) didn't match PersistentVolume's node affinity",
        code=Code.VOLUME_NODE_AFFINITY,
    )
    if missing:
        reason = "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"
        yield Rejection(near, reason, code=Code.VOLUME_MISSING)


def _waiting_rejections(claims: list[Claim], nodes: Nodes) -> Iterable[Rejection]:
    unserved, full = np.zeros(len(nodes), np.bool_), np.zeros(len(nodes), np.bool_)
    for claim in claims:
        if claim.selected_node is not None:
            row = nodes.row_of(claim.selected_node)
            unserved |= np.arange(len(nodes)) != (-1 if row is None else row)
    matches = match(claims, nodes)
    # The first claim that cannot be provisioned on a node gives that node's reason.
    for i in sorted(range(len(claims)), key=lambda i: claims[i].selected_node is None):
        undecided = matches.unmatched(i) & ~unserved & ~full
        possible = provisionable(claims[i], nodes)
        unserved |= undecided & ~possible
        full |= undecided & possible & ~has_capacity(claims[i], nodes)
    yield Rejection(
        unserved, "node(s) didn't find available persistent volumes to bind", code=Code.NO_VOLUME
    )
    yield Rejection(full, "node(s) did not have enough free storage", code=Code.STORAGE_CAPACITY)


def _take(volume: Volume, claim: Claim) -> Write:
    reference = {"namespace": claim.namespace, "name": claim.name, "uid": claim.uid}
    metadata: dict[str, object] = {"resourceVersion": volume.resource_version}
    if volume.claim_ref is None:
        metadata["annotations"] = {"pv.kubernetes.io/bound-by-controller": "yes"}
    claim_ref = {"apiVersion": "v1", "kind": Kind.CLAIM.value, **reference}
    patch = {"metadata": metadata, "spec": {"claimRef": claim_ref}}
    return Write(Kind.VOLUME, replace(volume, claim_ref=ClaimRef(**reference)), patch)


def _provision(claim: Claim, node_name: str) -> Write:
    metadata = {
        "resourceVersion": claim.resource_version,
        "annotations": {SELECTED_NODE: node_name},
    }
    return Write(Kind.CLAIM, replace(claim, selected_node=node_name), {"metadata": metadata})


def _failure(cause: str) -> PluginError:
    return PluginError("PreBind", VolumeBinding.name, f"binding volumes: {cause}")


def _all_bound(plan: list[tuple[Claim, Volume | None]], node_name: str, nodes: Nodes) -> bool:
    objects, row = nodes.objects, nodes.row_of(node_name)
    if row is None:
        raise _failure(f'node "{node_name}" is gone')
    done = True
    for planned, chosen in plan:
        claim = objects.claims.get(planned.key)
        if claim is None or claim.uid != planned.uid:
            raise _failure(f'PVC "{planned.name}" is gone')
        if claim.bound and (volume := objects.volumes.get(claim.volume_name)):
            if not reachable(volume.affinity, nodes)[row]:
                raise _failure(
                    f'pv "{volume.name}" node affinity doesn\'t match node "{node_name}"'
                )
            continue
        done = False
        if chosen is None:
            if claim.selected_node != node_name:
                raise _failure(f'provisioning failed for PVC "{claim.name}"')
        elif not (
            (volume := objects.volumes.get(chosen.name))
            and volume.claim_ref
            and volume.claim_ref.names(claim)
        ):
            raise _failure(f'ClaimRef got reset for pv "{chosen.name}"')
    return done


class VolumeBinding(Plugin):
    """Puts a pod where its volumes are, or where they can be found or made."""

    reports_all = True
    repeatable = True

    def __init__(self, bind_timeout_seconds: float = 600) -> None:
        self._timeout = bind_timeout_seconds

    def prepare(self, pod: Pod, nodes: Nodes) -> Check | None:
        if not pod.template.claims:
            return None
        bound, waiting = _sorted_claims(pod, nodes)
        rejections = [
            *(_bound_rejections(bound, nodes) if bound else ()),
            *(_waiting_rejections(waiting, nodes) if waiting else ()),
        ]
        return lambda view: [
            Rejection(view.pick(r.mask), r.reason, code=r.code) for r in rejections
        ]

    def retry_on(self, pod: Pod, nodes: Nodes) -> Iterable[Retry]:
        namespace, names = pod.namespace, {use.name for use in pod.template.claims}

        def free_or_ours(change: Change) -> bool:
            ref = change.new.claim_ref if change.new else change.old.claim_ref
            return ref is None or (ref.namespace == namespace and ref.name in names)

        yield Retry(Kind.NODE, node_relabelled)
        yield own_claim_changed(pod)
        yield Retry(Kind.VOLUME, free_or_ours)
        yield from map(Retry, (Kind.STORAGE_CLASS, Kind.CAPACITY, Kind.CSI_DRIVER))

    def pre_bind(self, pod: Pod, node: Node, nodes: Nodes) -> PreBind | None:
        if not pod.template.claims or not (waiting := _sorted_claims(pod, nodes)[1]):
            return None
        row = nodes.row_of(node.name)
        assert row is not None
        matches = match(waiting, nodes)
        plan = [(claim, matches.volume(i, row)) for i, claim in enumerate(waiting)]
        writes = []
        for claim, volume in plan:
            if volume is None:
                if claim.selected_node != node.name:
                    writes.append(_provision(claim, node.name))
            elif not (volume.claim_ref and volume.claim_ref.uid):
                writes.append(_take(volume, claim))
        return PreBind(writes, partial(_all_bound, plan, node.name), self._timeout)
