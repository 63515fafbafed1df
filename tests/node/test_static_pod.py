"""Berth as the only scheduler, with the files and the credentials of a kubeadm control plane."""

import shutil

import pytest
import yaml

from berth_scheduler.kube.lease import POLICY_HASH, SCHEDULER_NAMES
from tests.e2e.clusters import Installed, explaining_failure
from tests.node import RealNode
from tests.node.installation import inventory, pods
from tests.support import builders, eventually
from tests.support.manifests import DEPLOY, NAMESPACE

pytestmark = [pytest.mark.long, pytest.mark.cluster]

FOLDER = DEPLOY / "static-pod"
MIRROR = f"berth-scheduler-{RealNode.name}"
LEASE = ("Lease", "kube-scheduler", "kube-system")


@pytest.fixture
def node():
    with RealNode(berth_image=True, kube_scheduler=False) as running:
        yield running


def start_static_pod(node):
    """The node shares this machine's /etc, so its /etc/kubernetes is in a private folder."""
    root = node.directory / "root"
    (root / "etc/kubernetes/berth").mkdir(parents=True)
    shutil.copy(node.scheduler_kubeconfig(), root / "etc/kubernetes/scheduler.conf")
    shutil.copy(FOLDER / "config.yaml", root / "etc/kubernetes/berth")
    pod = yaml.safe_load((FOLDER / "pod.yaml").read_text())
    for volume in pod["spec"]["volumes"]:
        if host := volume.get("hostPath"):
            host["path"] = f"{root}{host['path']}"
    manifest = node.static_pods / "berth.yaml"
    manifest.write_text(yaml.safe_dump(pod))
    return manifest


def start_kube_scheduler(node):
    return node.start_kube_scheduler(config={"leaderElection": {"leaderElect": True}})


def log(node):
    return node.kubectl("logs", "-n", "kube-system", MIRROR).stdout


def place(node, name, **options):
    node.api.create(builders.pod(name, **options))
    eventually(lambda: node.node_of(name))


def test_it_takes_over_from_kube_scheduler_places_everything_and_hands_back(node):
    before, cluster = inventory(node), Installed(node.kubeconfig)
    kube_scheduler = start_kube_scheduler(node)
    eventually(lambda: node.api.find(*LEASE))
    assert node.kubectl("apply", "-k", FOLDER).stderr == ""
    manifest = start_static_pod(node)
    with explaining_failure(node):
        eventually(lambda: "standing by" in log(node), 120, interval=1)
        kube_scheduler.stop()
        eventually(lambda: "scheduling for default-scheduler, berth" in log(node), interval=1)

        node.kubectl("delete", "pods", "--all", "-n", NAMESPACE)
        cluster.wait_until_installed(("controller", "webhook"))
        assert len(pods(node)) == 3
        place(node, "theirs", scheduler=None)
        place(node, "ours")

        cores = int(node.api.get("Node", node.name)["status"]["allocatable"]["cpu"])
        node.api.create(builders.priority_class("urgent", 1000))
        place(node, "batch", cpu=f"{510 * cores}m")
        place(node, "urgent", cpu=f"{510 * cores}m", priority_class_name="urgent")
        eventually(lambda: node.api.list("events", fields="reason=Preempted"))

        # A missing right may only delay things.
        assert "system:kube-scheduler" not in log(node)
        for pod in pods(node):
            name = pod["metadata"]["name"]
            assert "WARNING" not in node.kubectl("logs", "-n", NAMESPACE, name).stdout
        (status,) = node.api.get("Pod", MIRROR, "kube-system")["status"]["containerStatuses"]
        assert (status["ready"], status["restartCount"]) == (True, 0)

    start_kube_scheduler(node)
    manifest.unlink()
    eventually(lambda: not node.api.find("Pod", MIRROR, "kube-system"))
    place(node, "back", scheduler=None)
    marks = (f"{SCHEDULER_NAMES}-", f"{POLICY_HASH}-")
    node.kubectl("annotate", "lease", "kube-scheduler", "-n", "kube-system", *marks)
    assert not node.api.get(*LEASE)["metadata"].get("annotations")
    node.kubectl("delete", "pods", "--all")
    node.api.delete("PriorityClass", "urgent")
    node.kubectl("delete", "-k", FOLDER, "--timeout=120s")
    assert inventory(node) - before == set()
