"""Places pods on a cluster that exists only in memory, with the engine that runs live."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from random import Random

import numpy as np
from msgspec.structs import replace

from berth_scheduler.commands.simulate.result import (
    Eviction,
    Leftover,
    NodeResult,
    SimulationResult,
    Usage,
    WorkloadResult,
)
from berth_scheduler.emulation.submit import Submission
from berth_scheduler.engine.decisions import Bind, Decision
from berth_scheduler.engine.engine import Engine
from berth_scheduler.engine.filtering import Filters
from berth_scheduler.engine.queue.scheduling_queue import Backoff
from berth_scheduler.framework.profile import Profile
from berth_scheduler.model.constraints import ZONE, untolerated
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.pod import Pod
from berth_scheduler.model.quantity import is_extended
from berth_scheduler.plugins.node_affinity import NodeAffinity
from berth_scheduler.plugins.node_ports import NodePorts
from berth_scheduler.plugins.node_resources_fit import NodeResourcesFit
from berth_scheduler.state.cluster import Cluster

_KUBELET = Profile.of("kubelet", [NodeResourcesFit(), NodeAffinity(), NodePorts()])


class Simulation:
    """Create it before old pods are taken out of `cluster`: it notes the usage as it is now."""

    def __init__(self, cluster: Cluster, profile_for: Callable[[str], Profile], seed: int) -> None:
        self._cluster, self._profile_for, self._seed = cluster, profile_for, seed
        offered = {name for node in cluster.nodes for name, n in node.allocatable.items() if n}
        self._resources = ["cpu", "memory", *sorted(filter(is_extended, offered)), "pods"]
        self._before = self._requested()
        self._reasons: dict[str, str] = {}
        self._evictions: list[Eviction] = []
        self._now = 0.0

    def run(
        self,
        submissions: Sequence[Submission],
        policy: str,
        progress: Callable[[int], object] = lambda count: None,
    ) -> SimulationResult:
        """All pods arrive together. `progress` hears how many have had their first attempt."""
        daemons_first = sorted(submissions, key=lambda each: each.kind != "DaemonSet")
        pods = [pod for submission in daemons_first for pod in submission.pods]
        for pod in pods:
            if pod.node_name:
                self._start_pinned(pod)
            else:
                self._cluster.put_pod(pod)
        # Pods that were already Pending compete for room, unless nobody serves them.
        served = (pod for pod in self._cluster.pods.values() if pod.condition)
        names = {pod.spec.scheduler_name for pod in (*pods, *served)}
        profiles = {n: dataclasses.replace(self._profile_for(n), name=n) for n in names}
        engine = Engine(
            self._cluster, profiles.values(), clock=lambda: self._now, rng=Random(self._seed)
        )
        self._drain(engine, {pod.key for pod in pods if not pod.node_name}, len(pods), progress)
        for pod in pods:
            if pod.key not in self._reasons and not self._node_of(pod):
                gates = (gate.pre_enqueue(pod) for gate in profiles[pod.spec.scheduler_name].gates)
                self._reasons[pod.key] = next(filter(None, gates), "it was never attempted")
        return self._report(submissions, policy)

    def _start_pinned(self, pod: Pod) -> None:
        """No scheduler sees such a pod. The kubelet checks less, and never waits."""
        cluster = self._cluster
        row = cluster.nodes.row_of(pod.node_name)
        if row is None:
            self._reasons[pod.key] = f"nodeName {pod.node_name}: there is no such node"
            return
        verdict = Filters(_KUBELET, pod, cluster).judge(np.array([row]))
        reasons = [objection.rejection.reason for objection in verdict.objections]
        taints = untolerated(cluster.nodes[row].taints, pod.spec.tolerations)
        reasons += [f"NoExecute taint {t.key}" for t in taints if t.effect == "NoExecute"]
        if reasons:
            causes = ", ".join(dict.fromkeys(reasons))
            self._reasons[pod.key] = f"nodeName {pod.node_name}: the kubelet rejects it: {causes}"
        else:
            cluster.put_pod(pod)

    def _drain(
        self, engine: Engine, untried: set[str], total: int, progress: Callable[[int], object]
    ) -> None:
        """Until a whole round, with every backoff over, places nothing."""
        placed = True
        while placed:
            placed = False
            while (decisions := engine.step()) is not None:
                for decision in decisions:
                    placed |= self._carry_out(decision)
                    untried.discard(decision.pod.key)
                progress(total - len(untried))
            self._now += Backoff().longest

    def _carry_out(self, decision: Decision) -> bool:
        cluster, pod = self._cluster, decision.pod
        if isinstance(decision, Bind):
            cluster.put_pod(replace(pod, node_name=decision.node_name, json=b"", nominated=""))
            return True
        self._reasons[pod.key] = decision.message
        # Victims leave at once, those that an earlier scheduler chose included.
        earlier = [other for other in cluster.pods_on(decision.nominated) if other.preempted]
        for victim in filter(cluster.current, (*decision.victims, *earlier)):
            self._evictions.append(Eviction(victim.key, victim.node_name, pod.key))
            self._reasons[victim.key] = f"preempted by {pod.key}"
            cluster.delete(Kind.POD, victim.key)
        return False

    def _node_of(self, pod: Pod) -> str:
        current = self._cluster.pods.get(pod.key)
        return current.node_name if current else ""

    def _requested(self) -> dict[str, list[float]]:
        return {name: self._cluster.nodes.requested(name).tolist() for name in self._resources}

    def _report(self, submissions: Sequence[Submission], policy: str) -> SimulationResult:
        workloads = [self._result(submission) for submission in submissions]
        arrivals = Counter(node for each in workloads for node in each.placements.values())
        after = self._requested()
        nodes = []
        for row, node in enumerate(self._cluster.nodes):
            usage = {
                name: Usage(
                    node.allocatable.get(name, 0), int(self._before[name][row]), int(used[row])
                )
                for name, used in after.items()
            }
            zone = node.labels.get(ZONE, "")
            nodes.append(NodeResult(node.name, zone, arrivals[node.name], usage))
        totals = {
            name: Usage(
                sum(node.usage[name].allocatable for node in nodes),
                int(sum(self._before[name])),
                int(sum(used)),
            )
            for name, used in after.items()
        }
        left = sum(workload.left for workload in workloads)
        return SimulationResult(
            policy=policy,
            seed=self._seed,
            fits=not left,
            placed=arrivals.total(),
            left=left,
            usage=totals,
            workloads=workloads,
            evictions=self._evictions,
            nodes=sorted(nodes, key=lambda node: node.name),
            notes=[],
        )

    def _result(self, submission: Submission) -> WorkloadResult:
        placements = {}
        stuck: dict[str, list[str]] = defaultdict(list)
        for pod in submission.pods:
            if node := self._node_of(pod):
                placements[pod.name] = node
            else:
                stuck[self._reasons[pod.key]].append(pod.name)
        leftovers = [Leftover(reason, len(names), names) for reason, names in stuck.items()]
        if submission.refused:
            leftovers.append(Leftover(submission.refusal, submission.refused, []))
        kind, namespace, name = submission[:3]
        return WorkloadResult(
            kind, namespace, name, submission.kept, submission.removed, placements, leftovers
        )
