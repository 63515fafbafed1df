"""The simulated kubelets, under the real controllers and the real kube-scheduler."""

import pytest

from berth.sandbox.kubelet import RUN_SECONDS, SIMULATE, is_ready
from berth.sandbox.sandbox import start_nodes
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


@pytest.mark.long
def test_the_controllers_notice_a_node_that_falls_silent(cluster, api):
    cluster.kubectl("annotate", "node", "node-3", f"{SIMULATE}=false")
    eventually(lambda: not is_ready(api.get("nodes", "node-3")), timeout=180, interval=1)
    assert is_ready(api.get("nodes", "node-1"))
