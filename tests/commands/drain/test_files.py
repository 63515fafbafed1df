import json

import pytest
import yaml

from berth_scheduler.errors import BerthError
from berth_scheduler.model.selector_text import parse_selector
from tests.support.builders import ZONE, deployment
from tests.support.in_process import call_berth
from tests.support.workloads import budget, workload, zones


@pytest.fixture
def drain_plan(tmp_path):
    def run(objects, *words):
        path = tmp_path / "cluster.yaml"
        path.write_text(yaml.safe_dump_all(objects))
        return call_berth("drain-plan", "-f", path, *words)

    return run


def test_a_dump_of_a_cluster(drain_plan):
    objects = [*zones(2, 1), *workload("web", "a1 a2"), *workload("pin", "a2", pinned="a2")]
    safe = drain_plan(objects, "a1")
    assert safe.returncode == 0
    assert safe.stdout.endswith("Safe to drain a1: 1 pod would run elsewhere.\n")
    zone = drain_plan(objects, "-l", f"{ZONE}=a")
    assert zone.returncode == 1
    assert "Would come straight back:\n  ReplicaSet default/pin: pin-0\n" in zone.stdout


@pytest.mark.parametrize(
    ("spec", "fates"),
    [
        ({"minAvailable": 2}, ["blocked", "moves"]),
        ({"minAvailable": "51%"}, ["blocked", "moves"]),
        ({"maxUnavailable": 1}, ["moves", "moves"]),
    ],
)
def test_manifests_that_were_never_applied(drain_plan, spec, fates):
    objects = [deployment(name, replicas=2, cpu=1) for name in ("api", "web")]
    objects += [*zones(1, 1), budget("api", 0, 0, **spec), deployment("zed", node="a1")]
    plan = json.loads(drain_plan(objects, "a1", "-o", "json").stdout)
    assert [each["fate"] for each in plan["pods"]] == [*fates, "returns"]
    assert plan["notes"] == ["first placed 5 pods of new workloads"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "name the nodes"),
        (["a1", "-l", "x"], "not both"),
        (["a11"], "there is no node a11; did you mean a1?"),
        (["-l", "zone=a"], "no node matches"),
        (["-l", ""], "cannot read the selector"),
    ],
)
def test_mistakes_get_one_line(drain_plan, words, cause):
    failed = drain_plan(zones(1, 1), *words)
    assert (failed.returncode, failed.stdout, failed.stderr.count("\n")) == (2, "", 1)
    assert cause in failed.stderr


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        ("zone=a", True),
        (" zone == a , size>3", True),
        ("zone!=a", False),
        ("zone in (b, a),!gpu", True),
        ("zone notin (a,b)", False),
        ("size<3", False),
        ("example.com/role=", True),
        ("gpu", False),
    ],
)
def test_selectors(text, matches):
    labels = {"zone": "a", "size": "4", "example.com/role": ""}
    assert parse_selector(text).matches(labels) == matches


@pytest.mark.parametrize("text", [" ", "a=b,", "a in b", "a=b c", "a>b", "=a", "a=-", "a: b"])
def test_bad_selectors(text):
    with pytest.raises(BerthError, match="cannot read the selector"):
        parse_selector(text)


def test_a_plugin_reads_the_annotations_of_pods_that_were_written_by_hand(drain_plan, tmp_path):
    (tmp_path / "marked.py").write_text(
        "import berth\n"
        "@berth.filter\n"
        "def marked(pod, node):\n"
        "    return pod.annotations['mark'] == 'yes'\n"
    )
    new = deployment("new", replicas=2)
    new["spec"]["template"]["metadata"]["annotations"] = {"mark": "yes"}
    owner, written = workload("web", "a1", annotations={"mark": "yes"})
    del written["status"], written["metadata"]["uid"]
    done = drain_plan([*zones(1, 1), new, owner, written], "a1", "--plugin", tmp_path / "marked.py")
    assert done.returncode == 0 and "default/new-" in done.stdout and "default/web-0" in done.stdout
