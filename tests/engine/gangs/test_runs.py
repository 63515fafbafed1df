"""The minimum guards the start of each run of a gang, and never strands its tail."""

import pytest

from tests.engine.gangs.test_gangs import bound, group, member, nodes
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
    assert world.cluster.spare_members("default/job") == -3
