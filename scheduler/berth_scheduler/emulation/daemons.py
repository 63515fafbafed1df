"""Which nodes a DaemonSet wants, and room for its pods until they are bound there.

A DaemonSet's pod is created only once its node is usable, and by then a scheduler with a backlog
has filled the node. The same goes for the room of a pod that the DaemonSet is about to replace.
"""

from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from itertools import islice, takewhile
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from berth_scheduler.emulation.workloads import template_pod
from berth_scheduler.engine.bindings import conflicts
from berth_scheduler.manifests.manifest import Object
from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.node import Node
from berth_scheduler.model.pod import Pod, Template
from berth_scheduler.model.pod_reader import read_pod
from berth_scheduler.model.records import Record
from berth_scheduler.plugins.shared.node_matching import named_nodes, tainted, unwanted
from berth_scheduler.state.arrays import Mask
from berth_scheduler.state.cluster import Cluster
from berth_scheduler.state.nominations import expected_key

EXPECTED_SECONDS = 60.0
"""Room is kept no longer than this, since a quota or a webhook may keep the pod from coming."""

_HIGHEST_USER_PRIORITY = 1_000_000_000
_PODS_AN_UPDATE = 100

_Slot = tuple[str, str]
"""A DaemonSet's key and a node's name."""


def daemon_nodes(pod: Pod, cluster: Cluster) -> list[str]:
    """The nodes that a DaemonSet of this pod asks for, whether or not they have room."""
    return [cluster.nodes[row].name for row in np.flatnonzero(_wanted(pod, cluster)).tolist()]


def _wanted(pod: Pod, cluster: Cluster) -> Mask:
    nodes = cluster.nodes
    excluded = unwanted(nodes, pod.spec.node_rules)
    if (mask := tainted(nodes, pod.spec.tolerations)) is not None:
        excluded = excluded | mask
    if pod.node_name:
        excluded = excluded | (np.arange(len(nodes)) != nodes.row_of(pod.node_name))
    return ~excluded


def daemon_set_of(pod: Pod) -> str:
    """The key of the DaemonSet that controls the pod, or an empty string."""
    owner = pod.template.owner
    return f"{pod.namespace}/{owner.name}" if owner and owner.kind == "DaemonSet" else ""


def _target(pod: Pod) -> str:
    """The node of a DaemonSet's pod, bound or not."""
    return pod.node_name or min(named_nodes(pod.spec.node_rules) or [""])


class _Expectation(NamedTuple):
    pod: Pod
    until: float


class ExpectedDaemons:
    """Observes the cluster. Between any change and the next decision, `update` until it is done."""

    def __init__(self, cluster: Cluster, clock: Callable[[], float]) -> None:
        self._cluster = cluster
        self._clock = clock
        self._drafts: dict[str, Pod] = {}
        """By DaemonSet, the pod that its template describes."""
        self._siblings: dict[str, Template] = {}
        """By DaemonSet, its newest pod. That shows what admission adds, such as a sidecar."""
        self._pending: dict[_Slot, Pod] = {}
        self._expected: dict[_Slot, _Expectation] = {}
        """Oldest first."""
        self._opened: set[str] = set()
        """Nodes that may now be waiting for a pod."""
        self._stale: set[_Slot] = set()
        """Expectations that may have been met, or have changed."""
        for pod in cluster.pods.values():
            if pod.template.owner:
                self.pod_changed(None, pod)
        cluster.observers.append(self)

    def stop(self) -> None:
        self._cluster.observers.remove(self)
        for slot in list(self._expected):
            self._withdraw(slot)

    def set_daemon_set(self, key: str, daemon_set: Object | None) -> None:
        """Raises `BerthError` for one that is not understood."""
        self._stale.update(slot for slot in self._expected if slot[0] == key)
        self._drafts.pop(key, None)
        if daemon_set is None or daemon_set["metadata"].get("deletionTimestamp"):
            self._siblings.pop(key, None)
            return
        draft = template_pod(daemon_set)
        # Its PriorityClass is not known, and a pod of it will soon tell.
        draft["spec"].setdefault("priority", _HIGHEST_USER_PRIORITY)
        self._drafts[key] = read_pod(draft)

    def nodes_joined(self, names: Iterable[str]) -> None:
        self._opened.update(names)

    def update(self) -> bool:
        """Do a few milliseconds of work. Returns whether all is done."""
        now = self._clock()
        overdue = takewhile(lambda slot: self._expected[slot].until <= now, self._expected)
        for slot in list(islice(overdue, _PODS_AN_UPDATE)):
            self._withdraw(slot)
        if not (self._opened or self._stale):
            return True
        wanted = cache(lambda key: _wanted(self._drafts[key], self._cluster))
        budget = _PODS_AN_UPDATE
        while budget > 0 and self._stale:
            self._revise(self._stale.pop(), wanted)
            budget -= 1
        while budget > 0 and self._opened:
            self._open(self._opened.pop(), wanted, now + EXPECTED_SECONDS)
            budget -= 1 + len(self._drafts)
        return not (self._opened or self._stale)

    def _missing(self, name: str, keys: Iterable[str], wanted: Callable[[str], Mask]) -> list[str]:
        """Those of these DaemonSets that want the node, and have no pod there."""
        row = self._cluster.nodes.row_of(name)
        keys = [key for key in keys if row is not None and key in self._drafts and wanted(key)[row]]
        present = set(map(daemon_set_of, self._cluster.pods_on(name))) if keys else ()
        return [key for key in keys if key not in present]

    def _open(self, name: str, wanted: Callable[[str], Mask], until: float) -> None:
        cluster, node = self._cluster, self._cluster.node(name)
        stand_ins = {
            key: pod
            for key in self._missing(name, self._drafts, wanted)
            if (key, name) not in self._expected and (pod := self._stand_in((key, name)))
        }
        if node is None or not stand_ins:
            return
        fitting = []
        with cluster.trial():
            for other in list(cluster.nominations.on(name)):
                if not cluster.current(other):
                    cluster.assume(other, name)
            for key, pod in sorted(stand_ins.items(), key=lambda item: -item[1].priority):
                if not conflicts(pod, node, cluster):
                    cluster.assume(pod, name)
                    fitting.append(key)
        for key in fitting:
            cluster.expect(stand_ins[key])
            self._expected[key, name] = _Expectation(stand_ins[key], until)

    def _revise(self, slot: _Slot, wanted: Callable[[str], Mask]) -> None:
        if (old := self._expected.get(slot)) is None:
            return
        key, name = slot
        pod = self._stand_in(slot) if self._missing(name, [key], wanted) else None
        if pod is None:
            self._withdraw(slot)
        elif pod != old.pod:
            self._cluster.stop_expecting(old.pod)
            self._cluster.expect(pod)
            self._expected[slot] = old._replace(pod=pod)

    def _withdraw(self, slot: _Slot) -> None:
        self._cluster.stop_expecting(self._expected.pop(slot).pod)

    def _stand_in(self, slot: _Slot) -> Pod | None:
        """What to keep room for. None if its scheduler has nominated the pod, which does that."""
        (key, name), real = slot, self._pending.get(slot)
        template = real.template if real else self._likely_template(key)
        if template.spec.opaque or (real and real.nominated):
            return None
        own, uid = (real.key, real.uid) if real else (f"{key} on {name}", "")
        own = expected_key(own)
        return Pod(own, own, template.namespace, uid, template.labels, template, nominated=name)

    def _likely_template(self, key: str) -> Template:
        draft, sibling = self._drafts[key].template, self._siblings.get(key)
        if sibling is None:
            return draft
        as_large = all(sibling.requests.get(name, 0) >= n for name, n in draft.requests.items())
        if as_large and set(sibling.spec.host_ports) >= set(draft.spec.host_ports):
            return sibling
        return _with_priority(draft, sibling.priority)

    # The cluster's observer.

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        # A stand-in is the only kind of pod with neither a node nor JSON.
        if old and (key := daemon_set_of(old)) and (old.node_name or old.json):
            slot = key, _target(old)
            if (known := self._pending.get(slot)) and known.uid == old.uid:
                del self._pending[slot]
            if slot in self._expected:
                self._stale.add(slot)
            if old.node_name and not (new and new.node_name):
                self._opened.add(slot[1])
        if new and (key := daemon_set_of(new)):
            slot = key, _target(new)
            if not (new.node_name or new.terminating):
                self._pending[slot] = new
            if old is None:
                self._siblings[key] = new.template
            if slot in self._expected:
                self._stale.add(slot)

    def node_changed(self, old: Node | None, new: Node | None) -> None:
        if (node := new or old) and not (old and new and old.places_like(new)):
            self._opened.add(node.name)
            slots = ((key, node.name) for key in self._drafts)
            self._stale.update(filter(self._expected.__contains__, slots))

    def ended_changed(self, gang: str) -> None:
        pass

    def record_changed(self, kind: Kind, old: Record | None, new: Record | None) -> None:
        pass


@lru_cache(maxsize=256)
def _with_priority(template: Template, priority: int) -> Template:
    """Cached, so that all nodes share one template."""
    return replace(template, spec=replace(template.spec, priority=priority))
