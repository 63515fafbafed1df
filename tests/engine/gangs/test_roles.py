"""What a gang needs beyond its count: a launcher, its tasks, and usable `minResources`."""

import pytest

from berth_scheduler.model.pod import GANG_LABEL
from tests.support.builders import node, pod
from tests.support.world import World

GPU = "nvidia.com/gpu"


def group(name, minimum, api="scheduling.x-k8s.io/v1alpha1", **spec):
    spec = {"minMember": minimum, **spec}
    return {"apiVersion": api, "kind": "PodGroup", "metadata": {"name": name}, "spec": spec}


def member(name, gang="job", **options):
    return pod(name, labels={GANG_LABEL: gang}, **options)


def bound(world):
    world.run()
    return sorted(p.name for p in world.cluster.pods.values() if p.gang and p.node_name)


def nodes(count, prefix="n", **options):
    return [node(f"{prefix}{i}", **options) for i in range(count)]


def test_workers_do_not_start_without_their_launcher():
    launcher = member("launcher", node_selector={"pool": "cpu"})
    workers = [member(f"w{i}", cpu=4) for i in range(6)]
    world = World(*nodes(4), group("job", 3), launcher, *workers)
    assert bound(world) == []
    assert world.last["w0"].message == (
        'PodGroup "job": it cannot start without its member "launcher", for which 0/4 nodes are'
        " available: 4 node(s) didn't match Pod's node affinity/selector."
    )
    world.apply(node("small", cpu=1, labels={"pool": "cpu"}))
    assert bound(world) == ["launcher", "w0", "w1", "w2", "w3"]


def test_spare_workers_leave_the_launcher_its_room():
    workers = [member(f"w{i}", cpu=4) for i in range(4)]
    world = World(*nodes(3), group("job", 3), member("launcher", cpu=1), *workers)
    assert bound(world) == ["launcher", "w0", "w1"]


def test_the_launcher_preempts_and_spare_workers_do_not():
    held = [pod("low", cpu=4, node="cpu"), pod("spared", cpu=4, node="n2")]
    launcher = member("launcher", cpu=1, priority=9, node_selector={"pool": "cpu"})
    workers = [member(f"w{i}", cpu=4, priority=9) for i in range(3)]
    machines = *nodes(3), node("cpu", labels={"pool": "cpu"})
    world = World(*machines, *held, group("job", 2), launcher, *workers)
    assert (bound(world), world.victims()) == ([], ["low"])


def test_members_that_all_differ_have_no_launcher():
    members = [member(f"m{cpu}", cpu=cpu) for cpu in (1, 2, 9)]
    assert bound(World(*nodes(1), group("job", 2), *members)) == ["m1", "m2"]


def test_a_minimum_of_one_waits_for_no_member_in_particular():
    members = member("large", cpu=9), member("w0"), member("w1")
    assert bound(World(*nodes(1), group("job", 1), *members)) == ["w0", "w1"]


def task(name, count, first=0, **options):
    marks = {"scheduling.k8s.io/group-name": "job", "volcano.sh/task-spec": name}
    return [pod(f"{name}{i}", annotations=marks, **options) for i in range(first, first + count)]


def volcano(minimum, **tasks):
    return group("job", minimum, "scheduling.volcano.sh/v1beta1", minTaskMember=tasks)


def test_each_task_gets_its_minimum_before_any_gets_more():
    world = World(*nodes(3), volcano(3, w=1, ps=2), *task("w", 3, cpu=4), *task("ps", 2, cpu=4))
    assert bound(world) == ["ps0", "ps1", "w0"]


def test_a_task_that_lacks_pods_or_room_holds_the_gang():
    world = World(*nodes(3), volcano(3, w=1, ps=2), *task("w", 3), *task("ps", 1, cpu=5))
    assert bound(world) == []
    assert 'minTaskMember of 2 pods of the task "ps" are ready' in world.last["w0"].message
    world.apply(*task("ps", 1, first=1, cpu=5))
    assert bound(world) == []
    assert 'cannot start without its task "ps", for which 0/3' in world.last["w0"].message
    world.apply(node("large", cpu=16))
    assert len(bound(world)) == 5


def test_a_smaller_min_member_overrules_the_tasks():
    world = World(*nodes(2), volcano(2, w=2, ps=1), *task("w", 2), *task("ps", 1, cpu=5))
    assert bound(world) == ["w0", "w1"]


def test_a_replacement_does_not_wait_for_a_task_that_has_gone():
    running = task("w", 1, node="n0")
    world = World(*nodes(2), volcano(2, w=1, init=1), *running, *task("w", 1, first=1))
    assert bound(world) == ["w0", "w1"]


def gpu_pools(**sizes):
    return [
        each
        for model, size in sizes.items()
        for each in nodes(size, model, labels={"model": model}, resources={GPU: 8})
    ]


def leader(name, model, gpus):
    options = {"resources": {GPU: 8}, "node_selector": {"model": model}}
    return group(name, 1, minResources={GPU: str(gpus)}), member(name, name, **options)


def test_min_resources_counts_only_the_nodes_that_members_select():
    world = World(*gpu_pools(h=1, a=3), *leader("job", "h", 32))
    assert bound(world) == []
    assert f"too little {GPU} is free for its minResources" in world.last["job"].message
    world.apply(*gpu_pools(h=4))
    assert bound(world) == ["job"]


def test_a_launcher_that_may_run_anywhere_does_not_widen_the_workers_pool():
    objects = *gpu_pools(h=1, a=3), *leader("job", "h", 16), member("launcher")
    assert bound(World(*objects)) == []


@pytest.mark.parametrize(("model", "expected"), [("a", ["one", "two"]), ("h", ["one"])])
def test_what_is_owed_to_a_gang_counts_only_in_its_own_pool(model, expected):
    world = World(*gpu_pools(h=3, a=2), *leader("one", "h", 16))
    world.run()
    world.apply(*leader("two", model, 16))
    assert bound(world) == expected
