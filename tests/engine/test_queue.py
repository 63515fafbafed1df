"""The order of waiting jobs, and what one pod's end costs when thousands wait."""

from random import Random

import pytest

from berth_scheduler.config.defaults import default_profile
from berth_scheduler.engine.decisions import Bind
from berth_scheduler.engine.demand import Demand
from berth_scheduler.engine.engine import Engine
from berth_scheduler.engine.queue.time_budget import TimeBudget
from berth_scheduler.engine.room import RoomCheck
from berth_scheduler.model.constraints import HOSTNAME
from berth_scheduler.model.pod import GANG_LABEL
from tests.engine.gangs.test_gangs import GPU, bound, gang, group, member, nodes
from tests.support.builders import node, pod
from tests.support.world import World, apart, stamp


def created(objects, seconds):
    for each in objects:
        each["metadata"]["creationTimestamp"] = stamp(seconds)
    return objects


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("alike", [False, True])
def test_equal_gangs_start_in_order_of_arrival(alike, restart):
    names = [f"g{i}" for i in Random(1).sample(range(8), 8)]
    world = World(*nodes(2), *gang("x", 2, cpu=4))
    for world.now, name in enumerate(names):
        world.run()
        world.apply(*created(gang(name, 2, cpu=4, memory=1 if alike else name[1]), world.now))
    if restart:
        world = World(*(obj for _, obj in sorted(world.objects.items())))
    for ending, starting in zip(["x", *names], names, strict=False):
        for i in range(2):
            world.run()
            world.delete(f"{ending}-{i}")
        world.run()
        assert len(bound(world, starting)) == 2


def test_a_gang_counts_as_its_pods_in_the_queue():
    world = World(
        *nodes(1), *gang("job", 3, cpu=4), member("job", "g", scheduling_gates=[{"name": "a"}])
    )
    world.run()
    sizes = world.engine.queue.sizes
    assert (sizes["unschedulable"], sizes["gated"], sizes["active"]) == (3, 1, 0)


def test_the_order_can_be_replaced():
    class Stack(list):
        def push(self, job):
            self.remove(job)
            self.append(job)

        def remove(self, job):
            self[:] = [each for each in self if each is not job]

        def first(self):
            return max(self, key=lambda job: job.serial, default=None)

    class NewestFirst:
        line = Stack

        def ahead(self, job, other):
            return job.serial > other.serial

    world = World(node("n0"), pod("a"), pod("b"), *gang("c", 1))
    world.engine.stop()
    engine = Engine(
        world.cluster, [default_profile()], clock=lambda: 0, rng=Random(0), order=NewestFirst()
    )
    assert [engine.step()[0].pod.name for _ in range(3)] == ["c-0", "b", "a"]


ONE = {"resources": {GPU: 1}, "restart_policy": "Never"}
WHOLE = {"resources": {GPU: 2}, "restart_policy": "Never"}
BACKLOGS = {
    "identical": lambda i: [pod(f"w{i}", **ONE)],
    "indexed": lambda i: [pod(f"w{i}", labels={"index": str(i)}, **ONE)],
    "unique": lambda i: [pod(f"w{i}", memory=1 + i, **ONE)],
    "cpu only": lambda i: [pod(f"w{i}", cpu=2, memory=1 + i)],
    "repelling": lambda i: [
        pod(
            f"w{i}",
            labels={"app": "w", "index": str(i)},
            affinity=apart({"app": "w"}, HOSTNAME),
            **ONE,
        )
    ],
    "other nodes": lambda i: [pod(f"w{i}", memory=1 + i, node_selector={HOSTNAME: "n9"}, **ONE)],
    "held back": lambda i: [pod(f"w{i}", memory=1 + i, **ONE if i else WHOLE)],
    "gangs": lambda i: gang(f"w{i}", 2, **ONE),
    "unique gangs": lambda i: gang(f"w{i}", 2, memory=1 + i, **ONE),
    "spread gangs": lambda i: gang(
        f"w{i}", 2, affinity=apart({GANG_LABEL: f"w{i}"}, HOSTNAME), **ONE
    ),
}


@pytest.mark.parametrize("jobs", [100, pytest.param(3000, marks=pytest.mark.long)])
@pytest.mark.parametrize("backlog", BACKLOGS)
def test_one_pods_end_costs_at_most_20_attempts(backlog, jobs):
    residents = [pod(f"r{i}", cpu=2, node=f"n{i // 2}", **ONE) for i in range(20)]
    waiting = [each for i in range(jobs) for each in BACKLOGS[backlog](i)]
    world = World(*nodes(10, resources={GPU: 2}), *residents, *waiting)
    world.run()
    started, attempts = [], []
    for i in [0, 1, 2, 3, 18, 19]:
        world.now += 11
        world.delete(f"r{i}")
        decisions = world.run()
        attempts.append(len(decisions))
        started += [d.pod.name.partition("-")[0] for d in decisions if isinstance(d, Bind)]
    print(backlog, attempts)
    assert max(attempts) <= 20
    expected = {"repelling": 3, "other nodes": 2, "held back": 5, "spread gangs": 2}
    expected |= {"gangs": 3, "unique gangs": 3}
    assert list(dict.fromkeys(started)) == [f"w{i}" for i in range(expected.get(backlog, 6))]


@pytest.mark.parametrize("jobs", [40, pytest.param(300, marks=pytest.mark.long)])
def test_gangs_that_need_more_nodes_than_have_room_are_not_all_tried(jobs):
    residents = pod("service", node="n0", resources={GPU: 8}), pod("r", node="n1", **ONE)
    world = World(*nodes(3, resources={GPU: 8}), *residents)
    for i in range(jobs):
        world.apply(*gang(f"w{i}", 3, affinity=apart({GANG_LABEL: f"w{i}"}, HOSTNAME), **ONE))
    world.run()
    world.now += 20
    world.delete("r")
    assert len(world.run()) <= 20


def test_the_room_of_a_stalled_gang_is_offered_only_to_jobs_that_could_evict_it():
    stuck = member("stuck", 0, node="n0", priority=5), member("stuck", 1, cpu=99, priority=5)
    others = pod("db", node="n0", labels={"app": "db"}), pod("other", cpu=1, node="cpu")
    world = World(*nodes(1, resources={GPU: 2}), node("cpu"), group("stuck", 2), *stuck, *others)
    world.run()
    world.now = 301
    # Sums cannot tell that these do not fit.
    shy = apart({"app": "db"}, HOSTNAME)
    world.apply(*(each for i in range(30) for each in gang(f"w{i}", 2, affinity=shy, **ONE)))
    world.run()
    assert list(world.engine.gangs.stalled) == ["default/stuck"]
    world.now += 20
    world.delete("other")
    assert not [each for each in world.run() if each.pod.name[0] == "w"]


def test_sums_let_members_share_a_node_if_only_one_is_repelled():
    shy = {"affinity": apart({"role": "chief"}, HOSTNAME), **ONE}
    members = member("g", 0, **shy), member("g", 1, **shy), member("g", 2, {"role": "chief"}, **shy)
    world = World(*nodes(2, resources={GPU: 2}), *members)
    demand = Demand(list(world.cluster.pods.values()), 3)
    assert RoomCheck(world.cluster).has_room(demand, world.engine.profiles, ())


def test_costly_work_takes_a_fiftieth_of_the_time_after_a_burst():
    budget, now, worked = TimeBudget(), 0.0, 0.0
    while now < 1000:
        now = max(now, budget.spent_until)
        budget.spend(now, now + 0.1)
        now, worked = now + 0.1, worked + 0.1
    assert worked == pytest.approx(20, abs=0.5)


def test_a_gang_that_keeps_failing_waits_for_the_budget_and_other_pods_do_not():
    world = World(*nodes(1), *gang("job", 2, cpu=4))
    world.run()
    world.engine.queue.budget.spend(-1, 0)
    world.apply(node("n1"), node("tiny", cpu=1), pod("plain", node_selector={HOSTNAME: "tiny"}))
    assert [decision.pod.name for decision in world.run()] == ["plain"]
    world.now = world.engine.next_due()
    world.run()
    assert (world.now, len(bound(world, "job"))) == (44, 2)
