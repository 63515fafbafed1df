import msgspec
import pytest

from berth_scheduler.controller.group_status import Member, group_status


def member(state, created="2030-01-01T00:00:00Z", **metadata):
    if state == "Terminating":
        state, metadata["deletionTimestamp"] = "Running", created
    pod = {
        "metadata": {"namespace": "ml", "labels": {}, "creationTimestamp": created, **metadata},
        "spec": {} if state == "Pending" else {"nodeName": "a"},
        "status": {"phase": "Pending" if state == "Bound" else state},
    }
    if state in ("Succeeded", "Failed"):
        pod["status"]["conditions"] = [{"lastTransitionTime": "2030-01-01T01:00:00Z"}]
    return msgspec.convert(pod, Member)


def status(states, minimum=2, before=None):
    group = {"spec": {"minMember": minimum}, "status": before or {}}
    return group_status(group, [member(state) for state in states.split()])


@pytest.mark.parametrize(
    ("states", "phase"),
    [
        ("", "Pending"),
        ("Pending Pending", "Pending"),
        ("Bound Pending", "Pending"),
        ("Bound Bound Pending", "Scheduling"),
        ("Running Bound", "Scheduling"),
        ("Running Running Pending", "Running"),
        ("Running Succeeded", "Running"),
        ("Pending Succeeded", "Pending"),
        ("Running Running Failed", "Running"),
        ("Running Terminating", "Pending"),
        ("Running Failed Pending", "Pending"),
        ("Succeeded Succeeded Running", "Running"),
        ("Succeeded Succeeded Failed", "Finished"),
        ("Succeeded Failed", "Failed"),
    ],
)
def test_phase_of_a_gang_of_two(states, phase):
    assert status(states)["phase"] == phase


@pytest.mark.parametrize(("state", "phase"), [("Pending", "Pending"), ("Bound", "Scheduling")])
def test_an_earlier_runs_successes_are_counted_but_do_not_start_the_next(state, phase):
    later = [member(state, "2030-01-02T00:00:00Z")] * 2
    found = group_status({"spec": {"minMember": 2}}, [member("Succeeded")] * 2 + later)
    assert (found["phase"], found["succeeded"]) == (phase, 2)


def test_the_tail_of_a_run_is_running():
    assert status("Succeeded Failed Running", minimum=3)["phase"] == "Running"


def test_an_empty_group_with_no_minimum_has_not_finished():
    assert group_status({}, [])["phase"] == status("", minimum=0)["phase"] == "Pending"


def test_the_outcome_outlasts_the_pods_until_the_group_runs_again():
    finished = status("Succeeded Succeeded")
    assert status("Succeeded", before=finished) == status("", before=finished) == finished
    assert status("Running Running", before=finished)["phase"] == "Running"


def test_the_first_member_names_the_owner_and_the_start():
    owners = [{"name": "other"}, {"name": "train", "controller": True}]
    late, first = (
        member("Pending", "2030-02-02T00:00:00Z"),
        member("Pending", ownerReferences=owners),
    )
    found = group_status({}, [late, first])
    assert (found["occupiedBy"], found["scheduleStartTime"]) == ("ml/train", "2030-01-01T00:00:00Z")
    assert group_status({"status": found}, [late]) == found
