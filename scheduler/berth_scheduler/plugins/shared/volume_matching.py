"""Finds, for all nodes at once, the volume that each waiting claim would get there."""

from collections import Counter
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.node import Node
from berth_scheduler.model.selectors import NodeSelector
from berth_scheduler.model.storage import Claim, Volume
from berth_scheduler.plugins.shared.node_matching import matching_any
from berth_scheduler.state.arrays import Mask, Numbers, Rows
from berth_scheduler.state.derived import DerivedState
from berth_scheduler.state.nodes import Nodes

_NO_VOLUME = -1


class _Reach(DerivedState):
    """Local volumes bring a selector for each node: too many for `memo`, which is bounded."""

    def __init__(self) -> None:
        self.rows = WeakKeyDictionary[NodeSelector, Rows]()

    def node_changed(self, old: Node | None, new: Node | None) -> None:
        if not (old and new and old.labels == new.labels):
            self.rows.clear()


def reach(affinity: NodeSelector | None, nodes: Nodes) -> Rows:
    """The rows of the nodes from which a volume can be used."""
    if affinity is None:
        return nodes.memo("berth/all rows", lambda everyone: np.arange(len(everyone)))
    known = nodes.derived(_Reach).rows
    if (rows := known.get(affinity)) is None:
        rows = known[affinity] = np.flatnonzero(matching_any(nodes, affinity))
    return rows


def reachable(affinity: NodeSelector | None, nodes: Nodes) -> Mask:
    mask = np.zeros(len(nodes), np.bool_)
    mask[reach(affinity, nodes)] = True
    return mask


def _suits(volume: Volume, claim: Claim) -> bool:
    return (
        volume.size >= claim.size
        and volume.storage_class == claim.storage_class
        and volume.volume_mode == claim.volume_mode
        and volume.attributes_class == claim.attributes_class
        and not volume.terminating
    )


def _candidates(claim: Claim, rivals: int, nodes: Nodes) -> list[Volume]:
    """Best first. `rivals` is the number of the pod's claims that may take one before it."""
    volumes = nodes.objects.volumes
    for volume in volumes.under((claim.namespace, claim.name)):
        if volume.claim_ref and volume.claim_ref.names(claim) and _suits(volume, claim):
            return [volume]
    free = [
        volume
        for volume in volumes.under(claim.storage_class)
        if _suits(volume, claim)
        and volume.phase == "Available"
        and claim.access_modes <= volume.access_modes
        and (claim.selector is None or claim.selector.matches(volume.labels))
    ]
    free.sort(key=lambda volume: (volume.size, volume.name))
    seen: Counter[NodeSelector | None] = Counter()
    useful = []
    for volume in free:  # Of volumes that reach the same nodes, only the first few can be chosen.
        seen[volume.affinity] += 1
        if seen[volume.affinity] <= rivals + 1:
            useful.append(volume)
    return useful


class Matches(NamedTuple):
    volumes: list[Volume]
    choices: list[Rows]
    """For each claim and node, a position in `volumes`."""

    def unmatched(self, claim: int) -> Mask:
        mask: Mask = self.choices[claim] == _NO_VOLUME
        return mask

    def volume(self, claim: int, row: int) -> Volume | None:
        choice = self.choices[claim][row]
        return None if choice == _NO_VOLUME else self.volumes[choice]


def match(claims: list[Claim], nodes: Nodes) -> Matches:
    """Each claim in turn gets the smallest volume that no earlier one took on that node."""
    matches = Matches([], [])
    positions: dict[str, int] = {}
    for rivals, claim in enumerate(claims):
        choice = np.full(len(nodes), _NO_VOLUME)
        candidates = _candidates(claim, rivals, nodes) if claim.selected_node is None else []
        if candidates:
            for volume in candidates:
                if positions.setdefault(volume.name, len(positions)) == len(matches.volumes):
                    matches.volumes.append(volume)
            reaches = [reach(volume.affinity, nodes) for volume in candidates]
            rows = np.concatenate(reaches)
            offers = np.repeat([positions[v.name] for v in candidates], [len(r) for r in reaches])
            for taken in matches.choices:
                free = taken[rows] != offers
                rows, offers = rows[free], offers[free]
            served, first = np.unique(rows, return_index=True)
            choice[served] = offers[first]
        matches.choices.append(choice)
    return matches


def provisionable(claim: Claim, nodes: Nodes) -> Mask:
    storage_class = nodes.objects.storage_classes.all[claim.storage_class]
    if storage_class.provisioner in ("", "kubernetes.io/no-provisioner"):
        return np.zeros(len(nodes), np.bool_)
    return reachable(storage_class.topologies, nodes)


def has_capacity(claim: Claim, nodes: Nodes) -> Mask:
    objects = nodes.objects
    driver = objects.csi_drivers.get(objects.storage_classes.all[claim.storage_class].provisioner)
    if driver is None or not driver.reports_capacity:
        return np.ones(len(nodes), np.bool_)

    def largest(everyone: Nodes) -> Numbers:
        sizes = np.full(len(everyone), -1.0)
        for capacity in objects.capacities.under(claim.storage_class):
            rows = reach(capacity.topology, everyone)
            sizes[rows] = np.maximum(sizes[rows], capacity.largest)
        return sizes

    kinds = [Kind.NODE, Kind.CAPACITY]
    return nodes.memo(("berth/largest volume", claim.storage_class), largest, kinds) >= claim.size
