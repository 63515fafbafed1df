"""Plays `kubectl drain` in a trial: cordon, evict as budgets allow, place the replacements."""

from collections import Counter, deque
from collections.abc import Callable, Sequence
from random import Random

import msgspec
import numpy as np
from msgspec.structs import replace

from berth_scheduler.commands.drain.result import DrainPlan, Fate, Outcome
from berth_scheduler.commands.explain.causes import placed_by
from berth_scheduler.commands.shared.wording import some
from berth_scheduler.emulation.disruptions import Disruptions
from berth_scheduler.emulation.replacements import (
    Background,
    blocking_ordinals,
    local_data,
    ordinal_of,
    replacement,
    title_of,
)
from berth_scheduler.engine.attempt import Failure, attempt
from berth_scheduler.engine.filtering import Filters
from berth_scheduler.engine.gangs.coordinator import missing_members
from berth_scheduler.engine.gangs.placer import GangPlacer
from berth_scheduler.engine.placing import place
from berth_scheduler.framework.contract import PluginError
from berth_scheduler.framework.profile import Profile
from berth_scheduler.model.constraints import Taint, untolerated
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.node import Node
from berth_scheduler.model.pod import Pod, Template
from berth_scheduler.model.wire import Owner
from berth_scheduler.plugins.node_affinity import NodeAffinity
from berth_scheduler.plugins.node_ports import NodePorts
from berth_scheduler.plugins.node_resources_fit import NodeResourcesFit
from berth_scheduler.state.cluster import Cluster

MOST_ORDERS = 24
# Further orders are tried while the placements of all of them stay under this.
_PLACEMENTS = 1500
_CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")
_KUBELET = Profile.of("kubelet", [NodeAffinity(), NodePorts(), NodeResourcesFit()])


def plan_drain(
    cluster: Cluster,
    names: Sequence[str],
    profile_of: Callable[[str], Profile],
    background: Background,
    progress: Callable[[int, int], object] = lambda done, total: None,
) -> DrainPlan:
    """`names` are nodes of `cluster`, in the order of the drain. `cluster` is left as it was."""
    staying = [pod for name in names for pod in cluster.pods_on(name) if _stays(pod)]
    count = sum(len(cluster.pods_on(name)) for name in names) - len(staying)
    runs, awaited = [], blocking_ordinals(cluster, background)
    with cluster.trial():
        for name in names:
            _cordon(name, cluster)
        for seed in range(max(1, min(MOST_ORDERS, _PLACEMENTS // max(count, 1)))):
            with cluster.trial():
                drain = _Drain(cluster, names, profile_of, background, awaited, seed)
                drain.progress = lambda done: progress(done, count)
                runs.append(drain.run())
    worst = max(runs, key=_troubles)
    pods = [cluster.pods[outcome.pod] for outcome in worst]
    return DrainPlan(
        nodes=list(names),
        safe=not _troubles(worst),
        pods=worst,
        daemon_set_pods=sorted(pod.key for pod in staying if not pod.template.mirror),
        static_pods=sorted(pod.key for pod in staying if pod.template.mirror),
        orders_tried=len(runs),
        orders_safe=sum(not _troubles(run) for run in runs),
        notes=_assumptions(pods, profile_of, background),
    )


def _stays(pod: Pod) -> bool:
    return pod.template.mirror or (pod.owner is not None and pod.owner.kind == "DaemonSet")


def _cordon(name: str, cluster: Cluster) -> None:
    node = cluster.node(name)
    assert node is not None
    taints = tuple(dict.fromkeys((*node.taints, _CORDON)))
    cluster.put_node(replace(node, unschedulable=True, taints=taints))


def _kubelet_admits(pod: Pod, node: Node, cluster: Cluster) -> bool:
    expelling = [taint for taint in node.taints if taint.effect == "NoExecute"]
    rows = np.array([cluster.nodes.row_of(node.name)])
    fits = Filters(_KUBELET, pod, cluster).judge(rows).feasible_count
    return bool(fits) and not untolerated(expelling, pod.spec.tolerations)


def _troubles(outcomes: list[Outcome]) -> int:
    return sum(outcome.fate is not Fate.MOVES for outcome in outcomes)


def _assumptions(
    pods: list[Pod], profile_of: Callable[[str], Profile], background: Background
) -> list[str]:
    owned = {pod.template: pod for pod in pods if pod.owner and not _stays(pod)}.values()
    unseen = sorted({title_of(pod) for pod in owned if background.controller(pod) is None})
    schedulers = {pod.spec.scheduler_name for pod in owned} - {"default-scheduler"}
    foreign = sorted(name for name in schedulers if profile_of(name).name != name)
    notes = []
    if unseen:
        notes.append(f"no template was read for {some(unseen)}; its pods are assumed to be remade")
    if foreign:
        notes.append(f"pods of the scheduler {some(foreign)} are placed by Berth's rules here")
    return notes


class _Phase(msgspec.Struct):
    phase: str = ""


class _Status(msgspec.Struct):
    status: _Phase | None = None


class _Drain:
    """One way that the drain can go. Seed 0 is the orderly one."""

    def __init__(
        self,
        cluster: Cluster,
        names: Sequence[str],
        profile_of: Callable[[str], Profile],
        background: Background,
        awaited: dict[Owner | None, Pod],
        seed: int,
    ) -> None:
        self._cluster, self._background, self._profile_of = cluster, background, profile_of
        self._awaited = awaited
        self._drained = dict.fromkeys(names)
        self._seed, self._rng = seed, Random(seed)
        self._disruptions = Disruptions(cluster)
        self._outcomes: dict[str, Outcome] = {}
        self._originals: dict[str, Pod] = {}
        self._arrivals: deque[Pod] = deque()
        self._waiting: list[Pod] = []
        self._failures: dict[Template, str] = {}
        self._job_losses: Counter[str] = Counter()
        self._changes = 0
        self._attempts = 0
        self.progress: Callable[[int], object] = lambda done: None

    def run(self) -> list[Outcome]:
        # kubectl takes the nodes in turn; an outage or an autoscaler takes them all at once.
        # That is also the fastest to play, since siblings then follow one another.
        batches = [[name] for name in self._drained] if self._seed % 4 else [[*self._drained]]
        queues = [self._in_order(batch) for batch in batches]
        blocked = [pod for queue in queues for pod in self._evict_all(queue)]
        # A later move can admit a pod that had to wait, and that can free a budget.
        seen = -1
        while seen != self._changes and (blocked or self._waiting):
            seen = self._changes
            self._failures.clear()
            self._arrivals += sorted(self._waiting, key=lambda pod: -pod.priority)
            self._waiting = []
            self._place_arrivals()
            blocked = self._evict_all(blocked)
        self._fail_jobs()
        return [self._outcomes[key] for key in sorted(self._outcomes)]

    def _in_order(self, names: list[str]) -> list[Pod]:
        pods = [pod for name in names for pod in self._cluster.pods_on(name) if not _stays(pod)]
        pods.sort(key=lambda pod: (-pod.priority, pod.key))
        if self._seed in (1, 2):  # Packing is at its worst with the small pods first.
            pods.sort(key=_size, reverse=self._seed == 2)
        elif self._seed:
            self._rng.shuffle(pods)
        return pods

    def _evict_all(self, pods: list[Pod]) -> list[Pod]:
        """Ask again, as kubectl does, until nothing more goes. Returns those that are refused."""
        while True:
            refused = []
            for pod in pods:
                if self._cluster.pods.get(pod.key) is not pod:
                    continue  # It was preempted meanwhile.
                if not pod.terminating and (refusal := self._refusal(pod)):
                    self._record(pod, Fate.BLOCKED, reason=refusal)
                    refused.append(pod)
                else:
                    self._remove(pod)
                    if self._seed % 2:  # The scheduler may outrun the next eviction.
                        self._place_arrivals()
            self._place_arrivals()
            if len(refused) in (0, len(pods)):
                return refused
            pods = refused

    def _refusal(self, pod: Pod) -> str:
        refusal = self._disruptions.refusal(pod)
        if refusal and not pod.ready:
            status = msgspec.json.decode(self._background.json(pod), type=_Status).status
            if status and status.phase == "Pending":  # No budget guards a pod that has not started.
                return ""
        return refusal

    def _remove(self, pod: Pod, preempted_by: str = "") -> None:
        """Take the pod away, and let its controller answer."""
        cluster = self._cluster
        cluster.delete(Kind.POD, pod.key)
        self._changes += 1
        controller = self._background.controller(pod)
        # A StatefulSet waits until the name is free. The others have replaced the pod already.
        if pod.terminating and not (controller and ordinal_of(pod) in controller.ordinals):
            return
        pod = self._originals.setdefault(pod.key, pod)
        outcome = self._record(pod, Fate.PENDING)
        if pod.node_name not in self._drained:
            outcome.preempted_by = preempted_by
        self._disruptions.went(pod)
        awaited = self._awaited.get(pod.owner)
        if pod.owner is None:
            outcome.fate, outcome.reason = Fate.LOST, "no controller would replace it"
        elif controller and controller.refusal:
            outcome.fate, outcome.reason = Fate.LOST, controller.refusal
        elif awaited and ordinal_of(awaited) < ordinal_of(pod):
            outcome.reason = f"its StatefulSet makes no replacement until {awaited.key} is Ready"
        elif pinned_to := controller.pinned_to if controller else self._born_on(pod):
            outcome.reason = f"its template sets nodeName {pinned_to}, which ignores a cordon"
            self._pin(pod, pinned_to)
        else:
            self._arrivals.append(replacement(pod, self._background, cluster))
        if pod.owner and pod.owner.kind == "Job":
            self._job_losses[outcome.workload] += 1

    def _born_on(self, pod: Pod) -> str:
        """Its node, if its managed fields show that its maker wrote nodeName."""
        raw = self._background.json(pod)
        pinned = b'"f:nodeName"' in raw and placed_by(msgspec.json.decode(raw), pod) == "nodeName"
        return pod.node_name if pinned else ""

    def _pin(self, pod: Pod, node_name: str) -> None:
        cluster, outcome = self._cluster, self._outcomes[pod.key]
        node, new = cluster.node(node_name), replacement(pod, self._background, cluster)
        if node is None:
            outcome.reason = f"its template sets nodeName {node_name}, and there is no such node"
        elif node_name in self._drained or _kubelet_admits(new, node, cluster):
            cluster.assume(new, node_name)
            self._landed(new, node_name, outcome.reason)
        else:
            outcome.reason = f"its template sets nodeName {node_name}, where it could not run"

    def _place_arrivals(self) -> None:
        while self._arrivals:
            pod = self._arrivals.popleft()
            self._attempts += 1
            if not self._attempts % 256:
                self.progress(self._attempts)
            try:
                problem = self._failures.get(pod.template) or self._place(pod)
            except PluginError as error:
                problem = str(error)
            if problem:
                self._wait(pod, problem)

    def _place(self, pod: Pod) -> str:
        """Returns why the pod stays Pending, if it does."""
        cluster, profile = self._cluster, self._profile_of(pod.spec.scheduler_name)
        if profile.holds_back(pod):
            return "a scheduling gate would hold its replacement"
        if pod.gang and pod.spec.scheduler_name != "default-scheduler":
            needed = missing_members(pod.gang, cluster)
            if needed is None:
                return f"its PodGroup {pod.gang} does not exist"
            if needed > 0:
                return self._seat_gang(pod, needed)
        result = attempt(profile, pod, cluster, self._rng)
        if isinstance(result, Failure) and result.eviction:
            for victim in result.eviction.victims:
                self._remove(victim, pod.key)
            nominee = replace(pod, nominated=result.eviction.node_name)
            result = attempt(profile, nominee, cluster, self._rng, may_preempt=False)
        if isinstance(result, Failure):
            if profile.repeatable:
                self._failures[pod.template] = result.message
            return result.message
        place(profile, pod, result, cluster)
        self._landed(pod, result.name)
        return ""

    def _seat_gang(self, first: Pod, needed: int) -> str:
        """A gang under its minimum is placed together or not at all."""
        others = [pod for pod in (*self._waiting, *self._arrivals) if pod.gang == first.gang]
        members = [first, *others]
        profiles = {p.spec.scheduler_name: self._profile_of(p.spec.scheduler_name) for p in members}
        usher = GangPlacer(profiles, members, needed, self._cluster, self._rng)
        seating = usher.seat(may_preempt=True)
        settled = {pod.key for pod in members}
        self._arrivals = deque(pod for pod in self._arrivals if pod.key not in settled)
        self._waiting = [pod for pod in self._waiting if pod.key not in settled]
        fit = len(seating.seats)
        problem = f"its gang {first.gang} needs {needed} more, and {fit} fit"
        for pod, node, victims in seating.seats if usher.suffices(seating) else ():
            for victim in victims:
                self._remove(victim, pod.key)
            place(profiles[pod.spec.scheduler_name], pod, node, self._cluster)
            self._landed(pod, node.name)
        for pod in members:
            if pod.key not in self._cluster.pods:
                self._wait(pod, problem)
        return ""

    def _wait(self, pod: Pod, reason: str) -> None:
        self._outcomes[pod.key].reason = reason
        self._waiting.append(pod)

    def _landed(self, pod: Pod, node_name: str, reason: str = "") -> None:
        outcome = self._outcomes[pod.key]
        outcome.to, outcome.reason = node_name, ""
        self._changes += 1
        if node_name in self._drained:
            outcome.fate, outcome.reason = Fate.RETURNS, reason or "it tolerates the cordon"
        else:
            outcome.fate = Fate.MOVES
        self._disruptions.came_back(self._originals[pod.key])

    def _fail_jobs(self) -> None:
        """A Job counts an evicted pod as a failure."""
        for key, pod in self._originals.items() if self._job_losses else ():
            outcome = self._outcomes[key]
            controller = self._background.controller(pod)
            if controller and self._job_losses[outcome.workload] > controller.failures_left:
                outcome.fate, outcome.to = Fate.LOST, ""
                outcome.reason = "the evictions exceed its Job's backoffLimit, so the Job fails"

    def _record(self, pod: Pod, fate: Fate, reason: str = "") -> Outcome:
        outcome = Outcome(pod.key, title_of(pod), pod.node_name, fate, reason=reason)
        outcome.local_data = tuple(local_data(pod, self._cluster))
        self._outcomes[pod.key] = outcome
        return outcome


def _size(pod: Pod) -> tuple[int, int]:
    return pod.requests.get("cpu", 0), pod.requests.get("memory", 0)
