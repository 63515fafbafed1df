"""What a job asks for, and the one way to find it nodes, whether it is a pod or a gang."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from random import Random

from berth_scheduler.engine.attempt import Failure, attempt
from berth_scheduler.engine.gangs.placement import place_gang
from berth_scheduler.engine.gangs.placer import GangPlacement
from berth_scheduler.engine.gangs.victims import Assignment
from berth_scheduler.framework.contract import PluginError
from berth_scheduler.framework.profile import Profile
from berth_scheduler.model.groups import PodGroup
from berth_scheduler.model.pod import Pod
from berth_scheduler.state.cluster import Cluster


class Demand:
    """`needed` of these pending pods must be bound at once. A pod on its own has no `group`."""

    def __init__(self, pods: Sequence[Pod], needed: int = 1, group: PodGroup | None = None) -> None:
        self.pods = pods
        self.needed = needed
        self.group = group

    @cached_property
    def priority(self) -> int:
        return max(pod.priority for pod in self.pods)

    @cached_property
    def shapes(self) -> list[tuple[Pod, int]]:
        """One pod of each spec, with their number. The rarest is first, as a launcher would be."""
        examples = {pod.spec: pod for pod in self.pods}
        counts = Counter(pod.spec for pod in self.pods)
        return [(examples[spec], counts[spec]) for spec in sorted(counts, key=counts.__getitem__)]

    def place(
        self,
        cluster: Cluster,
        profiles: Mapping[str, Profile],
        rng: Random,
        *,
        may_preempt: bool,
        promised: Collection[str] = (),
    ) -> GangPlacement:
        """It changes nothing. The arguments are those of `place_gang`."""
        pods = [cluster.pods[pod.key] for pod in self.pods]
        if self.group:
            return place_gang(
                self.group.key,
                cluster,
                profiles,
                rng,
                may_preempt=may_preempt,
                members=pods,
                promised=promised,
            )
        (pod,) = pods
        try:
            profile = profiles[pod.spec.scheduler_name]
            result = attempt(profile, pod, cluster, rng, may_preempt=may_preempt)
        except PluginError as error:
            return GangPlacement(1, [], {pod.key: error})
        if not isinstance(result, Failure):
            return GangPlacement(1, [Assignment(pod, result, [])], {})
        if result.eviction and (node := cluster.node(result.eviction.node_name)):
            return GangPlacement(1, [Assignment(pod, node, result.eviction.victims)], {})
        return GangPlacement(1, [], {pod.key: result})
