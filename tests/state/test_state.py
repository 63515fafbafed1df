"""State that was kept up to date equals state built from scratch."""

import gc
from random import Random

import numpy as np
import pytest

from berth_scheduler.config.defaults import default_profile
from berth_scheduler.engine.attempt import Failure, attempt
from berth_scheduler.engine.filtering import Filters
from berth_scheduler.engine.placing import place
from berth_scheduler.engine.scoring import scores
from berth_scheduler.model import pod_reader
from berth_scheduler.model.kinds import Kind, key_of
from berth_scheduler.model.pod_reader import read_pod
from berth_scheduler.state import pod_index
from berth_scheduler.state.cluster import Cluster
from tests.support.builders import HOSTNAME, ZONE, node, pod
from tests.support.random_objects import NODES, random_node, random_pod
from tests.support.world import World, apart, spread

PROFILE = default_profile()
CLASS = {
    "kind": "StorageClass",
    "metadata": {"name": "slow"},
    "provisioner": "example.com/disk",
    "volumeBindingMode": "WaitForFirstConsumer",
}


def random_object(rng):
    roll = rng.random()
    if roll < 0.25:
        return random_node(rng)
    if roll < 0.3:
        selector = {"app": rng.choice("xyz")}
        return {"kind": "Service", "metadata": {"name": "s"}, "spec": {"selector": selector}}
    if roll < 0.35:
        return {
            "kind": "PodDisruptionBudget",
            "metadata": {"name": rng.choice("bc")},
            "spec": {"selector": {"matchLabels": {"app": rng.choice("xyz")}}},
            "status": {"disruptionsAllowed": rng.randrange(2)},
        }
    if roll < 0.4:
        spec = {"storageClassName": "slow", "resources": {"requests": {"storage": "1Gi"}}}
        return {"kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": spec}
    made = random_pod(rng, placed=roll < 0.85, gangs=True)
    if roll > 0.9:
        made["status"] = {"nominatedNodeName": rng.choice(NODES)}
    return made


def probe(rng):
    made = random_pod(rng, "probe")
    if rng.random() < 0.3:
        made["spec"]["volumes"] = [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]
    return read_pod(made)


def change(rng, cluster, objects):
    if objects and rng.random() < 0.3:
        kind, key = rng.choice(sorted(objects))
        del objects[kind, key]
        cluster.delete(kind, key)
    else:
        made = random_object(rng)
        kind = Kind(made["kind"])
        objects[kind, cluster.apply(kind, made)] = made


def relist(rng, cluster, objects):
    """Changes that no watch showed, then a fresh list."""
    for _ in range(5):
        change(rng, Cluster(), objects)
    for kind in Kind:
        listed = {cluster.apply(kind, made) for (of, _), made in objects.items() if of is kind}
        for key in cluster.keys(kind) - listed:
            cluster.delete(kind, key)


def trial(rng, cluster, objects, depth=0):
    with cluster.trial():
        for _ in range(rng.randrange(6)):
            change(rng, cluster, dict(objects))
            newcomer = probe(rng)
            result = attempt(PROFILE, newcomer, cluster, rng)
            if not isinstance(result, Failure):
                place(PROFILE, newcomer, result, cluster)
            for known in rng.sample(list(cluster.pods.values()), min(2, len(cluster.pods))):
                cluster.nominate(known, rng.choice(NODES))
                cluster.mark_preempted(known, True)
            if depth < 1 and rng.random() < 0.3:
                trial(rng, cluster, objects, depth + 1)


def tied_nodes(candidate):
    """Those whose most important victim started as late as that of the chosen node."""
    started = candidate.victims[0].start_time
    others = [name for name, victims in candidate.runners_up if victims[0].start_time == started]
    return [candidate.node_name, *others]


def seen(cluster, probes):
    """All that decisions depend on, by node name, since rows may differ."""
    nodes, index = cluster.nodes, cluster.pod_index
    names = np.array([n.name for n in nodes], str)

    def by_name(values, mask=slice(None)):
        values = np.broadcast_to(values, len(names))
        return dict(zip(names[mask].tolist(), values[mask].tolist(), strict=True))

    view = {
        "pods": dict(cluster.pods),
        "hosted": {n.name: sorted(p.key for p in n.pods) for n in nodes},
        "gangs": {key: (set(m.bound), set(m.pending)) for key, m in cluster.gangs.items()},
        "records": {
            kind: dict(cluster.objects.of(kind).all)
            for kind in Kind
            if kind not in (Kind.POD, Kind.NODE)
        },
        "indexes": (index.priorities, index.namespaces, cluster.assumed_count),
        "cpu": by_name(nodes.free("cpu")),
        "memory": by_name(np.minimum(nodes.requested("memory"), 2**53)),
    }
    for i, newcomer in enumerate(probes if len(nodes) else ()):
        verdict = Filters(PROFILE, newcomer, cluster).judge()
        view["feasible", i] = by_name(verdict.feasible)
        if verdict.feasible_count:
            for plugin, result in scores(PROFILE, newcomer, nodes, verdict.feasible):
                view["score", i, plugin.name] = by_name(result, verdict.feasible)
        else:
            failure = attempt(PROFILE, newcomer, cluster, Random(0))
            view["message", i] = failure.message
            view["preempts on", i] = failure.eviction and sorted(tied_nodes(failure.eviction))
    return view


@pytest.mark.parametrize("seed", range(30))
def test_any_history_leaves_the_state_that_a_fresh_list_gives(seed, monkeypatch):
    monkeypatch.setattr(pod_index, "MAX_TALLIES", 4 if seed % 2 else 256)
    rng = Random(seed)
    cluster, objects = Cluster(), {(Kind.STORAGE_CLASS, "slow"): CLASS}
    cluster.apply(Kind.STORAGE_CLASS, CLASS)
    probes = [probe(rng) for _ in range(4)]
    for _ in range(15):
        for _ in range(6):
            rng.choices([change, relist, trial], [10, 1, 2])[0](rng, cluster, objects)
        fresh = Cluster()
        for (kind, _), made in rng.sample(list(objects.items()), len(objects)):
            fresh.apply(kind, made)
        assert seen(cluster, probes) == seen(fresh, probes)


def exactly(cluster, probes):
    """What `seen` leaves out: every order that a plugin or a seeded choice could notice."""
    nodes = cluster.nodes
    results = [attempt(PROFILE, newcomer, cluster, Random(0)) for newcomer in probes]
    return (
        [(each.name, [p.key for p in each.pods]) for each in nodes],
        nodes.requested("cpu").tolist(),
        sorted(nodes.image("app:1")[0]),
        nodes.image("app:1")[1],
        cluster.version,
        [
            (r.message, r.eviction and r.eviction[:2]) if isinstance(r, Failure) else r.name
            for r in results
        ],
    )


@pytest.mark.parametrize("seed", range(10))
def test_a_trial_leaves_no_trace(seed):
    rng = Random(seed)
    cluster, objects = Cluster(), {}
    cluster.apply(Kind.STORAGE_CLASS, CLASS)
    for _ in range(60):
        change(rng, cluster, objects)
    for size, name in enumerate(NODES, 1):
        made = objects[Kind.NODE, name] = random_node(rng, name)
        made["status"]["images"] = [{"names": ["app:1"], "sizeBytes": size << 27}]
        cluster.apply(Kind.NODE, made)
    probes, computed = [probe(rng) for _ in range(3)], []

    def cpus():
        return cluster.nodes.memo(
            "cpus", lambda nodes: computed.append(1) or nodes.allocatable("cpu")
        )

    before, kept = exactly(cluster, probes), cpus()
    values = kept.tolist()
    for _ in range(5):
        with cluster.trial():
            for name in rng.sample(NODES, rng.randint(1, len(NODES))):
                cluster.delete(Kind.NODE, name)
            trial(rng, cluster, objects)
            for number in range(rng.choice([0, 20])):  # Enough to outgrow the columns.
                cluster.apply(Kind.NODE, node(f"extra{number}", cpu=99))
            assert cpus().tolist() == [each.allocatable["cpu"] for each in cluster.nodes]
        trial(rng, cluster, objects)
        computed.clear()
        assert exactly(cluster, probes) == before
        assert (cpus().tolist(), computed) == (values, [])


def test_a_memo_made_in_a_trial_lasts_if_the_trial_left_its_kinds_alone():
    cluster, computed = World(node("a"), pod("p", node="a")).cluster, []
    for _ in range(2):
        with cluster.trial():
            cluster.delete(Kind.POD, "default/p")
            cluster.nodes.memo("key", computed.append)
    assert len(computed) == 1


def test_a_relist_that_repeats_a_claim_keeps_what_was_assumed_about_it():
    spec = {"storageClassName": "slow"}
    claim = {"kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": spec}
    volumes = [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]
    world = World(node("n0"), CLASS, claim, pod("p", volumes=volumes))
    (bind,) = world.run(confirm=False)
    world.apply(claim)
    assert world.cluster.objects.claims.get(key_of(Kind.CLAIM, claim)).selected_node == "n0"
    world.engine.bind_failed(bind, "refused")
    assert world.cluster.objects.claims.get("default/data").selected_node is None


def test_plugins_cannot_write_to_columns():
    nodes = World(node("n0", zone="a"), pod("p", cpu=1, node="n0")).cluster.nodes
    for column in nodes.requested("cpu"), nodes.allocatable("cpu"), nodes.domains(ZONE).codes:
        with pytest.raises(ValueError, match="read-only"):
            column[0] = 7


@pytest.fixture
def empty_heap():
    """Hide the objects of pytest and of other tests, which each collection would walk."""
    gc.collect()
    gc.freeze()
    yield
    gc.unfreeze()


def test_pods_and_nodes_with_ever_new_labels_leave_nothing_behind(empty_heap):
    world = World(node("keep", zone="a"))

    def churn(numbers):
        counts = []
        for i in numbers:
            own = {"id": f"v{i}"}
            rules = {"affinity": apart(own, HOSTNAME), "priority": i}
            rules["topology_spread_constraints"] = [spread(own, ZONE)]
            world.apply(node(f"n{i}", zone=f"z{i}"), pod(f"p{i}", cpu=f"{i}m", labels=own, **rules))
            world.apply(pod(f"big{i}", cpu=99, labels=own))
            world.run()
            world.delete(f"p{i}", f"big{i}")
            world.delete(f"n{i}", kind=Kind.NODE)
            if i in numbers[-180::5]:  # Bounded caches fill and empty, so compare their peaks.
                world.last.clear()
                gc.collect()
                counts.append(len(gc.get_objects()))
        return max(counts)

    before = churn(range(1, 700))
    assert churn(range(700, 1400)) < before + 300
    assert sum("id" in template.labels for template in pod_reader._templates.values()) < 100
    assert len(world.cluster.nodes.domains(HOSTNAME).values) < 30


def test_pods_that_come_and_go_are_freed_without_the_collector():
    """The scheduler collects seldom, so a cycle would hold its pods for a long time."""
    rng = Random(0)
    world = World(*(random_node(rng, name) for name in NODES))
    made = [random_pod(rng, f"q{i}", priorities=[0]) for i in range(200)]
    for each in made:
        each["metadata"]["labels"]["passing"] = "yes"
    gc.disable()
    try:
        world.apply(*made)
        assert {type(decision).__name__ for decision in world.run()} == {"Bind", "Wait"}
        world.delete(*(each["metadata"]["name"] for each in made))
        world.last.clear()
        world.apply(pod("last"))  # The next attempt drops the failures that siblings share.
        world.run()
        assert not [t for t in pod_reader._templates.values() if "passing" in t.labels]
    finally:
        gc.enable()
