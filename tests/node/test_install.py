"""The life of an installation, in real containers: renewal, rollout, plugins and removal."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.e2e.clusters import install
from tests.node import RealNode
from tests.support import builders, eventually
from tests.support.manifests import DEPLOY, NAMESPACE

pytestmark = [pytest.mark.long, pytest.mark.cluster]

CLIENTS = 8


@pytest.fixture(scope="module")
def node():
    with RealNode(berth_image=True) as running:
        running.before = inventory(running)
        yield running


def inventory(node):
    """Every object but events, which expire, and what the control plane makes for itself."""
    kinds = node.kubectl("api-resources", "--verbs=list", "-o", "name").stdout.split()
    kinds = [kind for kind in kinds if not kind.startswith(("events", "componentstatuses"))]
    columns = "custom-columns=:kind,:metadata.namespace,:metadata.name"
    rows = node.kubectl("get", ",".join(kinds), "-A", "-o", columns).stdout.splitlines()
    return {tuple(row.split()) for row in rows if "berth" in row or " kube-" not in row}


def pods(node, component=None):
    labels = f"app.kubernetes.io/component={component}" if component else ""
    return node.api.list("pods", NAMESPACE, labels=labels)


def restarts(node):
    return sum(
        each["restartCount"] for pod in pods(node) for each in pod["status"]["containerStatuses"]
    )


@contextmanager
def no_failed_call(node):
    """The webhook fails open, so a failed call shows as a missing warning."""
    path = node.api.path("Deployment") + "?dryRun=All"
    pinned = builders.deployment("pinned", node=node.name)
    done = threading.Event()

    def client():
        warned = []
        while not done.wait(0.1):
            warned.append("warning" in node.api.send("POST", path, pinned).headers)
        return warned

    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(client) for _ in range(CLIENTS)]
        try:
            yield
        finally:
            done.set()
    calls = [warned for each in clients for warned in each.result()]
    print(f"{len(calls)} calls, {calls.count(False)} failed")
    assert len(calls) > 100
    assert calls.count(False) == 0


def test_one_apply_starts_five_pods_with_no_restart(node):
    install(node)
    assert [pod["spec"]["schedulerName"] for pod in pods(node)] == ["default-scheduler"] * 5
    assert restarts(node) == 0
    status = node.kubectl("exec", "-n", NAMESPACE, "deploy/berth-scheduler", "--", "id", "-u")
    assert status.stdout == "65532\n"


def test_no_call_fails_while_certificates_are_renewed_and_expire(node):
    def secret():
        return node.api.get("Secret", "berth-webhook-tls", NAMESPACE)["data"]

    cluster = install(node)
    served = {secret()["tls.crt"]}
    shorten = {"op": "add", "path": "/spec/template/spec/containers/0/args/-"}
    shorten["value"] = "--certificate-hours=0.02"
    webhooks = {pod["metadata"]["uid"] for pod in pods(node, "webhook")}
    with no_failed_call(node):
        node.api.patch("Deployment", "berth-controller", [shorten], NAMESPACE, how="json")
        # By the time of the fourth, the second has expired and has left the bundle.
        eventually(lambda: served.add(secret()["tls.crt"]) or len(served) == 4, 300, interval=1)
    assert {pod["metadata"]["uid"] for pod in pods(node, "webhook")} == webhooks
    assert restarts(node) == 0
    for page in cluster.metrics("webhook"):
        assert 'certificate_reloads_total{result="failed"} 0.0' in page


def test_the_plugin_overlay_rolls_out_with_no_failed_call_and_takes_effect(node):
    install(node)
    with no_failed_call(node):
        install(node, DEPLOY / "plugins")
        eventually(lambda: len(pods(node)) == 5, 120)
    node.kubectl("label", "node", node.name, "lifecycle=spot")
    node.api.create(builders.pod("web"))
    eventually(lambda: node.node_of("web"))
    node.api.create(builders.pod("database", labels={"tier": "db"}))
    eventually(lambda: "spot instances" in node.scheduled_condition("database").get("message", ""))
    node.kubectl("delete", "pods", "--all")


def test_the_controller_keeps_a_gang_s_status_and_leaves_it_deletable(node):
    install(node)
    node.kubectl("apply", "-k", DEPLOY / "gangs")
    node.kubectl("wait", "--for=condition=Established", "crd", "--all")
    group = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup"}
    node.api.create(group | {"metadata": {"name": "train"}, "spec": {"minMember": 2}})
    for name in ("train-0", "train-1"):
        node.api.create(builders.pod(name, labels={"scheduling.x-k8s.io/pod-group": "train"}))
    eventually(lambda: node.api.get("PodGroup", "train").get("status", {}).get("running") == 2)
    node.kubectl("delete", "pods", "--all")
    node.kubectl("delete", "-k", DEPLOY / "gangs", "--timeout=60s")


def test_one_delete_leaves_nothing(node):
    install(node)
    node.kubectl("delete", "-k", DEPLOY, "--timeout=120s")
    assert inventory(node) - node.before == set()
