import asyncio

import msgspec

from berth_scheduler.kube.client import Client
from berth_scheduler.kube.credentials import Credentials
from berth_scheduler.kube.mirror import Mirror
from berth_scheduler.kube.raw_store import RawStore
from berth_scheduler.kube.resources import PODS
from berth_scheduler.kube.tasks import until_one_ends
from berth_scheduler.kube.watch import WatchEvent
from berth_scheduler.model.kinds import Kind
from berth_scheduler.state.cluster import Cluster
from tests.support import eventually
from tests.support.builders import pod


def raw(name, **options):
    return msgspec.Raw(msgspec.json.encode(pod(name, **options)))


def test_a_list_that_ends_removes_what_it_lacks():
    changed = []
    store = RawStore(PODS, on_change=changed.append)
    store.changed([WatchEvent("ADDED", raw("a")), WatchEvent("ADDED", raw("b"))])
    store.list_started()
    store.listed([raw("b"), raw("c")])  # This list fails, and the next has neither pod.
    assert len(store.items) == 3
    changed.clear()
    store.list_started()
    store.listed([raw("a")])
    store.list_finished()
    assert list(store.items) == ["default/a"]
    assert sorted(changed) == ["default/a", "default/b", "default/c"]


def test_an_object_that_is_no_longer_wanted_is_removed():
    store = RawStore(PODS, wanted=lambda item: b"nodeName" not in bytes(item))
    store.changed([WatchEvent("ADDED", raw("a"))])
    assert store.get("default/a")["metadata"]["name"] == "a"
    store.changed([WatchEvent("MODIFIED", raw("a", node="n1"))])
    assert store.get("default/a") is None


def test_a_mirror_feeds_a_store_of_one_namespace(api, proxy):
    api.create_all([pod("deleted"), pod("missed"), pod("elsewhere", namespace="kube-public")])
    store = RawStore(PODS, namespace="default")

    def holds(*names):
        eventually(lambda: set(store.items) == {f"default/{name}" for name in names}, interval=0.02)

    def scenario():
        holds("deleted", "missed")
        api.create(pod("new"))
        api.delete("pods", "deleted")
        holds("missed", "new")
        assert store.get("default/new")["kind"] == "Pod"
        proxy.stall_watches()
        api.delete("pods", "missed")
        proxy.expire_watches("pods")
        holds("new")

    async def main():
        async with Client(Credentials(proxy.kubeconfig)) as client:
            mirror = Mirror(client, Cluster(), kinds=[Kind.POD], raw_stores=[store])
            await until_one_ends(mirror.run(), asyncio.to_thread(scenario))
            assert set(mirror.cluster.pods) == {"default/new", "kube-public/elsewhere"}

    asyncio.run(main())
