"""`berth drain-plan` beside a real `kubectl drain`, on random clusters."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from berth.sandbox.kubelet import is_ready
from tests.commands.live import Island, live_cluster
from tests.support import eventually, stays
from tests.support.builders import HOSTNAME, ZONE, deployment, pod, priority_class
from tests.support.workloads import budget
from tests.support.world import apart, spread

AT_ONCE = 8
# kubectl asks again every 5 s, and no budget here needs more than four rounds.
BLOCKED_SECONDS = 25


@pytest.fixture
def live():
    with live_cluster() as cluster:
        cluster.api.create(priority_class("high", 100))
        yield cluster


def random_workload(rng, island, name, hosts):
    own = {"app": name}
    honoured = {"nodeTaintsPolicy": "Honor"}
    rules = [
        *[{}] * 4,
        {"priority_class_name": "high"},
        {"affinity": apart(own, HOSTNAME)},
        {"topology_spread_constraints": [spread(own, ZONE, hard=rng.random() < 0.5)]},
        {"topology_spread_constraints": [spread(own, ZONE) | honoured]},
        {"volumes": [{"name": "tmp", "emptyDir": {}}]},
    ]
    options = {"cpu": rng.choice(["250m", "500m", 1, 2]), **island.here}
    luck = rng.random()
    if luck < 0.06:
        return [pod(name, labels=own, **options)], 1
    if luck < 0.12:
        return [deployment(name, node=rng.choice(hosts), **options | {"cpu": "10m"})], 1
    replicas = rng.randint(1, 4)
    made = deployment(name, replicas=replicas, **options, **rng.choice(rules))
    if luck < 0.22:
        made |= {"apiVersion": "batch/v1", "kind": "Job"}
        template = made["spec"]["template"]
        template["spec"]["restartPolicy"] = "Never"
        limit = rng.choice([0, 6])
        made["spec"] = {"template": template, "parallelism": replicas, "backoffLimit": limit}
        return [made], replicas
    if luck < 0.4:
        made["kind"] = "StatefulSet"
        made["spec"]["podManagementPolicy"] = "Parallel"
    if rng.random() < 0.6:
        return [made], replicas
    limit = rng.choice([{"maxUnavailable": 1}, {"minAvailable": "50%"}, {"minAvailable": 2}])
    guard = budget(name, **limit)
    guard["metadata"]["namespace"] = island.name
    return [made, guard], replicas


def at_rest(island):
    def resting(each):
        reasons = [condition.get("reason") for condition in each["status"].get("conditions", ())]
        leaving = "deletionTimestamp" in each["metadata"]
        return not leaving and (is_ready(each) or "Unschedulable" in reasons)

    return all(resting(each) for each in island.pods() if each["status"]["phase"] != "Failed")


def settle(island):
    """Wait until nothing has changed for three seconds, budgets' status included."""

    def versions():
        objects = island.pods() + island.api.list("poddisruptionbudgets", island.name)
        return [each["metadata"]["resourceVersion"] for each in objects]

    def still():
        seen = versions()
        assert at_rest(island)
        stays(lambda: versions() == seen, seconds=3)
        return True

    eventually(still, timeout=180)


def serving(island, without=()):
    pods = [each for each in island.ready() if each["spec"]["nodeName"] not in without]
    return Counter(each["metadata"]["labels"]["app"] for each in pods)


def compare(cluster, seed):
    """Returns the plan's verdict, after checking it against the drain."""
    rng, island = Random(seed), Island(cluster, f"seed-{seed}")
    shorts = ["a1", "b1", *rng.sample(["a2", "b2", "c1", "c2"], rng.randint(1, 3))]
    island.add_nodes(**{short: {"cpu": rng.choice([2, 3, 4, 6])} for short in shorts})
    hosts, total = [island.host(short) for short in shorts], 0
    for index in range(rng.randint(2, 4)):
        objects, replicas = random_workload(rng, island, f"w{index}", hosts)
        island.api.create_all(objects)
        total += replicas
    eventually(lambda: len(island.pods()) >= total - 1, timeout=120)
    settle(island)

    before = serving(island)
    if rng.random() < 0.3:
        target = ["-l", f"island={island.name},{ZONE}={rng.choice('ab')}"]
    else:
        target = [rng.choice(sorted({each["spec"]["nodeName"] for each in island.ready()}))]
    planned = cluster.berth("drain-plan", *target, "-o", "json")
    plan = json.loads(planned.stdout)
    assert planned.returncode == (0 if plan["safe"] else 1)
    foreseen = {each["fate"] for each in plan["pods"]} - {"moves"}

    patience = BLOCKED_SECONDS if "blocked" in foreseen else 90
    flags = "--force", "--delete-emptydir-data", "--ignore-daemonsets", f"--timeout={patience}s"
    drained = cluster.kubectl("drain", *target, *flags, check=False, timeout=400).returncode == 0

    def survived():
        return drained and serving(island, without=plan["nodes"]) >= before

    if plan["safe"]:
        eventually(survived, timeout=120)
        return "safe"
    settle(island)
    if plan["ordersSafe"]:
        return f"order decides, and the drain was {'safe' if survived() else 'unsafe'}"
    assert not survived(), plan
    return f"unsafe: {', '.join(sorted(foreseen))}; kubectl {'finished' if drained else 'hung'}"


def verdicts(cluster, seeds):
    with ThreadPoolExecutor(AT_ONCE) as pool:
        found = list(pool.map(lambda seed: compare(cluster, seed), seeds))
    print(*Counter(found).most_common(), sep="\n")
    return {verdict.partition(":")[0] for verdict in found}


def test_verdicts_agree(live):
    assert verdicts(live, range(AT_ONCE)) >= {"safe", "unsafe"}


@pytest.mark.long
@pytest.mark.parametrize("first", [100, 140, 180])
def test_many_verdicts_agree(live, first):
    assert verdicts(live, range(first, first + 40)) >= {"safe", "unsafe"}
