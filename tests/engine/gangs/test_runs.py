"""The minimum guards the start of each run of a gang, and never strands its tail."""

import pytest

from berth_scheduler.engine.gangs.coordinator import STALL_SECONDS
from berth_scheduler.engine.gangs.states import GangState
from berth_scheduler.state import gang_runs
from tests.engine.gangs.test_broken import at
from tests.engine.gangs.test_gangs import bound, gang, group, member, nodes
from tests.support.world import World, stamp


def owned(suffix, owner="first", created=0, phase=None, ended=10, **options):
    made = member("job", suffix, cpu=4, **options)
    made["metadata"]["creationTimestamp"] = stamp(created)
    if owner:
        made["metadata"]["ownerReferences"] = [{"kind": "Job", "uid": owner, "controller": True}]
    if phase:
        made["spec"]["nodeName"] = "n0"
        conditions = [{"type": "Ready", "status": "False", "lastTransitionTime": stamp(ended)}]
        made["status"] = {"phase": phase, "conditions": conditions}
    return made


def succeeded(count, **options):
    return [owned(f"done{i}", phase="Succeeded", **options) for i in range(count)]


def started(*pods):
    world = World(*nodes(4), group("job", 4), *pods)
    world.run()
    return len(bound(world, "job"))


@pytest.mark.parametrize("owner", ["first", None])
def test_the_last_member_is_retried_after_the_others_succeeded(owner):
    failed = owned("x", owner, phase="Failed")
    assert started(*succeeded(3, owner=owner), failed, owned("retry", owner, 20)) == 1


def test_a_last_wave_may_be_smaller_than_the_minimum():
    assert started(*succeeded(4), owned(4, created=20), owned(5, created=20)) == 2


def test_the_retry_may_have_another_controller_than_those_that_succeeded():
    failed = owned("x", "launcher", phase="Failed", ended=15)
    assert started(*succeeded(3), failed, owned("retry", "launcher", 20)) == 1


@pytest.mark.parametrize(("old", "new"), [("first", "second"), (None, None)])
def test_the_pods_of_an_earlier_run_do_not_count(old, new):
    members = [owned(i, new, 20) for i in range(4)]
    assert started(*succeeded(4, owner=old), *members[:3]) == 0
    assert started(*succeeded(4, owner=old), *members) == 4


@pytest.mark.parametrize("controlled", [True, False])
def test_a_deleted_member_is_retried_long_after_the_others_succeeded(controlled):
    owners = [f"job{i}" if controlled else None for i in range(4)]
    history = [owned(f"old{i}", f"old{i}", 0, "Succeeded", 10) for i in range(4)]
    done = [owned(f"done{i}", owners[i], 100, "Succeeded", 200) for i in range(3)]
    assert started(*history, *done, owned("retry", owners[3], 9000)) == 1


@pytest.mark.parametrize("owner", ["first", None])
def test_a_tail_that_cannot_reach_the_minimum_is_neither_held_nor_evicted(owner):
    failed = [owned(f"x{i}", owner, phase="Failed") for i in range(2)]
    live = owned("working", owner, node="n0"), owned("retry", owner, 20)
    world = World(*nodes(4), group("job", 4), *succeeded(1, owner=owner), *failed, *live)
    world.run()
    world.apply(*gang("next", 4, cpu=4))
    at(world, 3 * STALL_SECONDS)
    assert (len(bound(world, "job")), world.victims()) == (2, [])


@pytest.mark.parametrize(("old", "new"), [("first", "second"), (None, None)])
def test_a_rerun_whose_pods_come_one_by_one_starts_whole(old, new):
    last_run = *succeeded(3, owner=old), owned("x", old, phase="Failed")
    world = World(*nodes(4), group("job", 4), *last_run)
    for i in range(4):
        assert bound(world, "job") == []
        world.apply(owned(i, new, 9000))
        world.run()
    assert len(bound(world, "job")) == 4


def test_another_job_does_not_replace_a_pod_that_the_last_one_lost():
    assert started(*succeeded(3), owned(0, "second", 20)) == 0


@pytest.mark.parametrize(("new", "count"), [("first", 3), ("second", 0), (None, 0)])
def test_a_full_minimum_is_a_new_run_unless_it_is_a_wave_of_the_same_job(new, count):
    done = succeeded(3, owner=new and "first")
    world = World(*nodes(3), group("job", 4), *done, *(owned(i, new, 5) for i in range(4)))
    world.run()
    assert len(bound(world, "job")) == count


def test_the_last_wave_of_pods_without_a_controller_is_not_broken():
    last = owned(4, None, node="n0") | {"status": {"startTime": stamp(20)}}
    world = World(*nodes(1), group("job", 4), *succeeded(4, owner=None), last)
    assert world.engine.gangs.gangs["default/job"].state is GangState.RUNNING


def test_the_gang_follows_members_that_are_listed_or_deleted_after_they_ended():
    world = World(*nodes(2), group("job", 4), owned(0, node="n0"), owned(1))
    world.run()
    world.apply(*succeeded(1))
    world.run()
    assert len(bound(world, "job")) == 2
    world.delete("job-done0")
    assert world.engine.gangs.gangs["default/job"].state is GangState.BROKEN


def test_a_live_members_events_do_not_scan_those_that_ended(monkeypatch):
    scans, scan = [], gang_runs._LastRun
    monkeypatch.setattr(gang_runs, "_LastRun", lambda *args: scans.append(1) or scan(*args))
    world = World(*nodes(4), group("job", 4), *succeeded(4))
    for i in range(4):
        world.apply(owned(i, "second", 20))
        world.run()
    assert len(scans) == 1


def test_members_that_failed_do_not_count():
    failed = [owned(f"x{i}", phase="Failed") for i in range(4)]
    assert started(*failed, owned(0, created=20)) == 0


@pytest.mark.parametrize("how", ["deleted", "node shut down"])
def test_members_that_exited_cleanly_because_they_were_stopped_do_not_count(how):
    stopped = succeeded(3)
    for each in stopped:
        if how == "deleted":
            each["metadata"]["deletionTimestamp"] = stamp(40)
        else:
            each["status"]["conditions"].append({"type": "DisruptionTarget", "status": "True"})
    assert started(*stopped, owned(0, created=20)) == 0


def test_nothing_is_kept_of_a_deleted_member_and_a_trial_forgets_none():
    world = World(group("job", 4), *succeeded(1), owned(0))
    with world.cluster.trial():
        world.delete("job-done0")
        assert (list(world.cluster.ended), world.cluster.spare_members("default/job")) == ([], -4)
    assert world.cluster.spare_members("default/job") == 0
