"""`berth drain-plan` beside a real `kubectl drain`, on random clusters."""

import functools
import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from berth.sandbox.kubelet import is_ready
from tests.commands.live import Island, live_cluster
from tests.support import eventually, metric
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
        return [pod(name, labels=own, **options)]
    if luck < 0.12:
        # It asks for nothing, since a kubelet would fail it for ever on a node that is full.
        return [deployment(name, node=rng.choice(hosts), **island.here)]
    replicas = rng.randint(1, 4)
    made = deployment(name, replicas=replicas, **options, **rng.choice(rules))
    if luck < 0.22:
        made |= {"apiVersion": "batch/v1", "kind": "Job"}
        template = made["spec"]["template"]
        template["spec"]["restartPolicy"] = "Never"
        limit = rng.choice([0, 6])
        made["spec"] = {"template": template, "parallelism": replicas, "backoffLimit": limit}
        return [made]
    if luck < 0.4:
        made["kind"] = "StatefulSet"
        made["spec"]["podManagementPolicy"] = "Parallel"
    if rng.random() < 0.6:
        return [made]
    limit = rng.choice([{"maxUnavailable": 1}, {"minAvailable": "50%"}, {"minAvailable": 2}])
    guard = budget(name, **limit)
    guard["metadata"]["namespace"] = island.name
    return [made, guard]


def at_rest(island):
    def resting(each):
        reasons = [condition.get("reason") for condition in each["status"].get("conditions", ())]
        leaving = "deletionTimestamp" in each["metadata"]
        return not leaving and (is_ready(each) or "Unschedulable" in reasons)

    return all(resting(each) for each in island.pods() if each["status"]["phase"] != "Failed")


def controllers_have_caught_up(island):
    """Each workload has all its pods, and each budget counts those that are ready."""
    api = island.api
    present = Counter(each["metadata"]["labels"]["app"] for each in island.pods())
    wanted = {}
    for kind in "deployments", "statefulsets", "jobs":
        for each in api.list(kind, island.name):
            if "Failed" not in [found["type"] for found in each["status"].get("conditions", ())]:
                size = each["spec"]["parallelism" if kind == "jobs" else "replicas"]
                wanted[each["metadata"]["name"]] = size
    assert {name: present[name] for name in wanted} == wanted
    for each in api.list("poddisruptionbudgets", island.name):
        name, status = each["metadata"]["name"], each["status"]
        assert status.get("observedGeneration") and not status.get("disruptedPods")
        assert status["currentHealthy"] == serving(island)[name]
        assert status["expectedPods"] == wanted[name]
    return True


def wait_for_the_scheduler(island):
    """Return once it has seen every pod that exists now, and has nothing left to try or write."""
    cluster, marker = island.cluster, f"marker-{island.name}"
    cluster.api.create(pod(marker, node_selector={"island": "none"}))
    eventually(lambda: cluster.scheduled_condition(marker))
    cluster.api.delete("pods", marker)
    value = functools.partial(metric, cluster.scheduler.metrics_port)
    for queue in "backoff", "active":
        eventually(lambda queue=queue: not value("scheduler_pending_pods", queue=queue))
    eventually(lambda: not value("berth_writes_pending"))


def settle(island):
    """Wait until no controller, kubelet or scheduler has anything left to do on the island."""

    def versions():
        objects = island.pods() + island.api.list("poddisruptionbudgets", island.name)
        return [each["metadata"]["resourceVersion"] for each in objects]

    def still():
        seen = versions()
        assert at_rest(island) and controllers_have_caught_up(island)
        wait_for_the_scheduler(island)
        return versions() == seen

    eventually(still, timeout=180, interval=0.3)


def serving(island, without=()):
    pods = [each for each in island.ready() if each["spec"]["nodeName"] not in without]
    return Counter(each["metadata"]["labels"]["app"] for each in pods)


def compare(cluster, seed):
    """Returns the plan's verdict, after checking it against the drain."""
    rng, island = Random(seed), Island(cluster, f"seed-{seed}")
    shorts = ["a1", "b1", *rng.sample(["a2", "b2", "c1", "c2"], rng.randint(1, 3))]
    island.add_nodes(**{short: {"cpu": rng.choice([2, 3, 4, 6])} for short in shorts})
    hosts = [island.host(short) for short in shorts]
    for index in range(rng.randint(2, 4)):
        island.api.create_all(random_workload(rng, island, f"w{index}", hosts))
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
