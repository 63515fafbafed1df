"""Whether a gang can start now, and where. The engine and every command ask here."""

from collections.abc import Collection, Mapping, Sequence
from random import Random

from berth_scheduler.engine.gangs.placer import GangPlacement, GangPlacer
from berth_scheduler.engine.preemption.gang_costs import rest_of_whole_gangs
from berth_scheduler.framework.contract import PluginError
from berth_scheduler.framework.profile import Profile
from berth_scheduler.model.pod import Pod
from berth_scheduler.state.cluster import Cluster


def place_gang(
    gang: str,
    cluster: Cluster,
    profiles: Mapping[str, Profile],
    rng: Random,
    *,
    may_preempt: bool,
    members: Sequence[Pod] | None = None,
    promised: Collection[str] = (),
) -> GangPlacement:
    """Find nodes for the pending members of an existing PodGroup. It changes nothing.

    `profiles` has the schedulers that are served, by name. A caller that already knows the
    `ready_members` may pass them. `promised` are the other gangs that have started, and are still
    owed a part of their `minResources`.
    """
    needed = missing_members(gang, cluster)
    assert needed is not None
    if members is None:
        members = ready_members(gang, cluster, profiles)
    if len(members) < needed:
        return GangPlacement(needed, [], {})
    found = GangPlacer(gang, members, needed, promised, profiles, cluster, rng).search(may_preempt)
    # The search spares victims one by one, which a gang's `disruptionMode` may not allow.
    return found.with_victims(rest_of_whole_gangs(found.victims, cluster))


def missing_members(gang: str, cluster: Cluster) -> int | None:
    """How many more members must be bound, or None if the PodGroup does not exist."""
    spare = cluster.spare_members(gang)
    return spare and -spare


def bound_together(pod: Pod, profile: Profile, cluster: Cluster) -> int | None:
    """How many pods must be bound at once, this one included, or None if its PodGroup is missing.

    It is 0 for a pod that is placed on its own.
    """
    if not (pod.gang and profile.honours_gangs):
        return 0
    needed = missing_members(pod.gang, cluster)
    return needed and max(needed, 0)


def ready_members(gang: str, cluster: Cluster, profiles: Mapping[str, Profile]) -> list[Pod]:
    members = cluster.gangs.get(gang)
    return [pod for pod in members.pending_in_order() if is_ready(pod, profiles)] if members else []


def is_ready(member: Pod, profiles: Mapping[str, Profile]) -> bool:
    """Whether a pending member counts towards the minimum."""
    profile = profiles.get(member.spec.scheduler_name)
    try:
        return profile is not None and profile.honours_gangs and not profile.holds_back(member)
    except PluginError:  # The member's own attempt reports the error.
        return False
