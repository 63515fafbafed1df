from collections import Counter
from random import Random

import pytest

from berth_scheduler.engine.decisions import Bind
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.pod import GANG_LABEL
from tests.support.builders import node, pod, taint
from tests.support.world import World, near, stamp

GPU = "nvidia.com/gpu"


def group(name, minimum, status=None, **spec):
    spec = {"minMember": minimum, **spec}
    return {"kind": "PodGroup", "metadata": {"name": name}, "spec": spec, "status": status}


def member(gang, suffix, labels=None, **options):
    return pod(f"{gang}-{suffix}", labels={GANG_LABEL: gang, **(labels or {})}, **options)


def gang(name, size, **options):
    return [group(name, size), *(member(name, i, **options) for i in range(size))]


def nodes(count, **options):
    return [node(f"n{i}", **options) for i in range(count)]


def bound(world, name):
    pods = world.cluster.pods.values()
    return [p.node_name for p in pods if p.gang == f"default/{name}" and p.node_name]


def nominated(world):
    return sorted(p.nominated for p in world.cluster.pods.values() if p.nominated)


def test_neither_binds_until_the_other_node_frees():
    world = World(*nodes(2), pod("hog", cpu=4, node="n0"), *gang("job", 2, cpu=4))
    world.run()
    assert bound(world, "job") == []
    world.delete("hog")
    world.run()
    assert sorted(bound(world, "job")) == ["n0", "n1"]


def test_scattered_gpus_seat_no_member_and_stay_free_for_others():
    machines = [node(f"n{i}", resources={GPU: n}) for i, n in enumerate([6, 2, 2, 2])]
    world = World(*machines, *gang("job", 3, resources={GPU: 4}))
    world.run()
    world.apply(pod("later", resources={GPU: 2}))
    world.run()
    assert bound(world, "job") == []
    assert world.node_of("later")


def test_a_stuck_gang_holds_nothing_and_every_member_says_how_many_fit():
    world = World(*nodes(9), *gang("job", 10, cpu=4))
    waits = world.run()
    assert len(waits) == 10
    assert {(wait.reason, wait.message) for wait in waits} == {
        (
            "Unschedulable",
            'PodGroup "job": 9 of 10 fit. For the next,'
            " 0/9 nodes are available: 9 Insufficient cpu.",
        )
    }
    assert nominated(world) == []
    assert world.cluster.nodes.requested("cpu").sum() == 0


def test_interleaved_gangs_run_one_after_the_other():
    world = World(*nodes(3), group("a", 3), group("b", 3))
    for i in range(3):
        for name in "ab":
            world.apply(member(name, i, cpu=4))
            world.run()
    assert (len(bound(world, "a")), len(bound(world, "b"))) == (3, 0)
    world.delete("a-0", "a-1", "a-2")
    world.run()
    assert len(bound(world, "b")) == 3


def full_cluster(*priorities):
    residents = [pod(f"r{i}", cpu=4, node=f"n{i}", priority=p) for i, p in enumerate(priorities)]
    return World(*nodes(len(priorities)), *residents)


def test_nobody_is_evicted_for_part_of_a_gang():
    world = full_cluster(0, 0, 100)
    world.apply(*gang("job", 3, cpu=4, priority=10))
    assert not any(wait.victims for wait in world.run())
    assert world.victims() == nominated(world) == []


def test_victims_go_once_and_their_room_is_kept():
    world = full_cluster(0, 1, 2, 100)
    world.apply(*gang("job", 2, cpu=4, priority=10))
    assert sorted(v.name for wait in world.run() for v in wait.victims) == ["r0", "r1"]
    world.apply(pod("thief", cpu=4, priority=1))
    world.delete("r0")
    assert not any(wait.victims for wait in world.run())
    assert (world.node_of("thief"), bound(world, "job")) == ("", [])
    world.delete("r1")
    world.run()
    assert sorted(bound(world, "job")) == ["n0", "n1"]


def test_many_members_take_the_cheapest_victims_even_from_one_node():
    cheap = [pod(f"cheap{i}", cpu=1, node="n0") for i in range(4)]
    dear = [pod(f"dear{i}", cpu=1, node="n1", priority=5) for i in range(4)]
    world = World(*nodes(2), *cheap, *dear, *gang("job", 4, cpu=1, priority=10))
    world.run()
    assert world.victims() == [f"cheap{i}" for i in range(4)]


def test_a_timeout_is_announced_and_keeps_the_room_that_victims_are_leaving():
    world = full_cluster(0, 0, 1)
    world.apply(*gang("job", 2, cpu=4, priority=10), group("job", 2, scheduleTimeoutSeconds=30))
    world.run()
    assert nominated(world) == ["n0", "n1"]
    world.now = world.engine.next_due()
    waits = world.run()
    assert world.now == 30
    assert ["scheduleTimeoutSeconds of 30" in wait.message for wait in waits] == [True, True]
    assert nominated(world) == ["n0", "n1"]
    assert world.victims() == ["r0", "r1"]
    world.delete("r0", "r1")
    world.run()
    assert len(bound(world, "job")) == 2


def test_a_gang_that_loses_a_member_gives_up_its_room():
    world = full_cluster(0, 0)
    world.apply(*gang("job", 2, cpu=4, priority=10))
    world.run()
    world.delete("job-0")
    world.run()
    assert nominated(world) == []


@pytest.mark.parametrize(
    ("sizes", "members"), [([8, 2], [1, 8]), ([6, 4], [3, 3, 4]), ([8, 8, 1], [1, 8, 8])]
)
def test_small_members_leave_the_room_that_large_ones_need(sizes, members):
    machines = [node(f"n{i}", cpu=cpu) for i, cpu in enumerate(sizes)]
    pods = [member("job", i, cpu=cpu) for i, cpu in enumerate(members)]
    world = World(*machines, group("job", len(pods)), *pods)
    world.run()
    assert len(bound(world, "job")) == len(pods)


@pytest.mark.parametrize("seed", range(5))
def test_members_drawn_together_find_the_one_rack_that_holds_them(seed):
    machines = [node(f"big{i}", cpu=7, labels={"rack": f"r{i // 2}"}) for i in range(100)]
    machines += [node(f"n{i}", labels={"rack": "deep"}) for i in range(3)]
    members = gang("job", 3, cpu=4, affinity=near({GANG_LABEL: "job"}, "rack"))
    world = World(*machines, *members, seed=seed)
    world.run()
    assert sorted(bound(world, "job")) == ["n0", "n1", "n2"]


def test_workers_may_depend_on_their_launcher():
    machines = [node(f"n{i}", labels={"rack": f"r{min(i, 1)}"}) for i in range(3)]
    workers = [member("job", i, cpu=3, affinity=near({"role": "lead"}, "rack")) for i in range(2)]
    world = World(*machines, group("job", 3), *workers, member("job", "l", {"role": "lead"}))
    world.run()
    assert set(bound(world, "job")) == {"n1", "n2"}


def test_members_wait_for_the_group_and_for_each_other_and_say_so():
    world = World(*nodes(2), member("job", 0))
    assert world.run()[0].message == 'PodGroup "job": it does not exist yet.'
    world.apply(group("job", 2), member("job", 1, scheduling_gates=[{"name": "hold"}]))
    world.run()
    assert "fewer than its minMember of 2" in world.last["job-0"].message
    assert "job-1" not in world.last
    world.apply(member("job", 1))
    world.run()
    assert len(bound(world, "job")) == 2


def test_a_failed_bind_keeps_its_room_and_is_completed():
    world = World(*nodes(2), *gang("job", 2, cpu=4), pod("thief", cpu=4))
    first, second = (d for d in world.run(confirm=False) if isinstance(d, Bind))
    world.confirm(first)
    world.engine.bind_failed(second, "refused")
    world.run()
    world.now += 1
    world.run()
    assert (len(bound(world, "job")), world.node_of("thief")) == (2, "")


def test_a_partly_bound_gang_goes_before_older_pods():
    rest = [member("job", 1, cpu=4), member("job", 0, cpu=4, node="n0")]
    world = World(*nodes(2), pod("older", cpu=4), group("job", 2), *rest)
    world.run()
    assert (world.node_of("job-1"), world.node_of("older")) == ("n1", "")


def test_members_beyond_the_minimum_bind_or_wait_on_their_own():
    world = World(*nodes(3), *gang("job", 4, cpu=4), group("job", 2))
    world.run()
    assert len(bound(world, "job")) == 3
    assert world.last["job-3"].message.startswith("0/3 nodes are available")


def test_a_driver_waits_until_min_resources_fit_on_nodes_it_can_use():
    spark = group("spark", 1, minResources={"cpu": "7"})
    world = World(node("n0"), node("n1", taints=[taint("db")]), spark, member("spark", 0, cpu=1))
    assert "too little cpu is free for its minResources" in world.run()[0].message
    world.apply(node("n1"))
    world.run()
    assert world.node_of("spark-0")


def test_two_drivers_are_not_promised_the_same_room():
    world = World(*nodes(2))
    for name in "ab":
        world.apply(group(name, 1, minResources={"cpu": "6"}), member(name, 0, cpu=1))
    world.run()
    assert (len(bound(world, "a")), len(bound(world, "b"))) == (1, 0)
    world.now = world.engine.next_due()
    world.run()
    assert (world.now, len(bound(world, "b"))) == (60, 1)


def test_a_stuck_gang_is_not_retried_for_changes_that_cannot_help():
    world = World(*nodes(3), pod("hog", cpu=2, node="n0"), *gang("job", 3, cpu=4))
    world.run()
    world.now += 20
    world.apply(pod("small", cpu=1, node="n0"), node("tiny", cpu=1))
    world.delete("small")
    assert world.run() == []


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("gangs", [50, pytest.param(200, marks=pytest.mark.long)])
def test_random_gangs_on_a_full_cluster_all_complete_and_none_is_ever_partly_bound(gangs, seed):
    rng = Random(seed)
    world = World(*nodes(12, cpu=8), seed=seed)
    arriving, sizes, done = [], {}, 0
    for i in range(gangs):
        name, sizes[f"g{i}"] = f"g{i}", rng.randint(1, 12)
        parts = [member(name, j, cpu=rng.choice([1, 4, 8])) for j in range(sizes[name])]
        parts.insert(rng.randint(0, len(parts)), group(name, sizes[name]))
        arriving += [(i + 3 * rng.random(), part) for part in parts]
    arriving = [part for _, part in sorted(arriving, key=lambda item: -item[0])]
    while done < gangs:
        world.now += 0.1
        world.apply(*(arriving.pop() for _ in range(min(len(arriving), 15))))
        world.run()
        counts = Counter(p.labels[GANG_LABEL] for p in world.cluster.pods.values() if p.node_name)
        assert all(count == sizes[name] for name, count in counts.items())
        assert world.cluster.nodes.free("cpu").min() >= 0
        assert counts or arriving
        if counts:
            name = rng.choice(sorted(counts))
            world.delete(*(f"{name}-{j}" for j in range(sizes[name])))
            world.delete(name, kind=Kind.POD_GROUP)
            done += 1
    assert not world.cluster.pods
    assert not world.engine.queue.entries


@pytest.mark.parametrize(("priority", "created"), [(5, 30), (0, 0)])
def test_a_gang_does_not_keep_the_place_of_a_member_that_has_gone(priority, created):
    def made(name, suffix, seconds, **options):
        each = member(name, suffix, cpu=4, **options)
        each["metadata"]["creationTimestamp"] = stamp(seconds)
        return each

    members = made("first", 0, 10), made("second", 0, 20)
    extra = made("second", 1, created, priority=priority)
    hog = pod("hog", cpu=4, node="n0", priority=9)
    world = World(*nodes(1), hog, group("first", 1), group("second", 1), *members, extra)
    world.run()
    world.delete("second-1", "hog")
    world.run()
    assert (bound(world, "first"), bound(world, "second")) == (["n0"], [])
