"""Whether the room that another scheduler chose is still there, and Berth's opinion of a bind."""

import random

import pytest

from berth_scheduler.config.defaults import default_profile
from berth_scheduler.engine.attempt import attempt
from berth_scheduler.engine.bindings import conflicts, nominees_ahead
from berth_scheduler.engine.filtering import Filters
from berth_scheduler.engine.foreign_nominations import UNCLAIMED_SECONDS, ForeignNominations
from berth_scheduler.engine.second_opinion import opinion_of
from berth_scheduler.model.node import Node
from berth_scheduler.model.pod_reader import read_pod
from tests.support.builders import HOSTNAME, node, pod, taint
from tests.support.random_objects import NODES, PODS, random_node, random_pod
from tests.support.world import REQUIRED, World, apart, term


def reasons(world, made):
    theirs, target = read_pod(made), world.cluster.node("n")
    return conflicts(theirs, target, world.cluster, nominees_ahead(theirs, target, world.cluster))


def nominated(name, **options):
    return pod(name, **options) | {"status": {"nominatedNodeName": "n"}}


def test_rules_that_are_the_other_scheduler_s_business_are_not_asked():
    world = World(node("n", taints=[taint("x")], unschedulable=True))
    made = pod("p", node_selector={"no": "node"}, resources={"example.com/from-an-extender": 1})
    made["spec"]["resourceClaims"] = [{"name": "gpu", "resourceClaimName": "gpu"}]
    made["spec"]["volumes"] = [{"name": "v", "persistentVolumeClaim": {"claimName": "unseen"}}]
    assert reasons(world, made) == []
    made["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "5"
    assert reasons(world, made) == ["Insufficient cpu"]


@pytest.mark.parametrize(
    ("scheduler", "priority", "refused"),
    [("other", 4, True), ("other", 5, True), ("other", 6, False), ("berth", 4, False)],
)
def test_a_nominee_keeps_its_room_by_priority_from_other_schedulers(scheduler, priority, refused):
    world = World(node("n"), nominated("urgent", cpu=4, priority=5))
    assert bool(reasons(world, pod("p", cpu=1, scheduler=scheduler, priority=priority))) == refused


@pytest.mark.parametrize(("terms", "judged"), [(128, True), (129, False)])
def test_a_pod_beyond_a_limit_is_left_to_its_own_scheduler(terms, judged):
    many = {"podAntiAffinity": {REQUIRED: [term({}, f"k{index}") for index in range(terms)]}}
    assert bool(reasons(World(node("n")), pod("p", cpu=5, affinity=many))) == judged


def test_a_nominee_that_the_node_could_never_hold_keeps_no_room_from_others():
    world = World(node("n"), nominated("huge", cpu=64, scheduler="gone"))
    assert reasons(world, pod("p", cpu=1, scheduler="other")) == []


def test_another_scheduler_s_nominee_loses_its_room_a_minute_after_its_victims_have_gone():
    victim = pod("victim", cpu=2, node="n")
    victim["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    world = World(
        node("n"), victim, nominated("theirs", cpu=4, scheduler="gone"), pod("ours", cpu=1)
    )
    nominations = ForeignNominations(world.cluster, ["berth"])

    def node_after(seconds):
        world.now += seconds
        nominations.sweep(world.now)
        world.run()
        return world.node_of("ours")

    assert [node_after(0), node_after(2 * UNCLAIMED_SECONDS)] == ["", ""]
    world.delete("victim")
    assert [node_after(10), node_after(10), node_after(UNCLAIMED_SECONDS)] == ["", "", "n"]


def test_a_victim_s_replacement_may_not_return_beside_the_nominee_that_it_repels():
    world = World(node("n"), nominated("urgent", affinity=apart({"app": "noisy"}, HOSTNAME)))
    assert reasons(world, pod("p", scheduler="other", labels={"app": "noisy"}))
    assert not reasons(world, pod("p", scheduler="other"))


def test_berth_leaves_room_for_another_scheduler_s_nominee_and_never_displaces_it():
    theirs = nominated("theirs", cpu=3, scheduler="other", priority=5)
    world = World(node("n"), theirs, pod("low", cpu=1, node="n"), pod("equal", cpu=2, priority=5))
    world.run()
    assert (world.node_of("equal"), world.victims()) == ("", [])
    world.apply(pod("high", cpu=4, priority=6))
    world.run()
    assert (world.victims(), list(world.last["high"].displaced)) == (["low"], [])
    assert world.cluster.pods["default/theirs"].nominated == "n"


@pytest.mark.parametrize("seed", range(60))
def test_what_berth_would_do_itself_is_neither_refused_nor_faulted(seed):
    rng, profile = random.Random(seed), default_profile()
    world = World(
        *(random_node(rng, name) for name in NODES),
        *(random_pod(rng, name, placed=True) for name in PODS[:8]),
    )
    cluster = world.cluster
    for name in PODS[8:]:
        pending = read_pod(random_pod(rng, name))
        feasible = Filters(profile, pending, cluster).judge().feasible
        chosen = attempt(profile, pending, cluster, rng, may_preempt=False)
        for row, each in enumerate(list(cluster.nodes)):
            assert not (feasible[row] and conflicts(pending, each, cluster))
            with cluster.trial():
                cluster.put_pod(pending.bound_to(each.name))
                grade = opinion_of(profile, pending, each.name, cluster).grade
                assert cluster.pods[pending.key].node_name == each.name
            assert (grade == "refused") == (not feasible[row])
            assert grade == "best" or not (isinstance(chosen, Node) and chosen.name == each.name)
        if isinstance(chosen, Node):
            cluster.put_pod(pending.bound_to(chosen.name))
