import pytest

from berth_scheduler.model.pod import GANG_LABEL
from tests.commands.support import rebalance
from tests.support.builders import HOSTNAME, ZONE, node, pod, taint
from tests.support.workloads import budget, running, workload, zones
from tests.support.world import apart, near, spread

WEB = {"app": "web"}


def web(on, hard=True, key=ZONE, **options):
    return workload("web", on, topology_spread_constraints=[spread(WEB, key, hard)], **options)


def routes(plan):
    return [(move.node, " ".join(move.to)) for move in plan.moves]


@pytest.mark.parametrize("hard", [True, False])
@pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet"])
def test_two_one_none_takes_one_move(hard, kind):
    plan = rebalance(*zones(1, 1, 2), *web("a1 a1 b1", hard, kind=kind))
    assert routes(plan) == [("a1", "c1 c2")]
    assert plan.moves[0].reason == "zone spread is 2/1/0, beyond maxSkew 1"
    assert (plan.left_alone, plan.unexamined) == ([], 0)


def test_a_step_counts_although_the_skew_stays():
    assert len(rebalance(*zones(1, 1, 1, 1), *web("a1 a1 b1 b1")).moves) == 2


def test_nothing_goes_toward_a_full_node():
    nodes = [node("a1", zone="a"), node("b1", zone="b"), node("c1", zone="c", pods=3)]
    plan = rebalance(*nodes, *web("a1 " * 7 + "b1 " * 5 + "c1 " * 3, hard=False))
    assert routes(plan) == [("a1", "b1")]
    assert [each.problem for each in plan.left_alone] == ["zone spread is 6/6/3, beyond maxSkew 1"]


def test_a_domain_that_no_pod_can_enter_does_not_stop_the_rest():
    closed = node("control", taints=[taint("control-plane")])
    plan = rebalance(*zones(3), closed, *web("a1 a1 a1 a1 a2 a3", hard=False, key=HOSTNAME))
    assert routes(plan) == [("a1", "a2 a3"), ("a1", "a3")]


def test_no_move_if_scores_would_bring_the_replacement_back():
    term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["a"]}]}
    drawn = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 9, "preference": term}]}
    objects = web("a1 a1", hard=False, affinity={"nodeAffinity": drawn})
    plan = rebalance(*zones(1, 1), *objects, running("x", "b1", cpu=3))
    assert plan.moves == []
    assert "could land on a1" in plan.left_alone[0].why


def test_no_move_if_one_tied_node_would_not_help():
    # The constraint that is broken is another pod's, so the replacement ties on every node.
    constraint = spread(WEB, ZONE, skew=2)
    owner, *pods = workload("web", "a1 a1", topology_spread_constraints=[constraint])
    strict = running("strict", "b1", topology_spread_constraints=[spread(WEB, ZONE)])
    plan = rebalance(*zones(2, 1), owner, *pods, strict, running("twin", "a2"))
    assert plan.moves == []
    assert "could land on a" in plan.left_alone[0].why


@pytest.mark.parametrize(("kind", "moves"), [("ReplicaSet", 0), ("StatefulSet", 1)])
def test_the_old_pod_may_still_be_terminating(kind, moves):
    nodes = [node("a1", zone="a"), *(node(n, zone=n[0], labels=WEB) for n in ("a2", "b1"))]
    objects = workload("web", "a1 b1", kind=kind, node_selector=WEB, affinity=apart(WEB, ZONE))
    assert len(rebalance(*nodes, *objects).moves) == moves


def test_node_affinity_comes_before_spread():
    nodes = [node("a1", zone="a"), node("b1", zone="b", labels=WEB)]
    constraint = spread(WEB, ZONE, hard=False) | {"nodeAffinityPolicy": "Ignore"}
    objects = workload("web", "a1 b1", node_selector=WEB, topology_spread_constraints=[constraint])
    plan = rebalance(*nodes, *objects)
    assert routes(plan) == [("a1", "b1")]
    assert plan.moves[0].reason == "required node affinity is not met"
    assert "2/0" in plan.left_alone[0].problem


def test_pod_affinity_and_anti_affinity_are_mended():
    cache = workload("cache", "a1 b1", affinity=near({"app": "db"}, ZONE))
    loners = workload("web", "a1 a1", affinity=apart(WEB, HOSTNAME))
    plan = rebalance(*zones(1, 1), *cache, *loners, *workload("db", "b1"))
    assert [(move.reason, move.to) for move in plan.moves] == [
        ("required pod affinity is not met", ["b1"]),
        ("required pod anti-affinity is not met", ["b1"]),
    ]


def test_a_pod_that_another_must_be_near_stays():
    term = near(WEB, HOSTNAME)
    term["podAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][0]["namespaces"] = [
        "default"
    ]
    followers = [running(f"near-{n}", n, affinity=term, namespace="other") for n in ("a1", "a2")]
    objects = [*zones(2, 1), *web("a1 a2")]
    assert len(rebalance(*objects, followers[0], namespace="default").moves) == 1
    assert rebalance(*objects, *followers, namespace="default").moves == []


def test_no_move_if_it_admits_a_pending_pod_to_the_same_room():
    nodes = [node("a1", zone="a"), node("a2", zone="a", labels=WEB), node("b1", labels=WEB, cpu=3)]
    objects = [*nodes, *workload("web", "a1 b1", cpu=3, node_selector=WEB)]
    assert len(rebalance(*objects).moves) == 1
    plan = rebalance(*objects, pod("rival", cpu=3, affinity=apart(WEB, ZONE)))
    assert plan.moves == []
    assert "default/rival" in plan.left_alone[0].why


def marked(key, value):
    return {"annotations": {key: value}}


NEVER = {
    "Job": {"kind": "Job"},
    "DaemonSet": {"kind": "DaemonSet"},
    "gang": {"labels": WEB | {GANG_LABEL: "g"}},
    "system-critical": {"priority": 2_000_000_000},
    "nodeName": {"pinned": "a1"},
    "emptyDir": {"volumes": [{"name": "v", "emptyDir": {}}]},
    "hostPath": {"volumes": [{"name": "v", "hostPath": {"path": "/x"}}]},
    "ephemeral": {"volumes": [{"name": "v", "ephemeral": {}}]},
    "default-scheduler": {"scheduler": "default-scheduler"},
    "static": marked("kubernetes.io/config.mirror", "x"),
    "safe-to-evict": marked("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
    "do-not-disrupt": marked("karpenter.sh/do-not-disrupt", "true"),
    "do-not-evict": marked("karpenter.sh/do-not-evict", "true"),
    "prefer-no-eviction": marked("descheduler.alpha.kubernetes.io/prefer-no-eviction", ""),
    "scaled": {"owner_spec": {"replicas": 1}},
}


@pytest.mark.parametrize(("word", "options"), NEVER.items(), ids=NEVER)
def test_pods_that_never_move(word, options):
    plan = rebalance(*zones(1, 1), *web("a1 a1", **options), allow_downtime=True)
    assert plan.moves == []
    assert word in plan.left_alone[0].why


def test_bare_pods_never_move():
    options = {"labels": WEB, "topology_spread_constraints": [spread(WEB, ZONE)]}
    plan = rebalance(*zones(1, 1), *(running(name, "a1", **options) for name in "xy"))
    assert (plan.moves, plan.left_alone[0].why) == ([], "it has no controller")


def test_a_marked_pod_does_not_hold_its_sibling():
    objects = web("a1 a1")
    objects[1]["metadata"] |= marked("karpenter.sh/do-not-disrupt", "true")
    assert [move.pod for move in rebalance(*zones(1, 1), *objects).moves] == ["default/web-1"]


def test_the_only_ready_replica_moves_only_on_request():
    objects = [*zones(1, 1), *web("a1 a1")]
    objects[-1]["status"]["conditions"] = []
    assert rebalance(*objects).moves == []
    assert [move.pod for move in rebalance(*objects, allow_downtime=True).moves] == [
        "default/web-0"
    ]


@pytest.mark.parametrize(("policy", "moves"), [("OrderedReady", 0), ("Parallel", 1)])
def test_a_stateful_set_that_waits_for_a_replica_would_make_no_replacement(policy, moves):
    objects = web("b1 a1 a1 a1", kind="StatefulSet", owner_spec={"podManagementPolicy": policy})
    objects[1]["status"]["conditions"] = []
    assert len(rebalance(*zones(1, 1), *objects).moves) == moves


def test_a_workload_that_is_changing_is_left_alone():
    terminating = web("a1 a1 a1")
    terminating[-1]["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
    updating = web("a1 a1", kind="StatefulSet", labels=WEB | {"controller-revision-hash": "old"})
    updating[0]["status"] = {"updateRevision": "new"}
    rolling = [
        each
        for hash_ in ("old", "new")
        for each in workload(
            f"web-{hash_}",
            "a1 a1",
            labels=WEB | {"pod-template-hash": hash_},
            topology_spread_constraints=[spread(WEB, ZONE)],
        )
    ]
    for objects, word in (terminating, "terminating"), (updating, "rollout"), (rolling, "rollout"):
        plan = rebalance(*zones(1, 1), *objects)
        assert plan.moves == []
        assert word in plan.left_alone[0].why


def test_pods_that_a_partition_holds_at_an_unseen_revision_stay():
    held = {"updateStrategy": {"rollingUpdate": {"partition": 2}}}
    labels = WEB | {"controller-revision-hash": "old"}
    objects = web("a1 a1", kind="StatefulSet", labels=labels, owner_spec=held)
    objects[0]["status"] = {"updateRevision": "new"}
    plan = rebalance(*zones(1, 1), *objects)
    assert plan.moves == []
    assert "rollout" in plan.left_alone[0].why


def test_a_spent_budget_holds():
    objects = [*zones(1, 1), *web("a1 a1 a1 a1")]
    assert rebalance(*objects, budget("web", 4, 4)).moves == []
    assert len(rebalance(*objects, budget("web", 4, 3)).moves) == 2


def test_scope_and_limit():
    objects = [*zones(1, 1), *web("a1 " * 8)]
    assert rebalance(*objects, namespace="other").moves == []
    plan = rebalance(*objects, max_moves=3)
    assert (len(plan.moves), plan.unexamined) == (3, 1)
