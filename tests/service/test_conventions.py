"""Upstream's and Volcano's PodGroups, through `berth run` and the commands that read a cluster.

Volcano's is a custom resource. The server has neither upstream's kind nor `spec.schedulingGroup`,
so the proxy shows another custom resource as the one, and a pod's `subdomain` as the other.
"""

import json

import pytest

from tests.support import eventually
from tests.support.builders import node
from tests.support.conventions import UPSTREAM, VOLCANO, group, is_upstream, member, members
from tests.support.in_process import call_berth
from tests.support.manifests import NAMESPACE, apply, apply_without_pods
from tests.support.scheduler import configuration

NO_ELECTION = configuration("leaderElection: {leaderElect: false}")
OLDER_UPSTREAM = "scheduling.k8s.io/v1alpha2"


def path(api_version, name=""):
    return f"/apis/{api_version}/namespaces/default/podgroups/{name}".rstrip("/")


@pytest.fixture
def define(cluster):
    """`define(api_version)` has the server serve that PodGroup until the test ends."""
    defined = []

    def define(api_version):
        api_group, version = api_version.split("/")
        schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        served = {"name": version, "served": True, "storage": True}
        name = f"podgroups.{api_group}"
        definition = {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": name},
            "spec": {
                "group": api_group,
                "scope": "Namespaced",
                "names": {"kind": "PodGroup", "plural": "podgroups"},
                "versions": [served | {"schema": {"openAPIV3Schema": schema}}],
            },
        }
        apply(cluster, [definition])
        defined.append(name)
        eventually(lambda: cluster.api.send("GET", path(api_version)).status == 200)

    yield define
    cluster.kubectl("delete", "crd", *defined)


def stored(pod):
    if reference := pod["spec"].pop("schedulingGroup", None):
        pod["spec"]["subdomain"] = reference["podGroupName"]
    return pod


@pytest.mark.parametrize("version", [UPSTREAM, OLDER_UPSTREAM, VOLCANO])
def test_a_gang_is_whole_for_the_scheduler_and_the_commands(
    version, cluster, api, define, proxy, start, call
):
    proxy.rewrite(rb'"subdomain":("\w+")', rb'"schedulingGroup":{"podGroupName":\1}')
    custom = version.replace("scheduling.k8s.io", "upstream.example.com")
    proxy.alias(version, custom)
    define(custom)
    topology = {"schedulingConstraints": {"topology": [{"key": "rack"}]}}
    required = (
        topology if is_upstream(version) else {"annotations": {"berth/topology-required": "rack"}}
    )
    api.request("POST", path(custom), group(version, "job", 2, **required) | {"apiVersion": custom})
    api.create_all([node("a0", labels={"rack": "a"}), node("b0", labels={"rack": "b"})])
    api.create_all(map(stored, members(version, "job", 2, cpu=4)))
    start(through=proxy.kubeconfig)
    eventually(lambda: "1 of 2 fit" in cluster.scheduled_condition("job-0").get("message", ""))

    explanation = json.loads(call("explain", "job-0", "-o", "json").stdout)
    assert "gang-stuck" in [finding["id"] for finding in explanation["findings"]]
    refused = call("bind", "job-0", "a0")
    assert refused.returncode and "needs 2 more pods at once" in refused.stdout + refused.stderr

    api.create(node("b1", labels={"rack": "b"}))
    eventually(lambda: {cluster.node_of("job-0"), cluster.node_of("job-1")} == {"b0", "b1"})
    extra = member(version, "job", "extra", cpu=4)
    simulated = call("simulate", "--cluster", "-f", "-", "-o", "json", input=json.dumps(extra))
    assert "outside the PodGroup's domain rack=b" in simulated.stdout, simulated.stderr
    assert not proxy.seen("^(PATCH|PUT) .*/podgroups")


@pytest.fixture
def call(proxy):
    return lambda *args, **options: call_berth(*args, "--kubeconfig", proxy.kubeconfig, **options)


def test_volcanos_groups_are_admitted_under_its_name_with_the_installed_rights(
    cluster, api, define, start
):
    def phase(name):
        return api.request("GET", path(VOLCANO, name)).get("status", {}).get("phase")

    def create(name, **status):
        api.request("POST", path(VOLCANO), group(VOLCANO, name, 2) | {"status": status})

    define(VOLCANO)
    create("running", phase="Running")
    create("early")
    apply_without_pods(cluster)
    account = cluster.service_account_kubeconfig(NAMESPACE, "berth-scheduler")
    start("--scheduler-name", "volcano", through=account, config=NO_ELECTION)
    eventually(lambda: phase("early") == "Inqueue")
    create("late", phase="Pending")
    eventually(lambda: phase("late") == "Inqueue")
    assert phase("running") == "Running"


def test_a_refused_admission_is_tried_again(api, define, proxy, start):
    define(VOLCANO)
    refusal = proxy.refuse("^PATCH .*/podgroups", 500, times=2)
    api.request("POST", path(VOLCANO), group(VOLCANO, "job", 2))
    start("--scheduler-name", "volcano", through=proxy.kubeconfig)
    eventually(lambda: api.request("GET", path(VOLCANO, "job")).get("status"))
    assert refusal.hits == 2
