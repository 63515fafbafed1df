"""Updates, scales and what controllers make, as a client of the real API server sees them."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from tests.support import eventually
from tests.support.builders import HOSTNAME, deployment, pod
from tests.support.webhook import as_kind, with_port
from tests.webhook.tenants import KINDS, ServerTenant, apart, pinned

SCALABLE = KINDS[:4]


@pytest.fixture
def tenant(full_cluster, webhook):
    return ServerTenant(full_cluster.api)


def test_kubectl_prints_the_warning(tenant, full_cluster):
    item = deployment("web", node="absent", namespace=tenant.name)
    done = full_cluster.kubectl("apply", "-f", "-", input=yaml.safe_dump(item))
    general, missing = done.stderr.splitlines()
    assert general.startswith("Warning: Deployment web: spec.template.spec.nodeName bypasses")
    assert "never start" in missing
    assert tenant.api.find("Deployment", "web", tenant.name)


@pytest.mark.parametrize("kind", SCALABLE)
def test_scaling_past_the_pod_limit(tenant, kind):
    tenant.create(as_kind(kind, pinned(tenant.node(pods=5))))
    tenant.pods(1)
    assert tenant.scaling(kind, "web", 6, "replicas-fit").startswith(f"{kind} web: ")
    tenant.scaling(kind, "web", 5, "")
    tenant.scaling(kind, "web", 0, "")

    tenant.api.patch(kind, "web", {"metadata": {"annotations": None}}, tenant.name)
    tenant.scaling(kind, "web", 2, "node-name")
    unpin = {"spec": {"template": {"spec": {"nodeName": None}}}}
    tenant.api.patch(kind, "web", unpin, tenant.name)
    tenant.scaling(kind, "web", 6, "")


def test_an_update_does_not_count_its_own_pods(tenant):
    name = tenant.node(cpu=4)
    tenant.create(pinned(name, cpu=2, replicas=2))
    tenant.pods(2)
    tenant.creating(pod("other", node=name, cpu=1), "node-full")
    touch = {"spec": {"template": {"metadata": {"annotations": {"restart": "now"}}}}}
    tenant.patching("Deployment", "web", touch, "")
    tenant.patching("Deployment", "web", {"spec": {"replicas": 3}}, "replicas-fit")


def test_an_update_counts_the_same_labels_in_another_namespace(tenant, full_cluster):
    name = tenant.node(cpu=4)
    tenant.create(pinned(name, cpu=2))
    ServerTenant(full_cluster.api).create(pod("web", node=name, cpu=2, labels={"app": "web"}))
    tenant.scaling("Deployment", "web", 2, "replicas-fit")


def test_a_job_does_not_count_its_own_pods(tenant, full_cluster):
    name = tenant.node(cpu=4)
    tenant.create(as_kind("CronJob", pinned(name, cpu=3)))
    full_cluster.kubectl("-n", tenant.name, "create", "job", "--from=cronjob/web", "web-1")
    tenant.pods(1)
    tenant.creating(pod("other", node=name, cpu=2), "node-full")
    tenant.patching("CronJob", "web", {"spec": {"schedule": "0 0 2 1 *"}}, "")


@pytest.mark.parametrize("host_network", [False, True])
def test_host_ports(tenant, host_network):
    name = tenant.node()
    tenant.creating(with_port(pinned(name, replicas=2), host_network), "host-port")
    alone = with_port(pinned(name), host_network)
    tenant.creating(alone, "")

    tenant.create(alone)
    tenant.pods(1)
    alone["metadata"]["name"] = "rival"
    assert "taken" in tenant.creating(alone, "host-port")
    tenant.patching("Deployment", "web", {"metadata": {"labels": {"a": "b"}}}, "")
    tenant.scaling("Deployment", "web", 2, "host-port")


def test_a_running_deployment_is_told_of_a_stall_only_when_it_fills_the_nodes(tenant):
    nodes = [tenant.node() for _ in range(3)]
    tenant.create(apart(tenant, 2, topologyKey=HOSTNAME))
    for each, name in zip(tenant.pods(2), nodes, strict=False):
        tenant.api.bind(each["metadata"]["name"], name, tenant.name)
    tenant.scaling("Deployment", "web", 3, "rollout-stall")
    tenant.patching("Deployment", "web", {"metadata": {"labels": {"a": "b"}}}, "")


def test_what_controllers_and_schedulers_do_is_not_judged(tenant, webhook):
    name = tenant.node()
    tenant.creating(pod("lost", node="absent"), "node-missing")
    before = webhook.metric("reviews_total")
    tenant.create(deployment("web", node=name, replicas=2, cpu=8))
    tenant.pods(2)
    assert webhook.metric("reviews_total") == before + 1

    tenant.create(as_kind("DaemonSet", deployment("agent", node_selector=tenant.pool)))
    tenant.pods(3)
    tenant.create(pod("scheduled", cpu=8))
    tenant.api.bind("scheduled", name, tenant.name)
    tenant.patching("Pod", "scheduled", {"metadata": {"labels": {"a": "b"}}}, "")
    mirror = pod("static", node=name, cpu=8, annotations={"kubernetes.io/config.mirror": "x"})
    tenant.creating(mirror, "")
    assert webhook.metric("reviews_total") == before + 1

    # The webhook is as silent under a registration that sends it everything.
    assert webhook.judge(pod("big", node=name, cpu=8))["warnings"]
    made = [("ReplicaSet", "apps/v1"), ("Pod", "v1")]
    for kind, version in made:
        for item in tenant.api.list(kind, tenant.name):
            item |= {"kind": kind, "apiVersion": version}
            is_bound_by_us = item["metadata"]["name"] == "scheduled"
            update = {"operation": "UPDATE", "oldObject": item} if is_bound_by_us else {}
            assert "warnings" not in webhook.judge(item, **update)
    assert "warnings" not in webhook.judge(mirror)


def test_deny_leaves_what_exists_alone(tenant):
    name = tenant.node()
    tenant.create(pinned(name))
    tenant.create(deployment("free", replicas=0))
    tenant.pods(1)
    tenant.deny()

    def pin(to):
        return {"spec": {"template": {"spec": {"nodeName": to}}}}

    assert tenant.try_patch("Deployment", "web", pin("another")).status == 403
    assert tenant.try_patch("Deployment", "free", pin(name)).status == 403
    tenant.patching("Deployment", "web", pin(None), "")
    tenant.creating(pod("debugger", node=name), "")

    tenant.api.patch("Deployment", "web/scale", {"spec": {"replicas": 2}}, tenant.name)
    tenant.pods(2)
    repair = {"spec": {"template": {"metadata": {"annotations": {"restart": "now"}}}}}
    tenant.api.patch("Deployment", "web", repair, tenant.name)
    eventually(lambda: len(tenant.api.list("ReplicaSet", tenant.name, labels="app=web")) == 2)
    path = tenant.api.path("Deployment", "web", tenant.name)
    tenant.api.request("DELETE", path, {"propagationPolicy": "Orphan"})
    eventually(lambda: not tenant.api.find("Deployment", "web", tenant.name))

    unlabel = {"metadata": {"labels": {"berth/node-name": None}}}
    tenant.api.patch("Namespace", tenant.name, unlabel)
    tenant.creating(pinned(name), "")


def test_100_clients_see_no_failed_call_across_a_renewal(tenant, webhook):
    item = deployment("web", node=tenant.node())
    tenant.creating(item, "node-name")

    def client(_):
        answers = [tenant.try_create(item), tenant.try_create(item)]
        return {(each.status, len(each.warnings)) for each in answers}

    with ThreadPoolExecutor(100) as pool:
        seen = set().union(*pool.map(client, range(100)))
        webhook.install(webhook.successor)
        while not webhook.metric("certificate_reloads_total", result="loaded"):
            seen = seen.union(*pool.map(client, range(100)))
        seen = seen.union(*pool.map(client, range(100)))
    assert seen == {(201, 1)}
