"""Rulings that turn on time or on what happens during a read, in this process."""

import asyncio
from types import SimpleNamespace

import pytest

from berth_scheduler.kube.client import Client
from berth_scheduler.kube.credentials import Credentials
from berth_scheduler.kube.mirror import Mirror
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.pod import GANG_LABEL
from berth_scheduler.model.wire import convert
from berth_scheduler.service import binding_judge
from berth_scheduler.service.holds import Holds
from berth_scheduler.state.cluster import Cluster
from tests.support.builders import node, pod


@pytest.fixture
def scene(cluster, monkeypatch):
    """The state is listed once and never watched, so the test decides what Berth knows."""
    monkeypatch.setattr(binding_judge, "INSISTING_SECONDS", 0)
    monkeypatch.setattr(binding_judge, "_READ_SECONDS", 30)
    cluster.api.create_all([node("n", cpu=2), node("m", cpu=2)])
    with asyncio.Runner() as runner:
        client = runner.run(Client(Credentials(cluster.kubeconfig)).__aenter__())
        mirror = Mirror(client, state := Cluster(), kinds=[Kind.POD, Kind.NODE])
        judge = binding_judge.BindingJudge(
            client,
            mirror,
            Holds(client, state, lambda: None),
            own_namespace="",
            may_refuse=lambda: True,
        )

        def ruling(name, target="n"):
            binding = {"metadata": {"name": name}, "target": {"name": target}}
            return judge.rule("default", convert(binding, binding_judge.BindingWire), dry_run=False)

        def sync():
            for watch in mirror.watches.values():
                runner.run(watch.list())

        def refusals(name, *targets):
            return [bool(runner.run(ruling(name, target))) for target in targets]

        yield SimpleNamespace(
            state=state, sync=sync, ruling=ruling, refusals=refusals, run=runner.run
        )
        runner.run(client.__aexit__())


def theirs(name, **options):
    return pod(name, **{"cpu": 2, "scheduler": "other"} | options)


def test_insisting_wins_against_bound_pods_and_never_against_a_bind_that_waits(api, scene):
    api.create_all([theirs("p"), theirs("q"), theirs("bound", node="m"), pod("ours", cpu=2)])
    scene.sync()
    ours = scene.state.assume(scene.state.pods["default/ours"], "n")
    assert scene.refusals("p", "n", "n", "n") == [True] * 3
    scene.state.put_pod(ours.bound_to("n"))
    api.bind("ours", "n")
    scene.sync()
    assert scene.refusals("p", "n") == [True]  # Its scheduler may not have seen that bind yet.
    assert scene.refusals("q", "m", "m") == [True, False]


@pytest.mark.parametrize(
    ("grace", "labels", "refused"),
    [(300, None, True), (1, None, False), (1, {GANG_LABEL: "g"}, True)],
)
def test_a_nominee_keeps_its_room_until_its_victim_is_stuck(
    api, scene, monkeypatch, grace, labels, refused
):
    monkeypatch.setattr(binding_judge, "_STUCK", -binding_judge._STUCK)
    api.create_all(
        [theirs("victim", cpu=1, node="n"), theirs("p", cpu=1), pod("ours", cpu=2, labels=labels)]
    )
    api.delete("pods", "victim", grace=grace)
    api.status("pods", "ours", {"nominatedNodeName": "n"})
    scene.sync()
    assert scene.refusals("p", "n", "n") == [True, refused]


@pytest.mark.parametrize(("lands", "counted_on"), [(True, "n"), (False, "m")])
def test_a_second_binding_moves_the_hold_only_if_the_first_has_not_landed(
    api, scene, lands, counted_on
):
    api.create(theirs("p"))
    scene.sync()
    assert scene.refusals("p", "n") == [False]
    if lands:
        api.bind("p", "n")
    assert scene.refusals("p", "m") == [lands]
    assert scene.state.pods["default/p"].node_name == counted_on


def test_a_pod_that_is_replaced_during_a_ruling_is_left_as_it_is(api, scene):
    api.create_all([theirs("p"), theirs("ended", node="n")])
    scene.sync()
    api.delete("pods")
    replacement = api.create(theirs("p"))

    async def replace_meanwhile():
        ruling = asyncio.create_task(scene.ruling("p"))
        await asyncio.sleep(0)
        scene.state.apply(Kind.POD, replacement)
        await ruling

    scene.run(replace_meanwhile())
    known = scene.state.pods["default/p"]
    assert (known.uid, known.node_name) == (replacement["metadata"]["uid"], "")
