"""The benchmark must notice a wrong placement, and must not flatter Berth."""

from collections import defaultdict

import pytest

from benchmarks import checks, shapes, table
from benchmarks.workloads import BERTH, BINDER, KUBE, WORKLOADS
from tests.support import builders

NODES = [shapes.node(index) for index in range(10)]


def placed(shape, hosts):
    pods = [shape(index) for index in range(len(hosts))]
    for pod, host in zip(pods, hosts, strict=True):
        pod["spec"]["nodeName"] = shapes.node_name(host)
    return pods


@pytest.mark.parametrize(
    ("shape", "hosts", "broken"),
    [
        (shapes.anti, [0, 1, 2], 0),
        (shapes.anti, [0, 1, 1], 2),
        (shapes.spread, [0, 1, 2, 3, 4, 5], 0),
        (shapes.spread, [0, 5], 2),
        (shapes.prefer, [0, 1], 0),
    ],
)
def test_hard_rules(shape, hosts, broken):
    assert len(list(checks.broken_rules(NODES, placed(shape, hosts)))) == broken


def test_an_existing_pods_anti_affinity_counts():
    loner = next(shapes.loners(WORKLOADS["many-terms"]))
    assert list(checks.broken_rules(NODES, [loner, *placed(shapes.tenant, [0])]))
    assert not list(checks.broken_rules(NODES, [loner, *placed(shapes.tenant, [1])]))


def test_sums_are_exact():
    node = builders.node("a", cpu=1)
    room = checks.room_left([node], [builders.pod("p", cpu="999m", node="a")])
    assert not list(checks.overcommitted(room))
    assert checks.fits(builders.pod("q", cpu="1m"), room)
    assert not checks.fits(builders.pod("q", cpu="2m"), room)
    assert not checks.fits(builders.pod("q", resources={"nvidia.com/gpu": 1}), room)
    room = checks.room_left([node], [builders.pod("p", cpu="1001m", node="a")])
    assert list(checks.overcommitted(room)) == ["a is short of cpu"]


def runs(workload, contender, *rates, problems=()):
    common = {"workload": workload, "contender": contender, "problems": problems}
    return [
        {**common, "round": round_, "measures": defaultdict(lambda rate=rate: rate)}
        for round_, rate in enumerate(rates)
    ]


def cells(all_runs, title):
    lines = [line.split("|") for line in table.markdown(all_runs).splitlines()]
    return [[cell.strip() for cell in line[5:8]] for line in lines if title in line[1]]


def test_ratios_are_taken_within_rounds_and_point_the_right_way():
    measured = runs("basic", BERTH, 400, 800, 900) + runs("basic", KUBE, 100, 400, 200)
    assert cells(measured, "Pods/s, basic") == [["4.00x", "3x", "yes"]]
    assert cells(measured, "Decision time") == [["0.25x", "20x", "NO"]]


def test_one_of_two_targets_is_enough():
    measured = runs("claims", BERTH, 80) + runs("claims", KUBE, 70) + runs("claims", BINDER, 100)
    assert [verdict for *_, verdict in cells(measured, "claims")] == ["yes", "yes"]


def test_an_invalid_run_gives_no_figure():
    measured = runs("basic", BERTH, 900, problems=["no event"]) + runs("basic", KUBE, 100)
    assert cells(measured, "basic") == []
