"""Questions about a waiting gang. Each is answered by seating it in a trial."""

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from random import Random

from msgspec.structs import replace

from berth_scheduler.commands.explain.remedies import apply_to_cluster, empty_twin, patched
from berth_scheduler.commands.explain.result import SuggestedChange, Suggestion
from berth_scheduler.engine.gangs.min_resources import shortfall
from berth_scheduler.engine.gangs.placer import GangPlacement, GangPlacer
from berth_scheduler.engine.placing import place
from berth_scheduler.framework.profile import Profile
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.pod import Pod
from berth_scheduler.state.cluster import Cluster


class GangTrial:
    def __init__(self, gang: str, needed: int, profile: Profile, cluster: Cluster) -> None:
        self._gang, self._needed, self._profile, self._cluster = gang, needed, profile, cluster
        self.group = cluster.objects.pod_groups.all[gang]
        self.members = [
            pod for pod in cluster.gangs[gang].pending.values() if not profile.holds_back(pod)
        ]

    def seat(self, *, may_preempt: bool = False) -> GangPlacement:
        members = [self._cluster.pods[pod.key] for pod in self.members]
        profiles = {pod.spec.scheduler_name: self._profile for pod in members}
        objection = partial(shortfall, self._gang, members, (), self._cluster)
        usher = GangPlacer(profiles, members, self._needed, self._cluster, Random(0), objection)
        return usher.seat(may_preempt)

    def suffices(self, seating: GangPlacement) -> bool:
        return len(seating.seats) >= self._needed and not seating.objection

    @contextmanager
    def seated(self, seating: GangPlacement) -> Iterator[None]:
        with self._cluster.trial():
            for pod, node, _ in seating.seats:
                place(self._profile, pod, node, self._cluster)
            yield

    def for_all_like(self, member: Pod, suggestion: Suggestion) -> Suggestion | None:
        """What would seat `member`, if the same in its siblings seats the whole gang."""
        cluster = self._cluster
        if any(c.action == "delete" and self._is_member(c.key) for c in suggestion.changes):
            return None
        with cluster.trial():
            apply_to_cluster(suggestion.changes, cluster)
            for pod in self.members:
                if pod.spec is member.spec:
                    cluster.put_pod(patched(pod, suggestion.changes))
            seating = self.seat()
        changes = [
            replace(change, text=f"{change.text}, in {member.name} and each member like it")
            if (change.kind, change.action) == ("Pod", "patch")
            else change
            for change in suggestion.changes
        ]
        return Suggestion(changes, _nodes(seating)) if self.suffices(seating) else None

    def smaller(self, seating: GangPlacement) -> Suggestion | None:
        """Ask for only as many members as have a seat."""
        if not seating.seats or seating.objection:
            return None
        size = self.group.min_member - self._needed + len(seating.seats)
        with self._cluster.trial():
            self._cluster.put_record(Kind.POD_GROUP, replace(self.group, min_member=size))
            trial = GangTrial(self._gang, len(seating.seats), self._profile, self._cluster)
            if not trial.suffices(again := trial.seat()):
                return None
        patch = [{"op": "replace", "path": "/spec/minMember", "value": size}]
        text = f"lower minMember from {self.group.min_member} to {size}"
        return Suggestion(
            [SuggestedChange(text, "patch", "PodGroup", self._gang, patch)], _nodes(again)
        )

    def nodes_to_add(self, like: str, most: int) -> int:
        """The fewest empty copies of a node that seat the gang, or 0 if `most` do not."""
        node = self._cluster.node(like)

        def enough(count: int) -> bool:
            with self._cluster.trial():
                for number in range(count):
                    assert node
                    self._cluster.put_node(empty_twin(node, number))
                return self.suffices(self.seat())

        return bisect_left(range(most), True, lo=1, key=enough) if node and enough(most) else 0

    def _is_member(self, key: str) -> bool:
        return self._cluster.pods[key].gang == self._gang


def _nodes(seating: GangPlacement) -> list[str]:
    return sorted({seat.node.name for seat in seating.seats})
