"""A seeded line of jobs with affinity, deadlines and priorities, in a cluster that keeps changing.

After each change the engine must come to rest, and must have left no job waiting that could start.
"""

from collections import Counter
from itertools import count
from random import Random

import pytest

from berth.builders import pod_group
from berth_scheduler.engine.decisions import Bind
from berth_scheduler.model.constraints import HOSTNAME
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.pod import GANG_LABEL
from tests.engine.gangs.test_gangs import GPU
from tests.support.builders import node, pod
from tests.support.world import World, apart, near, stamp

NODES, MOST_STEPS, TICKS, TICK = 4, 200, 50, 15
TOPOLOGIES = {}, {}, {"berth/topology-required": "rack"}, {"berth/topology-preferred": "rack"}


def machine(i):
    return node(f"n{i}", cpu=32, resources={GPU: 8}, labels={"rack": "ab"[i % 2]})


class ChangingLine(World):
    def __init__(self, seed):
        super().__init__(*map(machine, range(NODES)), seed=seed)
        self.rng, self.serial, self.jobs, self.seen = Random(seed), count(), {}, Counter()
        self.priorities = self.rng.choice([[0], [0, 0, 10]])

    def pods_of(self, name):
        return [each for each in self.cluster.pods.values() if each.name.startswith(f"{name}-")]

    def add_job(self):
        rng, name = self.rng, f"j{next(self.serial)}"
        size, own = rng.choice([1, 1, 2, 3]), {"job": name}
        rules = apart(own, HOSTNAME), near(own, "rack"), apart({"noisy": "yes"}, HOSTNAME)
        labels = own | {"noisy": rng.choice(["yes", "no", "no", "no"])}
        if size > 1:
            topology = rng.choice(TOPOLOGIES)
            self.apply(pod_group(name, size, schedule_timeout_seconds=45, annotations=topology))
        self.jobs[name] = (
            size,
            {
                "resources": {GPU: rng.choice([1, 2, 4, 8])},
                "labels": labels | ({GANG_LABEL: name} if size > 1 else {}),
                "affinity": rng.choice([None, None, None, *rules]),
                "priority": rng.choice(self.priorities),
                "restart_policy": rng.choice(["Never", "Never", "Never", "Always"]),
                "active_deadline_seconds": rng.choice([None, None, 90, 600]),
            },
        )

    def change(self):
        rng, roll = self.rng, self.rng.random()
        running = [each for each in self.cluster.pods.values() if each.node_name]
        if roll < 0.5 or not running:
            self.add_job()
        elif roll < 0.65:
            self.delete(rng.choice(running).name)
        elif roll < 0.85:
            name = rng.choice(running).name.partition("-")[0]
            del self.jobs[name]
            self.delete(*(each.name for each in self.pods_of(name)))
        elif roll < 0.92:
            i = rng.randrange(1, NODES)
            if self.cluster.node(f"n{i}"):
                self.delete(f"n{i}", kind=Kind.NODE)
                self.delete(*(each.name for each in self.cluster.pods_on(f"n{i}")))
            else:
                self.apply(machine(i))

    def create_pods(self):
        for name, (size, options) in self.jobs.items():
            for _ in range(size - len(self.pods_of(name))):
                made = pod(f"{name}-{next(self.serial)}", **options)
                made["metadata"]["creationTimestamp"] = stamp(self.now)
                self.apply(made)

    def start_pods(self):
        for each in list(self.cluster.pods.values()):
            made = self.objects[Kind.POD, each.key]
            if each.node_name and "startTime" not in made.get("status", {}):
                self.apply(made | {"status": {"startTime": stamp(self.now)}})

    def rest(self):
        """Returns the pods that were bound."""
        assert not all(self.step() for _ in range(MOST_STEPS)), "the engine does not come to rest"
        made = self.run()
        self.seen["held back"] += any("reserved" in getattr(d, "message", "") for d in made)
        return [each.pod.name for each in made if isinstance(each, Bind)]

    def tick(self):
        self.now += TICK
        self.start_pods()
        self.delete(*self.victims())
        self.change()
        self.rest()
        self.create_pods()
        self.seen["bound"] += len(self.rest())
        assert self.cluster.nodes.free(GPU).min() >= 0
        if self.rng.random() < 0.4:
            queue = self.engine.queue
            for job in list(queue.unschedulable.group_of):
                queue.wake(job, "Forced", self.now)
            assert self.rest() == [], "these could start, and were not woken"


@pytest.mark.parametrize("seeds", [3, pytest.param(40, marks=pytest.mark.long)])
def test_the_engine_comes_to_rest_and_forcing_a_wake_binds_nothing(seeds):
    seen = Counter()
    for seed in range(seeds):
        world = ChangingLine(seed)
        try:
            for _ in range(TICKS):
                world.tick()
            world.delete(*(each.name for each in world.cluster.pods.values()))
            world.rest()
            assert not world.engine.reservations.held
        except AssertionError as error:
            error.add_note(f"seed {seed}, at {world.now} s")
            raise
        seen += world.seen
    assert seen.keys() >= {"bound", "held back"}
