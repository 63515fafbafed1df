"""One way that `kubectl drain` can go: evictions as budgets allow, and what comes of each."""

from collections import Counter
from collections.abc import Callable, Sequence
from random import Random

import msgspec

from berth_scheduler.commands.drain.result import Fate, Outcome
from berth_scheduler.commands.shared.origin import placed_by
from berth_scheduler.emulation.driver import Driver
from berth_scheduler.emulation.kubelet import PinnedNode, admit
from berth_scheduler.emulation.owners import Owners, ordinal_of, title_of
from berth_scheduler.emulation.replacements import local_data, replacement
from berth_scheduler.engine.decisions import Bind, Decision
from berth_scheduler.engine.preemption.disruptions import Disruptions
from berth_scheduler.framework.profile import Profile
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.pod import Pod
from berth_scheduler.model.pod_reader import read_pod_and_phase
from berth_scheduler.model.wire import Owner
from berth_scheduler.state.cluster import Cluster

_PROGRESS_EVERY = 256
# A victim's replacement can take the freed room again, as a pinned one does. That never ends.
_MOST_PREEMPTIONS_BY_ONE_POD = 3


def is_left_alone(pod: Pod) -> bool:
    return pod.template.mirror or (pod.owner is not None and pod.owner.kind == "DaemonSet")


class Drain:
    """Make and run it inside a trial, with the nodes cordoned. Seed 0 is the orderly way."""

    def __init__(
        self,
        cluster: Cluster,
        names: Sequence[str],
        profile_for: Callable[[str], Profile],
        owners: Owners,
        blocking: dict[Owner | None, Pod],
        seed: int,
    ) -> None:
        self.pinned: list[PinnedNode] = []
        """The replacements that a kubelet admitted without a scheduler."""
        self._cluster, self._owners, self._profile_for = cluster, owners, profile_for
        self._blocking = blocking
        self._drained = dict.fromkeys(names)
        self._seed, self._rng = seed, Random(seed)
        self._disruptions = Disruptions(cluster)
        self._outcomes: dict[str, Outcome] = {}
        self._originals: dict[str, Pod] = {}
        self._job_losses: Counter[str] = Counter()
        self._waiting_before: set[str] = set()
        self._preemptions: Counter[tuple[str, str]] = Counter()
        self._decisions = 0
        self._progress: Callable[[int], object] = lambda done: None

        # Pods that are already Pending are not played, with two exceptions. A gang is judged as a
        # whole, and the engine takes up a pod whose nomination it has given to a replacement.
        gangs = dict.fromkeys(pod.gang for name in names for pod in cluster.pods_on(name))
        members = [
            p
            for gang in gangs
            if gang in cluster.gangs
            for p in cluster.gangs[gang].pending_in_order()
        ]
        # The engine displaces nominations, and reserves room, only for schedulers that it serves.
        answered = [pod for pod in cluster.pods.values() if pod.condition or pod.nominated]
        served = {pod.spec.scheduler_name for pod in (*members, *answered)}
        self._driver = Driver(
            cluster,
            map(profile_for, served),
            seed=seed,
            pending=members,
            on_decision=self._decided,
            on_preempted=lambda victim, by: self._replace(victim, by.key),
        )

    def run(self, progress: Callable[[int], object]) -> list[Outcome]:
        self._progress = progress
        # kubectl takes the nodes in turn; an outage or an autoscaler takes them all at once.
        batches = [[name] for name in self._drained] if self._seed % 4 else [[*self._drained]]
        queues = [self._in_order(batch) for batch in batches]
        blocked = [pod for queue in queues for pod in self._evict_all(queue)]
        # A replacement that had to wait may get a node later, and that can free its budget.
        while True:
            self._driver.settle()
            refused = self._evict_all(blocked)
            if len(refused) == len(blocked):
                break
            blocked = refused
        self._fail_jobs()
        return [self._outcomes[key] for key in sorted(self._outcomes)]

    def _in_order(self, names: list[str]) -> list[Pod]:
        pods = [
            pod for name in names for pod in self._cluster.pods_on(name) if not is_left_alone(pod)
        ]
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
                if not self._cluster.current(pod):
                    continue  # It was preempted meanwhile.
                if not pod.terminating and (refusal := self._refusal(pod)):
                    self._record(pod, Fate.BLOCKED, reason=refusal)
                    refused.append(pod)
                else:
                    self._cluster.delete(Kind.POD, pod.key)
                    self._replace(pod)
                    if self._seed % 2:  # The scheduler may outrun the next eviction.
                        self._driver.run_active()
            self._driver.run_active()
            if len(refused) in (0, len(pods)):
                return refused
            pods = refused

    def _refusal(self, pod: Pod) -> str:
        refusal = self._disruptions.refusal(pod)
        if refusal and not pod.ready and (json := self._owners.json(pod)):
            _, phase = read_pod_and_phase(json)
            if phase == "Pending":  # No budget guards a pod that has not started.
                return ""
        return refusal

    def _replace(self, pod: Pod, preempted_by: str = "") -> None:
        """The pod has just gone. Let its controller answer."""
        controller = self._owners.controller(pod)
        # A StatefulSet waits until the name is free. The others have replaced the pod already.
        if pod.terminating and not (controller and ordinal_of(pod) in controller.ordinals):
            return
        if pod.key in self._waiting_before:
            return  # It was Pending before the drain, and is no worse off.
        pod = self._originals.setdefault(pod.key, pod)
        outcome = self._record(pod, Fate.PENDING)
        if pod.node_name not in self._drained:
            outcome.preempted_by = preempted_by
        self._disruptions.went(pod)
        if pod.owner and pod.owner.kind == "Job":
            self._job_losses[outcome.workload] += 1
        self._preemptions[pod.key, preempted_by] += 1
        awaited = self._blocking.get(pod.owner)
        if pod.owner is None:
            outcome.fate, outcome.reason = Fate.LOST, "no controller would replace it"
        elif controller and controller.refusal:
            outcome.fate, outcome.reason = Fate.LOST, controller.refusal
        elif awaited and ordinal_of(awaited) < ordinal_of(pod):
            outcome.reason = f"its StatefulSet makes no replacement until {awaited.key} is Ready"
        elif self._preemptions[pod.key, preempted_by] > _MOST_PREEMPTIONS_BY_ONE_POD:
            outcome.reason = f"{preempted_by} would preempt it again and again"
        elif pinned_to := controller.pinned_to if controller else self._written_node_name(pod):
            self._pin(self._replacement(pod), pinned_to)
        else:
            # The engine says nothing of a gated pod. For any other, its decision replaces this.
            outcome.reason = "a scheduling gate would hold its replacement"
            new = self._replacement(pod)
            self._driver.submit(new, self._profile_for(new.spec.scheduler_name))

    def _replacement(self, pod: Pod) -> Pod:
        # A replacement can be preempted in its turn, so each one needs a uid of its own.
        return replacement(pod, self._owners, self._cluster, uid=f"{pod.uid}-{self._decisions}")

    def _written_node_name(self, pod: Pod) -> str:
        """Its node, if its managed fields show that its maker wrote nodeName."""
        raw = self._owners.json(pod)
        pinned = b'"f:nodeName"' in raw and placed_by(msgspec.json.decode(raw), pod) == "nodeName"
        return pod.node_name if pinned else ""

    def _pin(self, pod: Pod, node_name: str) -> None:
        cluster, outcome = self._cluster, self._outcomes[pod.key]
        cause = f"its template sets nodeName {node_name}"
        if (node := cluster.node(node_name)) is None:
            outcome.reason = f"{cause}, and there is no such node"
            return
        victims = []
        # A pod that is pinned to a drained node keeps coming back, whether or not it runs there.
        if node_name not in self._drained:
            if (pinned := admit(pod, node, cluster)).reasons:
                outcome.reason = f"{cause}, where it could not run"
                return
            self.pinned.append(pinned)
            victims = pinned.victims
        for victim in victims:
            cluster.delete(Kind.POD, victim.key)
        cluster.put_pod(pod.bound_to(node_name))
        self._landed(pod, node_name, f"{cause}, which ignores a cordon")
        for victim in victims:
            self._replace(victim, pod.key)

    def _decided(self, decision: Decision) -> None:
        self._decisions += 1
        if not self._decisions % _PROGRESS_EVERY:
            self._progress(self._decisions)
        if decision.pod.key not in self._originals:
            self._waiting_before.add(decision.pod.key)
        elif isinstance(decision, Bind):
            self._landed(decision.pod, decision.node_name, "it tolerates the cordon")
        else:
            self._outcomes[decision.pod.key].reason = decision.message

    def _landed(self, pod: Pod, node_name: str, why_it_returns: str) -> None:
        outcome = self._outcomes[pod.key]
        outcome.to = node_name
        if node_name in self._drained:
            outcome.fate, outcome.reason = Fate.RETURNS, why_it_returns
        else:
            outcome.fate, outcome.reason = Fate.MOVES, ""
        self._disruptions.came_back(self._originals[pod.key])

    def _fail_jobs(self) -> None:
        """A Job counts an evicted pod as a failure."""
        for key, pod in self._originals.items() if self._job_losses else ():
            outcome = self._outcomes[key]
            controller = self._owners.controller(pod)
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
