"""Binds a second when the API server's flow control rejects all but a few writes at a time."""

import sys
import time

from tests.support import builders, eventually
from tests.support.cluster import NO_CONTROLLERS, Cluster
from tests.support.scheduler import Scheduler

PODS, PATIENCE_SECONDS = 1000, 60


def throttled_account(cluster):
    """A kubeconfig whose binds, conditions and events share a priority level of a few seats."""
    account = {"name": "scheduler", "namespace": "default"}
    kubeconfig = cluster.service_account_kubeconfig("default", "scheduler")
    cluster.kubectl(
        "create",
        "clusterrolebinding",
        "scheduler",
        "--clusterrole=cluster-admin",
        "--serviceaccount=default:scheduler",
    )
    limited = {
        "nominalConcurrencyShares": 2,
        "borrowingLimitPercent": 0,
        "limitResponse": {"type": "Reject"},
    }
    writes = {"resources": ["pods/binding", "pods/status", "events"], "verbs": ["create", "patch"]}
    rule = {
        "subjects": [{"kind": "ServiceAccount", "serviceAccount": account}],
        "resourceRules": [writes | {"apiGroups": ["*"], "namespaces": ["*"]}],
    }
    for kind, spec in (
        ("PriorityLevelConfiguration", {"type": "Limited", "limited": limited}),
        (
            "FlowSchema",
            {
                "priorityLevelConfiguration": {"name": "few"},
                "matchingPrecedence": 300,
                "rules": [rule],
            },
        ),
    ):
        cluster.api.create({"kind": kind, "metadata": {"name": "few"}, "spec": spec})
    eventually(lambda: cluster.api.get("FlowSchema", "few")["status"].get("conditions"))
    return kubeconfig


def rate(name, start):
    with Cluster([NO_CONTROLLERS]) as cluster:
        api, kubeconfig = cluster.api, throttled_account(cluster)
        api.create_all(builders.node(f"n{index}") for index in range(20))
        api.create_all(builders.pod(f"p{index}", cpu="10m") for index in range(PODS))
        began, left = time.monotonic(), PODS
        start(cluster, kubeconfig)
        while left and time.monotonic() - began < PATIENCE_SECONDS:
            time.sleep(0.5)
            left = len(api.list("pods", fields="spec.nodeName="))
        seconds = time.monotonic() - began
    print(f"{name}: {PODS - left} of {PODS} pods in {seconds:.1f} s from its start", flush=True)
    return (PODS - left) / seconds


def kube_scheduler(qps):
    def start(cluster, kubeconfig):
        connection = {"kubeconfig": str(kubeconfig), "qps": qps, "burst": 2 * qps}
        config = {"clientConnection": connection, "profiles": [{"schedulerName": "berth"}]}
        cluster.start_kube_scheduler(config=config)

    return start


def main():
    ours = rate("berth", lambda cluster, kubeconfig: Scheduler(cluster.processes, kubeconfig))
    theirs = max(rate(f"kube-scheduler, qps {qps}", kube_scheduler(qps)) for qps in (50, 5000))
    print(f"{ours / theirs:.1f}x the better of kube-scheduler's rates (target 1x)")
    return 0 if ours >= theirs else 1


if __name__ == "__main__":
    sys.exit(main())
