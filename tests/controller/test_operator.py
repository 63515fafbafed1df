"""`berth controller` against a real API server, with the rights that deploy/ gives it."""

import socket

import pytest

from berth.sandbox.processes import Processes
from berth_scheduler.kube.lease import POLICY_HASH, SCHEDULER_NAMES
from berth_scheduler.model.pod import GANG_LABEL
from tests.support import builders, eventually
from tests.support.controller import start_controller
from tests.support.manifests import DEPLOY, apply_without_pods


@pytest.fixture(scope="module")
def controller(bare_cluster):
    apply_without_pods(bare_cluster)
    with Processes() as processes:
        process = start_controller(processes, bare_cluster)
        yield process
        assert process.stop(grace=30) == 0, process.output()


@pytest.fixture
def api(bare_cluster, controller):
    yield bare_cluster.api
    print(controller.output())


@pytest.fixture(scope="module")
def late_definition(bare_cluster, controller):
    bare_cluster.kubectl("apply", "-k", DEPLOY / "gangs")
    bare_cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")


def create_group(api, name, minimum, **member):
    """With options for a member, the group gets one, since an empty group is nobody's."""
    group = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup"}
    api.create(group | {"metadata": {"name": name}, "spec": {"minMember": minimum}})
    if member:
        api.create(builders.pod(name, labels={GANG_LABEL: name}, **member))


def let_two_passes_end(api, prefix):
    """The controller hears of its own writes before it hears of these, and each takes a pass."""
    for marker in (f"{prefix}-marker-1", f"{prefix}-marker-2"):
        create_group(api, marker, 1, scheduler="berth")
        wait_for(api, marker, phase="Pending")


def wait_for(api, name, **wanted):
    def check():
        assert wanted.items() <= api.get("PodGroup", name).get("status", {}).items()
        return True

    eventually(check)


def test_a_cluster_without_pod_groups_is_no_cause_for_a_warning(controller, api):
    assert "WARNING" not in controller.output()


def test_a_group_s_status_follows_its_members(api, late_definition):
    create_group(api, "train", 2)
    names = ["train-0", "train-1"]
    for name in names:
        api.create(builders.pod(name, labels={GANG_LABEL: "train"}))
    wait_for(api, "train", phase="Pending", running=0)
    for name in names:
        api.bind(name, "somewhere")
    wait_for(api, "train", phase="Scheduling")
    for name in names:
        api.status("Pod", name, {"phase": "Running"})
    wait_for(api, "train", phase="Running", running=2)
    for name in names:
        api.status("Pod", name, {"phase": "Succeeded"})
    wait_for(api, "train", phase="Finished", running=0, succeeded=2)

    group = api.get("PodGroup", "train")
    for metadata in (group["metadata"], api.get("Pod", names[0])["metadata"]):
        assert not {"finalizers", "annotations"} & metadata.keys()
    let_two_passes_end(api, "train")
    assert api.get("PodGroup", "train") == group


def test_a_member_that_leaves_is_no_longer_counted(api, late_definition):
    api.create(builders.pod("early", labels={GANG_LABEL: "solo"}, node="somewhere"))
    api.status("Pod", "early", {"phase": "Running"})
    # No pod can join a group with so long a name, and it must not spoil its neighbours' list.
    create_group(api, "x" * 100, 1)
    create_group(api, "solo", 1)
    wait_for(api, "solo", phase="Running", running=1)
    api.patch("Pod", "early", {"metadata": {"labels": None}})
    wait_for(api, "solo", phase="Pending", running=0)


def test_more_groups_than_one_list_covers(api, late_definition):
    for index in range(150):
        create_group(api, f"many-{index}", 1, scheduler="berth")

    def kept():
        return [each["metadata"]["name"] for each in api.list("PodGroup") if "status" in each]

    eventually(lambda: sum(name.startswith("many-") for name in kept()) == 150)


def test_only_groups_of_the_names_that_berth_serves_get_a_status(api, late_definition):
    create_group(api, "empty", 1)
    create_group(api, "theirs", 1, scheduler="scheduler-plugins")
    create_group(api, "ours", 1, scheduler="batch")
    let_two_passes_end(api, "names")
    assert not any("status" in api.get("PodGroup", name) for name in ("empty", "theirs", "ours"))
    annotations = {SCHEDULER_NAMES: "batch", POLICY_HASH: "1"}
    metadata = {"name": "berth-batch", "namespace": "kube-system", "annotations": annotations}
    api.create({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata})
    wait_for(api, "ours", phase="Pending")
    assert not any("status" in api.get("PodGroup", name) for name in ("empty", "theirs"))


def test_it_leaves_a_status_that_another_controller_writes(api, late_definition):
    create_group(api, "shared", 1, scheduler="berth")
    wait_for(api, "shared", phase="Pending")
    # As scheduler-plugins' controller does, once minMember pods exist.
    theirs = {"status": {"phase": "Scheduling"}}
    written = api.patch("PodGroup", "shared/status?fieldManager=controller", theirs)
    let_two_passes_end(api, "shared")
    assert api.get("PodGroup", "shared") == written


def test_it_carries_on_after_the_api_server_restarts(bare_cluster, api, late_definition):
    bare_cluster.restart_api_server()
    eventually(lambda: api.send("GET", api.path("PodGroup")).status == 200)
    create_group(api, "after-restart", 1, scheduler="berth")
    wait_for(api, "after-restart", phase="Pending")


def test_a_taken_port_is_one_line(bare_cluster):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"--health-listen=127.0.0.1:{taken.getsockname()[1]}"
        done = bare_cluster.berth("controller", "--no-certificates", address)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    assert "address already in use" in done.stderr.lower()
