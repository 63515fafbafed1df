"""The life of an installation, in real containers: admission, renewal, rollout and removal."""

import base64
import json
import re
from contextlib import contextmanager

import pytest

from tests.e2e.clusters import install
from tests.node import RealNode
from tests.node.installation import (
    inventory,
    pods,
    repeating,
    restarts,
    secret,
    warns,
)
from tests.support import builders, eventually
from tests.support.admission import bind
from tests.support.manifests import DEPLOY, NAMESPACE
from tests.support.webhook import review

pytestmark = [pytest.mark.long, pytest.mark.cluster]

CLIENTS = 8


@pytest.fixture(scope="module")
def node():
    with RealNode(berth_image=True) as running:
        running.before = inventory(running)
        yield running


@contextmanager
def no_failed_call(node):
    with repeating(lambda: warns(node), CLIENTS) as calls:
        yield
    print(f"{len(calls)} calls, {calls.count(False)} failed")
    assert len(calls) > 100
    assert calls.count(False) == 0


@contextmanager
def failed_rulings(node):
    """The list has, at the end, why each call about a Binding failed in the meantime."""
    failures, logged = [], len(node.api_server.output())
    with repeating(lambda: bind(node.api, "probe", node.name, dry_run=True)) as calls:
        yield failures
    failures += re.findall(r"failing open bindings.*", node.api_server.output()[logged:])
    print(f"{len(calls)} Bindings, {len(failures)} calls failed", *failures, sep="\n")
    assert len(calls) > 20


def call(node, pod, path, body):
    """Post to a pod's own port, which any other pod could reach too."""
    proxy = node.api.path("Pod", f"https:{pod['metadata']['name']}:8443/proxy", NAMESPACE)
    return node.api.send("POST", proxy + path, body)


def token(node, component):
    return base64.b64decode(secret(node, "berth-tokens")["data"][component]).decode()


def test_one_apply_starts_five_pods_with_no_restart(node):
    install(node)
    assert [pod["spec"]["schedulerName"] for pod in pods(node)] == ["default-scheduler"] * 5
    assert restarts(node) == 0
    status = node.kubectl("exec", "-n", NAMESPACE, "deploy/berth-scheduler", "--", "id", "-u")
    assert status.stdout == "65532\n"


@pytest.mark.parametrize(
    ("component", "route"),
    [("webhook", "/validate"), ("scheduler", "/validate"), ("scheduler", "/mutate")],
)
def test_only_a_call_with_the_server_s_own_token_is_heard(node, component, route):
    install(node)
    item = builders.pod("any", node=node.name)
    if (component, route) == ("scheduler", "/validate"):
        item = binding("any", node.name)
    other = token(node, "scheduler" if component == "webhook" else "webhook")
    endings = ("", f"/{other}", f"/{token(node, component)}")
    statuses = [
        [call(node, pod, route + ending, review(item)).status for ending in endings]
        for pod in pods(node, component)
    ]
    assert statuses == [[401, 401, 200]] * 2


def binding(pod, node):
    names = {"metadata": {"name": pod}, "target": {"name": node}}
    return {"apiVersion": "v1", "kind": "Binding", **names}


def test_a_binding_that_does_not_fit_is_refused_through_either_replica(node):
    eventually(install(node).rules)
    cores = int(node.api.get("Node", node.name)["status"]["allocatable"]["cpu"])
    over_half = f"{510 * cores}m"
    node.api.create(builders.pod("first", cpu=over_half))
    eventually(lambda: node.node_of("first"))
    path, replicas = f"/validate/{token(node, 'scheduler')}", pods(node, "scheduler")
    assert len(replicas) == 2
    for name in (f"late-{index}" for index in range(30)):
        node.api.create(builders.pod(name, cpu=over_half, scheduler="another"))
        assert b"has gone to another pod" in bind(node.api, name, node.name).data
        # The API server keeps to one connection, so each replica is also asked directly.
        for replica in replicas:
            answer = call(node, replica, path, review(binding(name, node.name)))
            assert json.loads(answer.data)["response"]["allowed"] is False
    node.kubectl("delete", "pod", "first")
    assert bind(node.api, "late-0", node.name).status == 201
    node.kubectl("delete", "pods", "--all")


def test_the_namespace_label_moves_new_pods_to_berth_and_back(node):
    eventually(install(node).rules)

    def scheduler_of_a_new_pod():
        path = node.api.path("Pod") + "?dryRun=All"
        made = node.api.request("POST", path, builders.pod("probe", scheduler=None))
        return made["spec"]["schedulerName"]

    node.kubectl("label", "namespace", "default", "berth/schedule=true")
    eventually(lambda: scheduler_of_a_new_pod() == "berth")
    assert {scheduler_of_a_new_pod() for _ in range(30)} == {"berth"}
    node.api.create(builders.pod("moved", scheduler=None))
    placed = "involvedObject.name=moved,reason=Scheduled"
    (event,) = eventually(lambda: node.api.list("events", fields=placed))
    assert event["reportingComponent"] == "berth"
    node.kubectl("label", "namespace", "default", "berth/schedule-")
    eventually(lambda: scheduler_of_a_new_pod() == "default-scheduler")
    node.kubectl("delete", "pods", "--all")


def test_a_frozen_leader_leaves_the_service_before_it_loses_the_lease(node):
    def holder():
        return node.api.get("Lease", "berth", NAMESPACE)["spec"]["holderIdentity"]

    def ready():
        labels = "kubernetes.io/service-name=berth-admission"
        slices = node.api.list("endpointslices", NAMESPACE, labels=labels)
        endpoints = [endpoint for each in slices for endpoint in each["endpoints"]]
        return {each["targetRef"]["name"] for each in endpoints if each["conditions"]["ready"]}

    eventually(install(node).rules)
    leader = holder()
    name = leader.partition("_")[0]
    (status,) = node.api.get("Pod", name, NAMESPACE)["status"]["containerStatuses"]
    container = status["containerID"].removeprefix("containerd://")
    assert name in ready()
    node.ctr("tasks", "kill", "--signal=SIGSTOP", container)
    try:
        eventually(lambda: name not in ready())
        assert holder() == leader
    finally:
        node.ctr("tasks", "kill", "--signal=SIGCONT", container)
    eventually(lambda: len(ready()) == 2)


def test_no_call_fails_while_certificates_are_renewed_and_expire(node):
    def certificate(component):
        return secret(node, f"berth-{component}-tls")["data"]["tls.crt"]

    cluster = install(node)
    eventually(cluster.rules)
    served, first = {certificate("webhook")}, certificate("scheduler")
    shorten = {"op": "add", "path": "/spec/template/spec/containers/0/args/-"}
    shorten["value"] = "--certificate-hours=0.02"
    webhooks = {pod["metadata"]["uid"] for pod in pods(node, "webhook")}
    with no_failed_call(node), failed_rulings(node) as failures:
        node.api.patch("Deployment", "berth-controller", [shorten], NAMESPACE, how="json")
        # By the time of the fourth, the second has expired and has left the bundle.
        eventually(lambda: served.add(certificate("webhook")) or len(served) == 4, 300, interval=1)
    assert {pod["metadata"]["uid"] for pod in pods(node, "webhook")} == webhooks
    assert certificate("scheduler") != first
    assert failures == []
    assert restarts(node) == 0
    for page in cluster.metrics("webhook"):
        assert 'certificate_reloads_total{result="failed"} 0.0' in page


def test_the_plugin_overlay_rolls_out_with_no_failed_call_and_takes_effect(node):
    install(node)
    with no_failed_call(node), failed_rulings(node) as failures:
        install(node, DEPLOY / "plugins")
        eventually(lambda: len(pods(node)) == 5, 120)
    # A call may go unanswered between two leaders, but none may find that nobody listens.
    assert [each for each in failures if re.search("dial tcp|no endpoints", each)] == []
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
