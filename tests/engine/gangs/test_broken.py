"""A running gang loses a member: its room is kept for a time, and later the rest may be evicted."""

import pytest

from berth_scheduler.engine.gangs.coordinator import STALL_SECONDS
from berth_scheduler.engine.gangs.states import GangState
from berth_scheduler.engine.reservations.holders import MOST_BROKEN_GANGS
from berth_scheduler.engine.reservations.lost_members import KEEP_SECONDS
from berth_scheduler.model.kinds import Kind
from tests.engine.gangs.test_gangs import bound, group, member, nodes
from tests.engine.gangs.test_victims import running
from tests.support.builders import node, pod, taint
from tests.support.world import World


def end(world, name, phase):
    world.apply(world.objects[Kind.POD, f"default/{name}"] | {"status": {"phase": phase}})


def at(world, seconds):
    world.now = seconds
    return world.run()


def budget(allowed, gang="job"):
    return {
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "budget"},
        "spec": {"selector": {"matchLabels": {"scheduling.x-k8s.io/pod-group": gang}}},
        "status": {"disruptionsAllowed": allowed},
    }


def test_a_failed_members_room_goes_to_its_replacement():
    world = World(*nodes(2), *running("job", 2, [0, 1]), pod("notebook", cpu=1))
    world.run()
    end(world, "job-0", "Failed")
    world.run()
    assert '1 node(s) were reserved for PodGroup "job"' in world.last["notebook"].message
    world.apply(member("job", "retry", cpu=4))
    at(world, 10)
    assert (world.node_of("job-retry"), world.node_of("notebook")) == ("n0", "")
    assert not world.engine.reservations.held


def test_a_second_lost_members_room_is_kept_while_the_first_replacement_waits():
    other = pod("other", cpu=4, node="n2", restart_policy="Never")
    waiting = member("job", 2, cpu=4), pod("notebook", cpu=1)
    world = World(*nodes(3), *running("job", 3, [0, 1]), other, *waiting)
    world.run()
    end(world, "job-0", "Failed")
    world.run()
    assert not world.node_of("notebook")


def test_room_is_kept_for_a_bounded_number_of_gangs():
    count = MOST_BROKEN_GANGS + 1
    gangs = [each for i in range(count) for each in running(f"g{i}", 2, [i, i], cpu=2)]
    world = World(*nodes(count), *gangs, pod("notebook", cpu=1))
    world.delete(*(f"g{i}-0" for i in range(count)))
    world.run()
    assert world.node_of("notebook") == f"n{count - 1}"


def test_the_room_is_kept_only_briefly():
    world = World(*nodes(2), *running("job", 2, [0, 1]), pod("notebook", cpu=1))
    world.delete("job-0")
    world.run()
    assert world.engine.next_due() == KEEP_SECONDS
    at(world, KEEP_SECONDS)
    assert world.node_of("notebook") == "n0"


def test_room_is_kept_elsewhere_for_the_member_of_a_failed_node():
    world = World(*nodes(3), *running("job", 2, [0, 1]))
    world.apply(node("n0", taints=[taint("node.kubernetes.io/unreachable")]))
    evicted = member("job", 0, cpu=4, node="n0")
    evicted["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
    world.apply(evicted, pod("notebook", cpu=1))
    world.run()
    world.apply(member("job", "retry", cpu=4))
    world.run()
    assert (world.node_of("job-retry"), world.node_of("notebook")) == ("n2", "")


@pytest.mark.parametrize("case", ["succeeded", "spare", "all gone", "higher priority"])
def test_no_room_is_kept(case):
    notebook = pod(
        "notebook", cpu=1, priority=int(case == "higher priority"), preemption_policy="Never"
    )
    world = World(*nodes(2), *running("job", 1 if case == "spare" else 2, [0, 1]), notebook)
    world.run()
    end(world, "job-0", "Succeeded" if case == "succeeded" else "Failed")
    if case == "all gone":
        world.delete("job-1")
    world.run()
    assert world.node_of("notebook")


def stuck(*more, timeout=None, **options):
    """Two of three members run, and there is no node for the third."""
    members = running("job", 3, [0, 1], **options)[1:]
    objects = group("job", 3, scheduleTimeoutSeconds=timeout), member("job", 2, cpu=4, **options)
    world = World(*nodes(2), *members, *objects, *more)
    world.run()
    return world


@pytest.mark.parametrize(("timeout", "seconds"), [(30, 30), (None, STALL_SECONDS)])
def test_survivors_are_evicted_after_the_timeout_for_a_job_that_then_starts(timeout, seconds):
    world = stuck(pod("next", cpu=4), timeout=timeout)
    at(world, seconds - 1)
    assert world.victims() == []
    at(world, seconds)
    assert world.victims() == ["job-0", "job-1"]
    assert "default/job" in world.last["next"].stalled
    # The gang's controller replaces them, and the gang is the older job.
    world.apply(member("job", 3, cpu=4), member("job", 4, cpu=4), pod("thief", cpu=4))
    home = world.last["next"].nominated
    at(world, seconds + 400)
    world.delete(f"job-{home[1]}")
    world.run()
    assert (world.node_of("next"), world.node_of("thief")) == (home, "")


@pytest.mark.parametrize(
    "waiting",
    [
        [],
        [pod("too-big", cpu=5)],
        [pod("lower", cpu=4, priority=-1)],
        [pod("far", node_selector={"a": "b"})],
    ],
)
def test_survivors_stay_if_no_job_of_their_priority_would_start(waiting):
    world = stuck(*waiting)
    at(world, 3 * STALL_SECONDS)
    assert world.engine.gangs.gangs["default/job"].state is GangState.STALLED
    assert "may be evicted" in world.last["job-2"].message
    assert world.victims() == []
    world.apply(pod("later", cpu=4))
    world.run()
    assert world.victims() == ["job-0", "job-1"]


def test_survivors_stay_while_no_replacement_is_pending():
    world = stuck(pod("next", cpu=4))
    world.delete("job-2")
    at(world, 3 * STALL_SECONDS)
    assert world.victims() == []


def test_a_budget_holds_until_it_allows_them_all_to_go():
    ready = {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}
    world = stuck(
        pod("next", cpu=4), budget(1), *(p | ready for p in running("job", 3, [0, 1])[1:])
    )
    at(world, STALL_SECONDS)
    assert world.victims() == []
    world.apply(budget(2))
    world.run()
    assert world.victims() == ["job-0", "job-1"]


def test_one_annotated_member_holds_them_all():
    marked = member("job", 1, cpu=4, node="n1", annotations={"karpenter.sh/do-not-disrupt": "true"})
    world = stuck(pod("next", cpu=4), marked)
    at(world, STALL_SECONDS)
    assert world.victims() == []
    world.apply(member("job", 1, cpu=4, node="n1"))
    world.run()
    assert world.victims() == ["job-0", "job-1"]


def test_survivors_go_once_their_room_and_a_neighbours_are_enough():
    shared = (
        node("n2", cpu=8),
        pod("neighbour", cpu=4, node="n2"),
        member("job", 3, cpu=4, node="n2"),
    )
    world = stuck(*shared, group("job", 5), pod("next", cpu=8))
    at(world, STALL_SECONDS)
    assert world.victims() == []
    world.delete("neighbour")
    world.run()
    assert world.victims() == ["job-0", "job-1", "job-3"]


@pytest.mark.parametrize("seed", range(3))
def test_of_two_broken_halves_one_ends_up_whole(seed):
    world = World(*nodes(4), *running("a", 2, [0, 1]), *running("b", 2, [2, 3]), seed=seed)
    world.delete("n1", "n3", kind=Kind.NODE)
    world.delete("a-1", "b-1")
    world.apply(member("a", 2, cpu=4), member("b", 2, cpu=4))
    world.run()
    at(world, STALL_SECONDS)
    (victim,) = world.victims()
    world.delete(victim)
    world.apply(member(victim[0], 3, cpu=4))
    at(world, 3 * STALL_SECONDS)
    assert sorted(len(bound(world, name)) for name in "ab") == [0, 2]
    assert world.victims() == []


def test_only_the_stalled_gang_that_is_needed_goes():
    gangs = *running("a", 4, [0, 1]), *running("b", 4, [2])
    world = World(*nodes(3), *gangs, member("a", 2, cpu=4), member("b", 2, cpu=4))
    world.run()
    at(world, STALL_SECONDS)
    world.apply(pod("next", cpu=4))
    world.run()
    assert world.victims() == ["b-0"]


@pytest.mark.parametrize(("priorities", "victims"), [([0, 0], ["w-0", "w-1"]), ([0, 9], [])])
def test_a_gang_that_is_disrupted_whole_loses_all_its_members_or_none(priorities, victims):
    spec = {"schedulingPolicy": {"gang": {"minCount": 1}}, "disruptionMode": {"all": {}}}
    whole = group("w", 1) | {"apiVersion": "scheduling.k8s.io/v1beta1", "spec": spec}
    members = [
        pod(f"w-{i}", cpu=4, node=f"n{i}", priority=p, scheduling_group={"podGroupName": "w"})
        for i, p in enumerate(priorities)
    ]
    world = World(*nodes(2), whole, *members, pod("urgent", cpu=4, priority=5))
    world.run()
    assert world.victims() == victims
