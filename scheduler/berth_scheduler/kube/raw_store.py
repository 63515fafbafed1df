"""Watched objects of one kind, kept as the JSON that the API server sent."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from berth_scheduler.kube.watch import WatchEvent
from berth_scheduler.model.kinds import key_of
from berth_scheduler.model.resources import Resource


class RawStore:
    """Give it to a `Watch` as the receiver, or to a `Mirror`, which feeds it from its own watch.

    It keeps the objects of `namespace` (None is all) that `wanted` accepts. `on_change` is called
    with the key of each object that was stored or removed.
    """

    def __init__(
        self,
        resource: Resource,
        *,
        namespace: str | None = None,
        wanted: Callable[[msgspec.Raw], bool] = lambda _: True,
        on_change: Callable[[str], object] = lambda _: None,
    ) -> None:
        self.resource = resource
        self.items: dict[str, bytes] = {}
        """By `namespace/name`, or by `name` for a kind without namespaces. Edited in place."""
        self._prefix = "" if namespace is None else f"{namespace}/"
        self._wanted = wanted
        self._on_change = on_change
        self._unlisted: set[str] = set()

    def get(self, key: str) -> dict[str, Any] | None:
        """A decoded copy, with the `kind` and `apiVersion` that the items of a list lack."""
        if key not in self.items:
            return None
        body = msgspec.json.decode(self.items[key], type=dict[str, Any])
        return body | {"kind": self.resource.kind, "apiVersion": self.resource.api_version}

    def put(self, key: str, item: msgspec.Raw) -> None:
        if key.startswith(self._prefix) and self._wanted(item):
            self.items[key] = bytes(item)  # The slice itself would keep its whole page alive.
            self._on_change(key)
        else:
            self.remove(key)

    def remove(self, key: str) -> None:
        if self.items.pop(key, None) is not None:
            self._on_change(key)

    # The `Receiver` of a watch.

    def list_started(self) -> None:
        self._unlisted = set(self.items)

    def listed(self, items: Sequence[msgspec.Raw]) -> None:
        for item in items:
            key = key_of(self.resource.kind, item)
            self._unlisted.discard(key)
            self.put(key, item)

    def list_finished(self) -> None:
        for key in self._unlisted:
            self.remove(key)
        self._unlisted = set()

    def changed(self, changes: Sequence[WatchEvent]) -> None:
        for change in changes:
            key = key_of(self.resource.kind, change.object)
            if change.type == "DELETED":
                self.remove(key)
            else:
                self.put(key, change.object)
