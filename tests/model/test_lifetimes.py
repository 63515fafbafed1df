"""What is read of when a pod or a PodGroup began, and of how a pod ends."""

from math import inf

import pytest

from berth_scheduler.errors import BerthError
from berth_scheduler.model.kinds import Kind, read_record
from berth_scheduler.model.pod_reader import read_pod

STAMP = "1970-01-01T00:01:40Z"


def pod(name="p", spec=(), **metadata):
    return read_pod({"metadata": {"name": name, **metadata}, "spec": dict(spec)})


def test_a_pending_pod_has_its_creation_time():
    assert (pod(creationTimestamp=STAMP).created, pod(creationTimestamp=None).created) == (100, inf)


def test_restart_policy_and_deadline():
    spec = pod(spec={"restartPolicy": "Never", "activeDeadlineSeconds": 9, "nodeName": "n"}).spec
    assert (spec.restart_policy, spec.active_deadline) == ("Never", 9)
    assert (pod().spec.restart_policy, pod().spec.active_deadline) == ("Always", None)


@pytest.mark.parametrize(
    ("value", "expected"), [("true", "karpenter.sh/do-not-disrupt=true"), ("false", "")]
)
def test_a_placed_pod_keeps_its_do_not_evict_annotation(value, expected):
    placed = pod(spec={"nodeName": "n"}, annotations={"karpenter.sh/do-not-disrupt": value})
    assert placed.template.do_not_evict == expected


def test_siblings_share_a_template_whatever_their_age_and_other_annotations():
    mirror = "kubernetes.io/config.mirror"
    first = pod("a", creationTimestamp=STAMP, annotations={"index": "0", mirror: "1f"})
    assert first.template is pod("b", annotations={"index": "1", mirror: "2e"}).template
    assert first.template.mirror


def test_a_group_has_its_uid_and_creation_time():
    group = read_record(Kind.POD_GROUP, {"metadata": {"uid": "u", "creationTimestamp": STAMP}})
    assert (group.uid, group.created) == ("u", 100)
    with pytest.raises(BerthError, match="creationTimestamp"):
        read_record(Kind.POD_GROUP, {"metadata": {"creationTimestamp": "noon"}})
