"""What speaks against binding a pod to a node by hand."""

import difflib

from berth_scheduler.commands.shared.misses import Misses
from berth_scheduler.engine.gangs.coordinator import missing_members
from berth_scheduler.errors import BerthError
from berth_scheduler.framework.contract import PluginError
from berth_scheduler.framework.profile import Profile
from berth_scheduler.model.node import Node
from berth_scheduler.model.pod import Pod
from berth_scheduler.state.cluster import Cluster


def find_node(name: str, cluster: Cluster) -> Node:
    """The node that a user named, as NAME or node/NAME."""
    name = name.removeprefix("node/").removeprefix("nodes/")
    if node := cluster.node(name):
        return node
    close = difflib.get_close_matches(name, [node.name for node in cluster.nodes], n=1)
    raise BerthError(f"there is no node {name}" + (f"; did you mean {close[0]}?" if close else ""))


def objections(pod: Pod, node: Node, profile: Profile, cluster: Cluster) -> list[str]:
    """Those that a user may overrule. Raises `BerthError` for what the API server would refuse."""
    if pod.node_name:
        raise BerthError(f"{pod.key} is already on {pod.node_name}; a bound pod cannot be moved")
    if pod.terminating:
        raise BerthError(f"{pod.key} is being deleted")
    if pod.spec.gates:
        raise BerthError(f"{pod.key} has scheduling gates: {', '.join(pod.spec.gates)}")
    row = cluster.nodes.row_of(node.name)
    assert row is not None
    try:
        found = ["a plugin holds the pod back"] if profile.holds_back(pod) else []
        miss = Misses(profile, pod, cluster).miss(row)
        # A shortfall comes first, and has no verb of its own.
        found += [f"needs {want}" for want in miss.wants[: len(miss.short)]]
        found += miss.wants[len(miss.short) :]
    except PluginError as error:
        found = [str(error)]
    needed = missing_members(pod.gang, cluster) if pod.gang else 0
    if needed is None or needed > 1:
        lack = "does not exist" if needed is None else f"needs {needed} more pods at once"
        found.append(f"its PodGroup {pod.gang} {lack}")
    return found
