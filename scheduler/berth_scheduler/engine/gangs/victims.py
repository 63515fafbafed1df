"""A second look at a gang's victims, which were chosen for one member at a time."""

from collections.abc import Mapping
from random import Random
from typing import NamedTuple

import numpy as np

from berth_scheduler.engine.attempt import attempt
from berth_scheduler.engine.filtering import Filters
from berth_scheduler.engine.placing import Placement, place, release
from berth_scheduler.engine.preemption.allowances import disruption_allowances
from berth_scheduler.engine.preemption.gang_costs import GangCosts
from berth_scheduler.framework.contract import PluginError
from berth_scheduler.framework.profile import Profile
from berth_scheduler.framework.victim_policy import VictimPolicy, VictimSets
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


def still_fit(
    assignments: list[Assignment], profiles: Mapping[str, Profile], cluster: Cluster
) -> bool:
    """Whether the members can take their nodes, in order, once all the victims have gone."""
    with cluster.trial():
        for assignment in assignments:
            for victim in assignment.victims:
                cluster.delete(Kind.POD, victim.key)
        try:
            for pod, node, _ in assignments:
                profile = profiles[pod.spec.scheduler_name]
                if not fits(profile, pod, node.name, cluster):
                    return False
                place(profile, pod, node, cluster)
        except PluginError:
            return False
    return True


def victims_cost(victims: list[Pod], policy: VictimPolicy, cluster: Cluster) -> list[float]:
    """The policy's costs of evicting them all, as if they were on one node."""
    victims = sorted(victims, key=lambda victim: -victim.priority)
    positions = np.zeros(len(victims), np.intp)
    ids = np.array([cluster.pod_index.id_of(victim.template) for victim in victims])
    gangs = GangCosts(
        positions, np.array([hash(v.gang) for v in victims]), victims.__getitem__, cluster
    )
    sets = VictimSets(
        positions[:1],
        np.array([victim.priority for victim in victims], np.float64),
        disruption_allowances(cluster)[0].exceeded(positions, ids),
        gangs.pods_stopped(np.arange(len(victims))),
    )
    return [float(cost[0]) for cost in policy.costs(sets)]


def spare_victims(
    assignments: list[Assignment],
    placements: dict[str, Placement],
    profiles: Mapping[str, Profile],
    cluster: Cluster,
    rng: Random,
) -> list[Assignment]:
    """The same members, without the victims that other members' victims have made needless.

    Call it in the trial that holds the `placements`, and check its result with `still_fit`.
    """
    sparing = _Sparing(placements, profiles, cluster, rng)
    try:
        return [sparing.reconsider(each) if each.victims else each for each in assignments]
    except PluginError:
        return assignments


class _Sparing:
    def __init__(
        self,
        placements: dict[str, Placement],
        profiles: Mapping[str, Profile],
        cluster: Cluster,
        rng: Random,
    ) -> None:
        self._profiles = profiles
        self._cluster = cluster
        self._rng = rng
        self._on_node: dict[str, dict[str, Placement]] = {}
        for key, placement in placements.items():
            self._on_node.setdefault(placement.node.name, {})[key] = placement

    def reconsider(self, assignment: Assignment) -> Assignment:
        pod, node, victims = assignment
        if len(self._on_node[node.name]) > 1:
            victims = [victim for victim in victims if not self._put_back([victim], node)]
            if not victims:
                return Assignment(pod, node, [])
        # Victims of other members may have freed room for this one on another node.
        self._release(pod, node)
        if self._put_back(victims, node):
            other = attempt(self._profile(pod), pod, self._cluster, self._rng, may_preempt=False)
            if isinstance(other, Node):
                node, victims = other, []
            self._remove(victims)
        self._place(pod, node)
        return Assignment(pod, node, victims)

    def _put_back(self, victims: list[Pod], node: Node) -> bool:
        """Return the victims to their node, unless a member there would then no longer fit."""
        for victim in victims:
            self._cluster.put_pod(victim)
        members = (placement.pod for placement in self._on_node[node.name].values())
        for pod in {pod.spec: pod for pod in members}.values():
            self._release(pod, node)
            stays = fits(self._profile(pod), pod, node.name, self._cluster)
            if not stays:
                self._remove(victims)
            self._place(pod, node)
            if not stays:
                return False
        return True

    def _profile(self, pod: Pod) -> Profile:
        return self._profiles[pod.spec.scheduler_name]

    def _place(self, pod: Pod, node: Node) -> None:
        placement = place(self._profile(pod), pod, node, self._cluster)
        self._on_node.setdefault(node.name, {})[pod.key] = placement

    def _release(self, pod: Pod, node: Node) -> None:
        release(self._on_node[node.name].pop(pod.key), self._cluster)

    def _remove(self, victims: list[Pod]) -> None:
        for victim in victims:
            self._cluster.delete(Kind.POD, victim.key)
