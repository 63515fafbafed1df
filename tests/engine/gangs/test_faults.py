"""Gangs when things go wrong, or happen in an awkward order."""

import pytest

from berth_scheduler.engine.decisions import Bind
from berth_scheduler.framework.contract import Plugin
from berth_scheduler.model.constraints import HOSTNAME
from berth_scheduler.model.kinds import Kind
from tests.engine.gangs.test_gangs import bound, full_cluster, gang, group, member, nodes, nominated
from tests.support.builders import node, pod, taint
from tests.support.world import World, near

GATE = [{"name": "hold"}]


@pytest.mark.parametrize(("sizes", "home"), [([4], "n0"), ([1, 3], "n1")])
def test_a_victim_is_spared_if_a_later_one_frees_enough_for_all(sizes, home):
    machines = [node(f"n{i}", cpu=cpu) for i, cpu in enumerate(sizes)]
    residents = pod("small", cpu=1, node="n0"), pod("large", cpu=3, node=home, priority=1)
    world = World(*machines, *residents, *gang("job", 2, cpu=1, priority=10))
    world.run()
    assert world.victims() == ["large"]
    world.delete("large")
    world.run()
    assert bound(world, "job") == [home, home]


def test_nobody_is_evicted_if_a_member_depends_on_a_victim():
    machines = [node("n0", labels={"rack": "a"}), node("n1", cpu=1, labels={"rack": "a"})]
    cache = pod("cache", cpu=4, node="n0", labels={"app": "cache"})
    options = {"priority": 10, "affinity": near({"app": "cache"}, "rack")}
    world = World(*machines, cache, group("job", 2), member("job", 0, cpu=1, **options))
    world.apply(member("job", 1, cpu=1, priority=10, node_selector={"rack": "a"}))
    world.apply(pod("filler", cpu=1, node="n1"))
    world.run()
    assert world.victims() == []


def test_a_gang_looks_elsewhere_when_the_node_of_its_victims_goes():
    world = full_cluster(0, 0, 1)
    world.apply(*gang("job", 2, cpu=4, priority=10))
    world.run()
    world.delete("r1")
    world.delete("n0", kind=Kind.NODE)
    world.run()
    assert nominated(world) == ["n1", "n2"]


def test_a_gang_is_not_blocked_by_the_room_kept_for_its_own_members():
    small = member("job", "s", cpu=1) | {"status": {"nominatedNodeName": "n0"}}
    large = member("job", "l", cpu=4, node_selector={HOSTNAME: "n0"})
    world = World(node("n0"), node("n1", cpu=8), group("job", 2), small, large)
    world.run()
    assert (world.node_of("job-l"), world.node_of("job-s")) == ("n0", "n1")


def test_a_gang_wakes_when_a_seated_member_could_make_way():
    options = {"node_selector": {HOSTNAME: "n0"}, "tolerations": [{"operator": "Exists"}]}
    members = member("job", 0, cpu=4), member("job", 1, cpu=4, **options)
    world = World(node("n0"), node("n1", taints=[taint("db")]), group("job", 2), *members)
    world.run()
    world.apply(node("n1"))
    world.run()
    assert len(bound(world, "job")) == 2


def test_a_spare_member_does_not_resend_a_refused_bind_before_its_backoff():
    world = World(*nodes(2), *gang("job", 3, cpu=4), group("job", 2))
    first, second = (d for d in world.run(confirm=False) if isinstance(d, Bind))
    world.confirm(first)
    world.engine.bind_failed(second, "refused")
    assert not any(isinstance(decision, Bind) for decision in world.run())
    world.now += 1
    world.run()
    assert len(bound(world, "job")) == 2


def test_a_refused_eviction_wakes_every_pod_that_counted_on_it():
    world = full_cluster(0)
    world.apply(*gang("job", 2, cpu=2, priority=10))
    (wait,) = (wait for wait in world.run() if wait.victims)
    world.apply(group("job", 1), member("job", "x", node="n0", priority=10))
    world.delete(wait.pod.name)
    world.run()
    world.engine.eviction_failed(wait, wait.victims[0])
    world.now += 10
    assert [victim.name for wait in world.run() for victim in wait.victims] == ["r0"]


def test_all_room_is_released_when_the_last_bound_member_goes():
    world = World(*nodes(4), *gang("job", 4, cpu=4))
    first, *rest = world.run(confirm=False)
    world.confirm(first)
    for bind in rest:
        world.engine.bind_failed(bind, "refused")
    world.delete(rest[0].pod.name)
    world.now += 1
    world.run()
    assert len(nominated(world)) == 2
    world.delete(first.pod.name)
    world.run()
    assert nominated(world) == []


def test_a_reserve_that_fails_after_the_trial_loses_no_member():
    class Flaky(Plugin):
        calls = 0

        def reserve(self, pod, node):
            self.calls += 1
            if self.calls == 2:
                raise OSError("down")

    members = member("job", "large", cpu=8), member("job", "small", cpu=1)
    world = World(node("n0"), group("job", 1), *members, plugins=[Flaky()])
    world.run()
    assert world.engine.queue.sizes["taken"] == 0


def test_a_gated_member_does_not_swallow_the_wake_up_of_its_gang():
    world = World(*nodes(2), group("job", 2), member("job", "g", scheduling_gates=GATE))
    world.apply(member("job", 0))
    world.run()
    world.apply(member("job", "g", {"edited": "yes"}, scheduling_gates=GATE), member("job", 0))
    world.apply(member("job", 1, node="n0"))
    world.run()
    assert world.node_of("job-0")


def test_members_of_one_spec_may_follow_a_leader_that_comes_last():
    follow = near({"index": "2"}, HOSTNAME)
    members = [member("job", i, {"index": str(i)}, affinity=follow) for i in range(3)]
    world = World(*nodes(2), group("job", 3), *members)
    world.run()
    assert len(bound(world, "job")) == 3


def test_a_member_that_fails_in_a_plugin_frees_no_room_for_the_others():
    class Picky(Plugin):
        def reserve(self, pod, node):
            assert pod.name != "job-0"

    members = [member("job", i, cpu=4, priority=10) for i in range(2)]
    resident = pod("resident", cpu=4, node="n0")
    world = World(node("n0"), resident, group("job", 1), *members, plugins=[Picky()])
    world.run()
    assert (bound(world, "job"), world.victims()) == ([], ["resident"])


def test_no_room_is_kept_for_a_gang_whose_group_is_deleted():
    world = World(*nodes(2), *gang("job", 2, cpu=4))
    first, second = world.run(confirm=False)
    world.confirm(first)
    world.engine.bind_failed(second, "refused")
    world.delete("job", kind=Kind.POD_GROUP)
    world.now += 1
    world.run()
    assert nominated(world) == []


def test_a_mirror_pod_may_carry_the_label_of_a_preempting_gang():
    world = full_cluster(0)
    static = member("job", "m", node="n0", annotations={"kubernetes.io/config.mirror": "x"})
    world.apply(static, group("job", 2), member("job", 0, cpu=4, priority=10))
    world.run()
    assert world.victims() == ["r0"]


def test_ungating_members_one_by_one_asks_the_gates_a_linear_number_of_times():
    class Counting(Plugin):
        calls = 0

        def pre_enqueue(self, pod):
            self.calls += 1

    size, gate = 100, Counting()

    world = World(node("n0"), *gang("job", size, scheduling_gates=GATE), plugins=[gate])
    for i in range(size):
        world.run()
        world.apply(member("job", i))
    world.run()
    assert len(bound(world, "job")) == size
    assert gate.calls < 10 * size


def test_victims_that_outlast_the_timeout_leave_their_room_to_the_gang():
    world = full_cluster(0, 0)
    world.apply(*gang("job", 2, cpu=4, priority=10), group("job", 2, scheduleTimeoutSeconds=60))
    world.apply(pod("next", cpu=1))
    world.run()
    for i, world.now in enumerate([75, 78]):
        world.run()
        world.delete(f"r{i}")
        world.run()
    assert (len(bound(world, "job")), world.node_of("next")) == (2, "")


def test_a_gang_looks_elsewhere_when_its_victim_is_stuck_on_a_failed_node():
    world = full_cluster(0, 0, 1)
    world.apply(*gang("job", 2, cpu=4, priority=10))
    world.run()
    world.delete("r1")
    world.apply(node("n0", taints=[taint("node.kubernetes.io/unreachable")]))
    world.run()
    assert nominated(world) == ["n1", "n2"]
