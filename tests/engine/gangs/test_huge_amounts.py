"""Amounts that no machine integer holds, wherever a user can write one."""

from random import Random

import pytest

from berth.builders import pod_group
from berth_scheduler.model.constraints import HOSTNAME
from berth_scheduler.model.pod import GANG_LABEL
from tests.engine.test_reservations import GPU, filled, job, settled
from tests.support.builders import node, pod
from tests.support.world import World

AMOUNTS = "0", "1", "4", "4Ei", "10E", str(2**63 - 1), "1e30", "1e99"
TOPOLOGIES = {}, {"berth/topology-required": HOSTNAME}, {"berth/topology-preferred": HOSTNAME}


def test_a_pod_that_asks_for_more_than_exists_waits_and_holds_up_nobody():
    world = settled(*filled(1), job("huge", memory="10E"), job("small"))
    assert "Insufficient memory" in world.last["huge"].message
    assert world.node_of("small") == "n0"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(25))
def test_huge_amounts_stop_nothing(seed):
    rng = Random(seed)

    def amounts():
        return {name: rng.choice(AMOUNTS) for name in rng.sample(["cpu", "memory", GPU], 2)}

    world = World(*filled(1, 8), node("vast", resources=amounts()), node("spare", cpu=1))
    for i in range(8):
        name, size = f"j{i}", rng.randint(1, 3)
        if size > 1:
            spec = {"min_resources": amounts()} if rng.random() < 0.4 else {}
            world.apply(pod_group(name, size, annotations=rng.choice(TOPOLOGIES), **spec))
        for k in range(size):
            made = pod(
                f"{name}-{k}",
                resources=amounts(),
                labels={GANG_LABEL: name} if size > 1 else None,
                node=rng.choice([None] * 6 + ["n1", "vast"]),
                priority=rng.choice([0, 0, 5]),
                restart_policy="Never",
                active_deadline_seconds=rng.choice([None, 60, 2**63 - 1]),
            )
            world.apply(made)
        world.run()
        world.now += 100
        world.delete(rng.choice([each.name for each in world.cluster.pods.values()]))
        world.run()
    world.apply(pod("last", priority=9, node_selector={HOSTNAME: "spare"}))
    world.run()
    assert world.node_of("last") == "spare"
