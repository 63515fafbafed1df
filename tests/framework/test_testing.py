"""`berth.testing` with gangs."""

import pytest

import berth
from berth.testing import Pending, Scheduler, node, pod, pod_group


class Picky(berth.Plugin):
    def filter(self, pod, nodes):
        assert pod.name != "faulty"
        yield berth.Rejection(nodes.has_label("spot"), "node(s) are spot instances")


def members(*names):
    return [pod(name, cpu=4, labels={"scheduling.x-k8s.io/pod-group": "train"}) for name in names]


@pytest.fixture
def scheduler():
    return Scheduler(Picky, [node("a"), node("b", labels={"spot": ""}), pod_group("train", 2)])


def test_a_gang_is_placed_whole_or_not_at_all(scheduler):
    with pytest.raises(Pending, match=r'"train": 1 of 2 fit.* 1 node\(s\) are spot instances'):
        scheduler.place_gang(members("x", "y"))
    scheduler.add(node("c"))
    assert sorted(scheduler.place_gang(members("x", "y")).values()) == ["a", "c"]
    assert scheduler.feasible(pod("other", cpu=1)) == []
    scheduler.add(node("d"))
    assert scheduler.place(*members("z")) == "d"


def test_a_member_does_not_start_alone(scheduler):
    with pytest.raises(Pending, match="fewer than its minMember of 2"):
        scheduler.place(*members("x"))


def test_a_pod_whose_group_was_not_added_is_placed_on_its_own():
    assert Scheduler(Picky, [node("a")]).place(*members("x")) == "a"


def test_mistakes_are_named(scheduler):
    with pytest.raises(berth.PluginError, match="Picky"):
        scheduler.place_gang(members("x", "faulty"))
    for pods in [], [pod("loner")], [*members("x"), pod("loner")]:
        with pytest.raises(ValueError, match="must all name one PodGroup"):
            scheduler.place_gang(pods)
