"""The objects that the checks need and the scheduler does not."""

import re

import msgspec

from berth_scheduler.emulation.admission import Admission
from berth_scheduler.kube.client import Client
from berth_scheduler.kube.raw_store import RawStore
from berth_scheduler.kube.watch import Watch
from berth_scheduler.manifests.manifest import Object
from berth_scheduler.model.kinds import RESOURCES, Kind
from berth_scheduler.model.records import ObjectWire
from berth_scheduler.model.wire import decode

MODE_LABEL = "berth/node-name"

# Scaling a workload can draw a warning only if its JSON has one of these fields. A false match
# costs only the memory to keep that workload.
_MAY_HURT = re.compile(rb'"(?:nodeName|podAntiAffinity|hostPort|hostNetwork)"')
_SCALABLE = [
    RESOURCES[kind] for kind in ("Deployment", "ReplicaSet", "StatefulSet", "ReplicationController")
]
_DEFAULTING = [RESOURCES[kind] for kind in ("LimitRange", "RuntimeClass", "StorageClass")]


class ExtraObjects:
    """Namespaces that deny, workloads that a Scale may refer to, and the sources of defaults."""

    def __init__(self) -> None:
        self._denying = RawStore(Kind.NAMESPACE.resource)
        self._scalable = {each.plural: RawStore(each, wanted=_worth_keeping) for each in _SCALABLE}
        self._defaulting = [RawStore(each, on_change=self._forget_defaults) for each in _DEFAULTING]
        self._admission: Admission | None = None

    def watches(self, client: Client) -> list[Watch]:
        # The mirror holds namespaces too, but is not used until it has listed every pod. With a
        # watch of their own, denying namespaces take effect long before that.
        denying = f"{MODE_LABEL}=deny"
        stores = (*self._scalable.values(), *self._defaulting)
        return [
            Watch(client, Kind.NAMESPACE.resource, self._denying, labelSelector=denying),
            *(Watch(client, store.resource, store) for store in stores),
        ]

    def denies(self, namespace: str) -> bool:
        return namespace in self._denying.items

    def scalable(self, plural: str, namespace: str, name: str) -> Object | None:
        store = self._scalable.get(plural)
        return store.get(f"{namespace}/{name}") if store else None

    @property
    def admission(self) -> Admission:
        """The defaults that the API server will give to pods and claims."""
        if self._admission is None:
            found = (store.get(key) for store in self._defaulting for key in store.items)
            self._admission = Admission(filter(None, found))
        return self._admission

    def _forget_defaults(self, _key: str) -> None:
        self._admission = None


def _worth_keeping(item: msgspec.Raw) -> bool:
    if not _MAY_HURT.search(item):
        return False
    # A Deployment keeps ten old ReplicaSets, and undoes any scale of them.
    owners = decode(item, ObjectWire).metadata.owner_references or ()
    return not any(owner.kind == "Deployment" for owner in owners)
