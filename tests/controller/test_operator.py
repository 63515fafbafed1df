"""`berth controller` against a real API server, with the rights that deploy/ gives it."""

import socket

import pytest

from berth.sandbox.processes import Processes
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


def create_group(api, name, minimum):
    group = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup"}
    api.create(group | {"metadata": {"name": name}, "spec": {"minMember": minimum}})


def wait_for(api, name, **wanted):
    def check():
        assert wanted.items() <= api.get("PodGroup", name).get("status", {}).items()
        return True

    eventually(check)


def test_a_cluster_without_pod_groups_is_no_cause_for_a_warning(controller, api):
    assert "WARNING" not in controller.output()


def test_a_group_s_status_follows_its_members(api, late_definition):
    create_group(api, "train", 2)
    wait_for(api, "train", phase="Pending", running=0)
    names = ["train-0", "train-1"]
    for name in names:
        api.create(builders.pod(name, labels={GANG_LABEL: "train"}))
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
    # The controller hears of its own write before it hears of these, and each takes a new pass.
    for marker in ("marker-1", "marker-2"):
        create_group(api, marker, 1)
        wait_for(api, marker, phase="Pending")
    assert api.get("PodGroup", "train") == group


def test_a_member_that_leaves_is_no_longer_counted(api, late_definition):
    api.create(builders.pod("early", labels={GANG_LABEL: "solo"}, node="somewhere"))
    api.status("Pod", "early", {"phase": "Running"})
    # No pod can join a group with so long a name, and it must not spoil its neighbours' list.
    create_group(api, "x" * 100, 1)
    create_group(api, "solo", 1)
    wait_for(api, "solo", phase="Running", running=1)
    wait_for(api, "x" * 100, phase="Pending")
    api.patch("Pod", "early", {"metadata": {"labels": None}})
    wait_for(api, "solo", phase="Pending", running=0)


def test_more_groups_than_one_list_covers(api, late_definition):
    for index in range(150):
        create_group(api, f"many-{index}", 1)
    eventually(lambda: all("status" in group for group in api.list("PodGroup")))


def test_it_carries_on_after_the_api_server_restarts(bare_cluster, api, late_definition):
    bare_cluster.restart_api_server()
    eventually(lambda: api.send("GET", api.path("PodGroup")).status == 200)
    create_group(api, "after-restart", 1)
    wait_for(api, "after-restart", phase="Pending")


def test_a_taken_port_is_one_line(bare_cluster):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"--health-listen=127.0.0.1:{taken.getsockname()[1]}"
        done = bare_cluster.berth("controller", "--no-certificates", address)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    assert "address already in use" in done.stderr.lower()
