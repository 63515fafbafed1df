"""The engine, simulate, drain-plan, explain and the webhook give one answer to one question.

Each seed makes a cluster and one ReplicaSet, `app`. Simulate and the webhook get its manifest, the
engine and explain get its pods Pending, and drain-plan gets them running on the node `old`, which
the others see cordoned. The replicas are alike, so how many of them run does not depend on ties.
"""

import copy
import json
from collections import Counter
from random import Random

import pytest

from berth.builders import pod_group
from berth_scheduler.commands.drain import run as drain_command
from berth_scheduler.commands.explain.diagnosis import explain
from berth_scheduler.commands.simulate import run as simulate_command
from berth_scheduler.config import policy_of
from berth_scheduler.emulation.admission import Admission
from berth_scheduler.emulation.driver import Driver
from berth_scheduler.manifests.files import parse
from berth_scheduler.model.pod import GANG_LABEL
from berth_scheduler.reviews.wire import ReviewRequest
from berth_webhook.checks import WEBHOOK_IDS
from berth_webhook.context import Live
from berth_webhook.lint import lint
from berth_webhook.server.extra_objects import ExtraObjects
from berth_webhook.server.metrics import WebhookMetrics
from berth_webhook.server.reviewer import Reviewer
from tests.commands.support import cluster_of
from tests.support.builders import HOSTNAME, ZONE, node, pod, priority_class, taint
from tests.support.workloads import running, workload
from tests.support.world import REQUIRED, apart

GPU = "example.com/gpu"
PRIORITIES = {"plain": 0, "urgent": 100, "system-cluster-critical": 2_000_000_000}
BERTH = policy_of({})
REPLACING = policy_of({}, scheduler_names=["berth", "default-scheduler"])


def with_port(made):
    spec = made["spec"].get("template", made)["spec"]
    spec["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]


def random_cluster(rng):
    objects = [priority_class(name, PRIORITIES[name]) for name in ("plain", "urgent")]
    for number in range(rng.randint(1, 3)):
        name, effect = f"n{number}", rng.choice(["", "", "", "NoSchedule", "NoExecute"])
        objects.append(
            node(
                name,
                cpu=rng.choice([4, 8]),
                pods=rng.choice([3, 110, 110]),
                zone=rng.choice("aab"),
                resources=rng.choice([None, {GPU: 1}, {GPU: 2}]),
                taints=[taint("x", effect=effect)] if effect else None,
            )
        )
        for day in range(rng.randint(0, 2)):
            made = running(
                f"r{number}{day}", name, cpu=rng.choice([1, 2]), priority=rng.choice([0, 500])
            )
            made["status"]["startTime"] = f"2026-0{number + 1}-0{day + 1}T00:00:00Z"
            if not day and rng.random() < 0.2:
                with_port(made)
            objects.append(made)
    return objects


class Question:
    def __init__(self, rng, folder, *, replicas, classes, policy=BERTH, more=(), **options):
        self.policy, self.replicas, self._file = policy, replicas, folder / "in.json"
        self.objects = [*random_cluster(rng), *more]
        name = rng.choice(classes)
        self.manifest, *self.pods = made = workload(
            "app",
            " ".join(["old"] * replicas),
            cpu=rng.choice([1, 2, 3, 5]),
            resources=rng.choice([None, None, {GPU: 1}]),
            node_selector=rng.choice([None, None, None, {ZONE: "a"}]),
            tolerations=rng.choice([None, [{"key": "x", "operator": "Exists"}]]),
            priority_class_name=name,
            priority=PRIORITIES[name],
            **options,
        )
        if rng.random() < 0.2:
            for each in made:
                with_port(each)

    def pending_pods(self):
        pods = copy.deepcopy(self.pods)
        for each in pods:
            del each["spec"]["nodeName"]
            each["status"] = {"conditions": [{"type": "PodScheduled", "status": "False"}]}
        return pods

    def cluster(self, *pods):
        return cluster_of([*self.objects, node("old", cpu=64, unschedulable=True), *pods])

    def files(self, *more):
        self._file.write_text(json.dumps({"kind": "List", "items": [*self.objects, *more]}))
        return [self._file]

    def engine(self, pods):
        """How many run and how many are preempted, with writes that take time as they do live."""
        cluster, victims = self.cluster(*pods), []
        Driver(
            cluster,
            self.policy.profiles,
            seed=7,
            bind_seconds=0.1,
            stop_seconds=30,
            on_preempted=lambda victim, _: victims.append(victim),
        ).settle()
        return sum(bool(p.node_name) for p in cluster.pods.values() if p.owner), len(victims)

    def simulate(self):
        files = self.files(node("old", cpu=64, unschedulable=True), self.manifest)
        (result,) = simulate_command.run(files, [("", self.policy)])
        assert result.fits == (result.placed == self.replicas)
        return result

    def drain(self):
        files = self.files(node("old", cpu=64), self.manifest, *self.pods)
        plan = drain_command.run(["old"], self.policy, files=files)
        return plan, sum(each.fate == "moves" for each in plan.pods)

    def explain(self, pods):
        return explain(pods[0], self.cluster(*pods), self.policy.profile_for, [])

    def webhook(self):
        """The verdicts by check."""
        live = Live(self.cluster(), self.policy.profiles)
        reviewer = Reviewer(ExtraObjects(), lambda: live, WebhookMetrics(WEBHOOK_IDS))
        answer = reviewer.answer(ReviewRequest("uid", namespace="default", object=self.manifest))
        return {each.rpartition("[")[2].rstrip("]"): each for each in answer.warnings}

    def lint(self):
        live = Live(self.cluster(), self.policy.profiles)
        manifests = parse(json.dumps(self.manifest), "app.json")
        found = lint(manifests, pytest.fail, namespace="default", admission=Admission(), live=live)
        return {each.check for each in found}


def compare_scheduled(question, placed, preempted):
    """`placed` and `preempted` are the engine's answer."""
    result = question.simulate()
    assert (result.placed, bool(result.evictions)) == (placed, bool(preempted))
    plan, moved = question.drain()
    assert plan.safe == (placed == question.replicas and not preempted)
    # The plan shows the order with the most troubles, and each victim is a trouble too.
    if not any(each.preempted_by for each in plan.pods):
        assert moved == placed
    assert not (placed and "unschedulable" in question.lint())


def ask_about_pods(rng, folder):
    affinity = rng.choice([None, None, apart({"app": "app"}, HOSTNAME)])
    question = Question(
        rng, folder, replicas=rng.randint(1, 3), classes=["plain", "urgent"], affinity=affinity
    )
    pods = question.pending_pods()
    placed, preempted = question.engine(pods)
    compare_scheduled(question, placed, preempted)
    found = question.explain(pods)
    assert bool(found.fitting or found.preemption) == bool(placed)
    return "preempts" if preempted else "runs" if placed else "waits"


def ask_about_a_gang(rng, folder):
    replicas = rng.randint(2, 3)
    spec = {"minMember": rng.randint(max(1, replicas - 1), replicas)}
    if rng.random() < 0.4:
        spec["minResources"] = {"cpu": str(rng.choice([4, 8, 12]))}
    scheduler, policy = rng.choice(
        [("berth", BERTH)] * 2 + [("default-scheduler", BERTH), ("default-scheduler", REPLACING)]
    )
    group = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup", "spec": spec}
    question = Question(
        rng,
        folder,
        replicas=replicas,
        classes=["plain"] if "minResources" in spec else ["plain", "urgent", "urgent"],
        policy=policy,
        more=[group | {"metadata": {"name": "g"}}],
        labels={"app": "app", GANG_LABEL: "g"},
        scheduler=scheduler,
    )
    pods = question.pending_pods()
    found = question.explain(pods)
    causes = {each.id: each.text for each in found.findings}
    if scheduler not in policy.names:
        for each in pods:  # kube-scheduler places them as if they were in no gang.
            each["spec"]["schedulerName"] = "berth"
            each["metadata"]["labels"] = {"app": "app"}
        placed, preempted = question.engine(pods)
        assert not found.gang and bool(found.fitting or found.preemption) == bool(placed)
        outcome = "split by kube-scheduler" if 0 < placed < spec["minMember"] else "kube-scheduler"
    else:
        placed, preempted = question.engine(pods)
        assert placed == 0 or placed >= spec["minMember"]
        assert ("gang-fits" in causes, "gang-stuck" in causes) == (bool(placed), not placed)
        outcome = "preempts" if preempted else "runs" if placed else "waits"
        outcome = "minResources" if "minResources" in causes.get("gang-stuck", "") else outcome
    compare_scheduled(question, placed, preempted)
    return outcome


def ask_behind_a_waiting_gang(rng, folder):
    """An older gang needs the whole of the node `w`, where one pod runs that may or may not end."""
    on_w = {"node_selector": {HOSTNAME: "w"}}
    member = pod("member", cpu=6, labels={GANG_LABEL: "g"}, **on_w)
    member["metadata"] |= {"uid": "member", "creationTimestamp": "2026-01-01T00:00:00Z"}
    member["status"] = {"conditions": [{"type": "PodScheduled", "status": "False"}]}
    resident = running(
        "resident",
        "w",
        cpu=1,
        priority=500,
        restart_policy=rng.choice(["Never", "Never", "Always"]),
    )
    more = [node("w", cpu=6, zone="a", resources={GPU: 2}), resident, pod_group("g", 1), member]
    question = Question(
        rng, folder, replicas=rng.randint(1, 3), classes=["plain"] * 3 + ["urgent"], more=more
    )
    pods = question.pending_pods()
    placed, preempted = question.engine(pods)
    (result,) = simulate_command.run(question.files(question.manifest), [("", BERTH)])
    assert sum(len(each.placements) for each in result.workloads if each.name == "app") == placed
    plan, moved = question.drain()
    assert plan.safe == (placed == question.replicas and not preempted)
    assert preempted or moved == placed
    found = question.explain(pods)
    assert bool(found.fitting or found.preemption) == bool(placed)
    assert placed or "held-back" in {each.id for each in found.findings}
    return "runs" if placed else "held back"


def ask_about_pinned_pods(rng, folder):
    target = rng.choice(["n0"] * 9 + ["absent"])
    # A kubelet knows nothing of the room that a scheduler keeps for this pod.
    nominee = pod(
        "nominee", cpu=4, priority=1000, preemption_policy="Never", node_selector={"never": "fits"}
    )
    nominee["metadata"]["uid"] = "nominee"
    nominee["status"] = {"nominatedNodeName": "n0"}
    nominated = rng.random() < 0.3
    question = Question(
        rng,
        folder,
        replicas=rng.randint(1, 2),
        classes=list(PRIORITIES),
        more=[nominee] * nominated,
        pinned=target,
    )
    verdicts = question.webhook()
    evicts = {check for check, text in verdicts.items() if "will evict other pods" in text}
    rejects = verdicts.keys() - {"node-name", "node-closed", "resource-missing", *evicts}

    (result,) = simulate_command.run(question.files(question.manifest), [("", BERTH)])
    (app,) = (each for each in result.workloads if each.name == "app")
    placed = len(app.placements)
    assert (placed == question.replicas) == (not rejects)
    assert rejects or bool(result.evictions) == bool(evicts)
    assert any(f"without {GPU}" in note for note in result.notes) == (
        placed > 0 and "resource-missing" in verdicts
    )
    plan, moved = question.drain()
    assert moved == placed
    assert {p.pod for p in plan.pods if p.preempted_by} == {each.pod for each in result.evictions}

    # A scheduler is the stricter of the two, so what it would bind there a kubelet admits.
    (asking,) = question.pending_pods()[:1]
    on_node = copy.deepcopy(asking)
    on_node["spec"]["nodeName"] = target
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [target]}]}
    asking["spec"]["affinity"] = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}
    asking["spec"]["preemptionPolicy"] = "Never"
    bound, _ = question.engine([asking])
    assert placed or not bound
    objects = {each.id for each in question.explain([on_node]).findings} & {
        "no-such-node",
        "no-longer-fits",
    }
    assert bool(objects) == (not bound)
    if rejects:
        return "rejected"
    return "evicts" if evicts else "no device" if "resource-missing" in verdicts else "runs"


QUESTIONS = {
    ask_about_pods: {"runs", "waits", "preempts"},
    ask_about_a_gang: {
        "runs",
        "waits",
        "preempts",
        "minResources",
        "kube-scheduler",
        "split by kube-scheduler",
    },
    ask_behind_a_waiting_gang: {"runs", "held back"},
    ask_about_pinned_pods: {"runs", "rejected", "evicts", "no device"},
}


@pytest.mark.parametrize("seeds", [50, pytest.param(2000, marks=pytest.mark.long)])
@pytest.mark.parametrize("ask", QUESTIONS)
def test_they_agree(ask, seeds, tmp_path):
    outcomes = Counter()
    for seed in range(seeds):
        try:
            outcomes[ask(Random(seed), tmp_path)] += 1
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise
    assert outcomes.keys() == QUESTIONS[ask], outcomes
