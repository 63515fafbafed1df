"""Every warning and every silence for a new object.

All run in memory. Those that depend on the registration, a watch or the server's defaults also go
through a real API server, and the rest do so as long tests.
"""

import pytest

from tests.support.builders import ZONE, deployment, pod, taint
from tests.support.webhook import anti_affinity, as_kind, with_port
from tests.webhook.tenants import ALLOW, KINDS, MemoryTenant, ServerTenant, apart, pinned

SERVER = pytest.mark.cluster
through_the_server_too = pytest.mark.parametrize(
    "tenant", ["memory", pytest.param("server", marks=SERVER)], indirect=True
)


@pytest.fixture(params=["memory", pytest.param("server", marks=[SERVER, pytest.mark.long])])
def tenant(request):
    if request.param == "server":
        request.getfixturevalue("webhook")
        yield ServerTenant(request.getfixturevalue("full_cluster").api)
    else:
        yield (tenant := MemoryTenant())
        # A check that raises is silent, which must not pass for a clean verdict.
        for check in tenant.metrics.errors:
            errors = "berth_webhook_check_errors_total", {"check": check}
            assert tenant.metrics.registry.get_sample_value(*errors) == 0


@through_the_server_too
@pytest.mark.parametrize("kind", [*KINDS, "DaemonSet"])
def test_every_kind_of_template_is_judged(tenant, kind):
    name = tenant.node()
    text = tenant.creating(as_kind(kind, deployment("web", node=name)), "node-name")
    field = "spec.jobTemplate.spec" if kind == "CronJob" else "spec"
    assert text.startswith(f"{kind} web: {field}.template.spec.nodeName bypasses the scheduler")
    assert "single point" not in text
    tenant.creating(as_kind(kind, pinned("absent")), "node-missing")
    tenant.creating(as_kind(kind, pinned(name, cpu=8)), "node-full")
    tenant.creating(as_kind(kind, deployment("web")), "")


def test_several_replicas_are_a_single_point_of_failure(tenant):
    item = deployment("web", node=tenant.node(), replicas=3, scheduler="someone-else")
    assert "single point of failure" in tenant.creating(item, "node-name")


def test_the_annotation_may_be_on_the_template(tenant):
    item = deployment("web", node=tenant.node())
    item["spec"]["template"]["metadata"]["annotations"] = ALLOW
    tenant.creating(item, "")


def test_what_the_kubelet_rejects(tenant):
    name = tenant.node(cpu=4, labels={"disk": "secret"})
    assert "failed pods pile up" in tenant.creating(pinned(name, cpu=8), "node-full")
    mismatched = pinned(name, node_selector={"disk": "ssd"})
    assert "failed pods pile up" in tenant.creating(mismatched, "node-mismatch")
    tenant.creating(pinned(name, cpu=4, node_selector={"disk": "secret"}), "")
    tenant.creating(pinned(name, cpu=8, replicas=0), "")

    tenant.create(pod("secret-neighbour", node=name, cpu=3))
    tenant.creating(pinned(name, cpu=2), "node-full")


def test_a_limit_stands_in_for_a_missing_request(tenant):
    item = pinned(tenant.node(cpu=4))
    item["spec"]["template"]["spec"]["containers"][0]["resources"] = {"limits": {"cpu": "8"}}
    tenant.creating(item, "node-full")


@through_the_server_too
def test_a_limit_range_supplies_requests(tenant):
    item = pinned(tenant.node(cpu=4), replicas=3)
    tenant.creating(item, "")
    limits = [{"type": "Container", "defaultRequest": {"cpu": "2"}}]
    tenant.create({"kind": "LimitRange", "metadata": {"name": "a"}, "spec": {"limits": limits}})
    tenant.creating(item, "replicas-fit")


def test_a_device_that_the_node_does_not_offer(tenant):
    gpu = {"example.com/gpu": 2}
    tenant.creating(pinned(tenant.node(), resources=gpu), "resource-missing")
    tenant.creating(pinned(tenant.node(resources=gpu), resources=gpu), "")
    tenant.creating(
        pinned(tenant.node(resources={"example.com/gpu": 1}), resources=gpu), "node-full"
    )


@pytest.mark.parametrize("kind", KINDS)
def test_not_all_replicas_fit(tenant, kind):
    name = tenant.node(memory="32Gi")
    tenant.creating(as_kind(kind, pinned(name, memory="10Gi", replicas=5)), "replicas-fit")
    tenant.creating(as_kind(kind, pinned(name, memory="10Gi", replicas=3)), "")


def test_two_billion_replicas(tenant):
    name = tenant.node(pods=10**9)
    tenant.creating(pinned(name, replicas=2_000_000_000), "replicas-fit")
    tenant.creating(pinned(name, replicas=10**9), "")
    apart = deployment(
        "web", replicas=2 * 10**9, node_selector=tenant.pool, affinity=anti_affinity()
    )
    tenant.creating(apart, "rollout-stall")


@through_the_server_too
def test_a_spec_past_the_limits_is_not_predicted(tenant):
    name = tenant.node()
    for count, gives in [(400, "node-mismatch"), (401, "too-large")]:
        selector = {f"key-{n}": "a" for n in range(count)}
        tenant.creating(pinned(name, node_selector=selector), gives)
    for count, gives in [(3_000, "node-full"), (16_000, "too-large")]:
        item = pinned(name, cpu=8)
        env = [{"name": f"V{n}", "value": "a"} for n in range(count)]
        item["spec"]["template"]["spec"]["containers"][0]["env"] = env
        tenant.creating(item, gives)


def test_a_no_execute_taint(tenant):
    name = tenant.node(taints=[taint("secret", "secret", "NoExecute")])
    assert "endless" in tenant.creating(pinned(name), "no-execute-taint")
    tolerant = {"key": "secret", "operator": "Exists"}
    tenant.creating(pinned(name, tolerations=[tolerant]), "")
    for_a_while = tolerant | {"effect": "NoExecute", "tolerationSeconds": 60}
    tenant.creating(pinned(name, tolerations=[for_a_while]), "no-execute-taint")


@pytest.mark.parametrize("closed", [{"unschedulable": True}, {"taints": [taint("secret")]}])
def test_a_cordon_or_no_schedule_taint_is_bypassed(tenant, closed):
    name = tenant.node(**closed)
    assert "drain" in tenant.creating(pinned(name), "node-closed")
    tenant.creating(pinned(name, tolerations=[{"operator": "Exists"}]), "")
    tenant.creating(pod("debugger", node=name), "")
    # The DaemonSet controller tolerates a cordon for its pods, and makes none for a taint.
    daemon = as_kind("DaemonSet", pinned(name))
    if "taints" in closed:
        assert "no pod" in tenant.creating(daemon, "node-closed")
    else:
        tenant.creating(daemon, "")


def test_a_soft_taint_is_no_concern(tenant):
    tenant.creating(pinned(tenant.node(taints=[taint("secret", effect="PreferNoSchedule")])), "")


@through_the_server_too
def test_a_claim_that_waits_for_the_scheduler(tenant):
    name = tenant.node()

    def claim(mode):
        storage = f"secret-{tenant.name}-{mode.lower()}"
        fields = {"provisioner": "example.com/disk", "volumeBindingMode": mode}
        tenant.create({"kind": "StorageClass", "metadata": {"name": storage}} | fields)
        spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        return {"metadata": {"name": mode.lower()}, "spec": spec | {"storageClassName": storage}}

    def using(template):
        tenant.create(template | {"kind": "PersistentVolumeClaim"})
        source = {"claimName": template["metadata"]["name"]}
        return pinned(name, volumes=[{"name": "data", "persistentVolumeClaim": source}])

    late = claim("WaitForFirstConsumer")
    at_once, waiting = using(claim("Immediate")), using(late)
    assert "never binds" in tenant.creating(waiting, "unbound-claim")
    tenant.creating(at_once, "")

    stateful = as_kind("StatefulSet", pinned(name))
    stateful["spec"]["volumeClaimTemplates"] = [late]
    tenant.creating(stateful, "unbound-claim")
    scratch = {"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": late["spec"]}}}
    tenant.creating(pinned(name, volumes=[scratch]), "unbound-claim")

    bind = {"op": "add", "path": "/spec/volumeName", "value": "some-volume"}
    tenant.edit("PersistentVolumeClaim", late["metadata"]["name"], [bind])
    tenant.creating(waiting, "")


@through_the_server_too
def test_a_rollout_that_will_stall(tenant):
    for _ in range(3):
        tenant.node(zone="one")
    assert "maxUnavailable" in tenant.creating(apart(tenant), "rollout-stall")
    tenant.creating(apart(tenant, 1, topologyKey=ZONE), "rollout-stall")

    tenant.creating(apart(tenant, 2), "")
    tenant.creating(apart(tenant, strategy={"rollingUpdate": {"maxUnavailable": 1}}), "")
    tenant.creating(apart(tenant, strategy={"rollingUpdate": {"maxUnavailable": "34%"}}), "")
    tenant.creating(apart(tenant, strategy={"rollingUpdate": {"maxSurge": 0}}), "")
    tenant.creating(apart(tenant, strategy={"type": "Recreate"}), "")
    tenant.creating(apart(tenant, matchLabelKeys=["pod-template-hash"]), "")
    tenant.creating(apart(tenant, labelSelector={"matchLabels": {"app": "other"}}), "")
    tenant.creating(apart(tenant, topologyKey="absent-label"), "")

    ports = with_port(deployment("web", replicas=3, node_selector=tenant.pool), False)
    tenant.creating(ports, "rollout-stall")

    tenant.node()
    tenant.creating(apart(tenant), "")


@through_the_server_too
def test_a_bare_pod_is_warned_only_if_it_will_not_run(tenant):
    name = tenant.node(cpu=4)
    tenant.creating(pod("debugger", node=name, host_network=True), "")
    tenant.creating(pod("big", node=name, cpu=8), "node-full")
    tenant.creating(pod("lost", node="absent"), "node-missing")


@through_the_server_too
@pytest.mark.parametrize("kind", [*KINDS, "DaemonSet"])
def test_deny_refuses_a_new_pin_whatever_the_annotation(tenant, kind):
    tenant.deny()
    response = tenant.try_create(as_kind(kind, pinned("any")))
    assert response.status == 403
    assert "berth/node-name" in response.message
    tenant.creating(as_kind(kind, deployment("web")), "")


@through_the_server_too
def test_an_owner_reference_does_not_lift_a_deny(tenant):
    tenant.deny()
    item = as_kind("ReplicaSet", pinned("any"))
    owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "a", "uid": "1"}
    item["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    assert tenant.try_create(item).status == 403
