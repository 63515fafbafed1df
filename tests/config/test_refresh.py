import math
import threading
import time

import pytest

import berth
from berth.testing import Pending, Scheduler, node, pod
from berth_scheduler.config import refresh
from tests.support import eventually
from tests.support.policies import policy_with, world_of


def polling(fetch, lifetime=None):
    class Polling(berth.Plugin):
        refresh_seconds = 0.01
        stale_seconds = lifetime

        def refresh(self):
            return fetch()

        def score(self, pod, nodes):
            return None

    return policy_with(Polling)


def is_stale(policy):
    try:
        policy.feeds[0].latest()
    except berth.Stale:
        return True
    return False


def test_without_data_a_score_is_skipped_and_a_filter_waits():
    down, nodes = OSError("refused"), [node("a"), node("b")]
    rate = berth.score(refresh=dict)(lambda pod, node, data: data[node.name])
    assert Scheduler(rate, nodes, refreshed={"a": 1, "b": 2}).place(pod("p")) == "b"
    assert Scheduler(rate, nodes, refreshed=down).scores(pod("p")) == {}
    admit = berth.filter(refresh=dict)(lambda pod, node, data: True)
    with pytest.raises(Pending, match="has no fresh data: OSError: refused"):
        Scheduler(admit, nodes, refreshed=down).place(pod("p"))


def test_data_goes_stale_while_the_hook_hangs_and_comes_back():
    flowing, changed = threading.Event(), threading.Event()
    flowing.set()
    policy = polling(flowing.wait, lifetime=0.5)
    flowing.clear()
    time.sleep(0.6)
    assert not is_stale(policy), "a command that runs once keeps its one result"
    with policy.refreshing(changed.set):
        assert is_stale(policy)
        flowing.set()
        assert changed.wait(60)
        eventually(lambda: not is_stale(policy))


def test_the_last_result_outlives_failures_which_are_logged_once(caplog):
    calls = []

    def fetch():
        calls.append(1)
        if len(calls) > 1:
            raise SystemExit("down")
        return "first"

    policy = polling(fetch, lifetime=math.inf)
    with policy.refreshing():
        eventually(lambda: len(calls) > 10)
        assert policy.feeds[0].latest() == "first"
    assert len(caplog.messages) == 1


def test_a_hook_that_hangs_does_not_hold_up_the_start(monkeypatch):
    monkeypatch.setattr(refresh, "FIRST_WAIT_SECONDS", 0.05)
    released = threading.Event()
    policy = polling(released.wait)
    assert is_stale(policy)
    released.set()
    eventually(lambda: not is_stale(policy))


@pytest.mark.parametrize("step", ["pre_enqueue", "filter"])
def test_new_data_frees_a_waiting_pod(step):
    allowed = set()
    steps = {
        "pre_enqueue": lambda self, pod: None if self.refreshed else "closed",
        "filter": lambda self, pod, nodes: (
            None if self.refreshed else berth.Rejection(nodes.feasible, "closed")
        ),
    }
    members = {step: steps[step], "refresh": lambda self: set(allowed)}
    policy = policy_with(type("Door", (berth.Plugin,), members))
    world = world_of(policy, node("a"), pod("p"))
    world.run()
    assert not world.node_of("p")
    allowed.add("p")
    policy.feeds[0].refresh()
    world.engine.outside_data_changed()
    world.now += 10
    world.run()
    assert world.node_of("p") == "a"
