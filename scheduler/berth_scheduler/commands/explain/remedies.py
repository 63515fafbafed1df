"""The smallest change that lets a pod fit.

For each of the nearest nodes, make every edit that could matter, then take back each one that the
pod fits without. Only trials say what fits, so users' plugins count too.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from itertools import combinations

import jsonpatch
import numpy as np
from msgspec.structs import replace

from berth_scheduler.commands.explain import edits
from berth_scheduler.commands.explain.edits import Edit
from berth_scheduler.commands.explain.result import SuggestedChange, Suggestion
from berth_scheduler.commands.shared.misses import Misses
from berth_scheduler.engine.filtering import Filters
from berth_scheduler.framework.profile import Profile
from berth_scheduler.model.constraints import CORDON, HOSTNAME
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.node import Node, read_node
from berth_scheduler.model.pod import Pod
from berth_scheduler.model.pod_reader import read_pod
from berth_scheduler.state.arrays import Mask
from berth_scheduler.state.cluster import Cluster

# The search starts from nodes that differ in their failed rules, taints or selected labels. These
# bound their number: in all, among those that fail the same rules, and with moves of other pods.
MOST_STARTS = 48
MOST_STARTS_A_GROUP = 8
MOST_STARTS_WITH_MOVES = 3
_MOST_FOR_EVERY_SUBSET = 6


class Remedies:
    def __init__(self, profile: Profile, pod: Pod, cluster: Cluster) -> None:
        self._profile, self._pod, self._cluster = profile, pod, cluster
        misses = Misses(profile, pod, cluster)
        starts: dict[Hashable, tuple[Node, dict[str, int]]] = {}
        taken: Counter[Hashable] = Counter()
        selected = pod.raw["spec"].get("nodeSelector", {})
        for row in [] if misses.refused else misses.nearest.tolist():
            node = cluster.nodes[row]
            rules = misses.rules_at(row)
            likeness = rules, node.taints, *map(node.labels.get, selected)
            if likeness not in starts and taken[rules] < MOST_STARTS_A_GROUP:
                taken[rules] += 1
                starts[likeness] = node, {n: int(misses.free[n][row]) for n in misses.short(row)}
            if len(starts) == MOST_STARTS:
                break
        self._starts = list(starts.values())

    def smallest(self) -> Suggestion | None:
        found = []
        moves_left = MOST_STARTS_WITH_MOVES
        for node, room in self._starts:
            relaxed = edits.of_constraints(self._pod, node)
            cuts = [edits.cut(self._pod, name, n) for name, n in room.items() if name != "pods"]
            lowered = relaxed + [cut for cut in cuts if cut]
            found.append(self._pruned(lowered))
            if moves_left and (moves := edits.moves(self._pod, node, self._cluster)):
                with_moves = self._pruned(relaxed + moves) or self._pruned(lowered + moves)
                moves_left -= bool(with_moves)
                found.append(with_moves)
        best = min(filter(None, found), key=_cost, default=None)
        if best is None:
            return None
        best = self._softened(best)
        names = [
            self._cluster.nodes[row].name for row in np.flatnonzero(self._feasible(best)).tolist()
        ]
        return Suggestion([edit.change for edit in best], sorted(names))

    def node_to_copy(self) -> str:
        """A node whose empty copy would take the pod."""
        if self._pod.owner and self._pod.owner.kind == "DaemonSet":
            return ""
        for node, _ in self._starts:
            with self._cluster.trial():
                self._cluster.put_node(copy := empty_copy(node, 1))
                row = self._cluster.nodes.row_of(copy.name)
                if self._feasible([])[row]:
                    return node.name
        return ""

    def _pruned(self, chosen: list[Edit]) -> list[Edit] | None:
        """None if even all of them are not enough."""
        if not self._fits(chosen):
            return None
        for edit in sorted(chosen, key=lambda edit: -edit.cost):
            rest = [other for other in chosen if other is not edit]
            if self._fits(rest):
                chosen = rest
        return chosen

    def _softened(self, chosen: list[Edit]) -> list[Edit]:
        """Make each edit as small as it can be while the pod still fits."""
        for index, edit in enumerate(chosen):
            for change in edit.gentler:
                if self._fits(trial := _with(chosen, index, Edit(change, edit.cost))):
                    chosen = trial
                    break
        # Rules interact, so that two edits can be needless together though each is needed alone.
        if len(chosen) <= _MOST_FOR_EVERY_SUBSET:
            subsets = (list(s) for n in range(1, len(chosen)) for s in combinations(chosen, n))
            chosen = next(filter(self._fits, subsets), chosen)
        for index, edit in enumerate(chosen):
            if edit.resource:
                feasible = self._feasible(chosen)
                with self._applied(chosen):
                    room = Misses(self._profile, self._pod, self._cluster).free[edit.resource]
                most = int(room[feasible].max())
                smaller = edits.cut(self._pod, edit.resource, most)
                if smaller and self._fits(trial := _with(chosen, index, smaller)):
                    chosen = trial
        return chosen

    def _fits(self, chosen: Sequence[Edit]) -> bool:
        return bool(self._feasible(chosen).any())

    def _feasible(self, chosen: Sequence[Edit]) -> Mask:
        with self._applied(chosen) as pod:
            return Filters(self._profile, pod, self._cluster).judge().feasible

    @contextmanager
    def _applied(self, chosen: Sequence[Edit]) -> Iterator[Pod]:
        changes = [edit.change for edit in chosen]
        with self._cluster.trial():
            apply_to_cluster(changes, self._cluster)
            yield patched(self._pod, changes)


def apply_to_cluster(changes: Sequence[SuggestedChange], cluster: Cluster) -> None:
    """All but the changes to the pod itself."""
    for change in changes:
        if change.action == "delete":
            cluster.delete(Kind.POD, change.key)
        elif change.kind == "Node" and (node := cluster.node(change.key)):
            cluster.put_node(_changed(node, change))


def patched(pod: Pod, changes: Sequence[SuggestedChange]) -> Pod:
    raw = pod.raw
    raw["spec"].setdefault("tolerations", [])
    for change in changes:
        if (change.kind, change.action) == ("Pod", "patch"):
            jsonpatch.apply_patch(raw, change.patch, in_place=True)
    return read_pod(raw)


def empty_copy(node: Node, number: int) -> Node:
    """As a node pool would add it: healthy, and with a name of its own."""
    name = f"{node.name} copy {number}"
    taints = tuple(t for t in node.taints if not t.key.startswith("node.kubernetes.io/"))
    labels = {**node.labels, HOSTNAME: name}
    return replace(node, name=name, labels=labels, taints=taints, unschedulable=False, pods=())


def _changed(node: Node, change: SuggestedChange) -> Node:
    raw = jsonpatch.apply_patch(node.raw, change.patch)
    if change.action == "uncordon":
        # A controller takes the taint away with the cordon.
        taints = [taint for taint in raw["spec"].get("taints", ()) if taint["key"] != CORDON.key]
        raw["spec"] |= {"unschedulable": False, "taints": taints}
    return read_node(raw)


def _with(chosen: list[Edit], index: int, edit: Edit) -> list[Edit]:
    return [*chosen[:index], edit, *chosen[index + 1 :]]


def _cost(chosen: Sequence[Edit]) -> float:
    return sum(edit.cost for edit in chosen)
