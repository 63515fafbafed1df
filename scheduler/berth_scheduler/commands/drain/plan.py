"""Plays a drain in several orders, and reports the worst."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from berth_scheduler.commands.drain.evictions import Drain, is_left_alone
from berth_scheduler.commands.drain.result import DrainPlan, Fate, Outcome
from berth_scheduler.emulation.owners import Owners, title_of
from berth_scheduler.emulation.replacements import blocking_ordinals
from berth_scheduler.emulation.rollout import Progress, ignored_gang_notes, missing_device_notes
from berth_scheduler.framework.profile import Profile
from berth_scheduler.model.constraints import CORDON
from berth_scheduler.model.pod import DEFAULT_SCHEDULER, Pod
from berth_scheduler.state.cluster import Cluster
from berth_scheduler.text import some

MOST_ORDERS = 24
# Further orders are tried while the placements of all of them stay under this.
_PLACEMENTS = 1500


def plan_drain(
    cluster: Cluster,
    names: Sequence[str],
    profile_for: Callable[[str], Profile],
    owners: Owners,
    progress: Progress = lambda done, total: None,
) -> DrainPlan:
    """`names` are nodes of `cluster`, in the order of the drain. `cluster` is left as it was."""
    staying = [pod for name in names for pod in cluster.pods_on(name) if is_left_alone(pod)]
    count = sum(len(cluster.pods_on(name)) for name in names) - len(staying)
    runs, blocking = [], blocking_ordinals(cluster, owners)
    with cluster.trial():
        for name in names:
            _cordon(name, cluster)
        for seed in range(max(1, min(MOST_ORDERS, _PLACEMENTS // max(count, 1)))):
            with cluster.trial():
                drain = Drain(cluster, names, profile_for, owners, blocking, seed)
                outcomes = drain.run(lambda done: progress(done, count))
                runs.append((outcomes, missing_device_notes(drain.pinned)))
    worst, notes = max(runs, key=lambda run: _troubles(run[0]))
    pods = [cluster.pods[outcome.pod] for outcome in worst]
    return DrainPlan(
        nodes=list(names),
        safe=not _troubles(worst),
        pods=worst,
        daemon_set_pods=sorted(pod.key for pod in staying if not pod.template.mirror),
        static_pods=sorted(pod.key for pod in staying if pod.template.mirror),
        orders_tried=len(runs),
        orders_safe=sum(not _troubles(outcomes) for outcomes, _ in runs),
        notes=_assumptions(pods, profile_for, owners) + notes,
    )


def _cordon(name: str, cluster: Cluster) -> None:
    node = cluster.node(name)
    assert node is not None
    taints = tuple(dict.fromkeys((*node.taints, CORDON)))
    cluster.put_node(replace(node, unschedulable=True, taints=taints))


def _troubles(outcomes: list[Outcome]) -> int:
    return sum(outcome.fate is not Fate.MOVES for outcome in outcomes)


def _assumptions(
    pods: list[Pod], profile_for: Callable[[str], Profile], owners: Owners
) -> list[str]:
    owned = list(
        {pod.template: pod for pod in pods if pod.owner and not is_left_alone(pod)}.values()
    )
    unseen = sorted({title_of(pod) for pod in owned if owners.controller(pod) is None})
    schedulers = {pod.spec.scheduler_name for pod in owned} - {DEFAULT_SCHEDULER}
    foreign = sorted(name for name in schedulers if profile_for(name).stand_in)
    notes = []
    if unseen:
        notes.append(f"no template was read for {some(unseen)}; its pods are assumed to be remade")
    if foreign:
        notes.append(f"pods of the scheduler {some(foreign)} are placed by Berth's rules here")
    return notes + ignored_gang_notes(owned, profile_for)
