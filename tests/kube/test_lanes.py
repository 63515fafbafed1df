import random
from collections import Counter
from typing import NamedTuple

import pytest

from berth_scheduler.kube.writes.lanes import Lane


class Write(NamedTuple):
    namespace: str
    number: int
    priority: int = 0


def start_all(lane):
    started = []
    for allowance in (lane.prompt, lane.set_aside):
        while flow := lane.next_flow(allowance):
            started.append((flow, lane.start(flow)))
    return started


def test_namespaces_take_turns_and_an_urgent_write_goes_first_in_its_own():
    lane = Lane("bind", 4)
    for write in [*(Write("a", n) for n in range(9)), Write("b", 0), Write("a", 9, priority=1)]:
        lane.add(write)
    assert [write[:2] for _, write in start_all(lane)] == [("a", 9), ("b", 0), ("a", 0), ("a", 1)]


@pytest.mark.parametrize("seed", range(50))
def test_every_write_ends_once_and_a_stuck_namespace_holds_up_no_other(seed):
    rng, lane = random.Random(seed), Lane("bind", 4)
    running, retrying, paused, added, ended = [], [], [], [], Counter()

    def finish(again):
        able = [each for each in running if each[1].namespace != "stuck"]
        if able:
            running.remove(turn := rng.choice(able))
            lane.end(turn[0], again=again)
            retrying.append(turn) if again else ended.update([turn[1]])

    def regroup():
        for flow, _ in running:
            flow.slow = flow.namespace == "stuck"
        lane.regroup()

    for number in range(400):
        match rng.randrange(7):
            case 0 | 1:
                added.append(Write(rng.choice(["a", "b", "c", "stuck"]), number, rng.randrange(2)))
                lane.add(added[-1])
            case 2 | 3:
                finish(again=rng.random() < 0.2)
            case 4 if retrying:
                lane.retry(*retrying.pop())
            case 5 if running and rng.random() < 0.2:
                paused.append(rng.choice(running)[0])
                lane.set_paused(paused[-1], True)
            case 5 if paused:
                lane.set_paused(paused.pop(), False)
            case 6:
                regroup()
        running += start_all(lane)
        assert len(lane) == len(added) - ended.total()
        assert lane.prompt.running + lane.set_aside.running == len(running)
        assert max(Counter(write.namespace for _, write in running).values(), default=0) <= 4

    for flow in paused:
        lane.set_paused(flow, False)
    for turn in retrying:
        lane.retry(*turn)
    for _ in added:
        regroup()
        running += start_all(lane)
        finish(again=False)
    assert ended == Counter(write for write in added if write.namespace != "stuck")
    assert lane.backlog == 0
