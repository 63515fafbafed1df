"""The simulated kubelets, under the real controllers and the real kube-scheduler."""

import random
import signal

import pytest

from berth.sandbox.kubelet import RUN_SECONDS, SIMULATE, STOP_SECONDS, is_ready
from berth.sandbox.sandbox import start_nodes, start_simulator
from tests.support import builders, eventually
from tests.support.cluster import Cluster


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as running:
        running.start_kube_scheduler()
        start_nodes(running, 3, zones=2)
        yield running


def pods_of(api, app):
    return api.list("pods", labels=f"app={app}")


def phase(api, name):
    return api.get("pods", name)["status"]["phase"]


def test_nodes_are_dealt_into_zones_and_send_heartbeats(api):
    zones = [api.get("nodes", f"node-{n}")["metadata"]["labels"][builders.ZONE] for n in (1, 2, 3)]
    assert zones == ["zone-1", "zone-2", "zone-1"]
    first = eventually(lambda: api.find("leases", "node-1", "kube-node-lease"))["spec"]
    eventually(lambda: api.get("leases", "node-1", "kube-node-lease")["spec"] != first)


def test_a_deployment_rolls_and_a_drain_finishes_under_a_budget(cluster, api):
    init = [
        {"name": "setup", "image": "setup"},
        {"name": "sidecar", "image": "sidecar", "restartPolicy": "Always"},
    ]
    api.create(builders.deployment("web", replicas=4, scheduler=None, init_containers=init))
    cluster.kubectl("create", "pdb", "web", "--selector=app=web", "--min-available=2")
    cluster.kubectl("rollout", "status", "deployment/web")
    before = {pod["metadata"]["name"] for pod in pods_of(api, "web")}
    cluster.kubectl("rollout", "restart", "deployment/web")
    cluster.kubectl("rollout", "status", "deployment/web")
    eventually(lambda: before.isdisjoint(pod["metadata"]["name"] for pod in pods_of(api, "web")))

    node = pods_of(api, "web")[0]["spec"]["nodeName"]
    cluster.kubectl("drain", node, "--pod-selector=app=web")
    cluster.kubectl("rollout", "status", "deployment/web")
    assert node not in {pod["spec"]["nodeName"] for pod in pods_of(api, "web")}
    assert cluster.kubectl("get", "pods", "-l", "app=web").stdout.count("2/2     Running") == 4
    cluster.kubectl("uncordon", node)


def test_a_job_completes_after_its_run_time(cluster, api):
    pod = builders.pod("job", scheduler=None, restart_policy="Never")
    template = {"metadata": {"annotations": {RUN_SECONDS: "1"}}, "spec": pod["spec"]}
    api.create({"kind": "Job", "metadata": {"name": "job"}, "spec": {"template": template}})
    cluster.kubectl("wait", "--for=condition=Complete", "job/job", "--timeout=120s")


def test_a_node_that_a_user_adds_keeps_what_it_states_and_runs_pods(api):
    status = {"capacity": {"cpu": "64", "nvidia.com/gpu": "8"}}
    api.create({"kind": "Node", "metadata": {"name": "big"}, "status": status})
    api.create(builders.pod("train", cpu=60, resources={"nvidia.com/gpu": 8}, scheduler=None))
    eventually(lambda: phase(api, "train") == "Running")
    node = api.get("nodes", "big")
    assert node["metadata"]["labels"][builders.HOSTNAME] == "big"
    assert node["status"]["allocatable"]["cpu"] == "64"


def test_a_silent_node_starts_nothing_until_it_comes_back(cluster, api):
    lost = builders.node("lost", unschedulable=True)
    lost["metadata"]["annotations"] = {SIMULATE: "false"}
    lost["status"]["conditions"] = [{"type": "Ready", "status": "Unknown"}]
    api.create(lost)
    api.create(builders.pod("stranded", node="lost"))
    # The simulator takes nodes in order, and pods too.
    api.create(builders.node("marker", unschedulable=True))
    api.create(builders.pod("marker", node="marker"))
    eventually(lambda: phase(api, "marker") == "Running")
    assert phase(api, "stranded") == "Pending"
    assert not is_ready(api.get("nodes", "lost"))

    cluster.kubectl("annotate", "node", "lost", f"{SIMULATE}-")
    eventually(lambda: phase(api, "stranded") == "Running" and is_ready(api.get("nodes", "lost")))


class OwnNode:
    """A cordoned node of 4 CPUs, whose name starts the names of its pods."""

    def __init__(self, api, name):
        self.api, self.name = api, name

    def create(self, **options):
        self.api.create(builders.node(self.name, cpu=4, unschedulable=True, **options))
        return self

    def build(self, pod, annotations=None, **options):
        made = builders.pod(f"{self.name}-{pod}", **{"node": self.name} | options)
        made["metadata"]["annotations"] = annotations
        return made

    def pin(self, pod, annotations=None, **options):
        """Create a pod, and return the kubelet's verdict."""
        self.api.create(self.build(pod, annotations, **options))
        return self.verdict(pod)

    def verdict(self, pod):
        eventually(lambda: self.status(pod)["phase"] != "Pending")
        return self.status(pod).get("reason", self.status(pod)["phase"])

    def find(self, pod):
        return self.api.find("pods", f"{self.name}-{pod}")

    def status(self, pod):
        return self.find(pod)["status"]

    def delete(self, pod, grace):
        self.api.delete("pods", f"{self.name}-{pod}", grace=grace)

    def resize(self, pod, cpu):
        name = self.find(pod)["spec"]["containers"][0]["name"]
        patch = {"spec": {"containers": [{"name": name, "resources": {"requests": {"cpu": cpu}}}]}}
        self.api.patch("pods", f"{self.name}-{pod}/resize", patch, how="strategic")

    def size(self, pod):
        """The CPUs that the status reports, and why a resize is pending."""
        status = self.status(pod)
        (container,) = status["containerStatuses"]
        assert container["allocatedResources"] == container["resources"]["requests"]
        pending = [c["reason"] for c in status["conditions"] if c["type"] == "PodResizePending"]
        return container["allocatedResources"]["cpu"], *pending


def simulator_of(cluster):
    (simulator,) = [each for each in cluster.running_programs() if each.name == "simulator"]
    return simulator


def test_a_pod_that_does_not_fit_fails_with_the_kubelets_reason(api):
    node = OwnNode(api, "fit").create()
    assert node.pin("first", cpu=3) == "Running"
    assert node.pin("second", cpu=2) == "OutOfcpu"
    status = node.status("second")
    assert (status["phase"], status.get("containerStatuses")) == ("Failed", None)
    assert status["message"].endswith("cpu, requested: 2000, used: 3000, capacity: 4000")
    assert node.pin("elsewhere", node_selector={"disk": "ssd"}) == "NodeAffinity"
    for name, verdict in ("port", "Running"), ("clash", "NodePorts"):
        made = node.build(name)
        made["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
        api.create(made)
        assert node.verdict(name) == verdict
    assert node.pin("exact", cpu=1) == "Running"


def test_a_pod_that_berth_cannot_read_starts_and_closes_no_node(api):
    node = OwnNode(api, "claims").create()
    claims = [{"name": "gpu", "resourceClaimName": "gpu"}]
    assert node.pin("claiming", cpu=3, resource_claims=claims) == "Running"
    assert [node.pin("large", cpu=2), node.pin("small", cpu=1)] == ["OutOfcpu", "Running"]


@pytest.mark.parametrize("seed", range(2))
def test_pods_are_admitted_in_the_order_of_their_binds(api, seed):
    rng = random.Random(seed)
    node = OwnNode(api, f"order{seed}").create()
    sizes = [(str(index), rng.randrange(100, 1500)) for index in range(12)]
    for name, size in sizes:
        api.create(node.build(name, cpu=f"{size}m", node=None, scheduler="nobody"))
    rng.shuffle(sizes)
    free, expected = 4000, {}
    for name, size in sizes:
        api.bind(f"{node.name}-{name}", node.name)
        expected[name] = "Running" if size <= free else "OutOfcpu"
        free -= size if size <= free else 0
    assert {name: node.verdict(name) for name in expected} == expected


def test_a_critical_pod_evicts(api):
    node = OwnNode(api, "critical").create()
    assert [node.pin("small", cpu=1), node.pin("large", cpu=3)] == ["Running"] * 2
    assert node.pin("vip", cpu=2, priority_class_name="system-node-critical") == "Running"
    eventually(lambda: node.verdict("large") == "Preempting")
    assert [node.pin("rest", cpu=1), node.verdict("small")] == ["Running"] * 2


def test_a_pod_that_is_left_alone_takes_room_and_is_judged_when_handed_back(cluster, api):
    node = OwnNode(api, "alone").create()
    api.create(node.build("huge", {SIMULATE: "false"}, cpu=5))
    assert node.pin("early", cpu=1) == "OutOfcpu"
    assert node.status("huge")["phase"] == "Pending"
    cluster.kubectl("annotate", "pod", "alone-huge", f"{SIMULATE}-")
    assert [node.verdict("huge"), node.pin("late", cpu=1)] == ["OutOfcpu", "Running"]


def test_a_pod_waits_for_its_node_to_be_filled_in(api):
    node = OwnNode(api, "bare")
    api.create(node.build("early", cpu=1, node_selector={"kubernetes.io/os": "linux"}))
    api.create({"kind": "Node", "metadata": {"name": "bare"}, "spec": {"unschedulable": True}})
    assert node.verdict("early") == "Running"


def test_a_pod_holds_its_room_while_it_stops(api):
    node = OwnNode(api, "stop").create()
    assert node.pin("slow", {STOP_SECONDS: "3600"}, cpu=4) == "Running"
    node.delete("slow", grace=3600)
    assert node.pin("early", cpu=4) == "OutOfcpu"
    node.delete("slow", grace=1)
    eventually(lambda: not node.find("slow"))
    assert node.pin("late", cpu=4) == "Running"


def test_a_pod_stops_after_its_stop_time_or_at_once_if_that_is_no_number(api):
    node = OwnNode(api, "timed").create()
    for name, text in ("short", "1"), ("bad", "1h"):
        assert node.pin(name, {STOP_SECONDS: text}) == "Running"
        node.delete(name, grace=3600)
    eventually(lambda: not node.find("short") and not node.find("bad"))


def test_a_resize_is_applied_deferred_or_infeasible(api):
    node = OwnNode(api, "resize").create()
    assert [node.pin("a", cpu=1), node.pin("b", cpu=1)] == ["Running"] * 2
    assert node.size("a") == ("1",)
    for cpu, outcome in ("2", ("2",)), ("5", ("2", "Infeasible")), ("4", ("2", "Deferred")):
        node.resize("a", cpu)
        eventually(lambda outcome=outcome: node.size("a") == outcome)
    # A kubelet counts what it has granted, not what is pending.
    assert [node.pin("c", cpu=1), node.pin("d", cpu=1)] == ["Running", "OutOfcpu"]
    node.delete("b", grace=30)
    node.delete("c", grace=30)
    eventually(lambda: node.size("a") == ("4",))
    assert node.pin("e", cpu=1) == "OutOfcpu"


def test_a_pending_resize_ends_when_it_is_taken_back_or_a_neighbour_shrinks(api):
    node = OwnNode(api, "shrink").create()
    assert [node.pin("a", cpu=2), node.pin("b", cpu=2)] == ["Running"] * 2
    for cpu, outcome in ("3", ("2", "Deferred")), ("2", ("2",)), ("3", ("2", "Deferred")):
        node.resize("a", cpu)
        eventually(lambda outcome=outcome: node.size("a") == outcome)
    node.resize("b", "1")
    eventually(lambda: (node.size("a"), node.size("b")) == (("3",), ("1",)))


def test_a_restart_keeps_running_pods_and_the_order_of_binds(cluster, api):
    node = OwnNode(api, "restart").create()
    assert node.pin("z", cpu=2, node_selector={builders.HOSTNAME: "restart"}) == "Running"
    node.resize("z", "5")
    eventually(lambda: node.size("z") == ("2", "Infeasible"))
    simulator_of(cluster).stop(signal.SIGKILL)
    api.patch("nodes", "restart", {"metadata": {"labels": {builders.HOSTNAME: "other"}}})
    for name in "ba":  # A list has them the other way round, and the running pod last.
        api.create(node.build(name, cpu=2))
    start_simulator(cluster)
    assert [node.verdict(name) for name in "abz"] == ["OutOfcpu", "Running", "Running"]
    assert node.size("z") == ("2", "Infeasible")


@pytest.mark.long
def test_the_controllers_notice_a_node_that_falls_silent(cluster, api):
    cluster.kubectl("annotate", "node", "node-3", f"{SIMULATE}=false")
    eventually(lambda: not is_ready(api.get("nodes", "node-3")), timeout=180, interval=1)
    assert is_ready(api.get("nodes", "node-1"))


@pytest.mark.long
def test_a_relist_keeps_running_pods_and_frees_the_room_of_those_it_lacks(cluster, api):
    node = OwnNode(api, "relist").create()
    assert [node.pin("kept", cpu=2), node.pin("gone", cpu=2)] == ["Running"] * 2
    simulator = simulator_of(cluster)
    simulator.send_signal(signal.SIGSTOP)
    # A restarted server refuses to resume a watch from before its last write.
    api.create(builders.namespace("later"))
    cluster.restart_api_server()
    node.delete("gone", grace=0)
    for name in "ba":
        api.create(node.build(name, cpu=2))
    simulator.send_signal(signal.SIGCONT)
    assert [node.verdict(name) for name in ("a", "b", "kept")] == ["OutOfcpu", "Running", "Running"]
