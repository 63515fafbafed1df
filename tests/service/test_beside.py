"""Berth and the real kube-scheduler on the same nodes."""

import itertools
import random
import signal
from collections import Counter

import pytest

from berth.sandbox import sandbox
from berth.sandbox.processes import Processes
from tests.support import builders, eventually
from tests.support.admission import REVIEWS, Admission
from tests.support.cluster import Cluster
from tests.support.proxy import BINDS, Proxy
from tests.support.workloads import daemon_set

BERTH, KUBE = "berth", "default-scheduler"
_serial = itertools.count()


@pytest.fixture(scope="module")
def full_cluster():
    with Cluster() as cluster:
        sandbox.start_simulator(cluster)
        cluster.start_controller_manager()
        # The shortest backoff that it allows, so that it enters every race.
        cluster.start_kube_scheduler(config={"podMaxBackoffSeconds": 1})
        for name, value in (("low", 10), ("high", 1000)):
            cluster.api.create(builders.priority_class(name, value))
        yield cluster


@pytest.fixture(scope="module")
def berth(full_cluster):
    with (
        Processes() as processes,
        Admission(full_cluster, processes) as admission,
        Proxy(full_cluster) as proxy,
    ):
        # A freeze must not cost it the Lease, and there is no other replica.
        scheduler = admission.start("--no-leader-elect", through=proxy.kubeconfig)
        scheduler.proxy, scheduler.admission = proxy, admission
        yield admission.wait_for_rulings(scheduler)
        assert "Traceback" not in scheduler.process.output()


class Pool:
    """The nodes and pods of one test, which no other test's pods can use."""

    def __init__(self, api):
        self.api = api
        self.name = f"pool-{next(_serial)}"
        self.selector = {"pool": self.name}
        api.create(builders.namespace(self.name))
        eventually(lambda: api.find("ServiceAccount", "default", self.name))

    def add_node(self, cpu, wait=True):
        name = f"{self.name}-{next(_serial)}"
        self.api.create(builders.node(name, cpu=cpu, labels=self.selector))
        eventually(lambda: not (wait and self.api.get("nodes", name)["spec"].get("taints")))
        return name

    def options(self, scheduler, **options):
        return {
            "scheduler": scheduler,
            "namespace": self.name,
            "node_selector": self.selector,
        } | options

    def add_pod(self, scheduler, cpu=1, host_port=None, **options):
        name = f"pod-{next(_serial)}"
        pod = builders.pod(name, cpu=cpu, **self.options(scheduler, **options))
        if host_port:
            pod["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": host_port}]
        self.api.create(pod)
        return name

    def pods(self, labels=""):
        return self.api.list("pods", self.name, labels=labels)

    def bound(self, labels=""):
        """Pods that a kubelet has rejected are among these, so an overbooking stays in sight."""
        return [pod for pod in self.pods(labels) if "nodeName" in pod["spec"]]

    def get(self, name):
        return self.api.get("pods", name, self.name)

    def node_of(self, name):
        return self.get(name)["spec"].get("nodeName")

    def condition(self, name):
        found = self.get(name)["status"].get("conditions", [])
        return next((each for each in found if each["type"] == "PodScheduled"), {})

    def remove(self, pod):
        self.api.delete("pods", pod["metadata"]["name"], self.name)

    def all_were_tried(self):
        return all(pod["status"].get("conditions") for pod in self.pods())


@pytest.fixture
def pool(full_cluster, berth):
    made = Pool(full_cluster.api)
    yield made
    print(berth.process.output()[-3000:])
    for kind in ("deployments", "daemonsets", "replicasets", "pods"):
        made.api.delete(kind, namespace=made.name)


@pytest.mark.parametrize("rounds", [12, pytest.param(200, marks=pytest.mark.long)])
def test_no_node_is_overbooked_when_both_have_a_backlog(pool, berth, rounds):
    """Most rounds free one slot, and every tenth adds a node."""
    dice, winners = random.Random(rounds), Counter()
    refused = berth.metric(REVIEWS, result="refused")
    slots = {pool.add_node(2): 2}

    def settled():
        used = Counter(pod["spec"]["nodeName"] for pod in pool.bound())
        if any(used[node] > room for node, room in slots.items()):
            pytest.fail(f"overbooked: {used}")
        return used == slots and not berth.metric("scheduler_cache_size", type="assumed_pods")

    for number in range(rounds):
        waiting = Counter(
            p["spec"]["schedulerName"] for p in pool.pods() if "nodeName" not in p["spec"]
        )
        for scheduler in dice.sample([BERTH, KUBE], 2):
            for _ in range(4 - waiting[scheduler]):
                pool.add_pod(scheduler)
        eventually(pool.all_were_tried)
        eventually(settled)
        before = {pod["metadata"]["name"] for pod in pool.bound()}
        if number % 10 == 0:
            slots[pool.add_node(3, wait=False)] = 3
        else:
            pool.remove(dice.choice(pool.bound()))
        eventually(settled)
        new = (pod for pod in pool.bound() if pod["metadata"]["name"] not in before)
        winners.update(pod["spec"]["schedulerName"] for pod in new)
    refused = berth.metric(REVIEWS, result="refused") - refused
    print(f"{rounds} rounds: {dict(winners)} won, and {refused:.0f} Bindings were refused")
    assert refused > 0, "no round was contended"


@pytest.mark.parametrize("wanted", [{"cpu": 2}, {"cpu": "10m", "host_port": 8080}])
def test_what_berth_is_binding_is_refused_to_kube_scheduler(pool, berth, wanted):
    node = pool.add_node(2)
    held = berth.proxy.hold(BINDS)
    first = pool.add_pod(BERTH, **wanted)
    eventually(lambda: held.hits)
    second = pool.add_pod(KUBE, **wanted)
    eventually(lambda: "has gone to another pod" in pool.condition(second).get("message", ""))
    held.end()
    assert eventually(lambda: pool.node_of(first)) == node
    eventually(lambda: pool.condition(second)["reason"] == "Unschedulable")


@pytest.mark.parametrize(("theirs", "ours"), [(KUBE, BERTH), (BERTH, KUBE)])
@pytest.mark.parametrize("rounds", [1, pytest.param(10, marks=pytest.mark.long)])
def test_a_preemptor_evicts_exactly_its_need(pool, theirs, ours, rounds):
    """The victims end one by one, and their scheduler has a replacement ready for each slot."""
    pool.add_node(8)
    filler = builders.deployment("filler", replicas=12, cpu=1, **pool.options(theirs))
    filler["spec"]["template"]["spec"]["priorityClassName"] = "low"
    filler["spec"]["template"]["metadata"]["annotations"] = {"berth/simulate": "false"}
    pool.api.create(filler)

    def victims():
        return [pod for pod in pool.bound() if "deletionTimestamp" in pod["metadata"]]

    for _ in range(rounds):
        eventually(lambda: len(pool.bound()) == 8 and pool.all_were_tried())
        fillers = {pod["metadata"]["name"] for pod in pool.bound()}
        urgent = pool.add_pod(ours, cpu=4, priority_class_name="high")
        eventually(lambda: len(victims()) == 4)
        for victim in victims():
            pool.remove(victim)
            # One of its pods arrives after each slot is free, and is turned away or bound.
            probe = pool.add_pod(theirs, priority_class_name="low")
            assert eventually(lambda: pool.condition(probe))["status"] == "False"  # noqa: B023
            pool.remove(pool.get(probe))
        eventually(lambda: pool.node_of(urgent))  # noqa: B023
        survivors = {pod["metadata"]["name"] for pod in pool.bound("app=filler")}
        assert (len(survivors), survivors - fillers, victims()) == (4, set(), [])
        pool.remove(pool.get(urgent))


@pytest.mark.parametrize(("theirs", "ours"), [(KUBE, BERTH), (BERTH, KUBE)])
@pytest.mark.parametrize("rounds", [2, pytest.param(40, marks=pytest.mark.long)])
def test_a_preemptor_evicts_exactly_its_need_when_victims_end_at_once(pool, theirs, ours, rounds):
    pool.add_node(8)
    options = pool.options(theirs, priority_class_name="low", termination_grace_period_seconds=0)
    pool.api.create(builders.deployment("filler", replicas=12, cpu=1, **options))
    for _ in range(rounds):
        eventually(lambda: len(pool.bound()) == 8 and pool.all_were_tried())
        fillers = {pod["metadata"]["name"] for pod in pool.bound()}
        urgent = pool.add_pod(ours, cpu=4, priority_class_name="high")
        eventually(lambda: pool.node_of(urgent))  # noqa: B023
        survivors = {pod["metadata"]["name"] for pod in pool.bound("app=filler")}
        preemptor = pool.get(urgent)

        def victims(by=preemptor["metadata"]["uid"]):
            events = pool.api.list("events", pool.name, fields="reason=Preempted")
            found = {each["involvedObject"]["name"] for each in events if by in each["message"]}
            return len(found) >= 4 and found

        assert (eventually(victims), len(survivors)) == (fillers - survivors, 4)
        pool.remove(preemptor)


@pytest.mark.parametrize(("theirs", "ours"), [(KUBE, BERTH), (BERTH, KUBE)])
def test_a_pod_of_higher_priority_may_take_a_nominee_s_room(pool, theirs, ours):
    node = pool.add_node(2)
    victim = pool.add_pod(theirs, annotations={"berth/simulate": "false"})
    eventually(lambda: pool.node_of(victim))
    nominee = pool.add_pod(ours, cpu=2, priority_class_name="low")
    eventually(lambda: pool.get(nominee)["status"].get("nominatedNodeName"))
    equal = pool.add_pod(theirs, priority_class_name="low")
    assert eventually(lambda: pool.condition(equal))["status"] == "False"
    pool.remove(pool.get(equal))
    higher = pool.add_pod(theirs, priority_class_name="high")
    assert eventually(lambda: pool.node_of(higher)) == node


@pytest.mark.parametrize("daemons", [KUBE, BERTH])
def test_a_node_that_joins_has_room_for_its_daemon_set_pods(pool, daemons):
    for name in ("logs", "metrics"):
        pool.api.create(daemon_set(name, cpu=1, **pool.options(daemons)))
    elsewhere = pool.options(daemons) | {"node_selector": {"pool": "another"}}
    pool.api.create(daemon_set("elsewhere", cpu=1, **elsewhere))
    pool.api.create(builders.deployment("app", replicas=12, cpu=1, **pool.options(BERTH)))
    eventually(lambda: len(pool.pods()) == 12 and pool.all_were_tried())
    for count in (1, 2, 3):
        pool.add_node(4, wait=False)
        eventually(lambda: len(pool.bound()) >= 4 * count)  # noqa: B023
        apps = Counter(pod["metadata"]["labels"]["app"] for pod in pool.bound())
        assert apps == {"logs": count, "metrics": count, "app": 2 * count}

    # A rollout frees each pod's room before it creates the next.
    pool.api.patch(
        "daemonsets",
        "logs",
        {"spec": {"template": {"metadata": {"labels": {"v": "2"}}}}},
        pool.name,
    )
    eventually(lambda: len(pool.bound("v=2")) == 3)
    assert len(pool.bound("app=app")) == 6


def test_a_system_critical_pod_is_never_refused(pool, berth):
    node = pool.add_node(2)
    held = berth.proxy.hold(BINDS)
    pool.add_pod(BERTH, cpu=2)
    eventually(lambda: held.hits)
    critical = pool.add_pod(KUBE, priority_class_name="system-cluster-critical")
    assert eventually(lambda: pool.condition(critical))["status"] == "True"
    assert pool.node_of(critical) == node
    held.end()


def test_berth_s_own_binds_do_not_call_it(pool, berth):
    pool.add_node(2)
    before = berth.metric(REVIEWS)
    for _ in range(2):
        pool.add_pod(BERTH)
    eventually(lambda: len(pool.bound()) == 2)
    assert berth.metric(REVIEWS) == before


def test_kube_scheduler_binds_while_berth_is_frozen_or_out_of_reach(pool, berth):
    node, admission = pool.add_node(2), berth.admission
    (hook,) = pool.api.get("validatingwebhookconfigurations", "berth-scheduler")["webhooks"]
    assert (hook["timeoutSeconds"], hook["failurePolicy"]) == (1, "Ignore")
    failed = admission.failed_calls()
    berth.process.send_signal(signal.SIGSTOP)
    try:
        for reachable in (True, False):
            if not reachable:
                admission.ready.clear()
            pod = pool.add_pod(KUBE)
            assert eventually(lambda: pool.condition(pod))["status"] == "True"  # noqa: B023
            assert pool.node_of(pod) == node
    finally:
        berth.process.send_signal(signal.SIGCONT)
        admission.ready.add(berth.admission_port)
    assert admission.failed_calls() == failed + 2
