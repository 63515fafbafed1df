import pytest

from berth_scheduler.model.pod import GANG_LABEL
from berth_scheduler.model.storage import SELECTED_NODE
from tests.support import eventually
from tests.support.builders import node, pod, taint


def test_a_pod_that_fits_is_bound(cluster, api):
    api.create_all([node("n1"), pod("p", cpu=1, scheduler="by-hand")])
    assert cluster.call_berth("bind", "p", "n1", "--dry-run").returncode == 0
    assert cluster.node_of("p") is None
    done = cluster.berth("bind", "pod/p", "node/n1")
    assert (done.returncode, done.stdout) == (0, "default/p is bound to n1\n")
    assert cluster.scheduled_condition("p")["status"] == "True"


def test_every_reason_is_given_and_force_overrules_them(cluster, api):
    api.create(node("n1", cpu=1, taints=[taint("gpu")]))
    api.create(pod("p", cpu=3, node_selector={"disk": "ssd"}, labels={GANG_LABEL: "g"}))
    refused = cluster.call_berth("bind", "p", "n1")
    assert refused.returncode == 1
    for reason in "needs 2 more CPU", "taint gpu:NoSchedule", "affinity/selector", "PodGroup":
        assert reason in refused.stderr
    assert cluster.node_of("p") is None
    assert cluster.call_berth("bind", "p", "n1", "--force").returncode == 0
    assert cluster.node_of("p") == "n1"


@pytest.mark.parametrize(
    ("options", "words", "cause"),
    [
        ({}, ["p", "node1"], "there is no node node1; did you mean node-1?"),
        ({}, ["q", "node-1"], "there is no unfinished pod default/q"),
        ({"node": "other"}, ["p", "node-1"], "default/p is already on other"),
        ({"scheduling_gates": [{"name": "quota"}]}, ["p", "node-1"], "scheduling gates: quota"),
    ],
)
def test_what_force_cannot_overrule(cluster, api, options, words, cause):
    api.create_all([node("node-1"), pod("p", **options)])
    failed = cluster.call_berth("bind", *words, "--force")
    assert (failed.returncode, cause in failed.stderr) == (2, True)
    assert cluster.node_of("p") == options.get("node")


def test_a_claim_that_waits_for_its_consumer_is_provisioned_first(cluster, api, spawn_berth):
    storage = {"accessModes": ["ReadWriteOnce"], "storageClassName": "late"}
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    api.create_all(
        [
            node("n1"),
            pod("p", volumes=volumes),
            {
                "kind": "StorageClass",
                "metadata": {"name": "late"},
                "provisioner": "example.com/disk",
                "volumeBindingMode": "WaitForFirstConsumer",
            },
            {
                "kind": "PersistentVolumeClaim",
                "metadata": {"name": "data"},
                "spec": storage | {"resources": {"requests": {"storage": "1Gi"}}},
            },
        ]
    )
    process = spawn_berth("bind", "p", "n1", "--kubeconfig", cluster.kubeconfig)

    def annotations():
        return api.get("persistentvolumeclaims", "data")["metadata"].get("annotations", {})

    eventually(lambda: annotations().get(SELECTED_NODE) == "n1")
    assert cluster.node_of("p") is None
    disk = {"capacity": {"storage": "1Gi"}, "csi": {"driver": "example.com", "volumeHandle": "h"}}
    api.create({"kind": "PersistentVolume", "metadata": {"name": "v"}, "spec": storage | disk})
    done = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    api.patch("persistentvolumeclaims", "data", {"metadata": done, "spec": {"volumeName": "v"}})
    assert process.wait(60) == 0
    assert cluster.node_of("p") == "n1"


def test_a_plugin_that_is_never_ready_is_named(cluster, api, tmp_path):
    (tmp_path / "slow.py").write_text(
        "import berth\n"
        "class Slow(berth.Plugin):\n"
        "    def pre_bind(self, pod, node, nodes):\n"
        "        return berth.PreBind([], lambda nodes: False, 0.1)\n"
    )
    api.create_all([node("roomy"), pod("late", scheduler="manual")])
    done = cluster.call_berth("bind", "late", "roomy", "--plugin", tmp_path / "slow.py")
    assert done.returncode == 2 and cluster.node_of("late") is None
    assert 'PreBind plugin "Slow": not ready within 0.1 s' in done.stderr
    assert "volumes" not in done.stderr
