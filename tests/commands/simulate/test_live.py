"""`berth simulate` over a running cluster, and over what kubectl prints of it."""

import json

import pytest
import yaml

from berth.sandbox.sandbox import start_nodes
from tests.support import eventually, run_berth
from tests.support.builders import deployment, priority_class
from tests.support.cluster import Cluster
from tests.support.in_process import call_berth
from tests.support.proxy import Proxy

pytestmark = pytest.mark.cluster


def workload(kind, name, **options):
    made = deployment(name, scheduler="default-scheduler", **options) | {"kind": kind}
    if kind == "DaemonSet":
        del made["spec"]["replicas"]
    return made


@pytest.fixture(scope="module")
def running():
    """Two nodes of 8 CPUs, with 12 requested."""
    with Cluster() as cluster:
        start_nodes(cluster, 2, 2)
        cluster.start_kube_scheduler()
        cluster.api.create(priority_class("high", 10))
        cluster.api.create(workload("Deployment", "web", replicas=4, cpu=2))
        cluster.api.create(workload("StatefulSet", "db", replicas=2, cpu=1))
        cluster.api.create(workload("DaemonSet", "agent", cpu=1))
        eventually(lambda: len(cluster.api.list("pods", fields="status.phase=Running")) == 8)
        yield cluster


def outcome(done):
    assert done.returncode in (0, 1), done.stderr
    return {
        each["name"]: (each["kept"], each["removed"], len(each["placements"]))
        for each in json.loads(done.stdout)["workloads"]
    }


@pytest.mark.parametrize(
    ("manifest", "kept_removed_placed"),
    [
        (workload("Deployment", "new", replicas=5, cpu=1), (0, 0, 4)),
        (workload("Deployment", "web", replicas=5, cpu=2), (4, 0, 1)),
        (workload("Deployment", "web", replicas=1, cpu=2), (1, 3, 0)),
        (workload("Deployment", "web", replicas=4, cpu=3), (0, 4, 4)),
        (workload("StatefulSet", "db", replicas=3, cpu=1), (2, 0, 1)),
        (workload("DaemonSet", "agent", cpu=1), (2, 0, 0)),
        (workload("DaemonSet", "agent", cpu=3), (0, 2, 2)),
        (workload("Deployment", "new", cpu=8, priority_class_name="high"), (0, 0, 1)),
    ],
)
def test_on_top_of_the_cluster_with_no_write(running, manifest, kept_removed_placed):
    with Proxy(running) as proxy:
        flags = ["--cluster", "--kubeconfig", proxy.kubeconfig, "-f", "-", "-o", "json"]
        done = call_berth("simulate", *flags, input=yaml.dump(manifest))
        assert proxy.seen("^GET ")
        assert not proxy.seen("^(POST|PUT|PATCH|DELETE) ")
    assert outcome(done) == {manifest["metadata"]["name"]: kept_removed_placed}


@pytest.mark.parametrize("form", ["yaml", "json"])
def test_what_kubectl_prints(running, form, tmp_path):
    def simulate(kinds, *more):
        dump = running.kubectl("get", kinds, "-A", "-o", form).stdout
        return outcome(run_berth("simulate", "-f", "-", *more, "-o", "json", input=dump))

    (tmp_path / "web.yaml").write_text(yaml.dump(workload("Deployment", "web", replicas=9, cpu=2)))
    assert simulate("nodes,pods", tmp_path) == {"web": (4, 0, 2)}
    assert simulate("nodes,all") == {"web": (4, 0, 0), "db": (2, 0, 0), "agent": (2, 0, 0)}
