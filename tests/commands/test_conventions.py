"""Each gang convention through the commands, from files."""

import json

import pytest
import yaml

from berth_scheduler.commands.explain.gang import WaitingGang
from berth_scheduler.model.kinds import kind_of
from berth_scheduler.state.cluster import Cluster
from tests.commands.support import rebalance
from tests.support.builders import ZONE, node, pod
from tests.support.conventions import API_VERSIONS, UPSTREAM, VOLCANO, group, member, members
from tests.support.in_process import call_berth
from tests.support.workloads import workload, zones
from tests.support.world import profiles_with, spread

VERSIONS = [*API_VERSIONS, "scheduling.k8s.io/v1alpha2"]
IN_ONE_ZONE = {"berth/topology-required": ZONE}


@pytest.fixture
def run(tmp_path):
    def run(objects, *words):
        (tmp_path / "in.yaml").write_text(yaml.safe_dump_all(objects))
        done = call_berth(*words, "-f", tmp_path / "in.yaml", "-o", "json")
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    return run


def job(api, size):
    template = member(api, "job", "job", cpu=4, restart_policy="Never")
    spec = {"parallelism": size, "template": {key: template[key] for key in ("metadata", "spec")}}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "job"}, "spec": spec}


def placed(report):
    return sorted(host for each in report["workloads"] for host in each["placements"].values())


def in_gang(api, objects):
    """The same workload, with the marker on its pods and on its template."""
    marked = member(api, "job", "job")
    for obj in objects:
        each = obj["spec"].get("template", obj)
        for field in ("labels", "annotations"):
            each["metadata"][field] = each["metadata"].get(field, {}) | marked["metadata"].get(
                field, {}
            )
        if reference := marked["spec"].get("schedulingGroup"):
            each["spec"]["schedulingGroup"] = reference
    return objects


@pytest.mark.parametrize("api", VERSIONS)
def test_simulate_places_a_gang_whole(api, run):
    objects = [node("n0"), node("n1"), group(api, "job", 3), job(api, 3)]
    assert placed(run(objects, "simulate")) == []
    assert placed(run([*objects, node("n2")], "simulate")) == ["n0", "n1", "n2"]


def test_a_group_of_another_kind_does_not_stand_in(run):
    report = run([node("n0"), group(VOLCANO, "job", 1), job(UPSTREAM, 1)], "simulate")
    assert placed(report) == []
    assert r"\"job@scheduling.k8s.io\": it does not exist yet" in json.dumps(report)


@pytest.mark.parametrize(
    ("options", "hosts"),
    [({}, []), ({"scheduler": "default-scheduler"}, ["n0"]), ({"node": "n0"}, ["n0"])],
    ids=["berth", "kube-scheduler", "pinned"],
)
def test_only_berth_refuses_a_marker(options, hosts, run):
    marked = pod("p", annotations={"yunikorn.apache.org/task-group-name": "w"}, **options)
    assert placed(run([node("n0"), marked], "simulate")) == hosts


@pytest.mark.parametrize("api", VERSIONS)
def test_drain_plan_keeps_a_replacement_in_its_domain(api, run):
    def fates(*machines):
        pods = in_gang(api, workload("job", "a1 a2", cpu=3))
        plan = run([*machines, group(api, "job", 2, IN_ONE_ZONE), *pods], "drain-plan", "a1")
        return [each["fate"] for each in plan["pods"]]

    assert (fates(*zones(2, 2)), fates(*zones(3, 2))) == (["pending"], ["moves"])


@pytest.mark.parametrize("api", API_VERSIONS)
def test_rebalance_moves_no_member(api):
    def pods():
        return workload("job", "a1 a1", topology_spread_constraints=[spread({"app": "job"}, ZONE)])

    assert rebalance(*zones(1, 1), *pods()).moves
    plan = rebalance(*zones(1, 1), *in_gang(api, pods()))
    assert (plan.moves, plan.left_alone[0].why) == ([], "it belongs to a gang")


@pytest.mark.parametrize(
    ("api", "path"),
    [(VOLCANO, "/spec/minMember"), (UPSTREAM, "/spec/schedulingPolicy/gang/minCount")],
)
def test_explain_names_the_field_to_lower(api, path):
    cluster, pods = Cluster(), members(api, "job", 3, cpu=4)
    for obj in (node("n0"), node("n1"), group(api, "job", 3), *pods):
        cluster.apply(kind_of(obj), obj)
    waiting = WaitingGang(cluster.pods["default/job-0"], profiles_with(), cluster)
    (change,) = waiting.smaller(waiting.place()).changes
    assert change.patch == [{"op": "replace", "path": path, "value": 2}]
