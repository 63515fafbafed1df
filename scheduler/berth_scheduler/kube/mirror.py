"""Keeps a `Cluster` equal to what the API server holds."""

import asyncio
import gc
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from msgspec import Raw

from berth_scheduler.kube.client import Client
from berth_scheduler.kube.raw_store import RawStore
from berth_scheduler.kube.tasks import together
from berth_scheduler.kube.watch import WATCH_SECONDS, Watch, WatchEvent
from berth_scheduler.model.kinds import Kind, key_of
from berth_scheduler.model.wire import Unreadable
from berth_scheduler.runtime.collector import loading
from berth_scheduler.state.cluster import Cluster
from berth_scheduler.text import printable

log = logging.getLogger(__name__)

# A first sync that takes longer may be stuck on a kind that keeps failing, while the process serves
# other work. The garbage collector then goes back to its usual pace.
_LOADING_SECONDS = 60.0


class Mirror:
    """Each of `raw_stores` is fed by the watch of its kind, so it always agrees with `cluster`."""

    def __init__(
        self,
        client: Client,
        cluster: Cluster,
        *,
        kinds: Iterable[Kind] = Kind,
        raw_stores: Iterable[RawStore] = (),
        watch_seconds: int = WATCH_SECONDS,
        on_change: Callable[[], object] = lambda: None,
    ) -> None:
        self.cluster = cluster
        self.on_change = on_change
        self.synced = asyncio.Event()
        self.unreadable: Counter[Kind] = Counter()
        stores = {store.resource: store for store in raw_stores}
        self.watches = {
            kind: Watch(
                client,
                kind.resource,
                _ClusterReceiver(self, kind, stores.get(kind.resource)),
                seconds=watch_seconds,
            )
            for kind in kinds
        }
        self._pods_and_nodes = [
            self.watches[kind] for kind in (Kind.POD, Kind.NODE) if kind in self.watches
        ]

    @property
    def current(self) -> bool:
        """Everything has been listed, and pods and nodes are being watched right now."""
        return self.synced.is_set() and all(watch.connected for watch in self._pods_and_nodes)

    def unsynced(self) -> list[str]:
        return [str(w.resource) for w in self.watches.values() if not w.synced.is_set()]

    async def run(self) -> None:
        """Runs until cancelled. Raises `BerthError` only for a failure before the first sync."""
        await together(self._await_sync(), *(watch.run() for watch in self.watches.values()))

    async def catch_up(self) -> None:
        """Return once every change stored before this call is in the cluster's state."""
        await together(*(watch.catch_up() for watch in self.watches.values()))

    async def _await_sync(self) -> None:
        try:
            with loading():
                await asyncio.wait_for(self._every_watch_synced(), _LOADING_SECONDS)
        except TimeoutError:
            await self._every_watch_synced()
            gc.freeze()
        self.synced.set()

    async def _every_watch_synced(self) -> None:
        for watch in self.watches.values():
            await watch.synced.wait()


class _ClusterReceiver:
    """Applies one kind's lists and events to the cluster."""

    def __init__(self, mirror: Mirror, kind: Kind, raw_store: RawStore | None) -> None:
        self._mirror = mirror
        self._cluster = mirror.cluster
        self._kind = kind
        self._raw_store = raw_store
        self._unlisted: set[str] = set()

    def list_started(self) -> None:
        self._unlisted = self._cluster.keys(self._kind)

    def listed(self, items: Sequence[Raw]) -> None:
        for item in items:
            self._unlisted.discard(self._apply(item))

    def list_finished(self) -> None:
        for key in self._unlisted:
            self._delete(key)
        self._unlisted = set()
        self._mirror.on_change()

    def changed(self, changes: Sequence[WatchEvent]) -> None:
        for change in changes:
            if change.type == "DELETED":
                self._delete(key_of(self._kind, change.object))
            else:
                self._apply(change.object)
        self._mirror.on_change()

    def _apply(self, item: Raw) -> str:
        try:
            key = self._cluster.apply(self._kind, item)
        except Unreadable as error:
            self._mirror.unreadable[self._kind] += 1
            log.warning("ignoring %s", printable(str(error)))
            if self._raw_store:  # The cluster has dropped its older version too.
                self._raw_store.remove(key_of(self._kind, item))
            return ""
        if self._raw_store:
            if self._kind is Kind.POD and key not in self._cluster.pods:  # It has ended.
                self._raw_store.remove(key)
            else:
                self._raw_store.put(key, item)
        return key

    def _delete(self, key: str) -> None:
        self._cluster.delete(self._kind, key)
        if self._raw_store:
            self._raw_store.remove(key)
