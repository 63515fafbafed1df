"""Why a gang waits, and what would let it start. Each answer comes from `place_gang`."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from random import Random

from msgspec.structs import replace

from berth_scheduler.commands.explain.remedies import apply_to_cluster, empty_copy, patched
from berth_scheduler.commands.explain.result import SuggestedChange, Suggestion
from berth_scheduler.engine.gangs.placement import place_gang, ready_members
from berth_scheduler.engine.gangs.placer import GangPlacement
from berth_scheduler.engine.placing import place
from berth_scheduler.framework.profile import Profile
from berth_scheduler.model.kinds import POD_GROUPS
from berth_scheduler.model.pod import Pod
from berth_scheduler.model.pod_groups import minimum_path
from berth_scheduler.state.cluster import Cluster


class WaitingGang:
    """The gang of a pending pod whose PodGroup exists."""

    def __init__(self, pod: Pod, profile_for: Callable[[str], Profile], cluster: Cluster) -> None:
        self._gang, self._cluster = pod.gang, cluster
        names = {member.spec.scheduler_name for member in cluster.gangs[pod.gang].pending.values()}
        # A member that names another scheduler counts only if the policy serves that name too.
        self._profiles = {
            name: profile_for(name)
            for name in names
            if name == pod.spec.scheduler_name or not profile_for(name).stand_in
        }
        self.group = cluster.objects.pod_groups.all[pod.gang]
        self.members = ready_members(pod.gang, cluster, self._profiles)

    def place(self, *, may_preempt: bool = False) -> GangPlacement:
        return place_gang(
            self._gang, self._cluster, self._profiles, Random(0), may_preempt=may_preempt
        )

    def fitting(self, found: GangPlacement) -> int:
        """How many members are bound or have a node in `found`."""
        return self.group.min_member - found.needed + len(found.assignments)

    @contextmanager
    def assumed(self, found: GangPlacement) -> Iterator[None]:
        with self._cluster.trial():
            for pod, node, _ in found.assignments:
                place(self._profiles[pod.spec.scheduler_name], pod, node, self._cluster)
            yield

    def for_all_like(self, member: Pod, suggestion: Suggestion) -> Suggestion | None:
        """What would place `member`, if the same change to its siblings places the whole gang."""
        cluster = self._cluster
        if any(c.action == "delete" and self._is_member(c.key) for c in suggestion.changes):
            return None
        with cluster.trial():
            apply_to_cluster(suggestion.changes, cluster)
            for pod in self.members:
                if pod.spec is member.spec:
                    cluster.put_pod(patched(pod, suggestion.changes))
            found = self.place()
        changes = [
            replace(change, text=f"{change.text}, in {member.name} and each member like it")
            if (change.kind, change.action) == ("Pod", "patch")
            else change
            for change in suggestion.changes
        ]
        return Suggestion(changes, _nodes(found)) if found.enough else None

    def smaller(self, found: GangPlacement) -> Suggestion | None:
        """Ask for only as many members as fit."""
        if not found.assignments or found.objection:
            return None
        size, kind = self.fitting(found), POD_GROUPS[self.group.api_group]
        with self._cluster.trial():
            self._cluster.put_record(kind, replace(self.group, min_member=size))
            if not (again := self.place()).enough:
                return None
        path = minimum_path(self.group)
        patch = [{"op": "replace", "path": "/" + "/".join(path), "value": size}]
        text = f"lower {path[-1]} from {self.group.min_member} to {size}"
        return Suggestion(
            [SuggestedChange(text, "patch", "PodGroup", self._gang, patch)], _nodes(again)
        )

    def nodes_to_add(self, like: str, most: int) -> int:
        """The fewest empty copies of a node that let the gang start, or 0 if `most` do not."""
        node = self._cluster.node(like)

        def enough(count: int) -> bool:
            with self._cluster.trial():
                for number in range(count):
                    assert node
                    self._cluster.put_node(empty_copy(node, number))
                return self.place().enough

        return bisect_left(range(most), True, lo=1, key=enough) if node and enough(most) else 0

    def _is_member(self, key: str) -> bool:
        return self._cluster.pods[key].gang == self._gang


def _nodes(found: GangPlacement) -> list[str]:
    return sorted({assignment.node.name for assignment in found.assignments})
