"""Explanations of small clusters, with no API server."""

import pytest

from berth_scheduler.commands.explain.diagnosis import explain
from berth_scheduler.commands.explain.text import render
from berth_scheduler.framework.contract import Plugin, Rejection
from berth_scheduler.model.kinds import Kind
from berth_scheduler.state.cluster import Cluster
from tests.engine.test_queue import created
from tests.engine.test_reservations import big, filled, job
from tests.support.builders import HOSTNAME, ZONE, node, pod, taint
from tests.support.world import profiles_with

GPU = "nvidia.com/gpu"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def explained(subject, *objects, plugins=()):
    cluster = Cluster()
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    subject.setdefault("status", {"conditions": [condition]})
    for obj in (*objects, subject):
        cluster.apply(Kind(obj["kind"]), obj)
    before = dict(cluster.pods), [each.json for each in cluster.nodes]
    found = explain(subject, cluster, profiles_with(plugins), [])
    assert (dict(cluster.pods), [each.json for each in cluster.nodes]) == before
    assert render(found)
    return found


def advice(found):
    return [change.text for change in found.suggestion.changes]


def findings(found):
    return {finding.id: finding.text for finding in found.findings}


def apart(key):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": "web"}}}
    return {"podAntiAffinity": {REQUIRED: [term]}}


def test_the_whole_text():
    found = explained(
        pod("web", cpu="2300m", memory="1Gi"),
        node("worker-1", cpu=1, taints=[taint("team", "ml")]),
        node("worker-2", cpu=2),
        node("worker-3", cpu=1),
    )
    assert render(found).splitlines() == [
        "default/web is Pending, for berth. It fits on 0 of 3 nodes.",
        "",
        "What rules each node out:",
        "  2 nodes: worker-2, worker-3",
        "    - Insufficient cpu",
        "  1 node: worker-1",
        "    - had untolerated taint(s)",
        "    - Insufficient cpu",
        "",
        "Nearest misses:",
        "  worker-2: 300m more CPU",
        "  worker-3: 1300m more CPU",
        "  worker-1: 1300m more CPU; has the taint team=ml:NoSchedule",
        "",
        "The smallest change that lets it fit (checked by a trial):",
        "  - lower its CPU request from 2300m to 2",
        "  It then fits on worker-2.",
    ]


CORDON = taint("node.kubernetes.io/unschedulable")
SPREAD = {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
SPREAD["labelSelector"] = {"matchLabels": {"app": "web"}}
WEB = {"app": "web"}


@pytest.mark.parametrize(
    ("subject", "others", "expected"),
    [
        (pod("p"), [node("a", unschedulable=True, taints=[CORDON])], ["uncordon a"]),
        (
            pod("p"),
            [node("a", taints=[taint("node.kubernetes.io/not-ready")])],
            ["bring node a back to health (not-ready)"],
        ),
        (
            pod("p", node_selector={"disk": "sdd", ZONE: "z"}),
            [node("a", zone="z", labels={"disk": "ssd"})],
            ["drop disk=sdd from its nodeSelector (a has disk=ssd)"],
        ),
        (
            pod("p", resources={GPU: 1}),
            [node("cpu-only"), node("a", resources={GPU: 1}, taints=[taint("gpu")])],
            ["tolerate the taint gpu:NoSchedule"],
        ),
        (
            pod("p", resources={GPU: 1}),
            [
                node("a", resources={GPU: 1}),
                pod("idle", node="a"),
                pod("busy", node="a", resources={GPU: 1}),
            ],
            ["move pod default/busy off a"],
        ),
        (
            pod("p", labels=WEB),
            [
                node("a", zone="z"),
                node("b", zone="z", cpu=1, unschedulable=True),
                pod("loner", node="b", affinity=apart(ZONE)),
            ],
            ["move pod default/loner off b"],
        ),
        (
            pod("p", affinity=apart(HOSTNAME)),
            [node("a"), pod("web", node="a", labels=WEB)],
            [f"drop its required pod anti-affinity on {HOSTNAME}, or make it preferred"],
        ),
        (
            pod("p", cpu=1, labels=WEB, topology_spread_constraints=[SPREAD]),
            [node("a", zone="a"), node("b", zone="b", cpu=0), pod("web", node="a", labels=WEB)],
            [f"raise maxSkew on {ZONE} to 2"],
        ),
        (
            pod("p", cpu=5),
            [node("a", pods=1), pod("full", cpu=4, node="a")],
            ["lower its CPU request from 5 to 4", "move pod default/full off a"],
        ),
        (
            pod("p", cpu=5, scheduling_gates=[{"name": "quota"}]),
            [node("a")],
            ["lift quota", "lower its CPU request from 5 to 4"],
        ),
    ],
)
def test_the_smallest_change(subject, others, expected):
    assert advice(explained(subject, *others)) == expected


def test_preemption_and_a_new_node():
    found = explained(pod("p", cpu=3, priority=5), node("a"), pod("low", cpu=3, node="a"))
    assert found.preemption.victims == ["default/low"]
    assert (found.new_nodes.like, found.new_nodes.count) == ("a", 1)


def test_a_missing_claim_does_not_hide_other_rules():
    volumes = [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]
    found = explained(pod("p", cpu=9, volumes=volumes), node("a"))
    reasons = {rule.reason for rule in found.groups[0].rules}
    assert reasons == {"Insufficient cpu", 'persistentvolumeclaim "data" not found'}
    assert found.suggestion is None


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("kube-scheduler", "default-scheduler"),
        ("Default", "default-scheduler"),
        ("berth-scheduler", "berth"),
        ("my-scheduler", None),
    ],
)
def test_a_scheduler_name_that_nobody_serves(written, meant):
    found = explained(pod("p", scheduler=written) | {"status": {}}, node("a"), pod("x", node="a"))
    assert list(findings(found)) == ["no-such-scheduler"]
    assert advice(found) == [f"set schedulerName to {meant}"] if meant else not found.suggestion


def test_a_cluster_with_no_nodes():
    assert "0 of 0 nodes" in render(explained(pod("p")))


def test_a_plugin_counts():
    class NoSpot(Plugin):
        def filter(self, pod, nodes):
            yield Rejection(nodes.has_label("spot"), "node(s) are spot instances")

    class Broken(Plugin):
        def filter(self, pod, nodes):
            raise ValueError("oops")

    nodes = node("spot", cpu=8, labels={"spot": "yes"}), node("a")
    assert explained(pod("p", cpu=5), *nodes, plugins=[NoSpot()]).suggestion.nodes == ["a"]
    shown = render(explained(pod("p", cpu=5), *nodes, plugins=[NoSpot()]))
    assert "spot: is among the nodes that are spot instances" in shown
    assert "Broken" in findings(explained(pod("p"), *nodes, plugins=[Broken()]))["plugin-error"]


def test_scores_leave_the_pod_itself_out():
    found = explained(pod("p", cpu=3, node="a"), node("a"), node("b"), node("c", cpu=3))
    first, second, third = found.scores
    assert (first.node, third.node) == ("a", "c")
    assert first.total == second.total == sum(first.plugins.values()) > third.total


def gang(size, count, **spec):
    group = {"kind": "PodGroup", "metadata": {"name": "g"}, "spec": {"minMember": size, **spec}}
    labels = {"scheduling.x-k8s.io/pod-group": "g"}
    return [*(pod(f"m{n}", cpu=4, labels=labels) for n in range(count)), group]


def test_a_gang_that_lacks_something():
    assert "no-pod-group" in findings(explained(*gang(2, 2)[:-1], node("a")))
    assert "only 2 are ready" in findings(explained(*gang(3, 2), node("a")))["gang-incomplete"]
    spark = gang(1, 1, minResources={"cpu": "9"})
    assert "minResources" in findings(explained(*spark, node("a")))["gang-stuck"]
    assert "gang-fits" in findings(explained(*gang(2, 2), node("a"), node("b")))


def test_a_stuck_gang():
    found = explained(*gang(5, 5), node("a"), node("b"))
    assert "2 of 5 members fit" in findings(found)["gang-stuck"]
    assert advice(found) == ["lower minMember from 5 to 2"]
    assert found.new_nodes.count == 3
    found = explained(*gang(2, 2), node("a"), node("b", unschedulable=True))
    assert (advice(found), found.suggestion.nodes) == (["uncordon b"], ["a", "b"])


def test_kube_scheduler_knows_no_gangs():
    member = gang(2, 2)[0]
    member["spec"]["schedulerName"] = "default-scheduler"
    assert list(findings(explained(member, node("a")))) == ["fits"]


def waiting_line():
    """A notebook is in the way of two gangs, of which `first` is the older."""
    gangs = [*created(big(2, "second"), 20), *created(big(2, "first"), 10)]
    return [*filled(0, 1), *gangs]


def test_a_gang_learns_its_place_in_line_and_what_it_waits_for():
    objects = waiting_line()
    first = explained(objects[-1], *objects)
    assert findings(first)["in-line"] == "It is number 1 of 2 jobs in line."
    assert findings(first)["has-reservation"] == (
        "Room on n0, n1 is reserved for it. It waits for default/r1-0 to end."
    )
    second = explained(objects[-4], *objects)
    assert findings(second)["in-line"].endswith(
        "2 of 2 jobs in line, behind PodGroup default/first."
    )
    assert (second.line.reserved_nodes, second.line.reserved_for) == (
        [],
        ["PodGroup default/first"],
    )


def test_a_pod_that_is_held_back_learns_for_whom():
    found = explained(job("small"), *waiting_line())
    assert found.fitting == 0
    assert [rule.code for group in found.groups for rule in group.rules] == ["reserved"]
    assert findings(found)["held-back"].endswith("reserved for PodGroup default/first.")


def test_another_schedulers_pod_is_not_in_line_and_not_held_back():
    found = explained(job("small", scheduler="default-scheduler"), *waiting_line())
    assert (found.fitting, found.line) == (2, None)
