"""`berth explain` against the real API server."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from berth.sandbox.programs import kubernetes_program
from berth_scheduler.kube.lease import POLICY_HASH, SCHEDULER_NAMES, micro_time
from tests.support import eventually, run_berth
from tests.support.builders import node, pod
from tests.support.proxy import Proxy
from tests.support.scheduler import Scheduler


def explained(cluster, name):
    return json.loads(cluster.call_berth("explain", name, "-o", "json", check=True).stdout)


def findings(cluster, name):
    return {each["id"]: each["text"] for each in explained(cluster, name)["findings"]}


def lease(renewed):
    annotations = {SCHEDULER_NAMES: "berth", POLICY_HASH: "another"}
    return {
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": "berth", "namespace": "kube-system", "annotations": annotations},
        "spec": {"holderIdentity": "x", "leaseDurationSeconds": 600, "renewTime": renewed},
    }


def test_pending_with_no_events(cluster, api):
    api.create(node("worker-1"))
    api.create(lease(micro_time()))
    api.create(pod("mistyped", scheduler="breth"))
    api.create(pod("unserved", scheduler="volcano"))
    api.create(pod("gated", scheduling_gates=[{"name": "example.com/quota"}]))
    api.create(pod("pinned", node="worker1"))
    assert findings(cluster, "mistyped")["no-such-scheduler"].endswith("Did you mean berth?")
    assert findings(cluster, "unserved")["no-such-scheduler"].endswith("Running: berth.")
    assert list(findings(cluster, "gated")) == ["gated"]
    assert "did you mean worker-1?" in findings(cluster, "pinned")["no-such-node"]


def test_a_lapsed_lease(cluster, api):
    api.create(lease("2020-01-02T03:04:05.000000Z"))
    api.create(pod("p"))
    assert "2020-01-02 03:04:05" in findings(cluster, "p")["scheduler-down"]


def test_how_a_pod_got_to_its_node(cluster, api):
    api.create(node("a"))
    api.create(pod("scheduled"))
    api.bind("scheduled", "a")
    api.create(pod("pinned", node="a"))
    # A kubelet sets this on every pod that it runs.
    api.status("pods", "pinned", {"conditions": [{"type": "PodScheduled", "status": "True"}]})
    api.create(pod("static", node="a", annotations={"kubernetes.io/config.mirror": "hash"}))
    found = [explained(cluster, name) for name in ("scheduled", "pod/pinned", "default/static")]
    assert [each["placedBy"] for each in found] == ["scheduler", "nodeName", "static"]
    assert "NodeResourcesFit" in found[0]["scores"][0]["plugins"]


def test_another_policy_is_pointed_out(cluster, api, processes):
    api.create(pod("p"))
    Scheduler(processes, cluster.kubeconfig)
    eventually(lambda: cluster.scheduled_condition("p"))
    assert cluster.berth("explain", "p", check=True).stderr == ""
    packing = Path(__file__).parents[3] / "examples" / "simulate" / "pack.yaml"
    for command in (["explain", "p"], ["simulate", "--cluster"]):
        assert "pass the same --config" in cluster.call_berth(*command, "--config", packing).stderr


def test_as_a_kubectl_plugin(cluster, api):
    api.create(node("a"))
    api.create(pod("p", cpu=5, namespace="kube-public", scheduler="default-scheduler"))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with Proxy(cluster) as proxy:
        environment = os.environ | {"PATH": path, "KUBECONFIG": str(proxy.kubeconfig)}
        command = [kubernetes_program("kubectl"), "berth", "explain", "p", "-n", "kube-public"]
        assert "a: 1 more CPU" in subprocess.check_output(command, env=environment, text=True)
        assert proxy.seen("^GET ")
        assert not proxy.seen("^(POST|PUT|PATCH|DELETE) ")


def test_a_user_who_may_read_only_pods_and_nodes(cluster, api):
    api.create(node("a"))
    api.create(pod("p", cpu=5))
    flags = ["explain", "p", "--kubeconfig", cluster.service_account_kubeconfig("default", "dev")]
    refused = run_berth(*flags)
    assert (refused.returncode, refused.stderr.count("\n")) == (2, 1)
    assert "forbidden" in refused.stderr
    cluster.kubectl("create", "clusterrole", "dev", "--verb=get,list", "--resource=pods,nodes")
    binding = ["dev", "--clusterrole=dev", "--serviceaccount=default:dev"]
    cluster.kubectl("create", "clusterrolebinding", *binding)
    text = eventually(lambda: run_berth(*flags).stdout)
    assert "a: 1 more CPU" in text
    assert "you may not list" in text


@pytest.mark.parametrize("name", ["absent", "..", "a b?c"])
def test_no_such_pod(cluster, name):
    done = cluster.call_berth("explain", name)
    assert done.returncode == 2
    assert done.stderr == f"berth: there is no pod {name} in the namespace default\n"


def test_a_near_name_gets_a_pod_offered(cluster, api):
    api.create_all([node("a"), pod("web-1", node="a"), pod("web-2"), pod("too-big")])
    for typed, meant in [
        ("web", "web-2"),
        ("deploy/web", "web-2"),
        ("toobig", "too-big"),
        ("kube-system/web-1", "web-1"),
    ]:
        assert cluster.call_berth("explain", typed).stderr.endswith(
            f"; did you mean default/{meant}?\n"
        )
    assert "did you mean default/too-big?" in cluster.call_berth("bind", "toobig", "a").stderr
