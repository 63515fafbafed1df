"""A gang's seats, and a second look at their victims, who were chosen for one member at a time."""

from collections.abc import Mapping
from random import Random
from typing import NamedTuple

import numpy as np

from berth_scheduler.engine.attempt import attempt
from berth_scheduler.engine.filtering import Filters
from berth_scheduler.engine.placing import place
from berth_scheduler.framework.contract import PluginError
from berth_scheduler.framework.profile import Profile
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.node import Node
from berth_scheduler.model.pod import Pod
from berth_scheduler.state.cluster import Cluster


class Assignment(NamedTuple):
    pod: Pod
    node: Node
    victims: list[Pod]


def fits(profile: Profile, pod: Pod, node_name: str, cluster: Cluster) -> bool:
    """Raises `PluginError`."""
    row = np.array([cluster.nodes.row_of(node_name)])
    return bool(Filters(profile, pod, cluster).judge(row).feasible_count)


def still_fit(seats: list[Assignment], profiles: Mapping[str, Profile], cluster: Cluster) -> bool:
    """Whether the members can take these seats, in order, once all the victims have gone."""
    with cluster.trial():
        for seat in seats:
            for victim in seat.victims:
                cluster.delete(Kind.POD, victim.key)
        try:
            for pod, node, _ in seats:
                profile = profiles[pod.spec.scheduler_name]
                if not fits(profile, pod, node.name, cluster):
                    return False
                place(profile, pod, node, cluster)
        except PluginError:
            return False
    return True


class Reprieve:
    """Works in the trial in which the members were seated. Check its result with `still_fit`."""

    def __init__(self, profiles: Mapping[str, Profile], cluster: Cluster, rng: Random) -> None:
        self._profiles = profiles
        self._cluster = cluster
        self._rng = rng
        self._seated: dict[str, list[Pod]] = {}

    def of(self, seats: list[Assignment]) -> list[Assignment]:
        """The same members, less the victims that other members' victims have made needless."""
        for seat in seats:
            self._seated.setdefault(seat.node.name, []).append(seat.pod)
        try:
            return [self._reconsider(seat) if seat.victims else seat for seat in seats]
        except PluginError:
            return seats

    def _reconsider(self, seat: Assignment) -> Assignment:
        pod, node, victims = seat
        cluster, neighbours = self._cluster, self._seated[node.name]
        if len(neighbours) > 1:
            victims = [victim for victim in victims if not self._put_back([victim], node)]
            if not victims:
                return Assignment(pod, node, [])
        neighbours.remove(pod)
        cluster.forget(pod)
        if self._put_back(victims, node):
            profile = self._profiles[pod.spec.scheduler_name]
            other = attempt(profile, pod, cluster, self._rng, may_preempt=False)
            if isinstance(other, Node):
                node, victims = other, []
            self._remove(victims)
        cluster.assume(pod, node.name)
        self._seated.setdefault(node.name, []).append(pod)
        return Assignment(pod, node, victims)

    def _put_back(self, victims: list[Pod], node: Node) -> bool:
        """Unless a member on their node would then no longer fit."""
        cluster = self._cluster
        for victim in victims:
            cluster.put_pod(victim)
        for pod in {pod.spec: pod for pod in self._seated[node.name]}.values():
            with cluster.trial():
                cluster.forget(pod)
                stays = fits(self._profiles[pod.spec.scheduler_name], pod, node.name, cluster)
            if not stays:
                self._remove(victims)
                return False
        return True

    def _remove(self, victims: list[Pod]) -> None:
        for victim in victims:
            self._cluster.delete(Kind.POD, victim.key)
