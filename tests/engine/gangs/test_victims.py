"""Who is evicted when some of the running pods are in gangs."""

from dataclasses import replace

import pytest

from berth_scheduler.config.defaults import default_profile
from berth_scheduler.framework.victim_policy import LowerPriority
from tests.engine.gangs.test_gangs import gang, group, member, nodes
from tests.support.builders import pod
from tests.support.world import World

pytestmark = pytest.mark.parametrize("seed", range(5))


def running(name, minimum, places, cpu=4, **options):
    members = [member(name, i, cpu=cpu, node=f"n{n}", **options) for i, n in enumerate(places)]
    return [group(name, minimum), *members]


def victims(seed, count, *objects, cpu=4, **options):
    urgent = pod("urgent", cpu=cpu, priority=1000)
    world = World(*nodes(count), *objects, urgent, seed=seed, **options)
    world.run()
    return world.victims()


def test_preemption_spares_a_running_gang(seed):
    loner = pod("loner", cpu=4, node="n2")
    assert victims(seed, 3, *running("job", 2, [0, 1]), loner) == ["loner"]


def test_priority_ranks_above_sparing_a_gang(seed):
    serving = pod("serving", cpu=4, node="n2", priority=900)
    assert victims(seed, 3, *running("job", 2, [0, 1]), serving) in (["job-0"], ["job-1"])


def test_priority_ranks_above_sparing_a_gang_on_one_node(seed):
    serving = pod("serving", cpu=2, node="n0", priority=900)
    assert victims(seed, 1, *running("job", 1, [0], cpu=2), serving, cpu=2) == ["job-0"]


def test_a_small_gang_goes_before_one_member_of_a_large_one(seed):
    gangs = *running("small", 2, [0, 0], cpu=2), *running("large", 7, range(1, 8))
    assert victims(seed, 8, *gangs) == ["small-0", "small-1"]


def test_a_broken_gang_goes_first(seed):
    others = pod("loner", cpu=4, node="n0"), *running("small", 1, [1])
    broken = running("broken", 7, [2, 2], cpu=2)
    assert victims(seed, 3, *others, *broken) == ["broken-0", "broken-1"]


def test_a_spare_member_costs_one_pod(seed):
    (victim,) = victims(seed, 7, *running("small", 2, [0, 1]), *running("large", 4, range(2, 7)))
    assert victim.startswith("large")


def test_on_one_node_the_member_of_a_whole_gang_stays(seed):
    objects = *running("whole", 2, [0, 0], cpu=1), *running("broken", 2, [0], cpu=1)
    assert victims(seed, 1, *objects, pod("loner", cpu=1, node="n0"), cpu=1) == ["broken-0"]


def test_a_gang_takes_all_its_victims_from_one_gang(seed):
    world = World(*nodes(6), *running("a", 3, [0, 2, 4]), *running("b", 3, [1, 3, 5]), seed=seed)
    world.apply(*gang("urgent", 3, cpu=4, priority=1))
    world.run()
    assert world.victims() in (["a-0", "a-1", "a-2"], ["b-0", "b-1", "b-2"])


def test_the_policy_can_be_replaced(seed):
    class HighestFirst(LowerPriority):
        def costs(self, victims):
            yield -victims.priorities[victims.firsts]

    profile = replace(default_profile(), victim_policy=HighestFirst())
    residents = [pod(f"r{i}", cpu=4, node=f"n{i}", priority=i) for i in range(3)]
    assert victims(seed, 3, *residents, profiles=[profile]) == ["r2"]
