"""The objects that the checks need and the scheduler does not."""

import re
from collections.abc import Callable, Sequence

import msgspec

from berth_scheduler.emulation.admission import Admission
from berth_scheduler.kube.client import Client
from berth_scheduler.kube.watch import Watch, WatchEvent
from berth_scheduler.manifests.manifest import Object
from berth_scheduler.model.kinds import RESOURCES, Kind
from berth_scheduler.model.resources import Resource

MODE_LABEL = "berth/node-name"

# What makes a scale worth judging. It also matches a few objects that are not, which is harmless.
_MAY_HURT = re.compile(rb'"(?:nodeName|podAntiAffinity|hostPort|hostNetwork)"')
_SCALABLE = [
    RESOURCES[kind] for kind in ("Deployment", "ReplicaSet", "StatefulSet", "ReplicationController")
]
_DEFAULTING = [RESOURCES[kind] for kind in ("LimitRange", "RuntimeClass", "StorageClass")]

Key = tuple[str, str]


class _Owner(msgspec.Struct):
    kind: str = ""


class _Metadata(msgspec.Struct, rename="camel"):
    name: str
    namespace: str = ""
    owner_references: list[_Owner] = []


class _Named(msgspec.Struct):
    metadata: _Metadata


_decode_name = msgspec.json.Decoder(_Named).decode


class RawStore:
    """The objects of one kind that `wanted` accepts, as the server sent them."""

    def __init__(
        self,
        resource: Resource,
        wanted: Callable[[msgspec.Raw, _Metadata], object] = lambda *_: True,
        on_change: Callable[[], None] = lambda: None,
    ) -> None:
        self.resource = resource
        self.items: dict[Key, bytes] = {}
        self._listed: dict[Key, bytes] = {}
        self._wanted = wanted
        self._on_change = on_change

    def get(self, key: Key) -> Object | None:
        if key not in self.items:
            return None
        body = msgspec.json.decode(self.items[key], type=Object)
        return body | {"kind": self.resource.kind, "apiVersion": self.resource.api_version}

    def list_started(self) -> None:
        self._listed = {}

    def listed(self, items: Sequence[msgspec.Raw]) -> None:
        for item in items:
            self._put(self._listed, item, present=True)

    def list_finished(self) -> None:
        self.items, self._listed = self._listed, {}
        self._on_change()

    def changed(self, changes: Sequence[WatchEvent]) -> None:
        for change in changes:
            self._put(self.items, change.object, present=change.type != "DELETED")
        if changes:
            self._on_change()

    def _put(self, items: dict[Key, bytes], item: msgspec.Raw, *, present: bool) -> None:
        metadata = _decode_name(item).metadata
        key = metadata.namespace, metadata.name
        if present and self._wanted(item, metadata):
            items[key] = bytes(item)
        else:
            items.pop(key, None)


class ExtraObjects:
    """Namespaces that deny, workloads that a Scale may refer to, and the sources of defaults."""

    def __init__(self) -> None:
        self._denying = RawStore(Kind.NAMESPACE.resource)
        self._scalable = {each.plural: RawStore(each, _worth_keeping) for each in _SCALABLE}
        self._defaulting = [RawStore(each, on_change=self._forget_defaults) for each in _DEFAULTING]
        self._admission: Admission | None = None

    def watches(self, client: Client) -> list[Watch]:
        # A watch of its own makes a deny hold long before the pods have been listed.
        denying = f"{MODE_LABEL}=deny"
        shelves = (*self._scalable.values(), *self._defaulting)
        return [
            Watch(client, Kind.NAMESPACE.resource, self._denying, labelSelector=denying),
            *(Watch(client, shelf.resource, shelf) for shelf in shelves),
        ]

    def denies(self, namespace: str) -> bool:
        return ("", namespace) in self._denying.items

    def scalable(self, plural: str, namespace: str, name: str) -> Object | None:
        shelf = self._scalable.get(plural)
        return shelf.get((namespace, name)) if shelf else None

    @property
    def admission(self) -> Admission:
        """The defaults that the API server will give to pods and claims."""
        if self._admission is None:
            found = (shelf.get(key) for shelf in self._defaulting for key in shelf.items)
            self._admission = Admission(filter(None, found))
        return self._admission

    def _forget_defaults(self) -> None:
        self._admission = None


def _worth_keeping(item: msgspec.Raw, metadata: _Metadata) -> bool:
    # A Deployment keeps ten old ReplicaSets, and undoes any scale of them.
    owned = any(owner.kind == "Deployment" for owner in metadata.owner_references)
    return not owned and _MAY_HURT.search(item) is not None
