"""WaitForFirstConsumer claims, with the real volume controller."""

import pytest

from tests.chaos.workload import pod_group
from tests.service.test_gangs import bound, install_crd, members
from tests.support import eventually
from tests.support.builders import node, pod
from tests.support.waiting import claim, storage_class, uses, volume

SELECTED = "volume.kubernetes.io/selected-node"


@pytest.fixture(scope="module", autouse=True)
def _volume_controller(bare_cluster):
    bare_cluster.start_controller_manager("--controllers=persistentvolume-binder,serviceaccount")


def selected_node(api, name):
    return api.get("persistentvolumeclaims", name)["metadata"].get("annotations", {}).get(SELECTED)


def test_each_pod_follows_a_volume_of_its_own(cluster, api, start):
    api.create(storage_class("local", "kubernetes.io/no-provisioner"))
    api.create_all(node(f"n{i}") for i in range(4))
    api.create_all(volume(f"on-n{i}", "local", on=f"n{i}") for i in (1, 3))
    api.create_all(claim(name, "local") for name in "abc")
    start()
    api.create_all(pod(name, volumes=uses(name)) for name in "abc")
    eventually(lambda: {cluster.node_of(name) for name in "abc"} == {"n1", "n3", None})
    for name in filter(cluster.node_of, "abc"):
        bound_to = api.get("persistentvolumeclaims", name)["spec"]["volumeName"]
        assert bound_to == f"on-{cluster.node_of(name)}"

    api.create(volume("on-n0", "local", on="n0"))
    eventually(lambda: {cluster.node_of(name) for name in "abc"} == {"n0", "n1", "n3"})


def test_a_slow_provisioner_holds_up_no_other_pod_and_may_decline(cluster, api, start):
    api.create_all([storage_class("disks", "disks.example.com"), node("n1")])
    api.create_all(claim(f"slow-{i}", "disks") for i in range(80))
    scheduler = start()
    api.create_all(pod(f"slow-{i}", volumes=uses(f"slow-{i}")) for i in range(80))
    eventually(lambda: selected_node(api, "slow-0") == "n1")
    api.create(pod("quick"))
    eventually(lambda: cluster.node_of("quick"))
    # A scheduler that knows the later claim has also seen its own write to the first.
    api.create_all([claim("marker", "disks"), pod("marker", volumes=uses("marker"))])
    eventually(lambda: selected_node(api, "marker"))
    scheduler.wait_for("berth_writes_pending", 0, kind="bind")
    assert cluster.node_of("slow-0") is None

    api.patch("persistentvolumeclaims", "slow-0", {"metadata": {"annotations": {SELECTED: None}}})
    condition = eventually(lambda: cluster.scheduled_condition("slow-0"))
    assert condition["message"].startswith('running PreBind plugin "VolumeBinding"')
    eventually(lambda: selected_node(api, "slow-0") == "n1")

    made = volume("made", "disks", on="n1")
    uid = api.get("persistentvolumeclaims", "slow-0")["metadata"]["uid"]
    made["spec"]["claimRef"] = {"namespace": "default", "name": "slow-0", "uid": uid}
    api.create(made)
    assert eventually(lambda: cluster.node_of("slow-0")) == "n1"


def test_a_gang_is_bound_only_once_its_last_volume_is_there(cluster, api, start):
    install_crd(cluster)
    api.create_all(
        [storage_class("disks", "disks.example.com"), claim("data", "disks"), node("n1")]
    )
    scheduler = start()
    plain, with_volume = members("job", 2)
    with_volume["spec"]["volumes"] = uses("data")
    api.create_all([pod_group("job", 2), plain, with_volume])
    eventually(lambda: selected_node(api, "data") == "n1")
    scheduler.wait_for("berth_writes_pending", 0, kind="bind")
    assert bound(api, "job") == 0

    made = volume("made", "disks", on="n1")
    uid = api.get("persistentvolumeclaims", "data")["metadata"]["uid"]
    made["spec"]["claimRef"] = {"namespace": "default", "name": "data", "uid": uid}
    api.create(made)
    eventually(lambda: bound(api, "job") == 2)
