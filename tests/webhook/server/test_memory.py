"""The webhook must go on freeing its garbage for as long as it cannot sync."""

import asyncio
import gc
import weakref

import pytest

from berth_scheduler.config import load_policy
from berth_scheduler.kube import mirror
from berth_scheduler.kube.credentials import Credentials
from berth_scheduler.kube.tasks import until_one_ends
from berth_webhook.server.cluster_cache import ClusterCache
from tests.support import eventually


class Cycle:
    def __init__(self):
        self.itself = self


def cycles_are_collected():
    """Whether any of this much garbage is freed, with no call of `gc.collect`."""
    watched = []
    for _ in range(100):
        watched.append(weakref.ref(Cycle()))
        for _ in range(1000):
            Cycle()
    return any(each() is None for each in watched)


@pytest.fixture
def _nothing_frozen():
    gc.unfreeze()
    yield
    gc.unfreeze()


@pytest.mark.usefixtures("_nothing_frozen")
def test_nothing_is_frozen_and_the_collector_runs_until_a_sync_succeeds(proxy, monkeypatch):
    usual = gc.get_threshold()
    unavailable = proxy.refuse(r"^GET /api/v1/services\?", 503)
    refused = proxy.refuse(r"^GET /api/v1/pods\?", 400)
    cache = ClusterCache(Credentials(proxy.kubeconfig), load_policy())

    def scenario():
        # The refusal of pods ends the first try. The next one waits for services.
        eventually(lambda: refused.hits, interval=0.02)
        monkeypatch.setattr(mirror, "_LOADING_SECONDS", 0.1)
        refused.end()
        eventually(lambda: proxy.seen(r"^GET /api/v1/pods\?.*watch=true"), interval=0.02)
        eventually(lambda: gc.get_threshold() == usual, timeout=30, interval=0.02)
        assert cycles_are_collected()
        assert gc.get_freeze_count() == 0
        assert cache.live() is None

        unavailable.end()
        eventually(cache.live, interval=0.02)
        assert gc.get_freeze_count()

    asyncio.run(until_one_ends(cache.run(), asyncio.to_thread(scenario)))
