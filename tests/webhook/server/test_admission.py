"""Every warning and every silence, as a client of the real API server sees them."""

import copy
import itertools
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from berth.sandbox.processes import Processes
from tests.support import builders, eventually
from tests.support.builders import HOSTNAME, ZONE, deployment, node, pod, taint
from tests.support.cluster import Cluster
from tests.support.webhook import Webhook, anti_affinity, as_kind, install_account, with_port

KINDS = ["Deployment", "StatefulSet", "ReplicaSet", "ReplicationController", "Job", "CronJob"]
SCALABLE = KINDS[:4]
ALLOW = {"berth/allow-node-name": "true"}
MERGE = "application/merge-patch+json"
_serial = itertools.count()


@pytest.fixture(scope="module")
def full_cluster():
    """Nodes have no kubelet here, and must not be tainted as unreachable."""
    with Cluster() as running:
        running.start_controller_manager("--controllers=*,-node-lifecycle-controller")
        yield running


@pytest.fixture(scope="module")
def webhook(full_cluster):
    """Under the account and the registration that ship, with the real controllers running."""
    api = full_cluster.api
    with Processes() as processes:
        running = Webhook(processes, f"--kubeconfig={install_account(full_cluster)}")
        running.wait_for_state()
        # A failed call must fail the test, not pass for silence.
        running.register(api, failurePolicy="Fail", timeoutSeconds=30)
        path = api.path("Deployment") + "?dryRun=All"
        eventually(lambda: api.send("POST", path, deployment("a", node="a")).headers.get("Warning"))
        yield running
        assert "Traceback" not in running.process.output()
        assert running.metric("check_errors_total") == 0


class Tenant:
    """A namespace of its own, and nodes that no other test uses."""

    def __init__(self, api):
        self.api, self.name = api, f"tenant-{next(_serial)}"
        self.pool = {"pool": self.name}
        api.create(builders.namespace(self.name))
        eventually(lambda: api.find("ServiceAccount", "default", self.name))

    def node(self, *, labels=None, **options):
        name = f"secret-node-{next(_serial)}"
        self.api.create(node(name, labels=self.pool | (labels or {}), **options))
        # Every node is born with a not-ready taint.
        self.api.patch("Node", name, {"spec": {"taints": options.get("taints")}})
        return name

    def create(self, item):
        item = copy.deepcopy(item)
        item["metadata"]["namespace"] = self.name
        return self.api.create(item)

    def try_create(self, item):
        item = copy.deepcopy(item)
        item["metadata"]["namespace"] = self.name
        return self.api.send("POST", self.api.path(item["kind"], "", self.name) + DRY, item)

    def try_patch(self, kind, name, patch):
        path = self.api.path(kind, name, self.name) + DRY
        return self.api.send("PATCH", path, patch, content_type=MERGE)

    def creating(self, item, gives):
        return expect(lambda: self.try_create(item), gives)

    def patching(self, kind, name, patch, gives):
        return expect(lambda: self.try_patch(kind, name, patch), gives)

    def scaling(self, kind, name, replicas, gives):
        return self.patching(kind, f"{name}/scale", {"spec": {"replicas": replicas}}, gives)

    def pods(self, count):
        return eventually(lambda: len(found := self.api.list("Pod", self.name)) == count and found)

    def deny(self):
        self.api.patch(
            "Namespace", self.name, {"metadata": {"labels": {"berth/node-name": "deny"}}}
        )
        eventually(lambda: self.try_create(deployment("probe", node="any")).status == 403)


DRY = "?dryRun=All"


def expect(send, checks):
    """Wait until the warnings are those of `checks`, since the webhook's watches may lag."""

    def attempt():
        response = send()
        assert response.status < 300, response.data
        texts = [header[7:-1] for header in response.headers.getlist("Warning")]
        assert [text.rpartition(" [")[2][:-1] for text in texts] == checks.split(), texts
        return texts or [""]

    texts = eventually(attempt, timeout=30)
    for text in texts:
        assert len(text) <= 145
        # Everything that a tenant must not learn is called secret here, or is an amount.
        assert not re.search(r"secret|\d", text), text
    return texts[-1]


@pytest.fixture
def tenant(full_cluster, webhook):
    return Tenant(full_cluster.api)


def pinned(node_name, **options):
    """Marked as deliberate, which leaves the predictions."""
    item = deployment("web", node=node_name, **options)
    item["metadata"]["annotations"] = ALLOW
    return item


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


def test_kubectl_prints_the_warning(tenant, full_cluster):
    item = deployment("web", node="absent", namespace=tenant.name)
    done = full_cluster.kubectl("apply", "-f", "-", input=yaml.safe_dump(item))
    general, missing = done.stderr.splitlines()
    assert general.startswith("Warning: Deployment web: spec.template.spec.nodeName bypasses")
    assert "never start" in missing
    assert tenant.api.find("Deployment", "web", tenant.name)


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
    Tenant(full_cluster.api).create(pod("web", node=name, cpu=2, labels={"app": "web"}))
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


def test_a_claim_that_waits_for_the_scheduler(tenant):
    name = tenant.node()

    def claim(mode):
        storage = f"secret-{tenant.name}-{mode.lower()}"
        if not tenant.api.find("StorageClass", storage):
            fields = {"provisioner": "example.com/disk", "volumeBindingMode": mode}
            tenant.api.create({"kind": "StorageClass", "metadata": {"name": storage}} | fields)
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

    bound = {"spec": {"volumeName": "some-volume"}}
    tenant.api.patch("PersistentVolumeClaim", late["metadata"]["name"], bound, tenant.name)
    tenant.creating(waiting, "")


def apart(tenant, replicas=3, strategy=None, **term):
    affinity = anti_affinity(**term)
    item = deployment("web", replicas=replicas, node_selector=tenant.pool, affinity=affinity)
    item["spec"]["strategy"] = strategy
    return item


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


def test_a_running_deployment_is_told_of_a_stall_only_when_it_fills_the_nodes(tenant):
    nodes = [tenant.node() for _ in range(3)]
    tenant.create(apart(tenant, 2, topologyKey=HOSTNAME))
    for each, name in zip(tenant.pods(2), nodes, strict=False):
        tenant.api.bind(each["metadata"]["name"], name, tenant.name)
    tenant.scaling("Deployment", "web", 3, "rollout-stall")
    tenant.patching("Deployment", "web", {"metadata": {"labels": {"a": "b"}}}, "")


def test_a_bare_pod_is_warned_only_if_it_will_not_run(tenant):
    name = tenant.node(cpu=4)
    tenant.creating(pod("debugger", node=name, host_network=True), "")
    tenant.creating(pod("big", node=name, cpu=8), "node-full")
    tenant.creating(pod("lost", node="absent"), "node-missing")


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


@pytest.mark.parametrize("kind", [*KINDS, "DaemonSet"])
def test_deny_refuses_a_new_pin_whatever_the_annotation(tenant, kind):
    tenant.deny()
    response = tenant.try_create(as_kind(kind, pinned("any")))
    assert response.status == 403
    assert "berth/node-name" in response.json()["message"]
    tenant.creating(as_kind(kind, deployment("web")), "")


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


def test_an_owner_reference_does_not_lift_a_deny(tenant):
    tenant.deny()
    item = as_kind("ReplicaSet", pinned("any"))
    owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "a", "uid": "1"}
    item["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    assert tenant.try_create(item).status == 403


def test_100_clients_see_no_failed_call_across_a_renewal(tenant, webhook):
    item = deployment("web", node=tenant.node())
    tenant.creating(item, "node-name")

    def client(_):
        answers = [tenant.try_create(item), tenant.try_create(item)]
        return {(each.status, len(each.headers.getlist("Warning"))) for each in answers}

    with ThreadPoolExecutor(100) as pool:
        seen = set().union(*pool.map(client, range(100)))
        webhook.install(webhook.successor)
        while not webhook.metric("certificate_reloads_total", result="loaded"):
            seen = seen.union(*pool.map(client, range(100)))
        seen = seen.union(*pool.map(client, range(100)))
    assert seen == {(201, 1)}
