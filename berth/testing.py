"""Test a plugin with the real engine and no cluster. See docs/plugins.md."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from random import Random
from typing import Any

import numpy as np

from berth.builders import Object, node, pod, pod_group
from berth_scheduler.config import policy_of
from berth_scheduler.config.loading import register
from berth_scheduler.config.registry import builtins
from berth_scheduler.engine.attempt import Failure, attempt
from berth_scheduler.engine.filtering import Filters
from berth_scheduler.engine.gangs.placement import bound_together, place_gang
from berth_scheduler.engine.placing import place
from berth_scheduler.engine.scoring import scores
from berth_scheduler.framework.contract import Plugin, PluginError
from berth_scheduler.framework.functions import plugin_class
from berth_scheduler.model.kinds import Kind, kind_of
from berth_scheduler.model.pod import Pod
from berth_scheduler.model.pod_reader import read_pod
from berth_scheduler.state.cluster import Cluster

__all__ = ["Pending", "Scheduler", "node", "pod", "pod_group"]

_FETCH: Any = object()


class Pending(Exception):
    """The pod has no node. The text is the message that it would get."""


class Scheduler:
    """The default plugins and one of yours, over nodes, placed pods and other API objects.

    `args` are as a configuration file gives them. `refreshed` stands in for the result of the
    plugin's refresh hook, which is otherwise called once; an exception stands for a failed call.
    """

    def __init__(
        self,
        plugin: object,
        objects: Iterable[Object] = (),
        *,
        args: Mapping[str, Any] | None = None,
        refreshed: Any = _FETCH,
        seed: int = 0,
    ) -> None:
        found = plugin_class(plugin)
        if found is None:
            raise TypeError("expected a decorated function or a subclass of berth.Plugin")
        known = builtins()
        register(known, [found])
        self._name = found.name
        if refreshed is not _FETCH:
            known[found.name] = replace(known[found.name], plugin=_given(found, refreshed))
        config = {"profiles": [{"pluginConfig": [{"name": found.name, "args": dict(args or {})}]}]}
        self._profile = policy_of(config, known).profiles[0]
        self._cluster = Cluster()
        self._rng = Random(seed)
        self.add(*objects)

    def add(self, *objects: Object) -> None:
        """Add objects, or replace those of the same name."""
        for each in objects:
            self._cluster.apply(kind_of(each) or Kind(each["kind"]), each)

    def feasible(self, pod: Object) -> list[str]:
        """The nodes that pass every filter."""
        mask = Filters(self._profile, read_pod(pod), self._cluster).judge().feasible
        return [self._cluster.nodes[row].name for row in np.flatnonzero(mask).tolist()]

    def scores(self, pod: Object) -> dict[str, float]:
        """Your plugin's weighted score for each feasible node. Empty if it has no opinion."""
        pending, nodes = read_pod(pod), self._cluster.nodes
        mask = Filters(self._profile, pending, self._cluster).judge().feasible
        for plugin, result in scores(self._profile, pending, nodes, mask) if mask.any() else ():
            if plugin.name == self._name:
                column = np.broadcast_to(result, len(nodes))
                return {nodes[i].name: float(column[i]) for i in np.flatnonzero(mask).tolist()}
        return {}

    def place(self, pod: Object) -> str:
        """Schedule the pod, which then counts on its node. It evicts no other.

        Raises `Pending`, or `berth.PluginError` for a fault in the plugin. A member of a PodGroup
        that needs more members than this one is Pending: see `place_gang`.
        """
        pending = self._new(pod)
        if bound_together(pending, self._profile, self._cluster):
            return self.place_gang([pod])[pending.name]
        if reason := self._profile.holds_back(pending):
            raise Pending(reason)
        result = attempt(self._profile, pending, self._cluster, self._rng, may_preempt=False)
        if isinstance(result, Failure):
            raise Pending(result.message)
        self._cluster.put_pod(pending)
        place(self._profile, pending, result, self._cluster)
        return result.name

    def place_gang(self, pods: Iterable[Object]) -> dict[str, str]:
        """Schedule enough of these members of one PodGroup, or none. Add the PodGroup first.

        Returns the node of each that got one, by name. It raises as `place` does.
        """
        cluster, members = self._cluster, [self._new(each) for each in pods]
        gangs = {member.gang for member in members}
        if len(gangs) != 1 or not (group := cluster.objects.pod_groups.get(min(gangs))):
            raise ValueError("the pods must all name one PodGroup, which has been added")
        ready = [member for member in members if not self._profile.holds_back(member)]
        profiles = {member.spec.scheduler_name: self._profile for member in members}
        with cluster.trial():
            for member in members:
                cluster.put_pod(member)
            found = place_gang(
                group.key, cluster, profiles, self._rng, may_preempt=False, members=ready
            )
        for failure in found.failures.values():
            if isinstance(failure, PluginError):
                raise failure
        if not found.enough or not found.assignments:
            raise Pending(f'PodGroup "{group.name}": {found.why_not(group).removesuffix(".")}.')
        for member, host, _ in found.assignments:
            place(self._profile, member, host, cluster)
        return {member.name: host.name for member, host, _ in found.assignments}

    def _new(self, pod: Object) -> Pod:
        pending = read_pod(pod)
        if pending.key in self._cluster.pods:
            raise ValueError(f"there is already a pod {pending.key}; give each its own name")
        return pending


def _given(plugin: type[Plugin], data: Any) -> type[Plugin]:
    def refresh(self: Plugin) -> Any:
        if isinstance(data, Exception):
            raise data
        return data

    return type(plugin.__name__, (plugin,), {"name": plugin.name, "refresh": refresh})
