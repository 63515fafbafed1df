"""The room of a gang's lost members, which is kept until their controller has replaced them."""

from collections.abc import Mapping, Sequence
from random import Random

from msgspec.structs import replace

from berth_scheduler.engine.attempt import Failure, attempt
from berth_scheduler.engine.room import eligible_nodes
from berth_scheduler.framework.contract import PluginError
from berth_scheduler.framework.profile import Profile
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.pod import Pod
from berth_scheduler.state.cluster import Cluster

KEEP_SECONDS = 60.0
"""The Job controller waits 10, 20 and 40 seconds before its first three retries."""


def places_of_replacements(
    lost: Sequence[Pod], profiles: Mapping[str, Profile], cluster: Cluster, rng: Random
) -> list[tuple[Pod, str]]:
    """Each member's own node or, if that has failed, one that has room now."""
    places = []
    with cluster.trial():
        for pod in lost:
            profile, row = profiles[pod.spec.scheduler_name], cluster.nodes.row_of(pod.node_name)
            if row is not None and eligible_nodes(profile, pod, cluster.nodes)[row]:
                if not cluster.current(pod):  # While it terminates, it holds the room itself.
                    places.append((pod, pod.node_name))
                    cluster.assume(replace(pod, key=f"{pod.key}/replacement"), pod.node_name)
                continue
            if cluster.current(pod):
                cluster.delete(Kind.POD, pod.key)
            stand_in = replace(pod, key=f"{pod.key}/replacement", node_name="")
            try:
                node = attempt(profile, stand_in, cluster, rng, may_preempt=False)
                if not isinstance(node, Failure):
                    cluster.assume(stand_in, node.name)
                    places.append((pod, node.name))
            except PluginError:  # Such as from one that reads annotations, which were not kept.
                continue
    return places
