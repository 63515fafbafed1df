"""Lists, watches, the Lease and the write pipeline, against a real API server."""

import asyncio
import json
import time
from collections import Counter
from contextlib import asynccontextmanager
from itertools import pairwise
from types import SimpleNamespace

from berth_scheduler.kube import watch
from berth_scheduler.kube.client import Client
from berth_scheduler.kube.credentials import Credentials
from berth_scheduler.kube.lease import Election, LeaseSettings
from berth_scheduler.kube.raw_store import RawStore
from berth_scheduler.kube.resources import PODS
from berth_scheduler.kube.watch import Watch
from berth_scheduler.kube.writes import events
from berth_scheduler.kube.writes.binds import BindWrite
from berth_scheduler.kube.writes.conditions import Conditions
from berth_scheduler.kube.writes.evictions import EvictionWrite
from berth_scheduler.kube.writes.writer import Writer
from berth_scheduler.model.kinds import Kind
from tests.support import eventually
from tests.support.builders import node, pod
from tests.support.proxy import BINDS, EVENTS, LEASES, STATUS_PATCHES, WATCHES


async def until(check):
    await asyncio.to_thread(eventually, check, interval=0.02)


@asynccontextmanager
async def background(coroutine):
    task = asyncio.create_task(coroutine)
    try:
        yield task
        assert not task.done() or task.exception() is None
    finally:
        task.cancel()
        await asyncio.wait([task])


def name_of(raw):
    return json.loads(bytes(raw))["metadata"]["name"]


class Names:
    now = frozenset()

    def list_started(self):
        self._next = set()

    def listed(self, items):
        self._next.update(map(name_of, items))

    def list_finished(self):
        self.now = self._next

    def changed(self, changes):
        for change in changes:
            (self.now.discard if change.type == "DELETED" else self.now.add)(name_of(change.object))


@asynccontextmanager
async def watching(proxy, **options):
    async with Client(Credentials(proxy.kubeconfig)) as client:
        names = Names()
        nodes = watch.Watch(client, Kind.NODE.resource, names, **options)
        async with background(nodes.run()):
            await until(nodes.synced.is_set)
            yield nodes, names


def test_a_watch_pages_resumes_and_relists(api, proxy, monkeypatch):
    monkeypatch.setattr(watch, "PAGE_SIZE", 2)
    for name in "abcde":
        api.create(node(name))

    async def scenario():
        async with watching(proxy) as (nodes, names):
            assert names.now == set("abcde")
            assert len(proxy.seen("limit=2")) == 3

            proxy.refuse(WATCHES, 403, times=2)
            proxy.cut_watches()
            api.create(node("f"))
            await until(lambda: "f" in names.now and nodes.failures >= 3)
            assert nodes.lists == 1

            listing = proxy.hold("limit=2")
            proxy.expire_watches("nodes")
            await until(lambda: listing.hits)
            api.delete("nodes", "a")
            listing.end()
            await until(lambda: names.now == set("bcdef"))
            assert nodes.lists == 2

    asyncio.run(scenario())


def test_a_silent_watch_is_replaced(api, proxy):
    async def scenario():
        async with watching(proxy, seconds=1) as (_, names):
            proxy.stall_watches()
            api.create(node("late"))
            await until(lambda: "late" in names.now)

    asyncio.run(scenario())


def test_catching_up_delivers_what_a_stalled_watch_missed(api, proxy):
    async def scenario():
        async with watching(proxy, seconds=300) as (nodes, names):
            proxy.stall_watches()
            api.create(node("missed"))
            api.create(pod("raises-the-version"))
            await nodes.catch_up()
            assert (names.now, nodes.lists) == ({"missed"}, 1)

    asyncio.run(scenario())


def test_a_leader_that_cannot_renew_stops_before_its_rival_starts(cluster, proxy):
    settings = LeaseSettings("default", "test", duration=3, renew_deadline=2, retry_period=0.2)

    async def scenario():
        async with (
            Client(Credentials(proxy.kubeconfig)) as cut_off,
            Client(Credentials(cluster.kubeconfig)) as direct,
        ):
            first, second = Election(cut_off, settings), Election(direct, settings)
            async with background(first.run()):
                await until(first.term)
                async with background(second.run()):
                    outage = proxy.refuse(LEASES, 500)
                    while not second.term():
                        await asyncio.sleep(0.01)
                    assert not first.term()
                await second.release()
                assert cluster.api.get("leases", "test")["spec"]["holderIdentity"] == ""
                outage.end()
                await until(lambda: first.term() >= 2)

    asyncio.run(scenario())


@asynccontextmanager
async def writing(proxy, leading=lambda: True):
    async with Client(Credentials(proxy.kubeconfig)) as client:
        writer = Writer(client, leading, Counter())
        async with background(writer.run()):
            yield writer


async def drained(writer):
    while any(map(len, writer.lanes)):
        await asyncio.sleep(0.01)


def create(api, name, **options):
    made = api.create(pod(name, **options))
    uid = made["metadata"]["uid"]
    return SimpleNamespace(namespace="default", name=name, uid=uid, raw=json.dumps(made).encode())


class RecordedBind(BindWrite):
    outcome = None

    def bound(self):
        self.outcome = "bound"

    def failed(self, message, *, pending):
        self.outcome = "refused" if pending else "moot"


def bind(proxy, target):
    async def scenario():
        async with writing(proxy) as writer:
            writer.submit(writer.binds, write := RecordedBind(target, "n1"))
            await drained(writer)
            return write.outcome

    return asyncio.run(scenario())


def test_a_bind_whose_answer_is_lost_counts_as_bound(cluster, proxy):
    proxy.lose_answers(BINDS, times=1)
    assert bind(proxy, create(cluster.api, "p")) == "bound"
    assert [request.status for request in proxy.seen(BINDS)] == [201, 409]


def test_a_refusal_after_a_lost_answer_does_not_free_the_room(cluster, proxy):
    proxy.lose_answers(BINDS, times=1)
    proxy.refuse(BINDS, 403, times=1)
    assert bind(proxy, create(cluster.api, "p")) == "bound"


def test_a_refused_bind_fails_at_once(cluster, proxy):
    proxy.refuse(BINDS, 403, times=1)
    assert bind(proxy, create(cluster.api, "p")) == "refused"
    assert cluster.node_of("p") is None


def test_a_bind_spares_a_new_pod_of_the_same_name(cluster, proxy):
    old = create(cluster.api, "p")
    cluster.api.delete("pods", "p")
    create(cluster.api, "p")
    assert bind(proxy, old) == "moot"
    assert cluster.node_of("p") is None


def test_retry_after_is_honoured(cluster, proxy):
    proxy.refuse(BINDS, 429, times=1, retry_after=2)
    assert bind(proxy, create(cluster.api, "p")) == "bound"
    first, second = proxy.seen(BINDS)
    assert second.time - first.time >= 2


def test_nothing_is_sent_once_leadership_has_lapsed(cluster, proxy):
    target, denials = create(cluster.api, "p"), []
    refusal = proxy.refuse(BINDS, 429, times=1, retry_after=1)

    def leading():
        """Leadership lapses as soon as the first try has arrived."""
        if refusal.hits:
            denials.append(True)
        return not refusal.hits

    async def scenario():
        async with writing(proxy, leading) as writer:
            writer.submit(writer.binds, BindWrite(target, "n1"))
            await until(lambda: denials)
            # A second try, had it been sent, would reach the proxy before a new connection does.
            async with Client(Credentials(proxy.kubeconfig)) as client:
                await client.get(PODS, "default", "p")

    asyncio.run(scenario())
    assert len(proxy.seen(BINDS)) == 1
    assert cluster.node_of("p") is None


def test_conditions_are_coalesced_and_never_repeated(cluster, proxy):
    target = create(cluster.api, "p")

    async def scenario():
        async with writing(proxy) as writer:
            conditions = Conditions(writer)
            for message in ("old", "older", "newest"):
                conditions.report(target, target.raw, failure=("Unschedulable", message))
            conditions.report(target, target.raw, nominated="n1")
            await drained(writer)
            for raw in (target.raw, json.dumps(cluster.api.get("pods", "p")).encode()):
                conditions.report(target, raw, failure=("Unschedulable", "newest"), nominated="n1")
                await drained(writer)

    asyncio.run(scenario())
    assert len(proxy.seen(STATUS_PATCHES)) == 1
    assert cluster.scheduled_condition("p")["message"] == "newest"
    assert cluster.api.get("pods", "p")["status"]["nominatedNodeName"] == "n1"


def test_a_late_condition_does_not_overwrite_a_bind(cluster, proxy):
    target, held = create(cluster.api, "p"), proxy.hold(STATUS_PATCHES)

    async def scenario():
        async with writing(proxy) as writer:
            Conditions(writer).report(target, target.raw, failure=("Unschedulable", "full"))
            await until(lambda: held.hits)
            writer.submit(writer.binds, BindWrite(target, "n1"))
            await until(lambda: cluster.node_of("p"))
            held.end()
            await drained(writer)

    asyncio.run(scenario())
    assert cluster.scheduled_condition("p")["status"] == "True"


def test_an_eviction_marks_its_victim_and_spares_a_namesake(api, proxy):
    victim, replaced = create(api, "victim", node="n1"), create(api, "replaced")
    api.delete("pods", "replaced")
    create(api, "replaced", node="n1")

    async def scenario():
        async with writing(proxy) as writer:
            for target in (victim, replaced):
                writer.submit(writer.evictions, EvictionWrite(target, "berth", within_budget=False))
            await drained(writer)

    asyncio.run(scenario())
    evicted, spared = api.get("pods", "victim"), api.get("pods", "replaced")
    assert "deletionTimestamp" in evicted["metadata"]
    assert evicted["status"]["conditions"][0]["reason"] == "PreemptionByScheduler"
    assert "deletionTimestamp" not in spared["metadata"]
    assert "conditions" not in spared["status"]


def test_events_are_stored_once_cut_to_size_and_counted_when_dropped(api, proxy, monkeypatch):
    monkeypatch.setattr(events, "BACKLOG", 2)
    monkeypatch.setattr(events, "_SERIES_SECONDS", 0)
    target, dropped = create(api, "p" * 253), []
    proxy.lose_answers(EVENTS, times=1)

    async def scenario():
        async with writing(proxy) as writer:
            recorder = events.Events(writer, lambda: dropped.append(1))
            recorder.scheduled(target, "berth", "n1")
            recorder.failed(target, "berth", "é" * 2000)
            recorder.preempted(target, "berth", target, "n1")
            await drained(writer)
            recorder.failed(target, "berth", "é" * 2000)
            await drained(writer)

    asyncio.run(scenario())
    stored = api.request("GET", "/apis/events.k8s.io/v1/namespaces/default/events")["items"]
    assert sorted(event["reason"] for event in stored) == ["FailedScheduling", "Scheduled"]
    failure = next(event for event in stored if event["type"] == "Warning")
    assert (failure["note"], failure["series"]["count"]) == ("é" * 510 + " ...", 2)
    assert dropped == [1]


def test_names_are_escaped_in_paths():
    assert PODS.path("a/b", "c?d") == "/api/v1/namespaces/a%2Fb/pods/c%3Fd"


def test_a_burst_of_slow_events_lets_other_tasks_run(cluster):
    heard, seen_by_another_task = [], set()

    def on_change(key):
        heard.append(key)
        time.sleep(0.002)

    async def scenario():
        async with Client(Credentials(cluster.kubeconfig)) as client:
            watch = Watch(client, PODS, RawStore(PODS, on_change=on_change))
            async with background(watch.run()):
                await watch.synced.wait()
                cluster.api.create_all(
                    pod(f"p{index}") for index in range(200)
                )  # It blocks the loop.
                while len(heard) < 200:
                    seen_by_another_task.add(len(heard))
                    await asyncio.sleep(0)

    asyncio.run(scenario())
    assert (
        max(later - earlier for earlier, later in pairwise(sorted({*seen_by_another_task, 200})))
        <= 32
    )
