"""Sums up a rollout by workload and by node."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from berth_scheduler.commands.simulate.result import (
    Eviction,
    Leftover,
    NodeResult,
    SimulationResult,
    Usage,
    WorkloadResult,
)
from berth_scheduler.emulation.rollout import Rollout
from berth_scheduler.emulation.submit import Submission
from berth_scheduler.model.constraints import ZONE
from berth_scheduler.model.quantity import is_extended
from berth_scheduler.state.cluster import Cluster

RequestsByNode = dict[str, list[float]]
"""By resource, the requests on each node."""


def requested(cluster: Cluster) -> RequestsByNode:
    offered = {name for node in cluster.nodes for name, n in node.allocatable.items() if n}
    resources = ["cpu", "memory", *sorted(filter(is_extended, offered)), "pods"]
    return {name: cluster.nodes.requested(name).tolist() for name in resources}


def report(
    submissions: Sequence[Submission],
    rollout: Rollout,
    cluster: Cluster,
    before: RequestsByNode,
    *,
    policy: str,
    seed: int,
) -> SimulationResult:
    workloads = [_workload(submission, rollout, cluster) for submission in submissions]
    arrivals = Counter(node for each in workloads for node in each.placements.values())
    after = requested(cluster)
    nodes = []
    for row, node in enumerate(cluster.nodes):
        usage = {
            name: Usage(node.allocatable.get(name, 0), int(before[name][row]), int(used[row]))
            for name, used in after.items()
        }
        nodes.append(NodeResult(node.name, node.labels.get(ZONE, ""), arrivals[node.name], usage))
    totals = {
        name: Usage(
            sum(node.usage[name].allocatable for node in nodes),
            int(sum(before[name])),
            int(sum(used)),
        )
        for name, used in after.items()
    }
    left = sum(workload.left for workload in workloads)
    return SimulationResult(
        policy=policy,
        seed=seed,
        fits=not left,
        placed=arrivals.total(),
        left=left,
        usage=totals,
        workloads=workloads,
        evictions=[
            Eviction(victim.key, victim.node_name, by.key) for victim, by in rollout.evictions
        ],
        nodes=sorted(nodes, key=lambda node: node.name),
        notes=list(rollout.notes),
    )


def _workload(submission: Submission, rollout: Rollout, cluster: Cluster) -> WorkloadResult:
    placements = {}
    stuck: dict[str, list[str]] = defaultdict(list)
    for pod in submission.pods:
        if (current := cluster.pods.get(pod.key)) and current.node_name:
            placements[pod.name] = current.node_name
        else:
            stuck[rollout.reasons[pod.key]].append(pod.name)
    leftovers = [Leftover(reason, len(names), names) for reason, names in stuck.items()]
    if submission.refused:
        leftovers.append(Leftover(submission.refusal, submission.refused, []))
    kind, namespace, name = submission[:3]
    return WorkloadResult(
        kind, namespace, name, submission.kept, submission.removed, placements, leftovers
    )
