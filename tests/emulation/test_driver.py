"""The engine on a virtual clock."""

import berth
from berth_scheduler.config.defaults import default_profile
from berth_scheduler.emulation.driver import Driver
from berth_scheduler.engine.decisions import Bind
from berth_scheduler.model.pod_reader import read_pod
from tests.commands.support import cluster_of
from tests.support.builders import node, pod
from tests.support.world import World


def test_a_preemptor_is_bound_once_its_victim_has_stopped():
    cluster = cluster_of([node("a"), pod("low", cpu=4, node="a"), pod("high", cpu=4, priority=1)])
    log = []
    driver = Driver(
        cluster,
        [default_profile()],
        bind_seconds=2,
        stop_seconds=75,
        on_decision=lambda decision: log.append((driver.now, isinstance(decision, Bind))),
        on_preempted=lambda victim, by: log.append((driver.now, victim.name, by.name)),
    )
    driver.after(76, lambda: log.append((driver.now, cluster.pods["default/high"].assumed)))
    driver.settle()
    assert log == [(0, False), (75, "low", "high"), (75, True), (76, True)]
    assert (cluster.pods["default/high"].node_name, cluster.assumed_count) == ("a", 0)


def test_it_settles_although_a_plugin_always_fails():
    class Failing(berth.Plugin):
        def filter(self, pod, nodes):
            raise ValueError

    world = World(node("a"), pod("p"), plugins=[Failing()])
    world.settle()
    assert world.last["p"].reason == "SchedulerError"


def test_one_made_in_a_trial_plays_there_unheard_by_the_outer_one():
    world = World(node("a"), pod("waiting", cpu=99))
    world.run()
    cluster, arrivals = world.cluster, world.engine.queue.arrivals.copy()
    with cluster.trial():
        inner = Driver(cluster, [], pending=[])
        inner.submit(read_pod(pod("p", scheduler="other")), default_profile("other"))
        inner.settle()
        assert cluster.pods["default/p"].node_name == "a"
        assert "default/waiting" not in inner.engine.queue.entries
    assert (list(cluster.pods), world.engine.queue.arrivals) == (["default/waiting"], arrivals)
    assert cluster.observers == [world.engine]
