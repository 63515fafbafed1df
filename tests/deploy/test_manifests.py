"""What deploy/ promises, judged by a real API server."""

import subprocess

import pytest
import yaml

from tests.support import builders, eventually, install
from tests.support.api import Api
from tests.support.in_process import call_berth
from tests.support.manifests import DEPLOY, NAMESPACE, ROOT, apply, rendered, templated

DEPLOYMENTS = ["berth-controller", "berth-scheduler", "berth-webhook"]


@pytest.fixture(scope="module")
def installed(bare_cluster):
    # Pod Security would warn here about a template below the restricted level.
    assert bare_cluster.kubectl("apply", "-k", DEPLOY).stderr == ""
    return bare_cluster


def as_component(cluster, component):
    token = cluster.service_account_token(NAMESPACE, f"berth-{component}")
    return Api(cluster.url, token, cluster.ca_file)


def test_the_namespace_refuses_a_pod_below_the_restricted_level(installed):
    answer = installed.api.send(
        "POST", installed.api.path("Pod", "", NAMESPACE), builders.pod("loose", namespace=NAMESPACE)
    )
    assert (answer.status, b"restricted" in answer.data) == (403, True)


@pytest.mark.parametrize("overlay", ["plugins", "static-pod"])
def test_an_overlay_applies_over_the_base(installed, overlay):
    assert installed.kubectl("apply", "--dry-run=server", "-k", DEPLOY / overlay).stderr == ""


@pytest.mark.cluster
def test_the_static_pod_has_the_roles_of_the_scheduler_that_it_replaces():
    def roles(objects, subject):
        shipped = {each["metadata"]["name"] for each in objects if each["kind"] == "ClusterRole"}
        return shipped & {
            each["roleRef"]["name"]
            for each in objects
            if each["kind"] == "ClusterRoleBinding" and each["subjects"][0]["name"] == subject
        }

    wanted = roles(rendered(), "berth-scheduler")
    assert wanted
    assert roles(rendered(DEPLOY / "static-pod"), "system:kube-scheduler") == wanted


def test_the_shadow_meets_the_restricted_level(installed):
    assert apply(installed, templated({"shadow": True}), "--dry-run=server").stderr == ""


@pytest.mark.cluster
def test_a_server_mounts_its_own_secrets_only():
    mounted = {
        each["metadata"]["name"]: {
            (volume["secret"]["secretName"], item["key"])
            for volume in each["spec"]["template"]["spec"]["volumes"]
            if "secret" in volume
            for item in volume["secret"]["items"]
        }
        for each in rendered()
        if each["kind"] == "Deployment"
    }
    assert ("berth-tokens", "webhook") in mounted["berth-webhook"]
    assert ("berth-tokens", "scheduler") in mounted["berth-scheduler"]
    assert not mounted["berth-webhook"] & mounted["berth-scheduler"]


@pytest.mark.cluster
@pytest.mark.parametrize("name", DEPLOYMENTS)
def test_the_command_knows_every_flag_that_a_deployment_passes(name):
    found = [each for each in rendered(DEPLOY / "plugins") if each["kind"] == "Deployment"]
    by_name = {each["metadata"]["name"]: each for each in found}
    assert sorted(by_name) == DEPLOYMENTS
    (container,) = by_name[name]["spec"]["template"]["spec"]["containers"]
    call_berth(*container["args"], "--help", check=True)


@pytest.mark.parametrize(
    ("component", "request_"),
    [
        ("scheduler", f"get secrets -n {NAMESPACE}"),
        ("scheduler", "create pods"),
        ("scheduler", "patch nodes"),
        ("scheduler", "update leases -n kube-system"),
        ("webhook", f"get secrets -n {NAMESPACE}"),
        ("webhook", "create pods --subresource=binding"),
        ("webhook", "delete pods"),
        ("webhook", f"update leases -n {NAMESPACE}"),
        ("controller", f"create secrets -n {NAMESPACE}"),
        ("controller", f"list secrets -n {NAMESPACE}"),
        ("controller", "get secrets/berth-webhook-tls -n default"),
        ("controller", "update validatingwebhookconfigurations/another"),
        ("controller", "update mutatingwebhookconfigurations/another"),
        ("controller", "create mutatingwebhookconfigurations"),
        ("controller", "patch pods"),
        ("scheduler", "get validatingwebhookconfigurations/berth"),
        ("webhook", "get validatingwebhookconfigurations/berth-scheduler"),
    ],
)
def test_a_component_has_no_right_beyond_its_work(installed, component, request_):
    account = f"--as=system:serviceaccount:{NAMESPACE}:berth-{component}"
    answer = installed.kubectl("auth", "can-i", account, *request_.split(), check=False)
    assert answer.stdout == "no\n"


def test_lease_renewals_do_not_share_a_queue_with_binds(installed):
    scheduler = as_component(installed, "scheduler")
    elections = installed.api.get("PriorityLevelConfiguration", "leader-election")["metadata"][
        "uid"
    ]

    def level(method, path):
        return scheduler.send(method, path, {}).headers["X-Kubernetes-PF-PriorityLevel-UID"]

    eventually(lambda: level("PUT", installed.api.path("Lease", "berth", NAMESPACE)) == elections)
    assert level("POST", installed.api.path("Pod", "any/binding")) != elections


def test_the_pod_group_definition_takes_quantities_and_refuses_nonsense(installed):
    installed.kubectl("apply", "-k", DEPLOY / "gangs")
    installed.kubectl("wait", "--for=condition=Established", "crd", "--all")

    def status(**spec):
        group = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup", "spec": spec}
        path = installed.api.path("PodGroup") + "?dryRun=All&fieldValidation=Strict"
        return installed.api.send("POST", path, group | {"metadata": {"name": "a"}}).status

    amounts = {"cpu": "1500m", "memory": "1.5Gi", "nvidia.com/gpu": 8, "pods": "1e3"}
    assert status(minMember=2, minResources=amounts, scheduleTimeoutSeconds=60) == 201
    assert status(minMember=-1) == status(minResources={"memory": "2 GB"}) == 422


def test_kind_has_a_control_plane_and_a_worker_in_each_of_three_zones():
    control_plane, *workers = yaml.safe_load((ROOT / "kind-config.yaml").read_text())["nodes"]
    assert control_plane["role"] == "control-plane"
    assert len({worker["labels"][builders.ZONE] for worker in workers}) == len(workers) == 3


@pytest.mark.cluster
def test_the_workflows_pass_actionlint():
    workflows = sorted((ROOT / ".github" / "workflows").iterdir())
    done = subprocess.run([install("actionlint") / "actionlint", *workflows], capture_output=True)
    assert done.returncode == 0, done.stdout.decode()
