"""The kubelet's admission. `tests/node` checks the same model against a real one."""

import pytest

from berth_scheduler.emulation.kubelet import admit
from berth_scheduler.model.pod_reader import read_pod
from tests.commands.support import cluster_of
from tests.support.builders import node, pod, taint

GPU = "example.com/gpu"
CRITICAL = 2_000_000_000


def admitted(subject, *objects):
    cluster = cluster_of(objects)
    return admit(read_pod(subject), cluster.node("a"), cluster)


def guaranteed(name, cpu):
    made = pod(name, cpu=cpu, memory="1Mi", node="a")
    resources = made["spec"]["containers"][0]["resources"]
    resources["limits"] = resources["requests"]
    return made


def test_a_device_that_the_node_does_not_list_is_dropped():
    asking = pod("p", resources={GPU: 1})
    assert (admitted(asking, node("a")).reasons, admitted(asking, node("a")).missing) == ([], [GPU])
    assert admitted(asking, node("a", resources={GPU: 0})).reasons == [f"Insufficient {GPU}"]


def test_it_keeps_no_room_for_a_nominated_pod():
    nominee = pod("nominee", cpu=4, priority=9) | {"status": {"nominatedNodeName": "a"}}
    assert admitted(pod("p", cpu=4), node("a"), nominee).reasons == []


def test_only_a_no_execute_taint_counts():
    closed = node("a", unschedulable=True, taints=[taint("x"), taint("y", effect="NoExecute")])
    assert admitted(pod("p"), closed).reasons == ["NoExecute taint y"]


RESIDENTS = [
    guaranteed("guaranteed", 3),
    *(pod(name, cpu=cpu, node="a") for name, cpu in [("tiny", 1), ("small", 2), ("large", 4)]),
    pod("best-effort", node="a"),
]


@pytest.mark.parametrize(
    ("cpu", "slots", "victims"),
    [
        (2, 110, ["small"]),
        (3, 110, ["large"]),
        (5, 110, ["large", "tiny"]),
        (8, 110, ["guaranteed", "large", "tiny"]),
        (None, 5, ["best-effort"]),
    ],
)
def test_a_critical_pod_evicts_by_qos_class_and_nearest_size(cpu, slots, victims):
    found = admitted(
        pod("p", cpu=cpu, priority=CRITICAL), node("a", cpu=10, pods=slots), *RESIDENTS
    )
    assert (found.reasons, [victim.name for victim in found.victims]) == ([], victims)


@pytest.mark.parametrize(
    "subject",
    [
        pod("p", cpu=2, priority=CRITICAL - 1),
        pod("p", cpu=3, priority=CRITICAL),
        pod("p", cpu=2, priority=CRITICAL, node_selector={"disk": "ssd"}),
    ],
)
def test_nobody_is_evicted_for_a_pod_that_would_still_not_run(subject):
    residents = pod("plain", cpu=2, node="a"), pod("peer", cpu=2, node="a", priority=CRITICAL)
    found = admitted(subject, node("a"), *residents)
    assert found.victims == [] and "Insufficient cpu" in found.reasons


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"cpu": 2}, None),
        ({"cpu": 3, "memory": "1Ti"}, "OutOfcpu"),
        ({"memory": "1Ti", "resources": {GPU: 1}}, "OutOfmemory"),
        ({"resources": {GPU: 1}}, f"OutOf{GPU}"),
        ({"cpu": 3, "node_selector": {"disk": "ssd"}}, "OutOfcpu"),
        ({"cpu": 3, "node_selector": {"disk": "ssd"}, "priority": CRITICAL}, "NodeAffinity"),
        ({"cpu": 3, "priority": CRITICAL}, None),
        ({"cpu": 5, "priority": CRITICAL}, "UnexpectedAdmissionError"),
        ({"tolerations": []}, "TaintToleration"),
    ],
)
def test_a_rejection_names_the_first_fault(options, reason):
    tainted = node("a", resources={GPU: 0}, taints=[taint("x", effect="NoExecute")])
    subject = pod("p", **{"tolerations": [{"operator": "Exists"}]} | options)
    found = admitted(subject, tainted, pod("resident", cpu=2, node="a"))
    assert (found.rejection and found.rejection.reason) == reason
    assert bool(found.reasons) == bool(reason)
