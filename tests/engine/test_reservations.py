"""The first job in line has room reserved for it, and what may pass it."""

from random import Random

import pytest

from berth_scheduler.model.constraints import HOSTNAME
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.pod import GANG_LABEL
from tests.engine.gangs.test_gangs import GPU, bound, gang, group, member
from tests.support.builders import node, pod
from tests.support.world import World, apart, stamp


def machines(count, prefix="n", **options):
    return [node(f"{prefix}{i}", cpu=64, resources={GPU: 8}, **options) for i in range(count)]


def job(name, gpus=1, **options):
    return pod(name, cpu=1, resources={GPU: gpus}, **{"restart_policy": "Never", **options})


def filled(*used, **options):
    """Nodes with this many pods of one GPU each."""
    pods = [job(f"r{n}-{i}", node=f"n{n}", **options) for n, k in enumerate(used) for i in range(k)]
    return [*machines(len(used)), *pods]


def big(size, name="big", gpus=8, **options):
    return gang(name, size, resources={GPU: gpus}, restart_policy="Never", **options)


def reserved(world):
    held = world.engine.reservations.held.values()
    return {name: amounts[GPU] for each in held for name, amounts in each.amounts.items()}


def settled(*objects):
    world = World(*objects)
    world.run()
    return world


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("large", [big(4), big(2), [job("big-0", 8)]], ids=["all", "two", "pod"])
def test_a_large_job_starts_against_a_stream_once_the_pods_already_there_have_ended(large, seed):
    rng, world, ends = Random(seed), World(*machines(4), seed=seed), {}
    for second in range(60):
        world.now = second
        world.delete(*(name for name, end in ends.items() if end == second))
        world.apply(*(job(f"s{second}-{i}") for i in range(3)), *large * (second == 20))
        for decision in world.run():
            if decision.pod.name[0] == "s" and world.node_of(decision.pod.name):
                ends[decision.pod.name] = second + rng.randint(5, 15)
        if second == 20:
            last_end = max(ends.values())
        if second >= 20 and world.node_of("big-0"):
            break
    assert 20 < second <= last_end


def test_the_nearest_nodes_are_reserved_and_the_rest_stay_in_use():
    world = settled(*filled(6, 1, 4, 2), *big(2))
    assert reserved(world) == {"n1": 8, "n3": 8}
    world.apply(*(job(f"s{i}") for i in range(7)))
    world.run()
    assert sorted(world.node_of(f"s{i}") for i in range(7)) == ["", "n0", "n0", *["n2"] * 4]
    assert '2 node(s) were reserved for PodGroup "big"' in world.last["s6"].message
    assert not any(world.cluster.nominations.on(f"n{i}") for i in range(4))
    assert {wait.nominated for wait in world.last.values() if hasattr(wait, "nominated")} == {""}


def test_only_as_much_is_reserved_as_the_members_need():
    world = settled(*filled(5, 5, 8), *big(2, gpus=4))
    assert reserved(world) == {"n0": 4, "n1": 4}


def test_it_chooses_again_as_pods_end_and_the_held_pods_start():
    world = settled(*filled(3, 8), job("big", 8), job("small"))
    assert (reserved(world), world.node_of("small")) == ({"n0": 8}, "")
    world.delete(*(f"r1-{i}" for i in range(6)))
    world.run()
    assert (reserved(world), world.node_of("small")) == ({"n1": 8}, "n0")


def test_the_room_passes_to_the_next_in_line_and_then_to_the_held_pods():
    world = settled(*filled(1), *big(1, "a"), *big(1, "b"), job("small"))
    world.delete("a-0")
    world.run()
    assert 'reserved for PodGroup "b"' in world.last["small"].message
    world.delete("b", kind=Kind.POD_GROUP)
    world.run()
    assert world.node_of("small") == "n0"


@pytest.mark.parametrize(
    "objects",
    [
        [*filled(1, 1, restart_policy="Always"), *big(1)],
        [*filled(1, 1), *big(3)],
        [*filled(1, 1), *big(1, node_selector={"no": "such"})],
        [*filled(1, 1), *big(3, gpus=2, affinity=apart({GANG_LABEL: "big"}, HOSTNAME))],
        [*filled(1, 1), *big(2)[:2]],
        [*filled(1, 1), pod("big", cpu=64)],
    ],
    ids=["never free", "too large", "no node", "anti-affinity", "lacks members", "no accelerator"],
)
def test_nothing_is_reserved_for_work_that_would_not_start_or_is_plain(objects):
    world = settled(*objects, job("small"))
    assert not world.engine.reservations.held
    assert world.node_of("small")


def test_a_job_that_cannot_fit_does_not_take_the_turn_of_the_next():
    assert reserved(settled(*filled(1, 2), *big(3, "a"), *big(1, "b"))) == {"n0": 8}


def test_a_node_with_a_pod_that_stays_is_passed_over():
    service = job("service", node="n0", restart_policy="Always")
    world = settled(*filled(0, 7, 6), service, *big(1))
    assert reserved(world) == {"n2": 8}
    world.apply(job("late", node="n2", restart_policy="Always"))
    world.run()
    assert reserved(world) == {"n1": 8}


def test_members_that_repel_each_other_get_a_node_each():
    members = big(2, gpus=4, affinity=apart({GANG_LABEL: "big"}, HOSTNAME))
    assert reserved(settled(*filled(0, 6, 7), *members)) == {"n0": 4, "n1": 4}


def test_the_reservation_is_in_one_required_domain():
    racks = [
        node(f"n{i}", cpu=64, resources={GPU: 8}, labels={"rack": "aabb"[i]}) for i in range(4)
    ]
    required = group("big", 2)
    required["metadata"]["annotations"] = {"berth/topology-required": "rack"}
    assert set(reserved(settled(*filled(1, 8, 2, 3), *racks, *big(2), required))) == {"n2", "n3"}


def test_each_pool_of_nodes_has_its_own_first_in_line():
    pools = [*machines(1, "a", labels={"pool": "a"}), *machines(1, "b", labels={"pool": "b"})]
    residents = job("ra", node="a0"), job("rb", node="b0")
    gangs = [each for name in "ab" for each in big(1, name, node_selector={"pool": name})]
    assert reserved(settled(*pools, *residents, *gangs, *big(1, "any"))) == {"a0": 8, "b0": 8}


def test_higher_priority_passes_and_so_does_a_pod_that_needs_nothing_reserved():
    world = settled(*filled(1), *big(1), job("urgent", priority=1), pod("web", cpu=1))
    world.apply(job("later", priority=1), pod("more", cpu=1))
    world.run()
    assert {world.node_of(name) for name in ("urgent", "web", "later", "more")} == {"n0"}


def test_a_gang_that_may_not_preempt_holds_back_lower_priority():
    world = settled(*filled(1), job("early"), *big(1, priority=100, preemption_policy="Never"))
    assert (reserved(world), world.node_of("early")) == ({"n0": 8}, "")


@pytest.mark.parametrize(
    ("resident", "now", "deadline", "passes"),
    [(600, 100, 500, True), (600, 101, 500, False), (600, 0, None, False), (None, 0, 1, False)],
)
def test_a_pod_passes_if_its_deadline_ends_before_the_gang_could_start(
    resident, now, deadline, passes
):
    running = job("r", node="n0", active_deadline_seconds=resident)
    world = settled(*machines(1), running | {"status": {"startTime": stamp(0)}}, *big(1))
    world.now = now
    world.apply(job("short", active_deadline_seconds=deadline))
    world.run()
    assert bool(world.node_of("short")) == passes


def test_another_namespace_learns_no_name():
    named = group("secret", 1)
    named["metadata"]["uid"] = "1234"
    world = settled(*filled(1), *big(1, "secret"), named, job("small", namespace="other"))
    message = world.last["small"].message
    assert "reserved for a PodGroup of another namespace (uid 1234)" in message
    assert "secret" not in message and "default" not in message


def test_a_broken_gang_reserves_for_its_replacement_and_not_its_own_nodes():
    survivor = member("big", 0, resources={GPU: 8}, node="n0", restart_policy="Never")
    world = settled(*filled(0, 8), *big(2), survivor)
    assert reserved(world) == {"n1": 8}
    world.apply(job("small"))
    for i in range(8):
        world.delete(f"r1-{i}")
        world.run()
    assert len(bound(world, "big")) == 2


def test_nothing_stays_reserved_beside_a_stalled_gang_that_may_not_be_evicted():
    options = {"resources": {GPU: 8}, "restart_policy": "Never", "priority": 1}
    stuck = (
        group("stuck", 3),
        member("stuck", 0, node="n0", **options),
        member("stuck", 1, **options),
    )
    world = settled(*machines(2), *stuck, *big(2), job("small"))
    assert not world.node_of("small")
    world.now = world.engine.next_due()
    world.run()
    assert (world.node_of("small"), world.victims()) == ("n1", [])


def at(world, now):
    world.now = now
    return world.run()


def test_a_gang_whose_driver_is_in_the_way_is_not_held_back():
    driver = member("spark", 0, cpu=40, node="n0", restart_policy="Never")
    world = settled(*machines(2), group("spark", 1), driver, *big(2, cpu=32))
    world.apply(job("executor", 4, labels={GANG_LABEL: "spark"}), job("other"))
    world.run()
    assert reserved(world) == {"n0": 8, "n1": 8}
    assert world.node_of("executor") and not world.node_of("other")


def test_pods_pass_a_reservation_that_makes_no_progress_and_ever_more_rarely():
    world = settled(*filled(1), *big(1), job("child-0"))
    for i, patience in enumerate([1800, 3600, 7200]):
        at(world, world.now + patience - 1)
        assert not world.node_of(f"child-{i}")
        at(world, world.now + 1)
        assert world.node_of(f"child-{i}") == "n0"
        world.now += 1
        world.apply(job(f"child-{i + 1}"))
        at(world, world.now + 9)
        assert reserved(world) == {"n0": 8}


def test_nobody_passes_while_the_room_keeps_coming_nearer():
    world = settled(*filled(5), *big(1), job("small"))
    for i in range(4):
        world.delete(f"r0-{i}")
        world.run()
        at(world, world.now + 1700)
    assert not world.node_of("small")


def test_a_gang_of_long_pods_still_starts_against_a_stream_of_long_pods():
    world, ends = settled(*filled(1), *big(1)), {"r0-0": 20_000}
    for now in range(0, 100_000, 500):
        world.delete(*(name for name, end in ends.items() if end == now))
        if len(world.engine.queue.entries) < 2:
            world.apply(job(f"s{now}"))
        ends |= {d.pod.name: now + 20_000 for d in at(world, now) if world.node_of(d.pod.name)}
        if world.node_of("big-0"):
            break
    assert world.node_of("big-0") and len(ends) > 2


def test_retrying_a_job_that_cannot_reserve_leaves_the_holder_alone():
    world = settled(*filled(1, 0), *big(3, "never"), *big(2), job("small"))
    reservations = world.engine.reservations
    before = dict(reservations.held)
    # Each choice uses up the budget, so what it leaves undone stays undone.
    reservations._budget.spend = lambda *_: setattr(
        reservations._budget, "spent_until", world.now + 1
    )
    at(world, 301)
    assert reservations.held == before != {}
    assert not world.node_of("small")


def test_a_job_that_cannot_reserve_is_not_woken_by_its_own_failure():
    shy = {"affinity": apart({"app": "db"}, HOSTNAME)}
    world = World(
        *filled(4, 2, 0),
        job("service", 6, node="n1", restart_policy="Always"),
        pod("db", node="n2", labels={"app": "db"}),
        job("first", 8, node_selector={HOSTNAME: "n0"}),
        job("hopeless", 4, **shy),
        job("last", 2, **shy),
    )
    assert sum(world.step() for _ in range(50)) < 10
    assert reserved(world) == {"n0": 8, "n1": 2}


def test_only_jobs_that_get_a_reservation_count_towards_the_limit():
    pools = [*machines(1, "a", labels={"pool": "a"}), *machines(1, "b", labels={"pool": "b"})]
    rivals = [
        job(f"a{i}", 8, node_selector={"pool": "a"}, tolerations=[{"key": f"k{i}"}])
        for i in range(9)
    ]
    residents = job("ra", node="a0"), job("rb", node="b0")
    world = settled(*pools, *residents, *rivals, job("b", 8, node_selector={"pool": "b"}))
    assert reserved(world) == {"a0": 8, "b0": 8}


@pytest.mark.parametrize(("used", "after"), [((1,), {}), ((1, 5), {"n1": 8})])
def test_room_is_given_up_when_a_pod_that_stays_repels_the_holder(used, after):
    world = settled(*filled(*used), *big(1), job("small", node_selector={HOSTNAME: "n0"}))
    world.apply(pod("web", node="n0", affinity=apart({GANG_LABEL: "big"}, HOSTNAME)))
    world.run()
    assert (reserved(world), world.node_of("small")) == (after, "n0")


def test_room_is_given_up_at_the_holders_next_failure_when_it_is_repelled_from_elsewhere():
    zone = {"labels": {"zone": "z"}}
    world = settled(*filled(1), *machines(1, **zone), node("cpu", **zone), *big(1), job("small"))
    world.apply(pod("web", node="cpu", affinity=apart({GANG_LABEL: "big"}, "zone")))
    at(world, 300)
    assert (reserved(world), world.node_of("small")) == ({}, "n0")


def test_free_room_is_not_kept_for_a_holder_that_fails_in_a_busy_cluster():
    world = settled(*filled(1), node("cpu"), *big(1), job("small"))
    repels = apart({GANG_LABEL: "big"}, HOSTNAME)
    world.apply(pod("batch", node="n0", restart_policy="Never", affinity=repels))
    world.delete("r0-0")
    for i in range(10):
        world.step()
        world.apply(pod(f"noise{i}", node="cpu"))
    assert world.node_of("small") == "n0"


@pytest.mark.parametrize(
    "later", [[job("p", 2, priority=10)], big(2, "p", 1, priority=10)], ids=["pod", "gang"]
)
@pytest.mark.parametrize("low_on", ["n0", "n2"])
def test_nobody_is_evicted_while_reserved_room_would_do(later, low_on):
    lows = [job(f"low{i}", 4, node=low_on, restart_policy="Always") for i in range(2)]
    holder = big(1, priority=10, preemption_policy="Never")
    if low_on == "n0":
        holder, lows = big(3, gpus=4, priority=10, preemption_policy="Never"), lows[:1]
    long = job("long", 8 if low_on == "n0" else 4, node="n1", priority=10)
    others = machines(3)[1:] if low_on == "n2" else machines(2)
    world = settled(*others, long, *lows, *holder)
    world.apply(*later)
    world.run()
    assert reserved(world) and world.victims() == []


def test_a_pod_takes_no_more_victims_than_it_would_without_a_reservation():
    lows = [job(f"low{i}", node="n0", restart_policy="Always") for i in range(5)]
    world = settled(*machines(1), job("long", 2, node="n0", priority=10), *lows)
    world.apply(job("big", 3, priority=10, preemption_policy="Never"), job("p", 2, priority=10))
    world.run()
    assert (reserved(world), world.victims()) == ({"n0": 3}, [])
    world.delete("big")
    world.run()
    assert len(world.victims()) == 1


def test_a_held_pod_starts_when_the_holders_wait_grows_past_its_deadline():
    world = settled(*filled(1), *big(1), job("short", active_deadline_seconds=2000))
    assert not world.node_of("short")
    world.apply(job("urgent", priority=1, active_deadline_seconds=9000))
    world.run()
    assert world.node_of("short") == "n0"


def test_a_deadline_runs_down_only_once_its_pod_has_started():
    waiting = job("r", node="n0", active_deadline_seconds=600)
    world = settled(*machines(1), waiting, *big(1))
    world.now = 100
    world.apply(job("first", active_deadline_seconds=600))
    world.run()
    assert world.node_of("first")
    world.delete("first")
    world.run()
    world.apply(waiting | {"status": {"startTime": stamp(100)}})
    at(world, 101)
    world.apply(job("second", active_deadline_seconds=600))
    world.run()
    assert not world.node_of("second")


def test_a_stalled_gang_is_not_evicted_for_the_room_that_is_kept_for_it():
    _, *members = big(2, gpus=4, node="n0")
    world = settled(*machines(1), group("big", 2, scheduleTimeoutSeconds=30), *members)
    world.delete("big-1")
    world.apply(member("big", 2, node_selector={"no": "such"}), job("small"))
    world.run()
    assert not world.node_of("small")
    at(world, 30)
    assert (world.node_of("small"), world.victims()) == ("n0", [])


def test_the_first_in_line_gets_its_turn_back_once_enough_will_come_free():
    service = job("service", node="n1", restart_policy="Always")
    world = settled(*filled(1, 2), service, *big(2), *big(1, "later"))
    assert reserved(world) == {"n0": 8}
    world.delete("service")
    world.engine._waker._spare_attempts = 0
    world.run()
    assert reserved(world) == {"n0": 8, "n1": 8}


def test_the_room_moves_when_a_preemptor_is_nominated_to_it():
    low = job("low", 4, node="n0", priority=-1)
    first = job("big", 8, preemption_policy="Never")
    world = settled(*filled(0, 6), low, first, job("small", 2, node_selector={HOSTNAME: "n0"}))
    assert reserved(world) == {"n0": 8}
    world.apply(job("urgent", 6, priority=9, restart_policy="Always"))
    world.run()
    assert (world.victims(), reserved(world)) == (["low"], {"n1": 8})
