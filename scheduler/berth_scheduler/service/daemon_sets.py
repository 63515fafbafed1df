"""Follows the cluster's DaemonSets, so that a leader can leave room for their pods."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta

import msgspec

from berth_scheduler.emulation.daemons import ExpectedDaemons
from berth_scheduler.errors import BerthError
from berth_scheduler.kube.client import Client
from berth_scheduler.kube.raw_store import RawStore
from berth_scheduler.kube.watch import Watch
from berth_scheduler.model.kinds import RESOURCES
from berth_scheduler.model.records import ObjectWire
from berth_scheduler.state.cluster import Cluster
from berth_scheduler.text import printable

log = logging.getLogger(__name__)

# A node this young may have become usable while no replica led.
_YOUNG = timedelta(minutes=10)
_RETRY_SECONDS = 60.0
# A watch retries a server error without end, and scheduling must not wait for that.
_TRIES = 6


class DaemonSets:
    def __init__(self, client: Client, watch_seconds: int) -> None:
        self._store = RawStore(RESOURCES["DaemonSet"], on_change=self._changed)
        self._watch = Watch(client, self._store.resource, self._store, seconds=watch_seconds)
        self._expected: ExpectedDaemons | None = None
        self._generations: dict[str, object] = {}
        self._problem: BerthError | None = None

    async def run(self) -> None:
        """Scheduling goes on without the right to read them: kube-scheduler's role lacks it."""
        while True:
            try:
                await self._watch.run()
            except BerthError as error:
                self._problem = error
            await asyncio.sleep(_RETRY_SECONDS)

    async def listed(self) -> None:
        """Call it once all else has synced, so that a fatal error stays the only line."""
        while not (self._watch.synced.is_set() or self._problem or self._watch.failures > _TRIES):
            await asyncio.sleep(0.01)
        if self._problem:
            log.warning("leaving no room for DaemonSet pods: %s", self._problem)

    def feed(self, expected: ExpectedDaemons, cluster: Cluster) -> Callable[[], None]:
        """Keep `expected` up to date until the function that this returns is called."""
        self._expected, self._generations = expected, {}
        for key in self._store.items:
            self._changed(key)
        if self._store.items:
            expected.nodes_joined(_young_nodes(cluster))

        def stop() -> None:
            self._expected = None
            expected.stop()

        return stop

    def _changed(self, key: str) -> None:
        if self._expected is None:
            return
        daemon_set = self._store.get(key)
        if daemon_set is None:
            self._generations.pop(key, None)
        else:
            # Its status changes with each of its pods.
            metadata = daemon_set["metadata"]
            generation = metadata["uid"], metadata.get("generation")
            if self._generations.get(key) == generation:
                return
            self._generations[key] = generation
        try:
            self._expected.set_daemon_set(key, daemon_set)
        except BerthError as error:
            log.warning("leaving no room for DaemonSet %s: %s", key, printable(str(error)))


def _young_nodes(cluster: Cluster) -> Iterator[str]:
    since = datetime.now(UTC) - _YOUNG
    for node in cluster.nodes:
        created = msgspec.json.decode(node.json, type=ObjectWire).metadata.creation_timestamp
        if created and datetime.fromisoformat(created) > since:
            yield node.name
