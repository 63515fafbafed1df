"""What a user sees through kubectl. BERTH_E2E picks the cluster: sandbox, node or kind."""

import os
import secrets

import pytest
import yaml

from tests.e2e.clusters import CLUSTERS
from tests.support import builders, eventually

PATIENCE = 180


class Scene:
    """One test's namespace."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.namespace = f"e2e-{secrets.token_hex(3)}"

    def kubectl(self, *args, **options):
        return self.cluster.kubectl("-n", self.namespace, *args, **options)

    def get(self, *args):
        return self.cluster.get("-n", self.namespace, *args)

    def apply(self, item, *verb):
        item["metadata"].pop("namespace", None)
        return self.kubectl(*(verb or ["apply"]), "-f", "-", input=yaml.safe_dump(item))

    def placements(self):
        """The node of each running pod that is not on its way out."""
        return {
            pod["metadata"]["name"]: pod["spec"]["nodeName"]
            for pod in self.get("pods")["items"]
            if pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]
        }

    def wait_for_running(self, count, avoiding=None):
        def settled():
            found = self.placements()
            return len(found) == count and avoiding not in found.values() and found

        return eventually(settled, PATIENCE, interval=0.3)

    def events(self, pod, reason):
        selector = f"--field-selector=involvedObject.name={pod},reason={reason}"
        return self.get("events", selector)["items"]

    def placed_by(self, pod):
        return eventually(lambda: self.events(pod, "Scheduled"), PATIENCE)[0]["reportingComponent"]


@pytest.fixture(scope="module")
def cluster():
    with CLUSTERS[os.environ.get("BERTH_E2E", "sandbox")]() as running:
        yield running


@pytest.fixture
def scene(cluster):
    scene = Scene(cluster)
    scene.kubectl("create", "namespace", scene.namespace)
    eventually(lambda: scene.get("serviceaccounts")["items"])
    yield scene
    scene.kubectl("delete", "deployments,daemonsets,pods", "--all", "--now")
    scene.kubectl("delete", "namespace", scene.namespace, "--wait=false")


@pytest.fixture
def workers(cluster):
    return [node["metadata"]["name"] for node in cluster.workers()]


@pytest.fixture
def spare_workers(cluster, workers):
    if len(cluster.get("nodes")["items"]) == 1:
        pytest.skip("needs a second node")
    yield workers
    eventually(lambda: len(cluster.workers()) == len(workers), PATIENCE)


def one_per_zone(**options):
    spread = {
        "maxSkew": 1,
        "topologyKey": builders.ZONE,
        "whenUnsatisfiable": "DoNotSchedule",
        "nodeTaintsPolicy": "Honor",
        "labelSelector": {"matchLabels": {"app": "web"}},
    }
    return builders.deployment("web", replicas=3, topology_spread_constraints=[spread], **options)


def test_berth_places_only_the_pods_that_name_it(scene):
    scene.apply(builders.pod("theirs", scheduler="someone-else"))
    scene.apply(builders.pod("ours"))
    assert list(scene.wait_for_running(1)) == ["ours"]
    assert scene.placed_by("ours") == "berth"
    assert "nodeName" not in scene.get("pod", "theirs")["spec"]


def test_a_pod_that_cannot_fit_says_why(scene):
    scene.apply(builders.pod("huge", cpu=4000))
    events = eventually(lambda: scene.events("huge", "FailedScheduling"), PATIENCE)
    assert "Insufficient cpu" in events[0]["message"]
    conditions = eventually(lambda: scene.get("pod", "huge")["status"].get("conditions"))
    assert conditions[0]["reason"] == "Unschedulable"


def test_a_higher_priority_takes_the_room_of_a_lower(cluster, scene):
    node = cluster.workers()[0]
    over_half = {
        "cpu": f"{int(node['status']['allocatable']['cpu']) * 510}m",
        "node_selector": {builders.HOSTNAME: node["metadata"]["name"]},
    }
    scene.apply(builders.priority_class("e2e-urgent", 1000))
    try:
        scene.apply(builders.pod("batch", **over_half))
        scene.wait_for_running(1)
        scene.apply(builders.pod("urgent", priority_class_name="e2e-urgent", **over_half))
        eventually(lambda: list(scene.placements()) == ["urgent"], PATIENCE)
        eventually(lambda: scene.events("batch", "Preempted"))
    finally:
        cluster.kubectl("delete", "priorityclass", "e2e-urgent")


def test_a_cordoned_node_takes_no_pod_until_it_is_uncordoned(cluster, scene, workers):
    cluster.kubectl("cordon", workers[0])
    try:
        # A node watch may lag a pod watch. The taint is a later write, so it allows for that.
        eventually(lambda: len(cluster.workers()) < len(workers))
        scene.apply(builders.pod("waits", node_selector={builders.HOSTNAME: workers[0]}))
        eventually(lambda: scene.events("waits", "FailedScheduling"), PATIENCE)
        assert "nodeName" not in scene.get("pod", "waits")["spec"]
    finally:
        cluster.kubectl("uncordon", workers[0])
    assert scene.wait_for_running(1) == {"waits": workers[0]}
    eventually(lambda: len(cluster.workers()) == len(workers))


def test_a_daemon_set_gets_a_pod_on_every_worker(scene, workers):
    daemons = builders.deployment("agent") | {"kind": "DaemonSet"}
    del daemons["spec"]["replicas"]
    assert scene.apply(daemons).stderr == ""
    placements = scene.wait_for_running(len(workers))
    assert sorted(placements.values()) == workers
    assert {scene.placed_by(pod) for pod in placements} == {"berth"}


def test_a_pod_with_a_node_name_runs_with_no_scheduled_event(scene, workers):
    scene.apply(builders.pod("pinned", node=workers[0]))
    scene.apply(builders.pod("later"))
    assert scene.wait_for_running(2)["pinned"] == workers[0]
    assert scene.placed_by("later") == "berth"
    assert scene.events("pinned", "Scheduled") == []


def test_a_pod_changes_node_only_by_being_replaced(scene, spare_workers):
    first, second = spare_workers[:2]
    scene.apply(builders.pod("pinned", node=first))
    patch = f'--patch={{"spec": {{"nodeName": "{second}"}}}}'
    refused = scene.kubectl("patch", "pod", "pinned", patch, check=False)
    assert "pod updates may not change" in refused.stderr
    scene.apply(builders.pod("pinned", node=second), "replace", "--force")
    assert scene.wait_for_running(1) == {"pinned": second}


def test_kubectl_prints_the_warning_and_the_apply_goes_through(scene, workers):
    applied = scene.apply(builders.deployment("pinned", node=workers[0]))
    assert applied.stdout == "deployment.apps/pinned created\n"
    (line,) = applied.stderr.splitlines()
    assert line.startswith("Warning: ")
    assert "pinned" in line and "nodeName bypasses the scheduler" in line
    assert scene.apply(builders.deployment("clean")).stderr == ""


def test_the_warning_draws_on_the_state_of_the_cluster(scene, workers):
    def warnings():
        greedy = builders.deployment("greedy", node=workers[0], cpu=4000)
        return scene.apply(greedy, "create", "--dry-run=server").stderr

    eventually(lambda: "kubelet" in warnings())


def test_metrics_count_what_happened(cluster, scene, workers):
    def counts():
        return (
            cluster.total("scheduler", "scheduler_schedule_attempts_total", result="scheduled"),
            cluster.total("webhook", "berth_webhook_findings_total", check="node-name"),
        )

    placed, warned = counts()
    scene.apply(builders.pod("counted"))
    scene.apply(builders.deployment("pinned", node=workers[0]))
    eventually(lambda: counts() == (placed + 1, warned + 1))
    assert cluster.total("scheduler", "leader_election_master_status") == 1
    assert len(cluster.metrics("scheduler")) == 2


def test_a_static_pod_appears_as_a_mirror_that_nobody_scheduled(cluster, scene, workers):
    if not cluster.static_pods:
        pytest.skip("needs the kubelet's own folder")
    findings = cluster.total("webhook", "berth_webhook_findings_total")
    manifest = cluster.static_pods / "static.yaml"
    manifest.write_text(yaml.safe_dump(builders.pod("static", namespace=scene.namespace)))
    try:
        mirror = f"static-{workers[0]}"
        assert scene.wait_for_running(1) == {mirror: workers[0]}
        assert scene.events(mirror, "Scheduled") == []
        assert cluster.total("webhook", "berth_webhook_findings_total") == findings
    finally:
        manifest.unlink()


def test_a_drained_node_s_pods_are_replaced_elsewhere(cluster, scene, spare_workers):
    scene.apply(one_per_zone())
    assert sorted(scene.wait_for_running(3).values()) == spare_workers
    try:
        cluster.kubectl("drain", spare_workers[0], "--ignore-daemonsets", "--delete-emptydir-data")
        scene.wait_for_running(3, avoiding=spare_workers[0])
    finally:
        cluster.kubectl("uncordon", spare_workers[0])


def test_a_lost_node_s_pods_are_replaced_elsewhere(cluster, scene, spare_workers):
    impatient = {"key": "node.kubernetes.io/unreachable", "operator": "Exists"}
    impatient |= {"effect": "NoExecute", "tolerationSeconds": 1}
    scene.apply(one_per_zone(tolerations=[impatient]))
    assert sorted(scene.wait_for_running(3).values()) == spare_workers
    with cluster.losing(spare_workers[-1]):
        scene.wait_for_running(3, avoiding=spare_workers[-1])
