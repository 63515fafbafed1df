"""What built-in plugins can do, users' plugins can do too, through the names in `berth`."""

from collections import Counter
from dataclasses import dataclass
from random import Random

import msgspec
import numpy as np
import pytest

import berth
from berth.testing import Scheduler, node, pod
from berth_scheduler.engine.decisions import Bind
from berth_scheduler.model.pod import GANG_LABEL
from berth_scheduler.model.pod_reader import read_pod
from tests.support.policies import policy_with, world_of
from tests.support.random_objects import NODES, random_node, random_pod
from tests.support.world import World


def world_with(plugin, *objects):
    return world_of(policy_with(plugin), *objects)


class PodsByNode(berth.DerivedState):
    def __init__(self):
        self.pods, self.nodes, self.services = Counter(), set(), set()

    def add(self, pod):
        self.pods[pod.node_name, pod.key] += 1

    def remove(self, pod):
        self.pods[pod.node_name, pod.key] -= 1

    def node_changed(self, old, new):
        self.nodes.add(new.name) if new else self.nodes.remove(old.name)

    def record_changed(self, kind, old, new):
        if kind is berth.Kind.SERVICE:
            self.services.add(new.key) if new else self.services.remove(old.key)


class TwoANode(berth.Plugin):
    def filter(self, pod, nodes):
        counts = Counter(name for name, _ in +nodes.derived(PodsByNode).pods)
        yield berth.Rejection(np.array([counts[n.name] >= 2 for n in nodes]), "node(s) hold two")


def test_derived_state_counts_earlier_pods_and_hears_of_their_end():
    world = world_with(TwoANode, node("a"), pod("earlier", node="a"), pod("p"), pod("q"))
    world.run()
    assert (world.node_of("p"), world.node_of("q")) == ("a", "")
    world.delete("earlier")
    world.now += 10
    world.run()
    assert world.node_of("q") == "a"


@pytest.mark.parametrize("seed", range(10))
def test_derived_state_follows_any_history_with_its_trials(seed):
    rng = Random(seed)
    group = {"kind": "PodGroup", "metadata": {"name": "g"}, "spec": {"minMember": 2}}
    service = {"kind": "Service", "metadata": {"name": "s"}}
    world = World(group, service, *(random_node(rng, name) for name in NODES[:3]))
    cluster = world.cluster
    for turn in range(40):
        world.apply(random_pod(rng, placed=rng.random() < 0.4, gangs=True))
        world.run()
        world.delete(*world.victims())
        with cluster.trial():
            cluster.delete(berth.Kind.SERVICE, "default/s")
            cluster.delete(berth.Kind.NODE, rng.choice(NODES))
            cluster.delete(berth.Kind.POD, rng.choice(sorted(cluster.pods)))
            if turn == seed:  # The first use may itself be in a trial.
                state = cluster.nodes.derived(PodsByNode)
        if turn >= seed:
            assert cluster.nodes.derived(PodsByNode) is state
            placed = Counter((p.node_name, p.key) for p in cluster.pods.values() if p.node_name)
            assert (state.pods, state.nodes, state.services) == (
                placed,
                set(NODES[:3]),
                {"default/s"},
            )


@dataclass(frozen=True)
class MemoryLimits(berth.Tally):
    def weight(self, pod):
        return pod.limits.get("memory", 0)


class NoOvercommit(berth.Plugin):
    def filter(self, pod, nodes):
        over = nodes.tally(MemoryLimits()) + pod.limits.get("memory", 0) > nodes.allocatable(
            "memory"
        )
        yield berth.Rejection(over, "node(s) would be overcommitted", evictable=True, code="limits")


def limited(name, memory, **options):
    made = pod(name, memory="1Mi", **options)
    made["spec"]["containers"][0]["resources"]["limits"] = {"memory": memory}
    return made


def test_a_tally_follows_preemption():
    residents = limited("large", "10Gi", node="a"), limited("small", "1Gi", node="a")
    world = world_with(NoOvercommit, node("a"), *residents, limited("p", "8Gi", priority=1))
    world.run()
    assert world.victims() == ["large"]


class Brittle(berth.DerivedState):
    def add(self, pod):
        pod.labels["team"]


@dataclass(frozen=True)
class Weighed(berth.Tally):
    def weight(self, pod):
        return {"a": 1, None: 0.5}[pod.labels.get("team")]


@pytest.mark.parametrize(
    ("read", "cause"),
    [
        (lambda nodes: nodes.derived(Brittle), "KeyError: 'team'"),
        (lambda nodes: nodes.tally(Weighed()), "must be a whole number"),
    ],
)
def test_a_fault_in_kept_state_fails_the_plugin_and_not_the_watch(read, cause):
    class Reading(berth.Plugin):
        def prepare(self, pod, nodes):
            read(nodes)

    team = {"team": "a"}
    world = world_with(Reading, node("a"), pod("first", labels=team))
    world.run()
    world.apply(pod("odd", node="a"), pod("second", labels=team))
    (wait,) = world.run()
    assert wait.reason == "SchedulerError" and cause in wait.message
    world.delete("odd", "first")
    world.now += 10
    world.run()
    assert world.node_of("second") == "a"


def container(limits=None, **fields):
    return {"name": "c", "resources": {"limits": limits}, **fields}


@pytest.mark.parametrize(
    ("spec", "limits"),
    [
        ({"containers": [container()]}, {}),
        (
            {"containers": [container({"cpu": "1"}), container({"cpu": "500m"}), container()]},
            {"cpu": 1500},
        ),
        (
            {"initContainers": [container({"cpu": "3"})], "containers": [container({"cpu": "1"})]},
            {"cpu": 3000},
        ),
        (
            {
                "initContainers": [container({"cpu": "3"}, restartPolicy="Always")],
                "containers": [container({"cpu": "1"})],
            },
            {"cpu": 4000},
        ),
        (
            {"containers": [container({"cpu": "1"})], "resources": {"limits": {"cpu": "2"}}},
            {"cpu": 2000},
        ),
        (
            {"containers": [container({"cpu": "1"})], "overhead": {"cpu": "1", "memory": "1"}},
            {"cpu": 2000},
        ),
    ],
)
def test_limits(spec, limits):
    assert read_pod({"metadata": {"name": "p"}, "spec": spec | {"nodeName": "a"}}).limits == limits


def test_a_neighbour_that_cannot_be_read_stops_no_plugin_that_sums_limits():
    odd = limited("odd", "1Gi", node="b", affinity={"podAffinity": {"unknown": 1}})
    residents = limited("huge", "1e200", node="a"), odd
    world = world_with(NoOvercommit, node("a"), node("b"), node("c"), *residents, pod("p"))
    world.run()
    assert world.node_of("p") == "c"
    assert not world.cluster.pods["default/huge"].spec.problem


@pytest.mark.parametrize("field", ["annotations", "raw"])
@pytest.mark.parametrize("bound", [True, False])
def test_reading_what_a_placed_pod_does_not_keep_raises(field, bound):
    @berth.filter
    def exclusive(pod, node):
        return all(getattr(each, field) for each in (pod, *node.pods))

    scheduler, marked = Scheduler(exclusive, [node("a")]), {"exclusive": "yes"}
    if bound:
        scheduler.add(pod("first", node="a", annotations=marked))
    else:
        scheduler.place(pod("first", annotations=marked))
    with pytest.raises(berth.PluginError, match=f"`{field}` of the placed pod default/first"):
        scheduler.place(pod("second", annotations=marked))


OPENINGS = {
    "annotations": (
        lambda n: "open" in n.annotations,
        {"metadata": {"name": "a", "annotations": {"open": ""}}},
    ),
    "raw": (lambda n: "podCIDR" in n.raw["spec"], {"spec": {"podCIDR": "10.0.0.0/24"}}),
}


@pytest.mark.parametrize("hinted", [False, True])
@pytest.mark.parametrize("field", OPENINGS)
def test_a_repeatable_filter_may_read_any_field_of_a_node(field, hinted):
    is_open, edit = OPENINGS[field]

    class Opening(berth.Plugin):
        repeatable = True

        def filter(self, pod, nodes):
            yield berth.Rejection(~nodes.column("open", is_open, bool), "node(s) are closed")

    if hinted:
        Opening.retry_on = lambda self, pod, nodes: [berth.Retry(berth.Kind.NODE)]
    closed = node("a")
    closed["metadata"]["labels"] = {}
    world = world_with(Opening, closed, pod("p"))
    world.run()
    world.apply(closed | edit)
    world.now += 1
    world.run()
    assert world.node_of("p") == "a"


def test_a_node_update_that_no_built_in_filter_reads_wakes_none_of_their_pods():
    world = World(node("a"), pod("p", cpu=99))
    world.run()
    world.apply(node("a", annotations={"heartbeat": "1"}))
    assert world.engine.queue.sizes["unschedulable"] == 1


def hinting(index_keys, on=berth.PodEvent.REMOVED):
    class Hinting(berth.Plugin):
        def prepare(self, pod, nodes):
            raise berth.Unschedulable("no")

        def retry_on(self, pod, nodes):
            return [berth.Retry(on, index_keys=index_keys)]

    residents = [pod(app, node="a", labels={"app": app}) for app in ("web", "db")]
    world = world_with(Hinting, node("a"), *residents, pod("p"))
    world.run()
    return world


@pytest.mark.parametrize("on", [berth.PodEvent.REMOVED, berth.Kind.POD])
def test_index_keys_narrow_a_retry(on):
    world = hinting([(("app", "db"),)], on)
    world.delete("web")
    assert not world.run()
    world.delete("db")
    assert len(world.run()) == 1


@pytest.mark.parametrize("index_keys", ["app", [["app"]], [([],)], [("app", "db")]])
def test_malformed_index_keys_are_reported_and_strand_no_pod(index_keys, caplog):
    world = hinting(index_keys)
    assert 'RetryOn plugin "Hinting"' in caplog.text
    world.delete("web")
    assert len(world.run()) == 1


def annotating(patch):
    class Annotating(berth.Plugin):
        def pre_bind(self, pod, node, nodes):
            result = msgspec.structs.replace(
                nodes.objects.claims.all["default/c"], selected_node=node.name
            )
            return berth.PreBind([berth.Write(berth.Kind.CLAIM, result, patch)], bool, 5)

    claim = {"kind": "PersistentVolumeClaim", "metadata": {"name": "c"}, "spec": {}}
    return world_with(Annotating, node("a"), claim, pod("p"))


def test_a_write_is_assumed_at_once():
    world = annotating({"metadata": {}})
    (bind,) = world.run(confirm=False)
    assert list(bind.placement.pre_binds) == ["Annotating"]
    assert world.cluster.objects.of(berth.Kind.CLAIM).all["default/c"].selected_node == "a"


def test_two_pods_may_write_one_unchanged_record_and_both_fail():
    class Annotating(berth.Plugin):
        def pre_bind(self, pod, node, nodes):
            write = berth.Write(berth.Kind.CLAIM, nodes.objects.claims.all["default/c"], {})
            return berth.PreBind([write, write], bool, 5)

    claim = {"kind": "PersistentVolumeClaim", "metadata": {"name": "c"}, "spec": {}}
    world = world_with(Annotating, node("a"), claim, pod("p"), pod("q"))
    waits = [world.engine.bind_failed(bind, "refused") for bind in world.run(confirm=False)]
    assert [wait.message for wait in waits] == ["refused", "refused"]


def test_a_memo_of_another_kind_follows_the_rows():
    world = World(node("a"), node("b"), node("c"))

    def names():
        return world.cluster.nodes.memo("names", lambda ns: [n.name for n in ns], [berth.Kind.POD])

    assert names() == ["a", "b", "c"]
    world.delete("a", kind=berth.Kind.NODE)
    assert names() == ["c", "b"]


def test_a_users_plain_key_does_not_replace_a_built_in_column():
    world = World(
        node("a", unschedulable=True), node("b", taints=[{"key": "x", "effect": "NoSchedule"}])
    )
    world.cluster.nodes.column("cordoned", lambda node: False, bool)
    world.cluster.nodes.grouped("taints", lambda node: None)
    world.apply(pod("p"))
    world.run()
    assert world.node_of("p") == ""


def test_a_patch_that_is_not_json_fails_its_pod():
    (wait,) = annotating({"metadata": object()}).run()
    assert wait.reason == "SchedulerError" and 'PreBind plugin "Annotating"' in wait.message


def test_each_reserve_is_undone_on_its_own_node_while_a_gang_spares_victims():
    held, checked = Counter(), []

    class Holding(berth.Plugin):
        def filter(self, pod, nodes):
            checked.append(any(key == pod.key for key, _ in +held))
            return ()

        def reserve(self, pod, node):
            held[pod.key, node.name] += 1

        def unreserve(self, pod, node):
            held[pod.key, node.name] -= 1

    group = {"kind": "PodGroup", "metadata": {"name": "g"}, "spec": {"minMember": 2}}
    members = [pod(f"m{i}", cpu=2, priority=9, labels={GANG_LABEL: "g"}) for i in range(2)]
    residents = [pod(f"r{i}", cpu=2, node="a") for i in range(2)]
    world = world_with(Holding, node("a"), group, *residents, *members)
    assert not any(isinstance(each, Bind) for each in world.run())
    assert world.victims() == ["r0", "r1"]
    assert held and not any(held.values())
    assert checked and not any(checked)  # No member was filtered while it held its own room.


@pytest.mark.parametrize("text", ["caf\udce9", "é" * 2_000_000], ids=["surrogate", "long"])
@pytest.mark.parametrize("way", ["rejects", "refuses", "raises"])
def test_a_plugin_s_text_is_cut_to_size_and_can_be_encoded(way, text):
    class Wordy(berth.Plugin):
        def prepare(self, pod, nodes):
            if way != "rejects":
                raise (berth.Unschedulable if way == "refuses" else ValueError)(text)
            return lambda view: [berth.Rejection(np.ones(len(view), bool), text)]

    (wait,) = world_with(Wordy, node("n"), pod("p")).run()
    assert text[:3] in wait.message and len(msgspec.json.encode(wait.message)) < 1000
