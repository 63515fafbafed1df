"""Sums of resources that tell, much quicker than an attempt, that a job cannot start."""

from collections.abc import Hashable, Iterable, Mapping, Sequence

import numpy as np

from berth_scheduler.engine.demand import Demand
from berth_scheduler.engine.filtering import nominated_ahead
from berth_scheduler.engine.reservations.reservation import Reserved
from berth_scheduler.framework.contract import Plugin, Unschedulable
from berth_scheduler.framework.profile import Profile
from berth_scheduler.model.pod import Pod
from berth_scheduler.plugins.node_affinity import NodeAffinity
from berth_scheduler.plugins.node_resources_fit import fit_of
from berth_scheduler.plugins.node_unschedulable import NodeUnschedulable
from berth_scheduler.plugins.taint_toleration import TaintToleration
from berth_scheduler.state.arrays import Mask, Numbers
from berth_scheduler.state.cluster import Cluster
from berth_scheduler.state.nodes import Nodes
from berth_scheduler.state.view import View

NODE_PLUGINS = NodeUnschedulable, TaintToleration, NodeAffinity
"""The filters that no pod's coming or going can change."""


def eligible_nodes(profile: Profile, pod: Pod, nodes: Nodes) -> Mask:
    """Those that pass the profile's `NODE_PLUGINS`."""
    plugins = tuple(each for each in profile.filters if isinstance(each, NODE_PLUGINS))
    key = "berth/eligible", plugins, pod.spec.tolerations, pod.spec.node_rules
    return nodes.memo(key, lambda every: _passing(plugins, pod, every))


def _passing(plugins: Iterable[Plugin], pod: Pod, nodes: Nodes) -> Mask:
    passing = np.ones(len(nodes), np.bool_)
    for plugin in plugins:
        try:
            check = plugin.prepare(pod, nodes)
        except Unschedulable:
            return np.zeros(len(nodes), np.bool_)
        for rejection in check(nodes) if check else ():
            passing &= ~rejection.mask
    return passing


def may_preempt(profile: Profile, pod: Pod, cluster: Cluster) -> bool:
    policy = profile.victim_policy
    return profile.preempts and pod.spec.may_preempt and policy.any_eligible(pod, cluster)


def available(profile: Profile, pod: Pod, cluster: Cluster) -> dict[str, Numbers]:
    """For each resource that the pod needs, the most that it could get on each node now."""
    fit = fit_of(profile)
    nominated = nominated_ahead(pod, cluster)
    view = View(cluster.nodes, nominated) if nominated else cluster.nodes
    amounts = {name: view.free(name) for name in (fit.needs(pod) if fit else ())}
    preempts = may_preempt(profile, pod, cluster)
    for name, free in amounts.items():
        if preempts:
            free += profile.victim_policy.evictable(pod, name, cluster)
        if isinstance(last := profile.filters[-1], Reserved):
            free -= last.amounts(pod, name, cluster.nodes)
    return amounts


def whole_copies(needs: Mapping[str, int], amounts: Mapping[str, Numbers]) -> Numbers:
    """How many pods with these needs each node's amounts are enough for."""
    shares = [amounts[name] / amount for name, amount in needs.items() if amount]
    return np.floor(np.maximum(np.minimum.reduce(shares), 0))  # type: ignore[no-any-return]


class RoomCheck:
    """Many waiting jobs have the same needs, so each sum is kept until the cluster changes."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._version = -1
        self._sums: dict[Hashable, Numbers] = {}

    def has_room(
        self, demand: Demand, profiles: Mapping[str, Profile], leaving: Sequence[Pod]
    ) -> bool:
        """False only if an attempt would fail, even with the `leaving` pods gone."""
        if self._version != self._cluster.version or len(self._sums) > 1024:
            self._version, self._sums = self._cluster.version, {}
        labels = demand.group.required_topology[:1] if demand.group else ()
        fitting: Numbers | float = 0.0
        for pod, count in demand.shapes:
            profile, spec = profiles[pod.spec.scheduler_name], pod.spec
            if (fit := fit_of(profile)) is None:
                return True
            needs = fit.needs(pod)
            key = (
                *(profile, labels, len(leaving), tuple(needs.items()), spec.tolerations),
                *(spec.node_rules, spec.priority, spec.may_preempt, spec.active_deadline),
            )
            if (sums := self._sums.get(key)) is None:
                sums = self._sums[key] = self._by_domain(profile, pod, needs, labels, leaving)
            fitting = fitting + np.minimum(sums, count)
        return bool((np.asarray(fitting) >= demand.needed).any())

    def _by_domain(
        self,
        profile: Profile,
        pod: Pod,
        needs: Mapping[str, int],
        labels: Sequence[str],
        leaving: Sequence[Pod],
    ) -> Numbers:
        nodes = self._cluster.nodes
        amounts = available(profile, pod, self._cluster)
        for other in leaving:
            if (row := nodes.row_of(other.node_name)) is not None:
                for name, column in amounts.items():
                    column[row] += 1 if name == "pods" else other.requests.get(name, 0)
        copies = whole_copies(needs, amounts) * eligible_nodes(profile, pod, nodes)
        if not labels:
            return np.array([copies.sum()])
        return np.bincount(nodes.domains(labels[0]).codes, copies)[1:].astype(np.float64)
