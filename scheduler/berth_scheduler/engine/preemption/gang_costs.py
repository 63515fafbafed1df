"""How many pods an eviction stops, when the victim may be a member of a gang."""

from collections.abc import Callable, Sequence

import numpy as np

from berth_scheduler.engine.preemption.allowances import ranks
from berth_scheduler.model.pod import Pod
from berth_scheduler.state.arrays import Numbers, Rows
from berth_scheduler.state.cluster import Cluster


def rest_of_whole_gangs(victims: Sequence[Pod], cluster: Cluster) -> list[Pod]:
    """The further pods that must go, because a victim's `disruptionMode` takes all or none."""
    chosen, groups = {victim.key for victim in victims}, cluster.objects.pod_groups
    return [
        member
        for gang in dict.fromkeys(victim.gang for victim in victims)
        if gang in cluster.gangs and (group := groups.get(gang)) and group.disrupted_whole
        for key, member in sorted(cluster.gangs[gang].bound.items())
        if key not in chosen
    ]


class GangCosts:
    """For would-be victims in flat arrays, which are sorted by `positions`, one for each node."""

    def __init__(
        self, positions: Rows, gangs: Rows, pod_at: Callable[[int], Pod], cluster: Cluster
    ) -> None:
        self._positions = positions
        hashes, samples, self._numbers = np.unique(gangs, return_index=True, return_inverse=True)
        self._spare, self._sizes = np.full(len(hashes), np.inf), np.zeros(len(hashes))
        for number, place in enumerate(samples.tolist()):
            gang = pod_at(place).gang
            if gang in cluster.gangs and (spare := cluster.spare_members(gang)) is not None:
                whole = cluster.objects.pod_groups.all[gang].disrupted_whole
                self._spare[number] = min(spare, 0) if whole else spare
                self._sizes[number] = len(cluster.gangs[gang].bound)

    def pods_stopped(self, places: Rows) -> Numbers:
        """What each of these pods adds, if those of each node are evicted together."""
        numbers = self._numbers[places]
        walks = self._positions[places] * len(self._spare) + numbers
        order = np.argsort(walks, kind="stable")
        earlier = np.empty(len(places))
        earlier[order] = ranks(walks[order])
        spare = self._spare[numbers]
        breaking = np.where(earlier == spare, self._sizes[numbers] - earlier, 0)
        return np.where(earlier < spare, 1, breaking)

    def each_alone(self) -> Numbers:
        """What each pod would stop, if it were the only victim."""
        by_gang = np.where(self._spare > 0, 1, np.where(self._spare == 0, self._sizes, 0))
        return by_gang[self._numbers]
