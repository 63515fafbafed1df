import pytest

from berth_scheduler.model.conventions import CONVENTIONS
from berth_scheduler.model.kinds import Kind, key_of, kind_of, read_record
from berth_scheduler.model.pod import GANG_LABEL
from berth_scheduler.model.pod_reader import read_pod
from tests.support.builders import node, pod
from tests.support.conventions import (
    API_VERSIONS,
    PLUGINS,
    UPSTREAM,
    VOLCANO,
    group,
    member,
    members,
)
from tests.support.manifests import ROOT
from tests.support.world import World

UNSUPPORTED = [row for row in CONVENTIONS if row.wire is None]


def record(obj):
    return read_record(kind_of(obj), obj)


def bound(world):
    world.run()
    return sorted(each.name for each in world.cluster.pods.values() if each.node_name)


def marked(row, name="p", **options):
    if row.place == "field":
        return pod(name, workload_ref={"name": "job", "podGroup": "workers"}, **options)
    return pod(name, **{f"{row.place}s": {row.key: "2"}}, **options)


@pytest.mark.parametrize("api", API_VERSIONS)
def test_a_gang_waits_for_its_group_and_for_room(api):
    world = World(node("n0"), *members(api, "job", 2, cpu=4))
    assert bound(world) == []
    assert "does not exist yet" in world.last["job-0"].message
    world.apply(group(api, "job", 2))
    assert bound(world) == []
    assert "1 of 2 fit" in world.last["job-0"].message
    world.apply(node("n1"))
    assert bound(world) == ["job-0", "job-1"]


def test_three_groups_of_one_name_are_three_gangs():
    minimums = dict(zip(API_VERSIONS, (2, 1, 3), strict=True))
    groups = [group(api, "job", minimum) for api, minimum in minimums.items()]
    pods = [member(api, "job", f"p{i}") for i, api in enumerate(API_VERSIONS)]
    world = World(node("n"), *groups, *pods)
    assert bound(world) == ["p1"]
    assert [key_of(kind_of(each), each) for each in groups] == [read_pod(p).gang for p in pods]
    world.cluster.delete(Kind.VOLCANO_POD_GROUP, read_pod(pods[2]).gang)
    assert sorted(each.min_member for each in world.cluster.objects.pod_groups.all.values()) == [
        1,
        2,
    ]


def test_a_pod_group_of_an_unknown_api_group_is_no_kind_of_berths():
    assert kind_of(group("scheduling.run.ai/v2alpha2", "job", 2)) is None


@pytest.mark.parametrize("api", API_VERSIONS)
def test_siblings_share_a_template_and_other_gangs_do_not(api):
    first, second = map(read_pod, members(api, "job", 2))
    assert first.template is second.template
    assert read_pod(member(api, "other", "p")).gang != first.gang


@pytest.mark.parametrize("api", API_VERSIONS)
def test_a_member_that_cannot_be_read_still_belongs_to_its_gang(api):
    unreadable = read_pod(member(api, "job", "p", priority="high"))
    assert unreadable.spec.opaque
    assert unreadable.gang == record(group(api, "job", 1)).key


@pytest.mark.parametrize("row", UNSUPPORTED, ids=lambda row: row.key)
def test_a_marker_that_berth_cannot_honour_fails_closed(row):
    world = World(node("n"), marked(row), pod("plain"))
    assert bound(world) == ["plain"]
    assert f"{row.key} ({row.project}) is not supported" in world.last["p"].message
    assert read_pod(marked(row)).spec.problem
    assert read_pod(marked(row, "q")).template.spec is read_pod(marked(row)).template.spec


def test_a_pod_is_placed_once_volcanos_controller_has_named_its_group():
    annotations = {"scheduling.volcano.sh/group-min-member": "1"}
    world = World(node("n"), group(VOLCANO, "job", 1), pod("p", annotations=annotations))
    assert bound(world) == []
    world.apply(pod("p", annotations=annotations | {"scheduling.k8s.io/group-name": "job"}))
    assert bound(world) == ["p"]


def test_several_markers_must_name_one_gang():
    def with_both(name):
        annotations = {
            "scheduling.k8s.io/group-name": name,
            "yunikorn.apache.org/task-group-name": "w",
        }
        return read_pod(pod("p", labels={GANG_LABEL: "job"}, annotations=annotations))

    assert (with_both("job").gang, with_both("job").spec.problem) == ("default/job", "")
    assert "name different PodGroups" in with_both("other").spec.problem


def test_another_schedulers_required_topology_is_refused_in_a_gang_too():
    annotations = {"kai.scheduler/topology-required-placement": "rack"}
    job = pod("p", labels={GANG_LABEL: "job"}, annotations=annotations)
    world = World(node("n"), group(PLUGINS, "job", 1), job)
    assert bound(world) == []
    assert "use berth/topology-required" in world.last["p"].message


@pytest.mark.parametrize(
    ("api", "spec", "said"),
    [
        (VOLCANO, {"subGroupPolicy": [{"name": "w"}]}, "spec.subGroupPolicy is not supported"),
        (VOLCANO, {"networkTopology": {"highestTierAllowed": 1}}, "hard spec.networkTopology"),
        (UPSTREAM, {"parentCompositePodGroupName": "all"}, "parentCompositePodGroupName is not"),
        (UPSTREAM, {"schedulingPolicy": {}}, "must be either basic or gang"),
        (UPSTREAM, {"schedulingPolicy": {"gang": {"minCount": 1, "maxSkew": 1}}}, "maxSkew"),
        (UPSTREAM, {"schedulingConstraints": {"spread": []}}, "spread"),
        (UPSTREAM, {"disruptionMode": {"some": {}}}, "some"),
        (UPSTREAM, {"disruptionMode": "Half"}, "'Half' is unknown"),
    ],
)
@pytest.mark.parametrize("running", [0, 1], ids=["at the start", "above the minimum"])
def test_a_group_that_berth_cannot_honour_fails_closed(api, spec, said, running):
    old = members(api, "job", running, node="n")
    world = World(node("n"), group(api, "job", 1, **spec), *old, member(api, "job", "p"))
    assert "p" not in bound(world)
    assert said in world.last["p"].message


def test_volcanos_soft_topology_and_queue_hold_nothing():
    spec = {"networkTopology": {"mode": "soft"}, "queue": "ml"}
    assert record(group(VOLCANO, "job", 2, **spec)).problem == ""


def test_a_basic_group_is_placed_pod_by_pod():
    basic = group(UPSTREAM, "job", 0, schedulingPolicy={"basic": {}})
    assert bound(World(node("n"), basic, *members(UPSTREAM, "job", 2, cpu=4))) == ["job-0"]


def test_upstreams_topology_is_required():
    machines = [node(f"n{i}", labels={"rack": rack}) for i, rack in enumerate("ab")]
    job = group(UPSTREAM, "job", 2, schedulingConstraints={"topology": [{"key": "rack"}]})
    world = World(*machines, job, *members(UPSTREAM, "job", 2, cpu=4))
    assert bound(world) == []
    world.apply(node("n2", labels={"rack": "b"}))
    world.run()
    assert {world.node_of("job-0"), world.node_of("job-1")} == {"n1", "n2"}


@pytest.mark.parametrize(
    ("mode", "whole"),
    [
        (None, False),
        ({"single": {}}, False),
        ({"all": {}}, True),
        ("Pod", False),
        ("PodGroup", True),
    ],
)
def test_disruption_mode_in_each_version(mode, whole):
    assert record(group(UPSTREAM, "job", 2, disruptionMode=mode)).disrupted_whole == whole


def test_the_manual_lists_every_marker():
    manual = (ROOT / "docs/gangs.md").read_text()
    assert [row.key for row in CONVENTIONS if f"`{row.key}`" not in manual] == []


@pytest.mark.parametrize(("mode", "lost"), [({"single": {}}, 1), ({"all": {}}, 3)])
@pytest.mark.parametrize("size", [1, 2], ids=["for a pod", "for a gang"])
def test_a_group_that_is_disrupted_whole_loses_every_member(mode, lost, size):
    machines = [node(f"n{i}") for i in range(3)]
    running = [member(UPSTREAM, "job", f"job-{i}", cpu=4, node=f"n{i}") for i in range(3)]
    urgent = [pod("urgent", cpu=4, priority=9)]
    if size > 1:
        urgent = [
            group(PLUGINS, "urgent", size),
            *members(PLUGINS, "urgent", size, cpu=2, priority=9),
        ]
    world = World(*machines, group(UPSTREAM, "job", 1, disruptionMode=mode), *running, *urgent)
    world.run()
    assert len(world.victims()) == lost
    world.delete(*world.victims())
    assert sum(name.startswith("urgent") for name in bound(world)) == size


def test_a_pod_is_evicted_before_a_group_that_would_go_whole():
    running = [member(UPSTREAM, "job", f"job-{i}", cpu=4, node=f"n{i}") for i in range(3)]
    plain = [pod(f"plain-{i}", cpu=2, node="n3") for i in range(2)]
    job = group(UPSTREAM, "job", 1, disruptionMode={"all": {}})
    machines = [node(f"n{i}") for i in range(4)]
    world = World(*machines, job, *running, *plain, pod("urgent", cpu=4, priority=9))
    world.run()
    assert world.victims() == ["plain-0", "plain-1"]
