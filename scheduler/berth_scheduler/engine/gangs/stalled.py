"""Evicts what is left of a stalled gang, if and only if that lets another job start."""

from collections.abc import Callable, Iterable, Sequence

from berth_scheduler.engine.demand import Demand
from berth_scheduler.engine.gangs.placer import GangPlacement
from berth_scheduler.engine.preemption.disruptions import Disruptions
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.pod import Pod
from berth_scheduler.state.cluster import Cluster


def may_evict(pods: Iterable[Pod], cluster: Cluster) -> bool:
    """Whether all of them may go. To evict only a part of a gang would leave it stalled."""
    disruptions = Disruptions(cluster)
    for pod in pods:
        template = pod.template
        if pod.assumed or template.mirror or template.do_not_evict or disruptions.refusal(pod):
            return False
        disruptions.went(pod)
    return True


def survivors_for(demand: Demand, stalled: Iterable[str], cluster: Cluster) -> list[list[Pod]]:
    """The bound members of each stalled gang that may be evicted for this job."""
    own = demand.pods[0].gang
    gangs = [list(cluster.gangs[gang].bound.values()) for gang in stalled if gang != own]
    return [
        pods
        for pods in gangs
        if max(pod.priority for pod in pods) <= demand.priority and may_evict(pods, cluster)
    ]


def place_without(
    gangs: Sequence[list[Pod]], place: Callable[[], GangPlacement], cluster: Cluster
) -> GangPlacement | None:
    """A placement that is enough, whose victims include only the `gangs` that it needs gone."""

    def without(some: Sequence[list[Pod]]) -> GangPlacement | None:
        with cluster.trial():
            for pods in some:
                for pod in pods:
                    cluster.delete(Kind.POD, pod.key)
            found = place()
        return found if found.enough else None

    if not (gangs and (found := without(gangs))):
        return None
    for spared in sorted(gangs, key=lambda pods: (-pods[0].priority, -len(pods))):
        rest = [pods for pods in gangs if pods is not spared]
        if fewer := without(rest):
            gangs, found = rest, fewer
    survivors = [pod for pods in gangs for pod in pods]
    if not (survivors and may_evict(survivors, cluster)):  # Two gangs may share a budget.
        return None
    return found.with_victims(survivors)
