"""For random Pending pods, a whole suggestion makes kube-scheduler place them. Less does not."""

import copy
import itertools
import random
from collections import Counter

import jsonpatch
import msgspec
import pytest

from berth_scheduler.commands.explain.run import run
from berth_scheduler.config import load_policy
from berth_scheduler.kube.credentials import Credentials
from berth_scheduler.model.quantity import amounts, as_quantity
from tests.support import eventually
from tests.support.builders import HOSTNAME, ZONE, node, pod, taint

GPU = "example.com/gpu"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
SCHEDULER = "default-scheduler"
TAINTS = [
    taint("team", "ml"),
    taint("old", effect="NoExecute"),
    taint("node.kubernetes.io/not-ready"),
]
serial = itertools.count()


def term(rng):
    selector = {"matchLabels": {"app": rng.choice("ab")}}
    return {"topologyKey": rng.choice([ZONE, HOSTNAME]), "labelSelector": selector}


def random_node(rng, name):
    return node(
        name,
        cpu=rng.randint(2, 6),
        memory=f"{rng.randint(2, 8)}Gi",
        pods=rng.choice([2, 110, 110, 110]),
        resources={GPU: rng.choice([0, 2])},
        zone=rng.choice("xy"),
        labels={"disk": rng.choice(["ssd", "hdd"])},
        taints=[each for each in TAINTS if rng.random() < 0.2],
        unschedulable=rng.random() < 0.2,
    )


def random_resident(rng, name, host):
    affinity = {"podAntiAffinity": {REQUIRED: [term(rng)]}} if rng.random() < 0.15 else None
    made = pod(name, cpu=f"{rng.randint(1, 900)}m", memory=f"{rng.randint(1, 900)}Mi", node=host)
    made["metadata"]["labels"] = {"app": rng.choice("ab")}
    made["spec"]["affinity"] = affinity
    if rng.random() < 0.5:
        made["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
    return made


def random_subject(rng):
    def container(name, **fields):
        requests = {"cpu": f"{rng.randint(1, 20)}00m", "memory": f"{rng.randint(1, 25)}00Mi"}
        return {"name": name, "image": "a", "resources": {"requests": requests}, **fields}

    expressions = [
        {"key": ZONE, "operator": "In", "values": [rng.choice("xyz")]},
        {"key": "disk", "operator": "NotIn", "values": ["hdd"]},
    ]
    affinities = {
        "nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": expressions}]}},
        "podAffinity": {REQUIRED: [term(rng)]},
        "podAntiAffinity": {REQUIRED: [term(rng), term(rng)]},
    }
    extras = {
        "nodeSelector": {"disk": rng.choice(["ssd", "nvme"]), ZONE: rng.choice("xy")},
        "initContainers": [container("side", restartPolicy="Always"), container("setup")],
        "topologySpreadConstraints": [
            term(rng) | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
        ],
    }
    made = pod("subject", labels={"app": "a"}, scheduler=SCHEDULER)
    spec = made["spec"]
    spec |= {key: value for key, value in extras.items() if rng.random() < 0.3}
    spec["affinity"] = {key: value for key, value in affinities.items() if rng.random() < 0.3}
    spec["containers"] = [container("main"), container("helper")]
    if rng.random() < 0.3:
        spec["containers"][0]["resources"]["limits"] = {GPU: str(rng.randint(1, 3))}
    if rng.random() < 0.3:
        spec["containers"][1]["ports"] = [{"containerPort": 80, "hostPort": 80}]
    return made


def catch_up(cluster):
    """Return once kube-scheduler has seen every node and bound pod that exists now.

    It learns of nodes, bound pods and pending pods in three streams, each in order. The marker
    needs the last node and the last bound pod. That node has no room or label that could matter.
    """
    api, name = cluster.api, f"marker-{next(serial)}"
    labels = {"marker": name}
    api.create(node(name, cpu=0) | {"metadata": {"name": name, "labels": labels}})
    api.create(pod("flag", node=name, labels=labels))
    beside = {"topologyKey": "marker", "labelSelector": {"matchLabels": labels}}
    api.create(pod("marker", scheduler=SCHEDULER, affinity={"podAffinity": {REQUIRED: [beside]}}))
    eventually(lambda: cluster.node_of("marker"), interval=0.03)
    for kind, each in (("pods", "marker"), ("pods", "flag"), ("nodes", name)):
        api.delete(kind, each)


def placed(cluster, objects):
    """Make the cluster hold just these objects. The last is the pod that kube-scheduler judges."""
    api, (*others, subject) = cluster.api, objects
    api.delete("pods")
    api.delete("nodes")
    api.create_all(others)
    catch_up(cluster)
    api.create(subject)
    return (
        eventually(lambda: cluster.scheduled_condition("subject"), interval=0.03)["status"]
        == "True"
    )


def applied(objects, changes):
    by_name = {each["metadata"]["name"]: copy.deepcopy(each) for each in objects}
    for change in changes:
        name = change["key"].removeprefix("default/")
        if change["action"] == "delete":
            del by_name[name]
        elif change["action"] == "uncordon":
            by_name[name]["spec"]["unschedulable"] = False
        else:
            jsonpatch.apply_patch(by_name[name], change["patch"], in_place=True)
    return list(by_name.values())


def parts(changes):
    """Every way to do less: leave changes out, or lower a request by one step less."""
    for size in range(1, len(changes)):
        yield from itertools.combinations(changes, size)
    for index, change in enumerate(changes):
        if change["text"].startswith("lower"):
            timid = copy.deepcopy(changes)
            first = timid[index]["patch"][0]["path"]
            resource = first.rpartition("/")[2].replace("~1", "/")
            step = 2**20 if resource == "memory" else 1
            for operation in timid[index]["patch"]:
                if operation["path"] in (first, first.replace("requests", "limits")):
                    amount = amounts({resource: operation["value"]})[resource]
                    operation["value"] = as_quantity(resource, amount + step)
            yield timid


@pytest.fixture(scope="module")
def judged(bare_cluster):
    bare_cluster.start_kube_scheduler()
    return bare_cluster


@pytest.mark.parametrize(
    "seeds",
    [range(20), pytest.param(range(20, 320), marks=[pytest.mark.long, pytest.mark.timeout(3600)])],
    ids=str,
)
def test_all_of_a_suggestion_is_needed_and_enough(judged, seeds):
    credentials, policy = Credentials(judged.kubeconfig), load_policy(None, None)
    seen = Counter()
    for seed in seeds:
        rng = random.Random(seed)
        names = [f"n{number}" for number in range(rng.randint(2, 4))]
        objects = [random_node(rng, name) for name in names]
        objects += [random_resident(rng, f"r{n}", rng.choice(names)) for n in range(6)]
        objects.append(random_subject(rng))
        fits = placed(judged, objects)
        found = msgspec.to_builtins(run("default", "subject", policy, credentials))
        assert bool(found["fitting"]) == fits, seed
        if fits:
            continue
        stored = judged.api.get("pods", "subject")
        objects[-1] |= {"spec": stored["spec"]}
        changes = found["suggestion"]["changes"]
        assert placed(judged, applied(objects, changes)), (seed, changes)
        assert judged.node_of("subject") in found["suggestion"]["nodes"]
        for part in parts(changes):
            assert not placed(judged, applied(objects, part)), (seed, changes, part)
            seen["parts"] += 1
        seen.update(["pending", *(change["text"].split()[0] for change in changes)])
    print(seen)
    assert seen["pending"] > len(seeds) / 2
    assert seen.keys() >= {"parts", "lower", "drop", "tolerate", "uncordon", "move"}
