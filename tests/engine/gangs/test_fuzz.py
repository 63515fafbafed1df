"""Seeded storms of events, with slow and refused writes. Once calm, no pod may be stranded."""

import copy
from random import Random

import pytest

from berth_scheduler.engine.decisions import Bind
from berth_scheduler.engine.gangs.placement import missing_members
from berth_scheduler.engine.queue.scheduling_queue import LONGEST_WAIT
from berth_scheduler.engine.waiting_jobs import waiting_jobs
from berth_scheduler.framework.contract import Plugin
from berth_scheduler.model.constraints import HOSTNAME, ZONE
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.pod import GANG_LABEL
from tests.engine.gangs.test_gangs import GPU, group, member
from tests.support.builders import node, pod, taint
from tests.support.world import World, apart, near, spread

MOTLEY = "c"
"""Its members differ, so whether they are seated may depend on chance. Other gangs' are alike."""


class Flaky(Plugin):
    def __init__(self, rng):
        self.rng, self.rate = rng, 0.02

    def pre_enqueue(self, pod):
        if self.rng.random() < self.rate:
            raise OSError("down")

    def reserve(self, pod, node):
        self.pre_enqueue(pod)


class Storm(World):
    def __init__(self, seed):
        self.rng = rng = Random(seed)
        self.flaky = Flaky(rng)
        super().__init__(plugins=[self.flaky], seed=seed)
        self.binds, self.evictions, self.leaving = [], [], []
        self.shapes = {name: self.shape(name) for name in "abc"}
        for i in range(4):
            self.put_node(f"n{i}")

    def shape(self, name):
        rng = self.rng
        return {
            "cpu": rng.choice([1, 2, 4]),
            "priority": rng.choice([0, 5, 10]),
            "restart_policy": rng.choice(["Always", "Never"]),
            "resources": {GPU: rng.choice([0, 0, 1])},
            "affinity": rng.choice([None, None, apart({GANG_LABEL: name}, HOSTNAME)]),
        }

    def put_node(self, name):
        taints = [taint("busy")] * (self.rng.random() < 0.15)
        cpu, zone = self.rng.choice([4, 4, 8]), self.rng.choice("xy")
        self.apply(node(name, cpu=cpu, zone=zone, resources={GPU: 2}, taints=taints))

    def quirks(self):
        rng = self.rng
        peers, key = {"app": rng.choice("uv")}, rng.choice([HOSTNAME, ZONE])
        rules = [
            {"affinity": near(peers, key)},
            {"affinity": apart(peers, key)},
            {"topology_spread_constraints": [spread(peers, key)]},
            {"node_selector": {ZONE: "x"}},
        ]
        return {"labels": {"app": rng.choice("uv")}, **rng.choice(rules)}

    def create(self, obj):
        obj["metadata"]["uid"] = str(self.rng.random())
        self.apply(obj)

    def edited(self, target):
        live = self.cluster.current(target)
        return live and copy.deepcopy(self.objects[Kind.POD, target.key])

    def event(self):
        rng = self.rng
        name, roll = rng.choice("abc"), rng.random()
        target = rng.choice([*self.cluster.pods.values()] or [None])
        if roll < 0.35:
            gates = [{"name": "hold"}] * (rng.random() < 0.1)
            shape = self.shape(name) | self.quirks() if name == MOTLEY else self.shapes[name]
            self.create(member(name, rng.randrange(5), scheduling_gates=gates, **shape))
        elif roll < 0.5:
            self.create(pod(f"p{rng.randrange(8)}", **self.shape(name) | self.quirks()))
        elif roll < 0.65:
            timeout = rng.choice([None, 3, 30])
            self.apply(group(name, rng.randint(1, 4), scheduleTimeoutSeconds=timeout))
        elif roll < 0.67:
            self.cluster.delete(Kind.POD_GROUP, f"default/{name}")
        elif roll < 0.74:
            self.put_node(f"n{rng.randrange(5)}")
        elif roll < 0.77:
            self.cluster.delete(Kind.NODE, f"n{rng.randrange(5)}")
        elif target and roll < 0.86:
            self.delete(target.name)
        elif target:
            obj = self.edited(target)
            if roll < 0.89:
                obj["metadata"]["labels"] = {}
            elif roll < 0.92:
                obj["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
            else:
                obj["spec"]["schedulingGates"] = []
            self.apply(obj)

    def decide(self, steps):
        """False once nothing is due."""
        for _ in range(steps):
            if (decisions := self.engine.step()) is None:
                return False
            victims = []
            for decision in decisions:
                self.last[decision.pod.name] = decision
                if isinstance(decision, Bind):
                    self.binds.append(decision)
                    assert (missing_members(decision.pod.gang, self.cluster) or 0) <= 0
                    row = self.cluster.nodes.row_of(decision.node_name)
                    assert self.cluster.nodes.free("cpu")[row] >= 0
                else:
                    self.evictions += [(decision, victim) for victim in decision.victims]
                    victims += [victim.key for victim in decision.victims]
                    for each in decision.victims:
                        assert (
                            each.priority < decision.pod.priority or each.gang in decision.stalled
                        )
            assert len(victims) == len(set(victims))
        entries = self.engine.queue.entries.values()
        assert all((e.place == "taken") == self.cluster.pods[e.key].assumed for e in entries)
        return True

    def answer(self, refusals):
        """End one write of each sort."""
        rng = self.rng
        if self.binds:
            bind = self.binds.pop(rng.randrange(len(self.binds)))
            if self.cluster.current(bind.pod) and rng.random() >= refusals:
                self.confirm(bind)
            else:
                self.engine.bind_failed(bind, "refused")
        if self.leaving and (victim := self.cluster.current(self.leaving.pop(0))):
            self.delete(victim.name)
        if self.evictions:
            wait, victim = self.evictions.pop(0)
            preemptor = self.cluster.current(wait.pod)
            if not preemptor or preemptor.nominated != wait.nominated or rng.random() < refusals:
                self.engine.eviction_failed(wait, victim)
            elif obj := self.edited(victim):
                obj["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
                self.apply(obj)
                self.leaving.append(victim)

    def calm(self):
        self.flaky.rate = 0
        for _ in range(7):  # Until the room that is kept for lost members is free again.
            self.now += 11
            assert not self.decide(200)
            while self.binds or self.evictions or self.leaving:
                self.answer(refusals=0)
                assert not self.decide(200)
        assert self.now < LONGEST_WAIT


def weather(seed):
    storm = Storm(seed)
    rng = storm.rng
    for _ in range(rng.randint(20, 120)):
        storm.now += rng.choice([0, 0, 0.1, 1.5])
        storm.event()
        storm.decide(rng.choice([0, 1, 10]))
        if rng.random() < 0.4:
            storm.answer(refusals=0.25)
    storm.calm()

    cluster = storm.cluster
    assert not cluster.assumed_count
    for each in cluster.nominations.pods:  # Only a partly bound gang may keep room.
        assert cluster.gangs[each.gang].bound
        assert missing_members(each.gang, cluster) > 0
    present = [obj for (kind, key), obj in storm.objects.items() if key in cluster.keys(kind)]
    for each in cluster.nominations.pods:
        storm.objects[Kind.POD, each.key]["status"] = {"nominatedNodeName": each.nominated}
    engine, queue = storm.engine, storm.engine.queue
    if engine.reservations.held:  # A new engine might reserve other nodes.
        stranded = [
            demand.pods[0]
            for job, demand in waiting_jobs(cluster, engine.profiles)
            for own in [engine.gangs.gangs[job.key].job if job.is_gang else queue.entries[job.key]]
            for profiles in [engine.reservations.profiles_for(own)]
            if demand.place(cluster, profiles, rng, may_preempt=True).enough
        ]
    else:
        stranded = [d.pod for d in World(*present).run() if isinstance(d, Bind) or d.victims]
    assert not stranded or stranded[0].gang == f"default/{MOTLEY}"

    storm.delete(*[each.name for each in cluster.pods.values()])
    assert not (queue.entries or queue.unschedulable or cluster.gangs)
    assert not (engine.gangs.gangs or engine.gangs.stalled or engine.reservations.held)
    assert not any([*queue.sizes.values(), *engine.gangs.counts.values()])


@pytest.mark.parametrize("first", range(0, 100, 25))
def test_no_storm_strands_a_pod_or_leaves_room_kept(first):
    for seed in range(first, first + 25):
        weather(seed)
