"""Counts a pod on its node ahead of the API server, and takes that back."""

from contextlib import suppress
from typing import NamedTuple

from berth_scheduler.framework.contract import Plugin, PluginError, PreBind
from berth_scheduler.framework.profile import Profile
from berth_scheduler.model.node import Node
from berth_scheduler.model.pod import Pod
from berth_scheduler.state.cluster import Cluster


class Placement(NamedTuple):
    pod: Pod
    node: Node
    pre_binds: dict[str, PreBind]
    """By the name of the plugin."""
    reserved: list[Plugin]


def place(profile: Profile, pod: Pod, node: Node, cluster: Cluster) -> Placement:
    """Inside a trial, all of it is undone at the end. Raises `PluginError`, having done nothing."""
    placement = Placement(pod, node, {}, [])
    for plugin in profile.binders:
        stage = "PreBind"
        try:
            if pre_bind := plugin.pre_bind(pod, node, cluster.nodes):
                placement.pre_binds[plugin.name] = pre_bind
                for write in pre_bind.writes:
                    cluster.assume_record(write.kind, write.result)
            if plugin in profile.reservers:
                stage = "Reserve"
                plugin.reserve(pod, node)
                placement.reserved.append(plugin)
        except Exception as error:
            release(placement, cluster)
            if isinstance(error, PluginError):
                raise
            raise PluginError(stage, plugin.name, error) from error
    if placement.reserved:
        cluster.on_rollback(lambda: _unreserve(placement))
    cluster.assume(pod, node.name)
    return placement


def release(placement: Placement, cluster: Cluster) -> None:
    """Give up a placement that will not be bound."""
    _unreserve(placement)
    for pre_bind in placement.pre_binds.values():
        for write in pre_bind.writes:
            cluster.forget_record(write.kind, write.result)
    cluster.forget(placement.pod)


def _unreserve(placement: Placement) -> None:
    while placement.reserved:
        with suppress(Exception):  # One plugin's fault must not keep the others' reservations.
            placement.reserved.pop().unreserve(placement.pod, placement.node)
