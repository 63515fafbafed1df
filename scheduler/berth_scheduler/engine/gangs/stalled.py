"""Evicts what is left of a stalled gang, if and only if that lets another job start."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from berth_scheduler.engine.demand import Demand
from berth_scheduler.engine.gangs.placer import GangPlacement
from berth_scheduler.engine.gangs.roles import Roles
from berth_scheduler.engine.gangs.victims import victims_cost
from berth_scheduler.engine.preemption.disruptions import Disruptions
from berth_scheduler.engine.preemption.leaving import without_leaving_pods
from berth_scheduler.framework.victim_policy import VictimPolicy
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.pod import Pod
from berth_scheduler.state.cluster import Cluster


class RoomToCome(NamedTuple):
    found: GangPlacement
    """It has no victims if the pods that are leaving free enough."""
    stalled: frozenset[str] = frozenset()
    """The stalled gangs that are among its victims."""
    leaving: Sequence[Pod] = ()
    """The pods on its nodes that were on their way out already."""


def may_evict(pods: Iterable[Pod], cluster: Cluster) -> bool:
    """Whether all of them may go. To evict only a part of a gang would leave it stalled."""
    disruptions = Disruptions(cluster)
    for pod in pods:
        template = pod.template
        if pod.assumed or template.mirror or template.do_not_evict or disruptions.refusal(pod):
            return False
        disruptions.went(pod)
    return True


def _needed_priority(demand: Demand, pods: Sequence[Pod], cluster: Cluster) -> int:
    """The lowest among the members that the job needs, if it starts with some of these `pods`.

    Whatever outranks that member could break the job at once.
    """
    if demand.group is None:
        return pods[0].priority
    bound = cluster.gangs[demand.group.key].bound.values()
    pods = sorted(pods, key=lambda pod: -pod.priority)
    needed = [*bound, *pods[: demand.needed]]
    if pods[0].priority != pods[-1].priority:
        essential = Roles(demand.group, demand.pods, bound, demand.needed).essential(pods)
        needed += [pod for pod in pods if pod.key in essential]
    return min(pod.priority for pod in needed)


def _top_priority(pods: Iterable[Pod]) -> int:
    return max(pod.priority for pod in pods)


def survivors_for(demand: Demand, stalled: Iterable[str], cluster: Cluster) -> list[list[Pod]]:
    """The bound members of each stalled gang that may be evicted for this job."""
    own = demand.pods[0].gang
    gangs = [list(cluster.gangs[gang].bound.values()) for gang in stalled if gang != own]
    if not gangs:
        return []
    priority = _needed_priority(demand, demand.pods, cluster)
    return [pods for pods in gangs if _top_priority(pods) <= priority and may_evict(pods, cluster)]


def room_to_come(
    demand: Demand,
    gangs: Sequence[list[Pod]],
    place: Callable[[bool], GangPlacement],
    would_be_whole: Callable[[str], bool],
    policy: VictimPolicy,
    cluster: Cluster,
) -> RoomToCome | None:
    """The cheapest room for a job that may evict these `survivors_for` it. None if they are no use.

    `place` is told whether it may preempt. Both callables are asked with the leaving pods gone.
    """
    with without_leaving_pods(cluster) as leaving:
        preempting = place(True)
        if preempting.enough and not preempting.victims:
            return RoomToCome(preempting)
        gangs = [pods for pods in gangs if not (leaving and would_be_whole(pods[0].gang))]
        evicting = _place_without(gangs, lambda: place(False), cluster)
        if not (evicting or preempting.enough):
            evicting = _place_without(gangs, lambda: place(True), cluster)
    if evicting is None:
        return None
    found, survivors = evicting
    placed = [each.pod for each in found.assignments]
    if _needed_priority(demand, placed, cluster) < _top_priority(survivors):
        return None
    if not may_evict(survivors, cluster):  # Two gangs may share a budget.
        return None
    options = [RoomToCome(found.with_victims(survivors), frozenset(p.gang for p in survivors))]
    if preempting.enough:
        options.append(RoomToCome(preempting))
    best = min(options, key=lambda each: victims_cost(each.found.victims, policy, cluster))
    hosts = {each.node.name for each in best.found.assignments}
    return best._replace(leaving=[pod for pod in leaving if pod.node_name in hosts])


def _place_without(
    gangs: Sequence[list[Pod]], place: Callable[[], GangPlacement], cluster: Cluster
) -> tuple[GangPlacement, list[Pod]] | None:
    """A placement that is enough, and the members of only those `gangs` that it needs gone."""

    def without(some: Sequence[list[Pod]]) -> GangPlacement | None:
        with cluster.trial():
            for pods in some:
                for pod in pods:
                    cluster.delete(Kind.POD, pod.key)
            found = place()
        return found if found.enough else None

    if not (gangs and (found := without(gangs))):
        return None
    for spared in sorted(gangs, key=lambda pods: (-_top_priority(pods), -len(pods))):
        rest = [pods for pods in gangs if pods is not spared]
        if fewer := without(rest):
            gangs, found = rest, fewer
    survivors = [pod for pods in gangs for pod in pods]
    return (found, survivors) if survivors else None
