"""Room for the pods that a DaemonSet is about to create."""

import random
from collections import Counter

import pytest

from berth_scheduler.emulation.daemons import EXPECTED_SECONDS, ExpectedDaemons
from berth_scheduler.emulation.workloads import Workload
from berth_scheduler.model.kinds import Kind
from tests.support.builders import node, pod, taint
from tests.support.workloads import daemon_set
from tests.support.world import World


class WorldWithDaemons(World):
    def __init__(self, *objects, **daemon_options):
        super().__init__(*objects)
        self.daemons = ExpectedDaemons(self.cluster, lambda: self.now)
        self.agent = daemon_set("agent", **{"cpu": 1, "scheduler": "other"} | daemon_options)
        self.daemons.set_daemon_set("default/agent", self.agent)

    def step(self):
        while not self.daemons.update():
            pass
        return super().step()

    def agent_pod(self, on, bound=False, **spec):
        workload = Workload(self.agent)
        made = workload.daemon_pod(next(workload.pods([0])), on)
        return made | {"spec": made["spec"] | spec | ({"nodeName": on} if bound else {})}

    def apps(self):
        self.run()
        names = (each.name for each in self.cluster.pods.values() if each.node_name)
        return sum(name.startswith("app") for name in names)


def backlog(count=6, **options):
    return [pod(f"app-{index}", cpu=1, **options) for index in range(count)]


@pytest.mark.parametrize("scheduler", ["other", "berth"])
def test_room_is_kept_once_from_the_node_s_arrival_to_the_pod_s_bind(scheduler):
    world = WorldWithDaemons(*backlog(), scheduler=scheduler)
    world.apply(node("n", taints=[taint("node.kubernetes.io/not-ready")]))
    assert world.apps() == 0
    world.apply(node("n"))
    assert world.apps() == 3
    world.apply(world.agent_pod("n"))
    assert world.apps() == 3
    assert world.node_of("agent-n") == ("n" if scheduler == "berth" else "")
    world.apply(world.agent_pod("n", bound=True))
    assert (world.apps(), world.cluster.nominations.pods) == (3, [])


def test_room_is_given_up_if_the_pod_never_comes():
    world = WorldWithDaemons(*backlog())
    world.apply(node("n"))
    assert world.apps() == 3
    world.now += EXPECTED_SECONDS
    assert world.apps() == 4


def test_room_is_given_up_with_the_daemon_set():
    world = WorldWithDaemons(*backlog())
    world.apply(node("n"))
    assert world.apps() == 3
    world.daemons.set_daemon_set("default/agent", None)
    assert world.apps() == 4


@pytest.mark.parametrize("options", [{"node_selector": {"gpu": "yes"}}, {"cpu": 5}])
def test_no_room_is_kept_for_a_pod_that_will_not_run_there(options):
    world = WorldWithDaemons(*backlog(), **options)
    world.apply(node("n"))
    assert world.apps() == 4


def test_a_sibling_tells_what_admission_adds():
    world = WorldWithDaemons(node("old", cpu=2), *backlog())
    world.apply(world.agent_pod("old", bound=True, overhead={"cpu": "1"}), node("n"))
    assert world.apps() == 2


@pytest.mark.parametrize(("daemon_class", "apps"), [(None, 4), ("not-known-yet", 3)])
def test_a_pod_that_would_preempt_the_daemon_takes_its_room(daemon_class, apps):
    world = WorldWithDaemons(*backlog(priority=10), priority_class_name=daemon_class)
    world.apply(node("n"))
    assert world.apps() == apps


def test_room_is_given_up_for_a_pod_of_berth_s_own_that_cannot_be_placed():
    world = WorldWithDaemons(*backlog(), scheduler="berth")
    claim = {"name": "v", "persistentVolumeClaim": {"claimName": "missing"}}
    world.apply(node("n"), world.agent_pod("n", volumes=[claim]))
    assert (world.apps(), world.last["agent-n"].nominated) == (3, "")
    world.now += EXPECTED_SECONDS
    assert world.apps() == 4


@pytest.mark.parametrize(("comes", "victims"), [(False, []), (True, ["low"])])
def test_nobody_is_evicted_for_a_pod_that_may_never_come(comes, victims):
    world = WorldWithDaemons(pod("low", cpu=2, node="n"), cpu=2, priority_class_name="unknown")
    world.apply(node("n"), *backlog(1, priority=10))
    assert (world.apps(), world.victims()) == (0, [])
    if comes:
        world.apply(world.agent_pod("n", bound=True, priority=100))
    world.now += 10 if comes else EXPECTED_SECONDS
    assert (world.apps(), world.victims()) == (not comes, victims)


def test_room_is_kept_only_for_daemons_that_fit_together():
    world = WorldWithDaemons(*backlog(), cpu=3)
    world.daemons.set_daemon_set("default/second", daemon_set("second", cpu=3, scheduler="other"))
    world.apply(node("n"))
    assert world.apps() == 1


def test_a_rollout_that_adds_a_host_port_has_it_kept():
    wants_port = pod("app")
    port = [{"containerPort": 80, "hostPort": 80}]
    wants_port["spec"]["containers"][0]["ports"] = port
    world = WorldWithDaemons(node("n"))
    world.apply(world.agent_pod("n", bound=True))
    world.agent["spec"]["template"]["spec"]["containers"][0]["ports"] = port
    world.daemons.set_daemon_set("default/agent", world.agent)
    world.delete("agent-n")
    world.apply(wants_port)
    assert world.apps() == 0


def test_many_nodes_that_join_at_once_take_several_updates():
    world = WorldWithDaemons()
    world.apply(*(node(f"n{index}") for index in range(200)))
    assert not world.daemons.update()
    assert len(world.cluster.nominations.pods) <= 100
    world.run()
    assert len(world.cluster.nominations.pods) == 200


@pytest.mark.parametrize("seed", range(40))
def test_a_daemon_pod_always_finds_its_room_and_none_is_kept_twice(seed):
    rng = random.Random(seed)
    world = WorldWithDaemons(*backlog(40))
    cluster = world.cluster
    for _ in range(60):
        name = f"n{rng.randrange(4)}"
        agent = cluster.pods.get(f"default/agent-{name}")
        if not cluster.node(name):
            world.apply(node(name, cpu=rng.randint(1, 5)))
        elif rng.random() < 0.1:
            world.delete(name, kind=Kind.NODE)
            world.delete(*{each.name for each in [*cluster.pods_on(name), agent] if each})
        elif agent and agent.node_name:
            world.delete(agent.name)
        else:
            world.apply(world.agent_pod(name, bound=bool(agent)))
        if rng.random() < 0.7:
            world.run()
            kept = Counter(each.nominated for each in cluster.nominations.pods)
            for each in cluster.nodes:
                waits = not any(other.owner for other in each.pods)
                assert kept.pop(each.name, 0) == waits
                assert len(each.pods) + waits <= each.allocatable["cpu"] / 1000
            assert not kept
    world.daemons.stop()
    assert cluster.nominations.pods == []
