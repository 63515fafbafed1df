"""Users' plugins in the engine: what they can do, and what their faults cannot."""

import sys
from random import Random

import numpy as np
import pytest

import berth
from berth.testing import Pending, Scheduler, node, pod
from tests.support.policies import policy_with, world_of

NODES = [node("a"), node("b"), node("c")]


def world_with(plugin, *objects):
    return world_of(policy_with(plugin), *objects)


def as_function(decorator, fault):
    @decorator
    def faulty(pod, node):
        return fault(node) if pod.name == "bad" else True

    return faulty


def as_class(step, fault):
    def method(self, pod, *rest):
        return fault(*rest[-1:]) if pod.name == "bad" else None

    return type("faulty", (berth.Plugin,), {step: method})


def assign(target, key):
    target[key] = 0


def reject(mask, reason="no", **options):
    return [berth.Rejection(mask, reason, **options)]


FAULTS = [
    (as_function(berth.filter, lambda n: n.labels["x"]), "KeyError: 'x' (test_plugins.py:"),
    (as_function(berth.filter, lambda n: sys.exit(3)), "SystemExit: 3"),
    (as_function(berth.filter, lambda n: next(iter(()))), "StopIteration"),
    (as_function(berth.filter, lambda n: None), "returned None for node a; expected True or"),
    (as_function(berth.filter, lambda n: "no"), "returned 'no'"),
    (as_function(berth.filter, lambda n: 2), "returned 2"),
    (as_function(berth.filter, lambda n: assign(n.labels, "x")), "TypeError"),
    (as_function(berth.filter, lambda n: setattr(n, "name", "x")), "AttributeError"),
    (as_function(berth.score, lambda n: float("nan")), "returned nan for node a"),
    (as_function(berth.score, lambda n: -float("inf")), "returned -inf"),
    (as_function(berth.score, lambda n: "1"), "returned '1' for node a; expected a number"),
    (as_function(berth.score, lambda n: None), "returned None"),
    (as_function(berth.score, lambda n: 10**400), "OverflowError"),
    (as_class("score", lambda ns: np.zeros(2)), "with shape (2,); expected an array of 3"),
    (as_class("score", lambda ns: np.zeros((3, 1))), "with shape (3, 1)"),
    (as_class("score", lambda ns: np.array(["1"] * 3)), "an array of <U1"),
    (as_class("score", lambda ns: float("nan")), "returned nan"),
    (as_class("score", lambda ns: {"a": 1}), "returned {'a': 1}"),
    (as_class("score", lambda ns: assign(ns.requested("cpu"), 0)), "read-only"),
    (as_class("score", lambda ns: assign(ns.allocatable("cpu"), 0)), "read-only"),
    (as_class("filter", lambda ns: np.ones(3, bool)), "expected berth.Rejection(mask, reason)"),
    (as_class("filter", lambda ns: False), "returned False"),
    (as_class("filter", lambda ns: reject(np.ones(3))), "expected a mask of 3 booleans"),
    (as_class("filter", lambda ns: reject(np.ones(1, bool))), "with shape (1,)"),
    (as_class("filter", lambda ns: reject(np.ones(3, bool), None)), "text as the reason"),
    (as_class("filter", lambda ns: reject(np.ones(3, bool), evictable="y")), "returned 'y'"),
    (as_class("prepare", lambda ns: 1), "expected a function or None"),
    (as_class("pre_enqueue", lambda: True), "expected a reason or None"),
    (as_class("pre_enqueue", sys.exit), "SystemExit"),
    (as_class("pre_bind", lambda ns: 1), "expected a PreBind"),
    (as_class("pre_bind", lambda ns: berth.PreBind([1], bool, 1)), "expected a PreBind"),
    (as_class("reserve", lambda n: sys.exit()), "SystemExit"),
]


@pytest.mark.parametrize(("plugin", "cause"), FAULTS, ids=[cause for _, cause in FAULTS])
def test_a_fault_fails_only_its_pod(plugin, cause):
    world = world_with(plugin, *NODES, pod("bad", cpu=1), pod("good", cpu=2))
    world.run()
    failure = world.last["bad"]
    assert failure.reason == "SchedulerError"
    assert failure.message.count('plugin "faulty"') == 1 and cause in failure.message
    assert world.node_of("good")
    assert world.cluster.nodes.free("cpu").sum() == 10_000


def test_a_column_that_fails_on_a_later_node_leaves_the_cluster_whole():
    class Priced(berth.Plugin):
        def score(self, pod, nodes):
            return nodes.column("price", lambda node: float(node.labels["price"]))

    world = world_with(Priced, *(node(n, labels={"price": "1"}) for n in "ab"), pod("first"))
    world.run()
    world.apply(node("c", cpu=9), pod("second"))
    world.run()
    assert "KeyError: 'price'" in world.last["second"].message
    assert world.cluster.nodes.allocatable("cpu").tolist() == [4000, 4000, 9000]
    world.apply(node("c", labels={"price": "2"}), pod("third"))
    world.run()
    assert world.node_of("third") == "c"


def test_a_faulty_hint_does_not_strand_a_pod():
    class Hinting(berth.Plugin):
        def filter(self, pod, nodes):
            return berth.Rejection(~nodes.has_label("ok"), "node(s) are not ok")

        def retry_on(self, pod, nodes):
            return [berth.Retry(berth.Kind.NODE, sys.exit)]

    world = world_with(Hinting, node("a"), pod("p"))
    world.run()
    world.apply(node("a", labels={"ok": ""}))
    world.now += 60
    world.run()
    assert world.node_of("p") == "a"


def test_a_reused_buffer_does_not_change_earlier_rejections():
    class Thrifty(berth.Plugin):
        def filter(self, pod, nodes):
            mask = np.zeros(len(nodes), bool)
            for row in 0, 1:
                mask[:] = np.arange(len(nodes)) == row
                yield berth.Rejection(mask, f"row {row}")

    assert Scheduler(Thrifty, NODES).feasible(pod("p")) == ["c"]


def test_scores_of_any_size_are_scaled_and_infeasible_nodes_do_not_count():
    class Extreme(berth.Plugin):
        def score(self, pod, nodes):
            return np.array([-1.7e308, 0, 1.7e308, np.nan])

    scheduler = Scheduler(Extreme, [*NODES, node("cordoned", unschedulable=True)])
    assert scheduler.scores(pod("p")) == {"a": 0, "b": 50, "c": 100}


def test_a_function_scores_only_feasible_nodes_and_reads_any_field():
    seen = []

    @berth.score
    def curious(pod, node):
        node.raw["spec"].clear()
        seen.append((pod.raw["spec"]["hostname"], node.raw["spec"], [p.name for p in node.pods]))
        return len(node.pods)

    nodes = node("a", provider_id="x"), node("b"), node("c", unschedulable=True)
    scheduler = Scheduler(curious, [*nodes, pod("old", node="b")])
    assert scheduler.scores(pod("p", hostname="h")) == {"a": 0, "b": 100}
    assert seen == [("h", {"providerId": "x"}, []), ("h", {}, ["old"])]


@pytest.mark.parametrize(("cache", "calls"), [(False, 12), (True, 3)])
def test_a_function_is_cached_only_if_it_says_so(cache, calls):
    asked = []

    @berth.filter(cache=cache)
    def counted(pod, node):
        asked.append(node.name)
        return True

    scheduler = Scheduler(counted, NODES)
    for i in range(4):
        scheduler.place(pod(f"p{i}"))
    assert len(asked) == calls


@pytest.mark.parametrize("seed", range(5))
def test_cached_and_plain_functions_agree_as_nodes_change(seed):
    def rate(pod, node):
        return (int(pod.labels["n"]) * 7 + int(node.labels["n"]) * 3) % 5

    rng = Random(seed)
    scorers = [Scheduler(berth.score(cache=c)(lambda p, n: rate(p, n))) for c in (False, True)]
    filters = [Scheduler(berth.filter(cache=c)(lambda p, n: rate(p, n) > 1)) for c in (False, True)]
    for _ in range(60):
        if rng.random() < 0.4:
            labels, cpu = {"n": str(rng.randrange(9))}, rng.choice((1, 4))
            changed = node(f"n{rng.randrange(8)}", labels=labels, cpu=cpu)
            for scheduler in *scorers, *filters:
                scheduler.add(changed)
        pending = pod("p", cpu=2, labels={"n": str(rng.randrange(3))})
        # A placed twin keeps the template alive, so that the cache is hit.
        for scheduler in *scorers, *filters:
            scheduler.add(pending | {"spec": pending["spec"] | {"nodeName": "elsewhere"}})
        assert scorers[0].scores(pending) == scorers[1].scores(pending)
        assert filters[0].feasible(pending) == filters[1].feasible(pending)


@pytest.mark.parametrize(("evictable", "victims"), [(False, []), (True, ["build"])])
def test_an_evictable_filter_preempts_the_pod_in_its_way(evictable, victims):
    @berth.filter(evictable=evictable)
    def alone(pod, node):
        return not any("build" in other.labels for other in node.pods)

    placed = pod("build", labels={"build": ""}, node="a"), pod("web", node="a")
    world = world_with(alone, node("a"), *placed, pod("urgent", priority=10))
    world.run()
    assert world.victims() == victims


def test_a_gate_holds_a_pod_until_the_pod_changes():
    class Approval(berth.Plugin):
        def pre_enqueue(self, pod):
            return None if "approved" in pod.annotations else "not approved"

    with pytest.raises(Pending, match="not approved"):
        Scheduler(Approval, NODES).place(pod("p"))
    world = world_with(Approval, node("a"), pod("p"))
    assert world.run() == []
    world.apply(pod("p", annotations={"approved": ""}))
    world.run()
    assert world.node_of("p") == "a"
