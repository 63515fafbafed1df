"""The seeded life of a GPU cluster: arrivals, a stream of small jobs, failures and lost nodes.

The members of a job are alike and ask only for GPUs, so plain sums can judge what fits.
"""

from collections import Counter
from dataclasses import dataclass, field
from itertools import count
from random import Random

import pytest

from berth_scheduler.engine.decisions import Bind
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.pod import GANG_LABEL
from tests.engine.gangs.test_gangs import GPU, group
from tests.support.builders import node, pod
from tests.support.world import World, stamp

TICK, TIMEOUT, STOP_SECONDS, LAST_TROUBLE, END = 10, 60, 20, 400, 6000
MOST_STEPS = 1000


def leaves(pod):
    return pod.preempted or pod.terminating


@dataclass(eq=False)
class Training:
    """It makes progress only while all its pods run. Like a Job, it replaces lost ones."""

    name: str
    size: int
    gpus: int
    priority: int
    seconds_left: int
    pods: list = field(default_factory=list)
    broken_since: float | None = None


class Lifetime(World):
    def __init__(self, seed):
        super().__init__(*(node(f"n{i}", resources={GPU: 8}) for i in range(6)), seed=seed)
        self.rng, self.serial = Random(seed), count()
        self.jobs, self.stopping, self.owed, self.seen = [], {}, {}, Counter()

    def submit_job(self, size, gpus, priority, seconds):
        job = Training(f"j{next(self.serial)}", size, gpus, priority, seconds)
        self.jobs.append(job)
        if size > 1:
            self.apply(group(job.name, size, scheduleTimeoutSeconds=TIMEOUT))

    def live(self, job):
        pods = (self.cluster.pods.get(f"default/{name}") for name in job.pods)
        return [each for each in pods if each and not leaves(each)]

    def placed(self, job):
        return [each for each in self.live(job) if each.node_name]

    def control(self, job):
        job.pods = [each.name for each in self.live(job)]
        if len(self.placed(job)) == job.size:
            job.seconds_left -= TICK
        if job.seconds_left <= 0:
            self.jobs.remove(job)
            self.terminate(*job.pods)
            return
        while len(job.pods) < job.size:
            job.pods.append(name := f"{job.name}-{next(self.serial)}")
            made = pod(
                name,
                resources={GPU: job.gpus},
                labels={GANG_LABEL: job.name} if job.size > 1 else None,
                priority=job.priority,
                restart_policy="Never",
            )
            made["metadata"]["creationTimestamp"] = stamp(self.now)
            self.apply(made)

    def terminate(self, *names):
        for name in names:
            made = self.objects[Kind.POD, f"default/{name}"]
            deleted = made["metadata"] | {"deletionTimestamp": stamp(self.now)}
            self.apply(made | {"metadata": deleted})
            self.stopping[name] = self.now + STOP_SECONDS

    def trouble(self):
        rng, roll = self.rng, self.rng.random()
        running = [each for job in self.jobs for each in self.placed(job)]
        if roll < 0.25:
            priority = rng.choice([0, 0, 0, 10])
            self.submit_job(
                rng.randint(1, 4), rng.choice([4, 8, 8]), priority, rng.randint(50, 400)
            )
        elif roll < 0.4 and running:
            self.lose(rng.choice(running).name)
        elif roll < 0.48 and len(self.cluster.nodes) > 3:
            name = rng.choice(list(self.cluster.nodes)).name
            self.delete(name, kind=Kind.NODE)
            self.lose(*(each.name for each in self.cluster.pods_on(name)))
            self.owed.clear()

    def lose(self, *names):
        self.delete(*names)
        for job in [job for job in self.owed if set(names) & set(job.pods)]:
            del self.owed[job]

    def tick(self):
        self.now += TICK
        for name in [name for name, gone in self.stopping.items() if gone <= self.now]:
            del self.stopping[name]
            if f"default/{name}" in self.cluster.pods:
                self.delete(name)
        for job in list(self.jobs):
            self.control(job)
        self.decide()
        self.check_evictions()
        self.check_broken_gangs()
        assert self.cluster.nodes.free(GPU).min() >= 0
        if self.now <= LAST_TROUBLE:
            self.trouble()
            self.decide()
        if sum(job.gpus == 1 and not self.placed(job) for job in self.jobs) < 2:
            self.submit_job(1, 1, 0, self.rng.randint(20, 90))

    def step(self):
        self.before = list(self.cluster.pods.values())
        self.reserved = list(self.engine.reservations.held.values())
        made = len(self._made)
        self.steps += 1
        assert self.steps < MOST_STEPS, "the engine does not come to rest"
        stepped = super().step()
        for decision in self._made[made:]:
            if not isinstance(decision, Bind) and decision.stalled:
                self.check_need(next(job for job in self.jobs if decision.pod.name in job.pods))
        return stepped

    def check_need(self, job):
        """A job that evicts a stalled gang would not have fitted once the leaving pods had gone."""
        free = Counter({each.name: 8 for each in self.cluster.nodes})
        for each in self.before:
            if not leaves(each) and (each.node_name or each.name not in job.pods):
                free[each.node_name or each.nominated] -= each.requests[GPU]
        for reservation in {*self.reserved, *self.engine.reservations.held.values()}:
            if reservation.owner.name not in (job.name, *job.pods):
                free.subtract({name: each[GPU] for name, each in reservation.amounts.items()})
        fitting = sum(max(room, 0) // job.gpus for room in free.values())
        assert fitting < job.size - len(self.placed(job)), f"{job.name} evicted needlessly"

    def decide(self):
        self.steps = 0
        for decision in self.run():
            job = next(job for job in self.jobs if decision.pod.name in job.pods)
            if isinstance(decision, Bind):
                self.owed.pop(job, None)
                self.seen["started"] += 1
                continue
            for victim in decision.victims:
                stalled = victim.gang in decision.stalled
                assert victim.priority < job.priority + stalled
                self.seen["evicted" if stalled else "preempted"] += 1
                self.stopping[victim.name] = self.owed[job] = self.now + STOP_SECONDS

    def check_evictions(self):
        """Nobody is evicted unless a waiting job then starts, or a more urgent one comes."""
        for job, due in list(self.owed.items()):
            if any(
                other.priority > job.priority and other.seconds_left > 0 and self.is_new(other)
                for other in self.jobs
            ):
                del self.owed[job]
            else:
                assert self.now < due, f"{job.name} did not start after its evictions"

    def is_new(self, job):
        return any(
            not each.node_name or self.last[each.name].queued_at >= self.now - 2 * STOP_SECONDS
            for each in self.live(job)
        )

    def check_broken_gangs(self):
        """None stays partly bound while it blocks another job."""
        for job in self.jobs:
            survivors = self.placed(job)
            waits = any(not each.node_name for each in self.live(job))
            if not (survivors and waits) or any(each.nominated for each in self.live(job)):
                job.broken_since = None
                continue
            job.broken_since = job.broken_since or self.now
            # While pods are leaving, a job may rightly wait for their room instead.
            if self.now > job.broken_since + TIMEOUT and not self.could_use_leaving(job):
                self.seen["stalled"] += 1
                for other in self.jobs:
                    if other is not job and other.priority >= job.priority:
                        blocked = self.would_start(other, survivors)
                        assert not blocked or self.could_use_leaving(other), (
                            f"{job.name} blocks {other.name}"
                        )

    def could_use_leaving(self, job):
        leaving = [each for each in self.cluster.pods.values() if leaves(each)]
        return bool(leaving) and self.would_start(job, leaving)

    def would_start(self, job, gone):
        pending = [each for each in self.live(job) if not each.node_name]
        if len(self.live(job)) < job.size or not pending or any(each.nominated for each in pending):
            return False
        free = Counter(
            {each.name: 8 - sum(p.requests[GPU] for p in each.pods) for each in self.cluster.nodes}
        )
        for each in gone:
            free[each.node_name] += each.requests[GPU]
        for each in self.cluster.nominations.pods:
            free[each.nominated] -= each.requests[GPU]
        for reservation in self.engine.reservations.held.values():
            if reservation.owner.name not in (job.name, *job.pods):
                free.subtract({name: each[GPU] for name, each in reservation.amounts.items()})
        return sum(max(room, 0) // job.gpus for room in free.values()) >= len(pending)

    def unfinished(self):
        """The jobs, apart from the stream, that the nodes that are left could hold.

        What is left of a gang that no longer fits is never evicted for lower priority.
        """

        def fits(job, gone):
            used = Counter()
            for each in gone:
                used[each.node_name] += each.requests[GPU]
            return job.size <= sum((8 - used[n.name]) // job.gpus for n in self.cluster.nodes)

        stuck = [each for job in self.jobs if not fits(job, []) for each in self.placed(job)]
        return [
            job.name
            for job in self.jobs
            if job.gpus > 1 and fits(job, [each for each in stuck if each.priority > job.priority])
        ]


@pytest.mark.parametrize("seeds", [9, pytest.param(300, marks=pytest.mark.long)])
def test_gangs_start_and_never_block_for_long_and_nobody_is_evicted_in_vain(seeds):
    seen = Counter()
    for seed in range(seeds):
        world = Lifetime(seed)
        try:
            while world.now <= LAST_TROUBLE or (world.unfinished() and world.now < END):
                world.tick()
            assert world.unfinished() == []
        except AssertionError as error:
            error.add_note(f"seed {seed}, at {world.now} s")
            raise
        seen += world.seen
    print(dict(seen))
    assert seen.keys() >= {"started", "evicted", "preempted"}
