"""A stalled gang is evicted only if nothing cheaper lets the job start."""

import pytest

from berth_scheduler.engine.decisions import Bind
from berth_scheduler.engine.gangs.coordinator import RECHECK_SECONDS, STALL_SECONDS
from berth_scheduler.engine.gangs.states import GangState
from berth_scheduler.model.kinds import Kind
from tests.engine.gangs.test_broken import at
from tests.engine.gangs.test_gangs import bound, gang, group, member, nodes
from tests.engine.gangs.test_victims import running
from tests.support.builders import node, pod, taint
from tests.support.world import World, apart, stamp


def incurable(name, hosts, cpu=4, **options):
    """It runs on these nodes, and its last member fits nowhere."""
    survivors = [member(name, i, cpu=cpu, node=f"n{i}", **options) for i in hosts]
    return [group(name, len(hosts) + 1), *survivors, member(name, "last", cpu=99, **options)]


def after_timeout(*objects):
    world = World(*objects)
    world.run()
    at(world, STALL_SECONDS)
    return world


def terminate(world, name):
    made = world.objects[Kind.POD, f"default/{name}"]
    world.apply(made | {"metadata": made["metadata"] | {"deletionTimestamp": stamp(world.now)}})


def state(world, name):
    return world.engine.gangs.gangs[f"default/{name}"].state


def test_two_small_pods_share_the_room_of_one_stalled_gang():
    world = after_timeout(*nodes(4), *incurable("a", [0, 1]), *incurable("b", [2, 3]))
    world.apply(pod("x", cpu=1), pod("y", cpu=1))
    world.run()
    assert world.victims() in (["a-0", "a-1"], ["b-2", "b-3"])
    world.delete(*world.victims())
    world.run()
    assert world.node_of("x")
    assert world.node_of("y")
    assert world.victims() == []


@pytest.mark.parametrize("priority", [0, 5])
@pytest.mark.parametrize("size", [1, 2])
def test_a_job_waits_for_a_terminating_pod_and_evicts_nobody(size, priority):
    old = pod("old", cpu=4, node="n1", priority=9)
    world = after_timeout(*nodes(2), *incurable("a", [0]), old)
    terminate(world, "old")
    job = gang("new", 2, cpu=2, priority=priority)
    world.apply(*job if size == 2 else [pod("new-0", cpu=2, priority=priority)])
    world.run()
    assert (world.victims(), world.node_of("new-0")) == ([], "")
    world.delete("old")
    world.run()
    assert (world.victims(), world.node_of("new-0")) == ([], "n1")


def test_a_pod_that_terminates_on_a_failed_node_is_not_waited_for():
    failed = node("n1", taints=[taint("node.kubernetes.io/unreachable")])
    world = after_timeout(node("n0"), failed, *incurable("a", [0]), pod("old", cpu=4, node="n1"))
    terminate(world, "old")
    world.apply(pod("new", cpu=4, tolerations=[{"operator": "Exists"}]))
    world.run()
    assert world.victims() == ["a-0"]


def test_room_that_is_coming_free_spares_a_second_gang_and_stays_the_evictors():
    gangs = *incurable("a", [0]), *incurable("b", [1])
    world = after_timeout(*nodes(3), *gangs, pod("old", cpu=4, node="n2"))
    terminate(world, "old")
    world.apply(*gang("new", 2, cpu=4))
    world.run()
    (victim,) = world.victims()
    world.delete(victim)
    world.apply(pod("thief", cpu=4, priority=-1))
    world.run()
    assert (world.victims(), world.node_of("thief")) == ([], "")
    world.delete("old")
    world.run()
    assert len(bound(world, "new")) == 2


def replacing_a_member(*more):
    world = World(*nodes(2), *running("a", 2, [0, 1]), pod("other", cpu=4), *more)
    world.run()
    terminate(world, "a-0")
    world.apply(member("a", "retry", cpu=4))
    world.run()
    at(world, STALL_SECONDS)
    return world


def test_a_gang_does_not_stall_while_its_replacement_waits_for_its_predecessor():
    world = replacing_a_member()
    assert (state(world, "a"), world.victims()) == (GangState.BROKEN, [])
    world.delete("a-0")
    world.run()
    assert world.node_of("a-retry") == "n0"


def test_it_stalls_once_that_room_has_gone_to_another():
    world = replacing_a_member(pod("urgent", cpu=4, priority=5, preemption_policy="Never"))
    world.delete("a-0")
    world.run()
    at(world, STALL_SECONDS + RECHECK_SECONDS)
    assert (world.node_of("urgent"), world.victims()) == ("n0", ["a-1"])


def test_a_stalled_gang_that_leaving_pods_will_make_whole_is_spared():
    broken = *running("a", 2, [0]), member("a", "retry", cpu=4)
    world = after_timeout(*nodes(2), *broken, pod("old", cpu=4, node="n1"))
    terminate(world, "old")
    world.apply(*gang("new", 2, cpu=4))
    world.run()
    assert (state(world, "a"), world.victims()) == (GangState.STALLED, [])


@pytest.mark.parametrize("priority", [0, 5])
def test_a_pod_waits_for_its_victims_on_other_nodes(priority):
    zones = [node(f"n{i}", zone="ab"[i // 3]) for i in range(6)]
    loud = {"labels": {"loud": "yes"}}
    world = after_timeout(*zones, *incurable("a", [0, 1], **loud), *incurable("b", [3, 4], **loud))
    rule = apart(loud["labels"], "topology.kubernetes.io/zone")
    world.apply(pod("quiet", cpu=4, affinity=rule, priority=priority))
    world.run()
    first, second = world.victims()
    home = world.last["quiet"].nominated
    world.delete(first)
    at(world, 3 * STALL_SECONDS)
    assert (world.victims(), world.last["quiet"].nominated) == ([second], home)
    world.delete(second)
    world.run()
    assert world.node_of("quiet") == home


@pytest.mark.parametrize(("minimum", "victims"), [(2, []), (1, ["a-0"])])
def test_a_gang_evicts_by_the_lowest_priority_that_it_needs(minimum, victims):
    world = after_timeout(*nodes(1), *incurable("a", [0], priority=50))
    never = {"cpu": 2, "preemption_policy": "Never"}
    members = member("new", 0, priority=100, **never), member("new", 1, **never)
    world.apply(group("new", minimum), *members)
    world.run()
    assert world.victims() == victims


@pytest.mark.parametrize(("other", "victims"), [(0, ["other"]), (50, ["a-0", "a-1"])])
@pytest.mark.parametrize("in_gang", [False, True])
def test_priority_ranks_above_taking_a_stalled_gang(other, victims, in_gang):
    neighbour = pod("other", cpu=4, node="n2", priority=other)
    world = after_timeout(*nodes(3), *incurable("a", [0, 1], priority=50), neighbour)
    world.apply(*gang("new", 2, cpu=2, priority=50) if in_gang else [pod("x", cpu=4, priority=50)])
    world.run()
    assert world.victims() == victims


def test_a_replacement_is_not_bound_only_to_be_preempted():
    host = {"kubernetes.io/hostname": "n1"}
    urgent = pod("urgent", cpu=4, priority=5, node_selector=host)
    broken = *running("a", 2, [0]), member("a", "retry", cpu=4)
    world = World(*nodes(2), *broken, pod("old", cpu=4, node="n1", priority=9), urgent)
    world.run()
    world.delete("old")
    assert [each.pod.name for each in world.run() if isinstance(each, Bind)] == ["urgent"]
    assert world.victims() == []
