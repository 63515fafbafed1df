"""What the checks predict of a pinned pod is what a real kubelet does with it."""

import json

import pytest
import yaml

from tests.node import RealNode
from tests.support import eventually
from tests.support.builders import deployment, pod, taint
from tests.support.webhook import anti_affinity, as_kind, with_port

pytestmark = [pytest.mark.long, pytest.mark.cluster]

NODE = RealNode.name


@pytest.fixture(scope="module")
def real_node():
    with RealNode() as running:
        yield running


@pytest.fixture
def real(real_node):
    yield real_node
    api = real_node.api
    api.delete("Deployment")
    api.delete("DaemonSet")
    api.patch("Node", NODE, {"spec": {"taints": None, "unschedulable": None}})

    def emptied():
        api.delete("Pod", grace=1)
        for stranded in api.list("Pod", fields="spec.nodeName=absent"):
            api.delete("Pod", stranded["metadata"]["name"])
        return not api.list("ReplicaSet") and not api.list("Pod", "default")

    eventually(emptied, timeout=240, interval=1)


def apply(real, item, predicted):
    """Create `item`, having checked what lint says of it."""
    done = real.berth("lint", "-", "--cluster", "-o", "json", input=yaml.safe_dump(item))
    found = [each["check"] for each in json.loads(done.stdout)["findings"]]
    assert [check for check in found if check != "node-name"] == predicted.split()
    real.api.create(item)


def pinned(**options):
    return deployment("web", node=NODE, termination_grace_period_seconds=1, **options)


def pods(real, phase, reason=None):
    found = real.api.list("Pod", "default", fields=f"status.phase={phase}")
    return [
        p for p in found if (p["status"]["phase"], p["status"].get("reason")) == (phase, reason)
    ]


def cores(real):
    return int(real.api.get("Node", NODE)["status"]["allocatable"]["cpu"])


def test_too_large(real):
    apply(real, pinned(cpu=2 * cores(real)), "node-full")
    eventually(lambda: len(pods(real, "Failed", "OutOfcpu")) >= 5)


def test_an_exact_fit_runs(real):
    apply(real, pinned(cpu=f"{500 * cores(real)}m", replicas=2), "")
    eventually(lambda: len(pods(real, "Running")) == 2)


def test_a_selector_that_the_node_fails(real):
    apply(real, pinned(node_selector={"disk": "ssd"}), "node-mismatch")
    eventually(lambda: len(pods(real, "Failed", "NodeAffinity")) >= 5)


def test_not_all_replicas_fit(real):
    apply(real, pinned(cpu=f"{400 * cores(real)}m", replicas=3), "replicas-fit")
    eventually(lambda: len(pods(real, "Running")) == 2 and pods(real, "Failed", "OutOfcpu"))


@pytest.mark.parametrize("host_network", [False, True])
def test_a_host_port(real, host_network):
    apply(real, with_port(pinned(replicas=2), host_network), "host-port")
    eventually(lambda: len(pods(real, "Failed", "NodePorts")) >= 2)


def test_a_no_execute_taint(real):
    real.api.patch("Node", NODE, {"spec": {"taints": [taint("broken", effect="NoExecute")]}})
    apply(real, pinned(), "no-execute-taint")
    seen = set()

    def recreated():
        seen.update(each["metadata"]["uid"] for each in real.api.list("Pod", "default"))
        return len(seen) >= 5

    eventually(recreated)


def test_a_cordon_and_a_drain_are_bypassed(real):
    real.api.patch("Node", NODE, {"spec": {"unschedulable": True, "taints": [taint("closed")]}})
    apply(real, pinned(), "node-closed")
    (first,) = eventually(lambda: pods(real, "Running"))
    real.kubectl("drain", NODE)
    (second,) = eventually(lambda: pods(real, "Running"))
    assert second["metadata"]["uid"] != first["metadata"]["uid"]


def test_a_missing_device_is_dropped(real):
    apply(real, pinned(resources={"example.com/gpu": 1}), "resource-missing")
    eventually(lambda: pods(real, "Running"))


def test_a_critical_pod_evicts(real):
    apply(real, pinned(cpu=cores(real)), "")
    eventually(lambda: pods(real, "Running"))
    critical = pod("vip", node=NODE, cpu=1, priority_class_name="system-node-critical")
    done = real.berth("lint", "-", "--cluster", input=yaml.safe_dump(critical))
    assert "will evict other pods" in done.stdout
    real.api.create(critical)
    eventually(lambda: pods(real, "Failed", "Preempting"))


def test_simulate_names_the_kubelets_victims(real):
    """The Guaranteed pod would be the nearest fit, but Burstable ones go first."""
    unit = 100 * cores(real)
    sizes = {"guaranteed": 3, "tiny": 1, "small": 2, "large": 4}
    for name, size in sizes.items():
        made = pod(
            name,
            node=NODE,
            cpu=f"{size * unit}m",
            memory="32Mi",
            termination_grace_period_seconds=1,
        )
        resources = made["spec"]["containers"][0]["resources"]
        if name == "guaranteed":
            resources["limits"] = resources["requests"]
        real.api.create(made)
    eventually(lambda: len(pods(real, "Running")) == len(sizes))
    critical = pod("vip", node=NODE, cpu=f"{5 * unit}m", priority_class_name="system-node-critical")
    done = real.berth(
        "simulate", "--cluster", "-f", "-", "-o", "json", input=yaml.safe_dump(critical)
    )
    foreseen = {
        each["pod"].removeprefix("default/") for each in json.loads(done.stdout)["evictions"]
    }
    assert foreseen == {"large", "tiny"}
    real.api.create(critical)
    eventually(lambda: real.api.get("Pod", "vip")["status"]["phase"] == "Running")
    eventually(
        lambda: {p["metadata"]["name"] for p in pods(real, "Failed", "Preempting")} == foreseen
    )


def test_a_missing_node(real):
    apply(real, deployment("web", node="absent"), "node-missing")
    eventually(lambda: pods(real, "Pending"))
    real.api.create(pod("later", node=NODE, termination_grace_period_seconds=1))
    running = eventually(lambda: pods(real, "Running"))
    assert [each["metadata"]["name"] for each in running] == ["later"]


def test_a_waiting_claim_binds_only_through_the_scheduler(real):
    storage = {"storageClassName": "local", "accessModes": ["ReadWriteOnce"]}
    size = {"storage": "1Mi"}
    late = {"provisioner": "kubernetes.io/no-provisioner"}
    late["volumeBindingMode"] = "WaitForFirstConsumer"
    real.api.create({"kind": "StorageClass", "metadata": {"name": "local"}} | late)
    claim = storage | {"resources": {"requests": size}}
    real.api.create({"kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": claim})
    # A controller that has not yet seen the class would bind the claim at once.
    eventually(lambda: real.api.list("events", fields="reason=WaitForFirstConsumer"))
    volume = storage | {"capacity": size, "hostPath": {"path": "/run"}}
    real.api.create({"kind": "PersistentVolume", "metadata": {"name": "disk"}, "spec": volume})
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]

    def phase():
        return real.api.get("PersistentVolumeClaim", "data")["status"]["phase"]

    item = pinned(volumes=volumes)
    spec = item["spec"]["template"]["spec"]
    spec["containers"][0]["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
    apply(real, item, "unbound-claim")

    def reported(reason):
        events = real.api.list("events", fields=f"reason={reason}")
        return sum(event.get("count", 1) for event in events)

    # The kubelet has given up on the volume, and the controller has looked at the claim again.
    before = reported("WaitForFirstConsumer") + reported("WaitForPodScheduled")
    eventually(lambda: reported("FailedMount"))
    eventually(lambda: reported("WaitForFirstConsumer") + reported("WaitForPodScheduled") > before)
    assert (phase(), pods(real, "Running")) == ("Pending", [])
    apply(real, deployment("free", volumes=volumes, scheduler="default-scheduler"), "")
    eventually(lambda: phase() == "Bound")


def test_a_rollout_stalls_until_a_pod_may_go(real):
    item = deployment("web", affinity=anti_affinity(), scheduler="default-scheduler")
    item["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 1
    apply(real, item, "rollout-stall")
    eventually(lambda: pods(real, "Running"))
    real.kubectl("rollout", "restart", "deployment/web")
    status = ("rollout", "status", "deployment/web")
    assert real.kubectl(*status, "--timeout=8s", check=False).returncode == 1
    mended = {"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}}
    real.api.patch("Deployment", "web", mended)
    # kube-scheduler may not retry the new pod for five minutes, so give it a fresh one.
    eventually(lambda: not pods(real, "Running") or not pods(real, "Pending"))
    real.api.delete("Pod")
    real.kubectl(*status, "--timeout=120s")


def test_a_daemon_set_makes_no_pod_for_a_tainted_node(real):
    real.api.patch("Node", NODE, {"spec": {"taints": [taint("closed")]}})
    apply(real, as_kind("DaemonSet", pinned()), "node-closed")
    eventually(lambda: real.api.get("DaemonSet", "web")["status"].get("observedGeneration"))
    assert real.api.get("DaemonSet", "web")["status"]["desiredNumberScheduled"] == 0
    assert not real.api.list("Pod", "default")
    real.api.patch("Node", NODE, {"spec": {"taints": None}})
    eventually(lambda: pods(real, "Running"))
