"""Sums of resources that tell, much quicker than an attempt, that a job cannot start."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from berth_scheduler.engine.demand import Demand
from berth_scheduler.engine.filtering import nominated_ahead
from berth_scheduler.engine.gangs.topology import needs_of, one_to_a_node
from berth_scheduler.engine.reservations.reservation import reserved_of
from berth_scheduler.framework.contract import Plugin, Unschedulable
from berth_scheduler.framework.profile import Profile
from berth_scheduler.model.pod import Pod
from berth_scheduler.plugins.inter_pod_affinity import InterPodAffinity
from berth_scheduler.plugins.node_affinity import NodeAffinity
from berth_scheduler.plugins.node_ports import NodePorts
from berth_scheduler.plugins.node_unschedulable import NodeUnschedulable
from berth_scheduler.plugins.taint_toleration import TaintToleration
from berth_scheduler.state.arrays import Mask, Numbers, Rows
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
    nominated = nominated_ahead(pod, cluster)
    view = View(cluster.nodes, nominated) if nominated else cluster.nodes
    amounts = {name: view.free(name) for name in needs_of(profile, pod)}
    preempts = may_preempt(profile, pod, cluster)
    for name, free in amounts.items():
        if preempts:
            free += profile.victim_policy.evictable(pod, name, cluster)
        if reserved := reserved_of(profile):
            free -= reserved.amounts(pod, name, cluster.nodes)
    return amounts


def held_by(pod: Pod, resource: str) -> float:
    return 1.0 if resource == "pods" else float(pod.requests.get(resource, 0))


def _one_to_a_node(demand: Demand, pod: Pod, profile: Profile) -> bool:
    """Whether that is certain for all of the job's pods with this spec. Their labels may differ."""
    enforcer = NodePorts if pod.spec.host_ports else InterPodAffinity
    return (
        one_to_a_node(pod)
        and any(isinstance(plugin, enforcer) for plugin in profile.filters)
        and all(one_to_a_node(each) for each in demand.pods if each.spec == pod.spec)
    )


class _OpenNodes(NamedTuple):
    """The eligible nodes that have some of each resource. On a full cluster they are few."""

    amounts: Numbers
    """A row for each node, and a column for each resource."""
    domains: Rows


class RoomCheck:
    """Many waiting jobs differ only in amounts, so the rest is kept until the cluster changes."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._version = -1
        self._open: dict[Hashable, _OpenNodes] = {}

    def has_room(
        self, demand: Demand, profiles: Mapping[str, Profile], leaving: Sequence[Pod]
    ) -> bool:
        """False only if an attempt would fail, even with the `leaving` pods gone."""
        if self._version != self._cluster.version or len(self._open) > 256:
            self._version, self._open = self._cluster.version, {}
        labels = demand.group.required_topology[:1] if demand.group else ()
        gone = tuple([pod.key for pod in leaving])
        fitting: Counter[int] = Counter()
        for pod, count in demand.shapes:
            profile, spec = profiles[pod.spec.scheduler_name], pod.spec
            if not (needs := needs_of(profile, pod)):
                return True
            rules = spec.tolerations, spec.node_rules, spec.active_deadline
            key = profile, spec.priority, spec.may_preempt, rules, labels, gone, *needs
            if (nodes := self._open.get(key)) is None:
                nodes = self._open[key] = self._open_nodes(profile, pod, needs, labels, leaving)
            if len(nodes.domains):
                copies = (nodes.amounts // list(needs.values())).min(axis=1)
                if _one_to_a_node(demand, pod, profile):
                    copies = np.minimum(copies, 1)
                totals = np.bincount(nodes.domains, copies)
                for domain in totals.nonzero()[0].tolist():
                    fitting[domain] += int(min(totals[domain], count))
        return any(total >= demand.needed for total in fitting.values())

    def _open_nodes(
        self,
        profile: Profile,
        pod: Pod,
        resources: Iterable[str],
        labels: Sequence[str],
        leaving: Sequence[Pod],
    ) -> _OpenNodes:
        nodes, columns = self._cluster.nodes, available(profile, pod, self._cluster)
        for other in leaving:
            if (row := nodes.row_of(other.node_name)) is not None:
                for name, column in columns.items():
                    column[row] += held_by(other, name)
        amounts = np.stack([columns[name] for name in resources], axis=1)
        codes = nodes.domains(labels[0]).codes if labels else np.ones(len(nodes), np.intp)
        is_open = eligible_nodes(profile, pod, nodes) & (amounts > 0).all(axis=1) & (codes != 0)
        return _OpenNodes(amounts[is_open], codes[is_open])
