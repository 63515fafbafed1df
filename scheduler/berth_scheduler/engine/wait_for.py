"""What a job that has just failed waits for, and which other jobs would fail as it did."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from contextlib import suppress

from msgspec.structs import replace

from berth_scheduler.engine.attempt import Failure
from berth_scheduler.engine.demand import Demand
from berth_scheduler.engine.filtering import Filters
from berth_scheduler.engine.gangs.placer import GangPlacement
from berth_scheduler.engine.queue.job import Job
from berth_scheduler.engine.queue.unschedulable import WaitFor
from berth_scheduler.engine.queue.waking import retries_for
from berth_scheduler.engine.reservations.reservation import Reserved
from berth_scheduler.engine.room import NODE_PLUGINS
from berth_scheduler.framework.contract import Plugin, PluginError
from berth_scheduler.framework.gang_domain import GangDomain
from berth_scheduler.framework.profile import Profile
from berth_scheduler.framework.retries import PodEvent, Retry
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.pod import Pod
from berth_scheduler.plugins.inter_pod_affinity import InterPodAffinity
from berth_scheduler.plugins.node_ports import NodePorts
from berth_scheduler.plugins.node_resources_fit import NodeResourcesFit
from berth_scheduler.state.cluster import Cluster

HasRoom = Callable[[Demand, Job], bool]

_ABOUT_RESOURCES = NodeResourcesFit, Reserved
_READ_ONLY_THE_SPEC = *NODE_PLUGINS, *_ABOUT_RESOURCES, NodePorts


def lacks_resources(plugins: Collection[Plugin]) -> bool:
    return any(isinstance(plugin, _ABOUT_RESOURCES) for plugin in plugins)


def _likeness(pod: Pod, plugins: Collection[Plugin], cluster: Cluster) -> Hashable:
    """All that these plugins read of the pod. Each pod of an Indexed Job has labels of its own."""
    spec, known = pod.spec, (*_READ_ONLY_THE_SPEC, InterPodAffinity, GangDomain)
    if spec.spread or pod.template.claims or not all(isinstance(p, known) for p in plugins):
        return pod.template
    # Its own terms are judged here, so that the key stays the same once a sibling is placed.
    own = spec.pod_rules.affinity + spec.pod_rules.anti_affinity
    others = [
        term for term in cluster.nodes.terms_selecting(pod, repelling=True) if term not in own
    ]
    return spec, *(term.selects(pod.labels) for term in own), *others


def _wait_for(
    key: Hashable,
    retries: Callable[[], list[tuple[str, Retry]]],
    demand: Demand,
    plugins: Collection[Plugin],
    has_room: HasRoom,
) -> WaitFor:
    names = frozenset(plugin.name for plugin in plugins)
    in_turn = all(plugin.repeatable for plugin in plugins)
    held_back = Reserved.name in names
    return WaitFor(
        # One job's failure says nothing of the others' if a plugin is not repeatable.
        (key, held_back, None if in_turn else names),
        retries,
        in_turn,
        (lambda job: has_room(demand, job)) if lacks_resources(plugins) else None,
        held_back,
        names,
    )


def pod_waits_for(
    pod: Pod,
    plugins: Collection[Plugin],
    victims: Sequence[Pod],
    awaited: Sequence[str],
    cluster: Cluster,
    has_room: HasRoom,
) -> WaitFor:
    """`awaited` are the nodes where its victims are ending."""

    def retries() -> list[tuple[str, Retry]]:
        if not plugins:
            return [(Kind.NODE, Retry(Kind.NODE))]
        beside = [victim for victim in victims if victim.node_name == pod.nominated]
        return retries_for(pod, plugins, cluster, awaited, beside)

    if pod.nominated:
        return WaitFor(object(), retries)
    key = _likeness(pod, plugins, cluster), pod.gang
    return _wait_for(key, retries, Demand([pod]), plugins, has_room)


def gang_waits_for(
    demand: Demand,
    found: GangPlacement,
    awaited: Sequence[str],
    profiles: Mapping[str, Profile],
    cluster: Cluster,
    has_room: HasRoom,
) -> WaitFor:
    assert demand.group
    failures = [f for f in found.failures.values() if isinstance(f, Failure)]
    plugins = set[Plugin]().union(*{failure.plugins for failure in failures})
    vague = bool(found.objection) or not plugins
    # A member that got a node could leave it to one that got none, if other nodes opened to it.
    # So the plugins that reject any member count too.
    for pod, _ in demand.shapes:
        with suppress(PluginError):
            verdict = Filters(profiles[pod.spec.scheduler_name], pod, cluster).judge()
            plugins.update(objection.plugin for objection in verdict.objections)

    def retries() -> list[tuple[str, Retry]]:
        if vague:
            return [(on, Retry(on)) for on in (Kind.NODE, PodEvent.REMOVED)]
        # The members of an Indexed Job differ in one label. They share their hints, unless another
        # pod's anti-affinity tells them apart.
        unlike = {
            (pod.spec, pod.template.claims, *cluster.nodes.terms_selecting(pod, True)): pod
            for pod in demand.pods
        }
        return [r for pod in unlike.values() for r in retries_for(pod, plugins, cluster, awaited)]

    if any(cluster.pods[pod.key].nominated for pod in demand.pods):
        return WaitFor(object(), retries)
    key = _gang_likeness(demand, plugins, cluster)
    return _wait_for((key, vague), retries, demand, plugins, has_room)


def _gang_likeness(demand: Demand, plugins: Collection[Plugin], cluster: Cluster) -> Hashable:
    """Equal for gangs that differ only in their names."""
    group = demand.group
    assert group
    if (
        cluster.gangs[group.key].bound
        or any(pod.spec.pod_rules.terms() or pod.spec.spread for pod, _ in demand.shapes)
        or not all(isinstance(plugin, (*_READ_ONLY_THE_SPEC, GangDomain)) for plugin in plugins)
    ):
        return object()
    members = Counter((pod.spec, pod.template.task) for pod in demand.pods)
    settings = repr(replace(group, name="", uid="", created=0))
    return demand.needed, settings, frozenset(members.items())
