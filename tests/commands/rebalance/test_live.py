import json
from collections import Counter

import pytest

from tests.commands.live import Island, live_cluster
from tests.support import eventually, run_berth
from tests.support.builders import ZONE, deployment, pod
from tests.support.proxy import Proxy
from tests.support.workloads import budget
from tests.support.world import spread

WEB = {"app": "web"}


@pytest.fixture(scope="module")
def live():
    with live_cluster() as cluster:
        yield cluster


def by_zone(island):
    counts = Counter(each["spec"]["nodeName"][-2] for each in island.ready())
    return [counts[zone] for zone in "abc"]


def rebalance(island, *flags):
    return island.cluster.call_berth("rebalance", "-n", island.name, *flags)


def web(island, replicas, hard=True, **options):
    rules = [spread(WEB, ZONE, hard)]
    return deployment(
        "web", replicas=replicas, topology_spread_constraints=rules, **island.here, **options
    )


def lopsided(live, name, kind="Deployment", replicas=2):
    """Every pod in zone a, and then an empty zone b."""
    island = Island(live, name)
    island.add_nodes(a1={})
    live.api.create(web(island, replicas) | {"kind": kind})
    island.wait_for(replicas)
    island.add_nodes(b1={})
    return island


def scale_down_to(island, counts):
    """Have the ReplicaSet controller keep so many pods in each zone."""
    kept = Counter()
    for each in island.ready():
        zone = each["spec"]["nodeName"][-2]
        kept[zone] += 1
        cost = "1" if kept[zone] <= counts["abc".index(zone)] else "-1"
        patch = {"metadata": {"annotations": {"controller.kubernetes.io/pod-deletion-cost": cost}}}
        island.api.patch("pods", each["metadata"]["name"], patch, island.name)
    island.cluster.kubectl("scale", "-n", island.name, "deploy/web", f"--replicas={sum(counts)}")
    island.wait_for(sum(counts))
    assert by_zone(island) == counts


def test_a_scale_down_is_mended_in_one_move(live):
    island = Island(live, "scaled")
    island.add_nodes(a1={}, b1={}, c1={})
    live.api.create(web(island, 6))
    island.wait_for(6)
    scale_down_to(island, [2, 1, 0])
    before = island.uids()

    assert "zone spread is 2/1/0" in rebalance(island).stdout
    assert island.uids() == before

    applied = live.berth("rebalance", "-n", island.name, "--apply")
    assert applied.returncode == 0, applied.stdout + applied.stderr
    assert "Made 1 move." in applied.stdout
    assert by_zone(island) == [1, 1, 1]
    assert len(before - island.uids()) == 1
    assert rebalance(island, "--apply").stdout == "Nothing to move.\n"


def test_nothing_is_evicted_toward_a_full_node(live):
    island = Island(live, "full")
    island.add_nodes(a1={"pods": 7}, b1={"pods": 7}, c1={"pods": 3})
    live.api.create(web(island, 17, hard=False))
    island.wait_for(17)
    scale_down_to(island, [7, 5, 3])

    moves = json.loads(rebalance(island, "--apply", "-o", "json").stdout)["moves"]
    assert [(move["to"], move["landedOn"]) for move in moves] == [(["full-b1"], "full-b1")]
    assert by_zone(island) == [6, 6, 3]
    assert json.loads(rebalance(island, "-o", "json").stdout)["moves"] == []


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_moves_follow_one_another_under_a_budget(live, kind):
    island = lopsided(live, kind.lower(), kind, replicas=6)
    guard = budget("web", maxUnavailable=1)
    guard["metadata"]["namespace"] = island.name
    live.api.create(guard)
    eventually(
        lambda: live.api.get("poddisruptionbudgets", "web", island.name)["status"][
            "disruptionsAllowed"
        ]
    )

    assert "Made 1 move." in rebalance(island, "--apply", "--max-moves=1").stdout
    assert by_zone(island) == [5, 1, 0]
    assert "Made 2 moves." in rebalance(island, "--apply").stdout
    assert by_zone(island) == [3, 3, 0]


def test_a_pod_leaves_a_node_that_lost_its_label(live):
    island = Island(live, "relabelled")
    island.add_nodes(a1={"pods": 1}, b1={"pods": 1})
    live.api.create(deployment("web", replicas=2, **island.here))
    island.wait_for(2)
    island.add_nodes(c1={})
    live.kubectl("label", "node", island.host("a1"), "island-")
    assert "required node affinity is not met" in rebalance(island, "--apply").stdout
    assert by_zone(island) == [0, 1, 1]


def test_it_stops_when_a_replacement_does_not_get_ready(live):
    island = lopsided(live, "unready", replicas=4)
    silent = {"metadata": {"annotations": {"berth/simulate": "false"}}}
    live.api.patch("nodes", island.host("b1"), silent)
    stopped = rebalance(island, "--apply", "--timeout=5")
    assert stopped.returncode == 1
    assert "Stopped after 0 moves: after 5 s" in stopped.stdout
    assert len(island.ready()) == 3


@pytest.fixture
def interrupted(live, spawn_berth):
    """Runs `meanwhile` while the first eviction is on its way, and returns the output."""

    def run(island, meanwhile):
        with Proxy(live) as proxy:
            held = proxy.hold("POST .*/eviction")
            flags = "-n", island.name, "--apply", "--kubeconfig", proxy.kubeconfig
            process = spawn_berth("rebalance", *flags)
            process.wait_until(lambda: held.hits)
            meanwhile()
            held.end()
            assert process.wait(120) == 1
        return process.output()

    return run


def test_it_stops_when_a_replacement_lands_elsewhere(live, interrupted):
    island = lopsided(live, "elsewhere", replicas=4)
    output = interrupted(island, lambda: live.kubectl("label", "node", "elsewhere-b1", "island-"))
    assert "landed on elsewhere-a1, and the plan had elsewhere-b1" in output
    assert output.count("Evicting") == 1


def test_a_new_pod_of_the_same_name_is_spared(live, interrupted):
    island = lopsided(live, "renewed", "StatefulSet")
    renewed = set()

    def renew():
        # kubectl waits by name, so it can wait for ever on a pod that is made again.
        old = island.uids()
        live.kubectl("delete", "pods", "--all", "-n", island.name, "--wait=false")
        eventually(lambda: old.isdisjoint(island.uids()))
        island.wait_for(2)
        renewed.update(island.uids())

    assert "was refused" in interrupted(island, renew)
    assert island.uids() == renewed


def test_another_policy_is_refused(live):
    island = lopsided(live, "policy")
    before = island.uids()
    refused = rebalance(island, "--apply", "--plugin", "PackAccelerators")
    assert refused.returncode == 2
    assert "pass the same --config and --plugin" in refused.stderr
    absent = rebalance(island, "--apply", "--scheduler-name", "absent")
    assert (absent.returncode, "no running scheduler" in absent.stderr) == (2, True)
    assert island.uids() == before


def test_it_needs_a_namespace_that_exists(live):
    assert run_berth("rebalance").stderr == "berth: pass either -n NAMESPACE or -A\n"
    for flags in (), ("--apply",):
        missing = live.call_berth("rebalance", "-n", "typo", *flags)
        assert (missing.returncode, missing.stderr) == (2, "berth: there is no namespace typo\n")


def test_a_replacement_that_the_api_server_would_refuse_is_foreseen(live):
    island = Island(live, "classless")
    island.add_nodes(a1={})
    live.kubectl("create", "priorityclass", "brief", "--value=5")
    eventually(lambda: live.api.create(pod("probe", priority_class_name="brief", **island.here)))
    live.api.create(web(island, 2, priority_class_name="brief"))
    island.wait_for(3)
    island.add_nodes(b1={})
    live.kubectl("delete", "priorityclass", "brief")
    for result in rebalance(island, "--apply"), live.call_berth("drain-plan", island.host("a1")):
        assert "no PriorityClass is named brief" in result.stdout
    assert by_zone(island) == [3, 0, 0]
