import copy
from random import Random

import pytest

from berth_scheduler.config.defaults import default_profile
from berth_scheduler.engine.attempt import Failure, attempt
from berth_scheduler.engine.decisions import Bind
from berth_scheduler.framework.contract import Plugin, Rejection
from berth_scheduler.model.kinds import Kind
from tests.support.builders import HOSTNAME, node, pod
from tests.support.random_objects import NODES, PODS, random_node, random_pod
from tests.support.world import REQUIRED, World, apart


def test_higher_priority_goes_first_then_the_older_pod():
    world = World(node("n0"), pod("old"), pod("young"), pod("urgent", priority=1))
    assert [decision.pod.name for decision in world.run()] == ["urgent", "old", "young"]


def test_ties_are_broken_at_random():
    machines = [node(name) for name in NODES]
    chosen = {World(*machines, pod("p"), seed=seed).run()[0].node_name for seed in range(60)}
    assert chosen == set(NODES)


def test_other_schedulers_pods_are_left_alone_but_count():
    theirs = [pod("bound", cpu=4, node="n0", scheduler="other"), pod("free", scheduler="other")]
    world = World(node("n0"), *theirs, pod("ours", cpu=1))
    (wait,) = world.run()
    assert (wait.pod.name, "1 Insufficient cpu" in wait.message) == ("ours", True)


def test_an_assumed_pod_keeps_its_room_through_a_stale_update():
    world = World(node("n0"), pod("first", cpu=4))
    (bind,) = world.run(confirm=False)
    world.apply(pod("first", cpu=4, labels={"edited": "yes"}), pod("second", cpu=4))
    assert [type(decision).__name__ for decision in world.run()] == ["Wait"]
    wait = world.engine.bind_failed(bind, "refused")
    assert (wait.reason, wait.message) == ("SchedulerError", "refused")
    assert [decision.pod.name for decision in world.run()] == ["second"]
    assert world.engine.next_due() == 1


def test_a_late_failure_does_not_touch_a_new_pod_of_the_same_name():
    first, second = pod("p", cpu=4), pod("p", cpu=4)
    first["metadata"]["uid"], second["metadata"]["uid"] = "1", "2"
    world = World(node("n0"), first)
    (old,) = world.run(confirm=False)
    world.apply(second)
    assert isinstance(world.run(confirm=False)[0], Bind)
    assert world.engine.bind_failed(old, "gone") is None
    assert world.node_of("p") == "n0"


def test_one_need_preempts_once_whatever_the_watch_echoes():
    residents = [pod(f"r{i}", cpu=4, node=f"n{i}") for i in range(2)]
    urgent = pod("urgent", cpu=4, priority=9)
    world = World(node("n0"), node("n1"), *residents, urgent)
    (wait,) = world.run()
    other = "n1" if wait.nominated == "n0" else "n0"
    world.apply(*residents, {**urgent, "status": {"nominatedNodeName": other}})
    world.now += 400
    (again,) = world.run()
    assert (again.victims, again.nominated) == ((), wait.nominated)
    assert "terminating pod on the nominated node" in again.message


def test_a_preemptor_is_tried_again_only_when_its_last_victim_has_gone():
    residents = [pod(f"r{i}", cpu=2, node="n0") for i in range(2)]
    world = World(node("n0"), *residents, pod("urgent", cpu=4, priority=9))
    world.run()
    world.delete("r0")
    assert world.run() == []
    world.delete("r1")
    assert world.run()[0].node_name == "n0"


def test_a_preemptor_is_tried_again_when_the_bind_of_its_victim_fails():
    world = World(node("n0"), pod("victim", cpu=4))
    (bind,) = world.run(confirm=False)
    world.apply(pod("urgent", cpu=4, priority=9))
    world.run(confirm=False)
    world.engine.bind_failed(bind, "refused")
    world.run()
    assert world.node_of("urgent") == "n0"


def test_a_failed_eviction_is_tried_again():
    world = World(node("n0"), pod("resident", cpu=4, node="n0"), pod("urgent", cpu=4, priority=9))
    (wait,) = world.run()
    world.engine.eviction_failed(wait, wait.victims[0])
    assert world.run() == []
    world.now += 1
    assert [victim.name for victim in world.run()[0].victims] == ["resident"]


def test_a_mirror_pod_is_never_a_victim():
    static = pod("static", cpu=4, node="n0", annotations={"kubernetes.io/config.mirror": "hash"})
    (wait,) = World(node("n0"), static, pod("urgent", cpu=4, priority=9)).run()
    assert not wait.victims
    assert "1 No preemption victims found" in wait.message


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"resource_claims": [{"name": "gpu"}]}, "resourceClaims"),
        ({"tolerations": [{"key": "a", "operator": "Gt"}]}, "spec.tolerations[0].operator"),
        ({"affinity": {"rackAffinity": {}}}, "rackAffinity"),
        ({"affinity": {"nodeAffinity": {"requiredAlways": {}}}}, "requiredAlways"),
        ({"cpu": "lots"}, "'lots' is not a quantity"),
        ({"priority": "high"}, "spec.priority"),
    ],
)
def test_a_pod_that_is_not_understood_waits_with_the_cause_and_stops_no_other(fields, cause):
    world = World(node("n0"), pod("odd", **fields), pod("plain"))
    world.run()
    assert cause in world.last["odd"].message
    assert (world.node_of("odd"), world.node_of("plain")) == ("", "n0")


@pytest.mark.parametrize(
    ("fields", "closes"),
    [
        ({"cpu": "lots"}, True),
        ({"affinity": {"podAntiAffinity": {REQUIRED: [{"topologyKey": "a", "new": 1}]}}}, True),
        ({"tolerations": [{"key": "a", "operator": "Gt"}]}, False),
    ],
)
def test_a_bound_pod_closes_its_node_only_if_what_it_holds_is_unknown(fields, closes):
    world = World(node("n0"), pod("odd", node="n0", **fields), pod("plain", priority=9))
    world.run()
    assert (world.node_of("plain"), world.victims()) == ("" if closes else "n0", [])
    world.delete("odd")
    world.run()
    assert world.node_of("plain") == "n0"


def test_a_node_that_is_not_understood_gets_nothing():
    world = World(node("odd", cpu="lots"), pod("p"))
    assert "1 node(s) could not be read by Berth" in world.run()[0].message
    world.apply(node("odd"))
    world.run()
    assert world.node_of("p") == "odd"


def test_a_pod_blocked_by_anothers_anti_affinity_is_retried_when_that_pod_goes():
    loner = pod("loner", node="n0", affinity=apart({"app": "x"}, HOSTNAME))
    world = World(node("n0"), loner, pod("p", labels={"app": "x"}))
    world.run()
    world.delete("loner")
    world.run()
    assert world.node_of("p") == "n0"


def test_a_pod_too_big_for_every_node_is_retried_when_one_that_has_grown_empties():
    world = World(node("a", cpu=2), pod("tenant", cpu=2, node="a"), pod("big", cpu=3))
    world.run()
    world.apply(node("a", cpu=4))
    world.run()
    world.delete("tenant")
    world.run()
    assert world.node_of("big") == "a"


def test_changes_that_cannot_help_cause_no_attempt():
    world = World(node("n0"), pod("hog", cpu=3, node="n0"), pod("p", cpu=2))
    world.run()
    world.apply(node("n0", labels={"new": "label"}), pod("small", cpu=1, node="n0"))
    world.delete("small")
    assert world.run() == []


def test_a_plugin_that_names_no_changes_is_retried_on_any_after_its_backoff():
    class Moody(Plugin):
        refusing = True

        def filter(self, pod, nodes):
            yield Rejection(nodes.has_label(HOSTNAME) & self.refusing, "node(s) are not in favour")

    moody = Moody()
    world = World(node("n0"), pod("p"), plugins=[moody])
    world.run()
    moody.refusing = False
    world.apply(pod("unrelated", node="n0"))
    assert world.run() == []
    world.now += 1
    assert world.run()[0].node_name == "n0"


@pytest.mark.parametrize("seed", range(40))
def test_no_waiting_pod_ever_fits_and_no_node_is_overcommitted(seed):
    """The clock stands still, so each retry is due to a plugin's own hints."""
    rng, profile = Random(seed), default_profile()
    world = World(*(random_node(rng, name) for name in NODES[:3]), seed=seed)
    for _ in range(80):
        roll, name = rng.random(), rng.choice(PODS)
        known = world.objects.get((Kind.POD, f"default/{name}"))
        if roll < 0.15:
            made = random_node(rng)
            if old := world.objects.get((Kind.NODE, made["metadata"]["name"])):
                made["status"] = old["status"]  # Shrinking it would overcommit it.
            if old or not world.cluster.pods_on(made["metadata"]["name"]):
                world.apply(made)
        elif roll < 0.2 and len(world.cluster.nodes):
            world.delete(rng.choice(list(world.cluster.nodes)).name, kind=Kind.NODE)
        elif known is None:
            world.apply(random_pod(rng, name))
        elif roll < 0.35:
            relabelled = copy.deepcopy(known)
            relabelled["metadata"]["labels"] = {"app": rng.choice("xyz")}
            world.apply(relabelled)
        else:
            world.delete(name)
        world.run()
        while victims := world.victims():
            world.delete(*victims)
            world.run()

        assert (world.cluster.nodes.free("cpu") >= 0).all()
        for waiting in [p for p in world.cluster.pods.values() if not p.node_name]:
            result = attempt(profile, waiting, world.cluster, rng)
            assert isinstance(result, Failure), f"{waiting.name} fits"
