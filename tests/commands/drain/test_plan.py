import pytest

from berth_scheduler.commands.drain import text as drain_text
from berth_scheduler.framework.contract import Plugin
from berth_scheduler.model.pod import GANG_LABEL
from tests.commands.support import drain
from tests.support.builders import HOSTNAME, ZONE, node, pod
from tests.support.workloads import budget, running, workload, zones
from tests.support.world import apart, near, spread

WEB = {"app": "web"}
DATA = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
IGNORE = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}


def fates(plan):
    return {
        each.pod.removeprefix("default/"): f"{each.fate} {each.to}".strip() for each in plan.pods
    }


def bound_claim(name, key, value, **source):
    term = {"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}
    annotations = {"pv.kubernetes.io/bind-completed": "yes"}
    return [
        {
            "kind": "PersistentVolumeClaim",
            "metadata": {"name": name, "annotations": annotations},
            "spec": {"volumeName": name, "storageClassName": "late"},
        },
        {
            "kind": "PersistentVolume",
            "metadata": {"name": name},
            "spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}, **source},
        },
    ]


def gang(size, on, **spec):
    group = {"kind": "PodGroup", "metadata": {"name": "g"}, "spec": {"minMember": size, **spec}}
    return [group, *workload("g", on, cpu=2, labels={GANG_LABEL: "g"})]


CASES = {
    "room elsewhere": (workload("web", "a1"), {"web-0": "moves b1"}),
    "no room": (workload("web", "a1 b1", cpu=3), {"web-0": "pending"}),
    "bare pod": ([running("bare", "a1")], {"bare": "lost"}),
    "pinned template": (workload("web", "a1", pinned="a1"), {"web-0": "returns a1"}),
    "template pinned elsewhere since": (workload("web", "a1", pinned="b1"), {"web-0": "moves b1"}),
    "template pinned to a full node": (
        [*workload("web", "a1", cpu=2, pinned="b1"), running("x", "b1", cpu=3)],
        {"web-0": "pending"},
    ),
    "template pinned to no node": (workload("web", "a1", pinned="gone"), {"web-0": "pending"}),
    "tolerates the cordon": (
        workload("web", "a1 b1", cpu=3, tolerations=[{"operator": "Exists"}]),
        {"web-0": "returns a1"},
    ),
    "a cordoned zone still counts for hard spread": (
        workload("web", "a1 b1", topology_spread_constraints=[spread(WEB, ZONE)]),
        {"web-0": "pending"},
    ),
    "unless taints are honoured": (
        workload(
            "web",
            "a1 b1",
            topology_spread_constraints=[spread(WEB, ZONE) | {"nodeTaintsPolicy": "Honor"}],
        ),
        {"web-0": "moves b1"},
    ),
    "anti-affinity": (
        workload("web", "a1 b1", affinity=apart(WEB, HOSTNAME)),
        {"web-0": "pending"},
    ),
    "follows a pod that moves after it": (
        [*workload("cache", "a1", affinity=near(WEB, HOSTNAME)), *workload("web", "a1")],
        {"cache-0": "moves b1", "web-0": "moves b1"},
    ),
    "spent budget": ([*workload("web", "a1 b1"), budget("web", 2, 2)], {"web-0": "blocked"}),
    "a budget refills": (
        [*workload("web", "a1 a1 a1"), budget("web", 3, 2)],
        dict.fromkeys(["web-0", "web-1", "web-2"], "moves b1"),
    ),
    "a Pending replacement keeps the budget spent": (
        [*workload("web", "a1 a1 b1", cpu=2), running("x", "b1", cpu=1), budget("web", 3, 2)],
        {"web-0": "pending", "web-1": "blocked"},
    ),
    "a budget with an empty selector covers its namespace": (
        [*workload("web", "a1"), budget("all", 1, 1, selector={})],
        {"web-0": "blocked"},
    ),
    "two budgets": (
        [*workload("web", "a1"), budget("web", 1, 0), budget("web", 1, 0, name="other")],
        {"web-0": "blocked"},
    ),
    "preempts": (
        [*workload("web", "a1", cpu=3, priority=9), running("low", "b1", cpu=3)],
        {"web-0": "moves b1", "low": "lost"},
    ),
    "a Job retries": (workload("job", "a1", kind="Job"), {"job-0": "moves b1"}),
    "a Job with no retries": (
        workload("job", "a1", kind="Job", owner_spec={"backoffLimit": 0}),
        {"job-0": "lost"},
    ),
    "a Job that ignores evictions": (
        workload(
            "job", "a1", kind="Job", owner_spec={"backoffLimit": 0, "podFailurePolicy": IGNORE}
        ),
        {"job-0": "moves b1"},
    ),
    "local volume": (
        [*workload("db", "a1", volumes=DATA), *bound_claim("data", HOSTNAME, "a1", local={})],
        {"db-0": "pending"},
    ),
    "a gang that fits": (gang(2, "a1 a1"), {"g-0": "moves b1", "g-1": "moves b1"}),
    "a gang that half fits": (
        [*gang(2, "a1 a1"), running("x", "b1", cpu=1)],
        {"g-0": "pending", "g-1": "pending"},
    ),
    "a gang whose minResources do not fit": (
        gang(1, "a1", minResources={"cpu": "5"}),
        {"g-0": "pending"},
    ),
    "a gang whose minResources fit": (
        gang(1, "a1", minResources={"cpu": "4"}),
        {"g-0": "moves b1"},
    ),
}


@pytest.mark.parametrize(("objects", "wanted"), CASES.values(), ids=CASES)
def test_fates(objects, wanted):
    plan = drain("a1", *zones(1, 1), *objects)
    assert fates(plan) == wanted
    assert plan.safe == all(fate.startswith("moves") for fate in wanted.values())
    assert all(each.reason for each in plan.pods if each.fate != "moves")


@pytest.mark.parametrize(
    ("phase", "healthy", "spec", "fate"),
    [
        ("Running", 1, {}, "moves b1"),
        ("Running", 0, {}, "blocked"),
        ("Running", 0, {"unhealthyPodEvictionPolicy": "AlwaysAllow"}, "moves b1"),
        ("Pending", 0, {}, "moves b1"),
    ],
)
def test_unready_pods_under_a_spent_budget(phase, healthy, spec, fate):
    web = workload("web", "a1 b1")
    web[1]["status"] = {"phase": phase}
    assert fates(drain("a1", *zones(1, 1), *web, budget("web", healthy, 1, **spec))) == {
        "web-0": fate
    }


@pytest.mark.parametrize(
    ("unready", "spec", "fate"),
    [
        (0, {}, "pending"),
        (0, {"podManagementPolicy": "Parallel"}, "moves b1"),
        (0, {"ordinals": {"start": 1}}, "moves b1"),
        (1, {}, "moves b1"),
        (2, {}, "moves b1"),
    ],
)
def test_a_stateful_set_remakes_no_pod_after_one_that_is_not_ready(unready, spec, fate):
    owner, *pods = workload("db", "b1 a1 b1", kind="StatefulSet", owner_spec=spec)
    pods[unready]["status"]["conditions"] = []
    plan = drain("a1", *zones(1, 1), owner, *pods)
    assert fates(plan) == {"db-1": fate}
    assert plan.safe or "default/db-0" in plan.pods[0].reason


@pytest.mark.parametrize(
    ("kind", "replicas", "cpu", "wanted"),
    [
        ("StatefulSet", 2, 1, {"db-1": "moves b1"}),
        ("StatefulSet", 2, 3, {"db-1": "pending"}),
        ("StatefulSet", 1, 3, {}),
        ("ReplicaSet", 2, 3, {}),
    ],
)
def test_a_terminating_pod_of_a_stateful_set_is_yet_to_be_replaced(kind, replicas, cpu, wanted):
    objects = workload("db", "b1 a1", kind=kind, cpu=cpu, owner_spec={"replicas": replicas})
    objects[-1]["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
    assert fates(drain("a1", *zones(1, 1), *objects)) == wanted


def test_daemon_set_and_static_pods_are_set_apart():
    static = running("etcd", "a1", annotations={"kubernetes.io/config.mirror": "x"})
    plan = drain("a1", *zones(1, 1), *workload("agent", "a1 b1", kind="DaemonSet"), static)
    assert (plan.safe, plan.pods) == (True, [])
    assert (plan.daemon_set_pods, plan.static_pods) == (["default/agent-0"], ["default/etcd"])


def test_an_empty_dir_is_reported_and_does_not_fail_the_plan():
    scratch = [{"name": "tmp", "emptyDir": {}}]
    plan = drain("a1", *zones(1, 1), *workload("web", "a1", volumes=scratch))
    assert (plan.safe, plan.pods[0].local_data) == (True, ("emptyDir",))


def test_a_zonal_volume_is_not_local():
    db = [*workload("db", "a1", volumes=DATA), *bound_claim("data", ZONE, "a")]
    plan = drain("a1", *zones(2, 1), *db)
    assert (fates(plan), plan.pods[0].local_data) == ({"db-0": "moves a2"}, ())


def test_an_ephemeral_volume_does_not_tie_the_replacement_to_the_node():
    claim, volume = bound_claim("web-0-tmp", HOSTNAME, "a1")
    claim["metadata"]["ownerReferences"] = [{"uid": "uid-web-0", "controller": True}]
    storage_class = {
        "kind": "StorageClass",
        "metadata": {"name": "late"},
        "provisioner": "example.com/disk",
        "volumeBindingMode": "WaitForFirstConsumer",
    }
    web = workload("web", "a1", volumes=[{"name": "tmp", "ephemeral": {}}])
    plan = drain("a1", *zones(1, 1), *web, claim, volume, storage_class)
    assert fates(plan) == {"web-0": "moves b1"}


def test_the_replacement_comes_from_a_template_that_was_edited():
    edited, _ = workload("web", "a1", cpu=5)
    _, old = workload("web", "a1", cpu=1)
    assert fates(drain("a1", *zones(1, 1), edited, old)) == {"web-0": "pending"}


def test_an_injected_sidecar_is_counted_in_the_replacement():
    owner, _ = workload("web", "a1", cpu=1)
    _, injected = workload("web", "a1", cpu=3)
    plan = drain("a1", *zones(1, 1), owner, injected, running("x", "b1", cpu=2))
    assert fates(plan) == {"web-0": "pending"}


def test_a_drain_that_order_decides_is_not_called_safe():
    nodes = [node("a1"), node("b1", cpu=3), node("b2", cpu=1)]
    plan = drain("a1", *nodes, *workload("big", "a1", cpu=3), *workload("small", "a1", cpu=1))
    assert not plan.safe
    assert 0 < plan.orders_safe < plan.orders_tried
    assert "It depends on order" in drain_text.render(plan)


def test_an_unknown_controller_is_noted():
    plan = drain("a1", *zones(1, 1), *workload("db", "a1", kind="Postgres"))
    assert plan.safe
    assert "Postgres default/db" in plan.notes[0]


def test_a_pod_that_an_unknown_controller_pinned_comes_back():
    _, pinned = workload("db", "a1", kind="Postgres")
    pinned["metadata"]["managedFields"] = [{"fieldsV1": {"f:spec": {"f:nodeName": {}}}}]
    assert fates(drain("a1", *zones(1, 1), pinned)) == {"db-0": "returns a1"}


def test_plugins_see_the_annotations_of_a_replacement():
    class Picky(Plugin):
        def pre_enqueue(self, pod):
            return pod.annotations.get("hold")

    web = workload("web", "a1", annotations={"hold": "yes"})
    assert fates(drain("a1", *zones(1, 1), *web, plugins=[Picky()])) == {"web-0": "pending"}


@pytest.mark.parametrize("in_gang", [False, True])
def test_a_pinned_victim_that_keeps_taking_its_room_back_ends_the_plan(in_gang):
    labels = {GANG_LABEL: "g"} if in_gang else None
    urgent = workload("urgent", "a1", cpu=3, priority=9, labels=labels)
    plan = drain(
        "a1", *zones(1, 1), gang(1, "")[0], *urgent, *workload("pinned", "b1", cpu=3, pinned="b1")
    )
    assert fates(plan) == {"urgent-0": "moves b1", "pinned-0": "pending"}
    assert plan.pods[0].reason == "default/urgent-0 would preempt it again and again"


def test_a_preemptor_whose_plugin_keeps_failing_ends_the_plan():
    class Failing(Plugin):
        def reserve(self, pod, node):
            assert not pod.priority

    objects = *workload("urgent", "a1", cpu=3, priority=9), *workload("low", "b1", cpu=3)
    plan = drain("a1", *zones(1, 1), *objects, plugins=[Failing()])
    assert fates(plan) == {"urgent-0": "pending", "low-0": "pending"}


def test_room_that_is_kept_for_another_schedulers_nominee_is_not_used():
    nominee = pod("nominee", cpu=3, priority=9, scheduler="other") | {
        "status": {"nominatedNodeName": "b1"}
    }
    plan = drain("a1", *zones(1, 1), nominee, *workload("web", "a1", cpu=3))
    assert fates(plan) == {"web-0": "pending"}


def test_a_pending_member_counts_for_its_gang_and_gets_no_fate():
    waiting = pod("late", cpu=1, labels={GANG_LABEL: "g"})
    plan = drain("a1", *zones(1, 1), *gang(2, "a1"), waiting)
    assert fates(plan) == {"g-0": "moves b1"}
    # In the orders where it is placed before the urgent pod is evicted, it is then preempted.
    urgent = workload("urgent", "a1", cpu=4, priority=9)
    plan = drain("a1", node("a1", cpu=8), node("b1"), *gang(1, "a1"), waiting, *urgent)
    assert fates(plan) == {"g-0": "pending", "urgent-0": "moves b1"}


def test_a_preemptor_tells_its_victim_from_the_victims_replacement():
    """Both have one name. Two victims, since the preemptor waits until the last has gone."""
    objects = *workload("urgent", "a1", cpu=4, priority=9), *workload("low", "b1 b1", cpu=2)
    plan = drain("a1", *zones(1, 1), *objects)
    assert fates(plan) == {"urgent-0": "moves b1", "low-0": "pending", "low-1": "pending"}
