from collections import Counter
from random import Random

import pytest

from berth_scheduler.engine.decisions import Bind
from berth_scheduler.engine.gangs import placer
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.pod import GANG_LABEL
from tests.support.builders import HOSTNAME, node, pod
from tests.support.world import World, apart, near

REQUIRED, PREFERRED = "berth/topology-required", "berth/topology-preferred"
IN_ONE_RACK = {REQUIRED: "rack"}


def racks(block=None, **sizes):
    """Nodes of 4 CPUs, named after their rack: a0, a1, b0."""
    wider = {"block": block} if block else {}
    return [
        node(f"{rack}{i}", labels={"rack": rack, **wider})
        for rack, size in sizes.items()
        for i in range(size)
    ]


def member(name, suffix, **options):
    return pod(f"{name}-{suffix}", labels={GANG_LABEL: name}, **{"cpu": 4} | options)


def group(name, minimum, annotations, **spec):
    metadata = {"name": name, "annotations": annotations}
    return {"kind": "PodGroup", "metadata": metadata, "spec": {"minMember": minimum, **spec}}


def gang(name, size, annotations=IN_ONE_RACK, **options):
    return [group(name, size, annotations), *(member(name, i, **options) for i in range(size))]


def residents(*names, priority=0):
    return [pod(f"on-{name}", cpu=4, node=name, priority=priority) for name in names]


def where(world, name, label="rack"):
    """How many of the gang's members are in each domain."""
    pods = [p for p in world.cluster.pods.values() if p.gang == f"default/{name}" and p.node_name]
    return Counter(world.cluster.node(p.node_name).labels.get(label) for p in pods)


def after(*objects, seed=0):
    world = World(*objects, seed=seed)
    world.run()
    return world


WAYS = {
    "required": lambda name, size: gang(name, size),
    "preferred": lambda name, size: gang(name, size, {PREFERRED: "rack"}),
    "affinity": lambda name, size: gang(name, size, {}, affinity=near({GANG_LABEL: name}, "rack")),
}


@pytest.mark.parametrize("sizes", [(3, 6), (6, 3)], ids=str)
@pytest.mark.parametrize("way", WAYS)
def test_racks_of_three_and_six_take_gangs_of_three_and_six(way, sizes):
    for seed in range(10):
        machines = racks(a=3, b=6)
        Random(seed).shuffle(machines)
        world = World(*machines, seed=seed)
        for size in sizes:
            world.apply(*WAYS[way](f"g{size}", size))
            world.run()
        assert (where(world, "g3"), where(world, "g6")) == ({"a": 3}, {"b": 6})


def test_the_tightest_rack_is_the_one_with_least_free_room():
    world = after(*racks(a=3, b=6), *residents("b0", "b1", "b2", "b3"), *gang("job", 2))
    assert where(world, "job") == {"b": 2}


def test_of_equal_racks_the_one_in_the_tighter_block_is_taken():
    machines = [*racks("x", a=2, b=2, c=2), *racks("y", d=2), *racks("z", e=2, f=2)]
    world = after(*machines, *gang("job", 2, {PREFERRED: "rack, block"}))
    assert where(world, "job") == {"d": 2}


def test_a_gang_that_no_rack_holds_binds_nothing_and_says_so():
    world = after(*racks(a=2, b=3), node("bare"), *gang("job", 4))
    assert not where(world, "job")
    assert world.last["job-0"].message == (
        'PodGroup "job": 3 of 4 fit. For the next, 0/6 nodes are available:'
        " 1 node(s) didn't have the label rack, which the PodGroup requires,"
        " 2 node(s) were outside the PodGroup's domain rack=b, 3 Insufficient cpu."
        " No domain of its required topology holds it; the nearest is rack=b."
    )


def test_a_label_that_no_node_has_is_named():
    world = after(*racks(a=2), *gang("job", 2, {REQUIRED: "rak"}))
    assert "2 node(s) didn't have the label rak" in world.last["job-0"].message


@pytest.mark.parametrize("change", ["a pod ends", "a node is labelled", "the annotation goes"])
def test_a_waiting_gang_starts_when_any_rack_comes_to_hold_it(change):
    world = after(*racks(a=3, b=2), node("bare"), *residents("a0", "a1"), *gang("job", 3))
    assert not where(world, "job")
    if change == "a pod ends":
        world.delete("on-a0", "on-a1")
    elif change == "a node is labelled":
        world.apply(node("bare", labels={"rack": "b"}))
    else:
        world.apply(group("job", 3, {}))
    world.run()
    assert where(world, "job").total() == 3


@pytest.mark.parametrize(
    ("annotations", "said"),
    [
        ({REQUIRED: "rack,block"}, f"{REQUIRED} must be one node label's key, not 'rack,block'"),
        ({REQUIRED: ""}, f"{REQUIRED} must be one node label's key, not ''"),
        ({REQUIRED: "rack=a\n"}, r"not 'rack=a\n'"),
        ({PREFERRED: "rack,,block"}, f"{PREFERRED} must be up to 8 node label keys, with commas"),
        ({"berth/topology-require": "rack"}, f"is unknown; did you mean {REQUIRED}"),
    ],
)
def test_a_malformed_annotation_holds_the_gang_until_it_is_mended(annotations, said):
    world = after(*racks(a=2), *gang("job", 2, annotations))
    assert not where(world, "job")
    assert said in world.last["job-0"].message
    world.apply(group("job", 2, IN_ONE_RACK))
    world.run()
    assert where(world, "job") == {"a": 2}


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        (2, {"d": 2}),
        (4, {"a": 4}),
        (5, {"c": 3, "d": 2}),
        (7, {"a": 4, "b": 3}),
        (10, {"a": 4, "b": 3, "e": 1, "d": 2}),
    ],
)
def test_a_preference_falls_back_level_by_level_and_uses_few_racks(size, expected):
    for seed in range(5):
        machines = [*racks("x", a=4, b=3, e=1), *racks("y", c=3, d=2)]
        world = after(*machines, *gang("job", size, {PREFERRED: "rack,block"}), seed=seed)
        assert where(world, "job") == expected


def test_a_preference_never_leaves_the_required_domain_or_joins_racks_by_name():
    machines = [
        node(f"{block}{i}", labels={"block": block, "rack": rack})
        for block in "xy"
        for i, rack in enumerate("112")
    ]
    annotations = {PREFERRED: "rack", REQUIRED: "block"}
    assert list(where(after(*machines, *gang("job", 3, annotations)), "job", "block").values()) == [
        3
    ]
    assert not where(after(*machines, *gang("job", 4, annotations)), "job")


def test_a_preference_uses_unlabelled_nodes_last():
    world = after(*racks(a=2), node("bare"), *gang("job", 3, {PREFERRED: "rack"}))
    assert where(world, "job") == {"a": 2, None: 1}


@pytest.mark.parametrize("key", [REQUIRED, PREFERRED])
@pytest.mark.parametrize("minimum", [3, 2], ids=["below the minimum", "above it"])
def test_a_replacement_rejoins_its_rack(key, minimum):
    for seed in range(5):
        members = [member("job", i, cpu=1, node="a0") for i in range(2)]
        objects = group("job", minimum, {key: "rack"}), *members, member("job", "new", cpu=1)
        assert where(after(*racks(a=1, b=3), *objects, seed=seed), "job") == {"a": 3}


@pytest.mark.parametrize("minimum", [2, 1], ids=["below the minimum", "above it"])
def test_a_replacement_waits_for_its_required_rack_and_leaves_a_preferred_one(minimum):
    objects = *racks(a=2, b=2), *residents("a1"), member("job", 0, node="a0"), member("job", 1)
    world = after(group("job", minimum, IN_ONE_RACK), *objects)
    assert "2 node(s) were outside the PodGroup's domain rack=a" in world.last["job-1"].message
    world.delete("on-a1")
    world.run()
    assert where(world, "job") == {"a": 2}
    world = after(group("job", minimum, {PREFERRED: "rack"}), *objects)
    assert where(world, "job") == {"a": 1, "b": 1}


def test_a_gang_that_restarts_whole_may_take_another_rack():
    world = after(*racks(a=2, b=3), *gang("job", 2))
    world.delete("job-0", "job-1")
    world.delete("a0", kind=Kind.NODE)
    world.apply(member("job", 2), member("job", 3))
    world.run()
    assert where(world, "job") == {"b": 2}


def test_a_rack_that_holds_the_spare_members_too_is_better():
    members = [member("job", i) for i in range(4)]
    world = after(*racks(a=2, b=4, c=5), group("job", 2, IN_ONE_RACK), *members)
    assert where(world, "job") == {"b": 4}


@pytest.mark.parametrize("key", [REQUIRED, PREFERRED])
def test_the_rack_must_hold_min_resources_too(key):
    leader = group("job", 1, {key: "rack"}, minResources={"cpu": "12"}), member("job", "leader")
    assert where(after(*racks(a=2, b=3, c=4), *leader), "job") == {"b": 1}
    assert bool(where(after(*racks(a=2, b=2), *leader), "job")) == (key == PREFERRED)


@pytest.mark.parametrize(
    "options",
    [
        lambda i: {"cpu": 1, "affinity": apart({GANG_LABEL: "job"}, HOSTNAME)},
        lambda i: {"cpu": 4, "priority": int(i == 0)},
    ],
    ids=["one to a node", "unlike members"],
)
def test_racks_that_are_too_small_cost_no_attempts(options, monkeypatch):
    attempts, real = [], placer.attempt
    monkeypatch.setattr(placer, "attempt", lambda *a, **k: attempts.append(1) or real(*a, **k))
    small = racks(**{f"s{i}-": 2 for i in range(40)})
    members = [member("job", i, **options(i)) for i in range(3)]
    world = after(*small, *racks(a=3, b=4), group("job", 3, IN_ONE_RACK), *members)
    assert (where(world, "job"), len(attempts)) == ({"a": 3}, 3)


def test_the_roomiest_rack_is_tried_however_many_others_fail():
    """The estimate does not see that members must be in different rows."""
    small = [node(f"s{i}", labels={"rack": f"s{i}", "row": "0"}) for i in range(40)]
    large = [node(f"a{i}", labels={"rack": "a", "row": str(i)}) for i in range(2)]
    members = gang("job", 2, cpu=1, affinity=apart({GANG_LABEL: "job"}, "row"))
    assert where(after(*small, *large, *members), "job") == {"a": 2}


def test_affinity_to_a_rack_works_inside_a_required_block():
    for seed in range(5):
        machines = [*racks("x", a=1, b=1, c=1, d=3), *racks("y", e=2, f=2)]
        members = gang("job", 3, {REQUIRED: "block"}, affinity=near({GANG_LABEL: "job"}, "rack"))
        assert where(after(*machines, *members, seed=seed), "job") == {"d": 3}


def preempted_for(*objects):
    """The victims, and the gang's racks once they have gone."""
    world = after(*objects)
    victims = world.victims()
    world.delete(*victims)
    world.run()
    assert world.victims() == []
    return [name.removeprefix("on-") for name in victims], where(world, "job")


@pytest.mark.parametrize("way", ["required", "affinity"])
def test_preemption_clears_the_rack_that_costs_least(way):
    machines, job = racks(a=2, b=2, c=2), WAYS[way]("job", 2)
    for each in job[1:]:
        each["spec"]["priority"] = 10
    fewest = residents("a0", "a1", "b0", "c0", "c1")
    assert preempted_for(*machines, *fewest, *job) == (["b0"], {"b": 2})
    lowest = [*residents("a0", "b0", priority=5), *residents("a1", "c0", "c1")]
    assert preempted_for(*machines, *lowest, *job) == (["c0", "c1"], {"c": 2})


def test_nobody_is_evicted_if_no_rack_would_then_hold_the_gang():
    held = [*residents("a0", "b0"), *residents("a1", "b1", priority=99)]
    assert preempted_for(*racks(a=2, b=2), *held, *gang("job", 2, priority=10)) == ([], {})


def test_a_preference_costs_no_victim_but_chooses_among_equal_ones():
    job = gang("job", 2, {PREFERRED: "rack"}, priority=10)
    assert preempted_for(*racks(a=2, b=2), *residents("a0", "b0"), *job) == ([], {"a": 1, "b": 1})
    full = residents("a0", "b0", "b1", "c0", "d0")
    assert preempted_for(*racks(a=1, b=2, c=1, d=1), *full, *job) == (["b0", "b1"], {"b": 2})


@pytest.mark.parametrize("key", [REQUIRED, PREFERRED])
def test_a_replacement_preempts_in_its_own_rack(key):
    job = member("job", 0, node="b0", priority=10), member("job", 1, priority=10)
    held = residents("a0", "a1", "b1", "c0", "c1")
    objects = *racks(a=2, b=2, c=2), *held, group("job", 2, {key: "rack"}), *job
    assert preempted_for(*objects) == (["b1"], {"b": 2})


@pytest.mark.parametrize("seed", range(20))
def test_a_gang_of_replicas_takes_the_tightest_rack_if_any_holds_it(seed):
    rng = Random(seed)
    machines = racks(**{rack: rng.randint(1, 4) for rack in "abcde"})
    used = {each["metadata"]["name"]: rng.randint(0, 4) for each in machines}
    held = [pod(f"on-{name}", cpu=cpu, node=name) for name, cpu in used.items() if cpu]
    size, cpu = rng.randint(1, 6), rng.randint(1, 3)
    room = Counter()
    for name, taken in used.items():
        room[name[0]] += (4 - taken) // cpu
    found = where(after(*machines, *held, *gang("job", size, cpu=cpu), seed=seed), "job")
    tightest = sorted(each for each in room.values() if each >= size)[:1]
    assert [(room[rack], count) for rack, count in found.items()] == [(t, size) for t in tightest]


@pytest.mark.parametrize("seed", range(5))
def test_no_turn_of_events_splits_a_gang_that_requires_one_rack(seed):
    rng, world, placed = Random(seed), World(seed=seed), 0
    machines = [*racks("x", a=2, b=3), *racks("y", c=4), node("bare")]
    annotations = {name: IN_ONE_RACK | rng.choice([{}, {PREFERRED: HOSTNAME}]) for name in "pq"}
    for name, topology in (annotations | {"r": {PREFERRED: "rack,block"}}).items():
        world.apply(group(name, rng.randint(1, 3), topology))
    for step in range(60):
        name, roll = rng.choice("pqr"), rng.random()
        if roll < 0.2:
            world.apply(rng.choice(machines))
        elif roll < 0.75:
            rule = rng.choice([None, None, near, apart])
            affinity = rule and rule({GANG_LABEL: name}, rng.choice([HOSTNAME, "block"]))
            options = {"cpu": rng.choice([0, 2, 4]), "priority": "pqr".index(name)}
            world.apply(member(name, step, affinity=affinity, **options))
        elif names := sorted(each.name for each in world.cluster.pods.values()):
            world.delete(*world.victims() or [rng.choice(names)])
        assert all(isinstance(d, Bind) or d.reason == "Unschedulable" for d in world.run())
        staying = [p for p in world.cluster.pods.values() if p.node_name and not p.preempted]
        for gang_name in annotations:
            hosts = [p.node_name for p in staying if p.labels[GANG_LABEL] == gang_name]
            assert len({host[0] for host in hosts}) <= 1 and "bare" not in hosts
        placed += len(staying)
    assert placed
