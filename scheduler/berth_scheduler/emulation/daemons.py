"""Which nodes a DaemonSet wants, and room for its pods until they are bound there.

A DaemonSet's pod is created only once its node is usable, and by then a scheduler with a backlog
has filled the node. The same goes for the room of a pod that the DaemonSet is about to replace.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable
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

EXPECTED_SECONDS = 60.0
"""Room is kept no longer than this, since a quota or a webhook may keep the pod from coming."""

_HIGHEST_USER_PRIORITY = 1_000_000_000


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
    """Observes the cluster. Call `update` between any change and the next decision."""

    def __init__(
        self, cluster: Cluster, served: Container[str], clock: Callable[[], float]
    ) -> None:
        self._cluster = cluster
        self._served = served
        self._clock = clock
        self._drafts: dict[str, Pod] = {}
        """By DaemonSet, the pod that its template describes."""
        self._siblings: dict[str, Template] = {}
        """By DaemonSet, its newest pod. That shows what admission adds, such as a sidecar."""
        self._pending: dict[tuple[str, str], Pod] = {}
        """By DaemonSet and node."""
        self._expected: defaultdict[str, dict[str, _Expectation]] = defaultdict(dict)
        """By node, then DaemonSet."""
        self._opened: set[str] = set()
        """Nodes that may now be waiting for a pod."""
        self._stale: set[str] = set()
        """Nodes whose expectations may have been met, or have changed."""
        self._next_expiry = float("inf")
        for pod in cluster.pods.values():
            if pod.template.owner:
                self.pod_changed(None, pod)
        cluster.observers.append(self)

    def stop(self) -> None:
        self._cluster.observers.remove(self)
        for name in list(self._expected):
            self._withdraw(name)

    def set_daemon_set(self, key: str, daemon_set: Object | None) -> None:
        """Raises `BerthError` for one that is not understood."""
        self._stale.update(self._expected)
        self._drafts.pop(key, None)
        if daemon_set is None or daemon_set["metadata"].get("deletionTimestamp"):
            self._siblings.pop(key, None)
            return
        draft = template_pod(daemon_set)
        if key not in self._siblings and "priority" not in draft["spec"]:
            # Its PriorityClass is not known, and the pod itself will soon tell.
            draft["spec"]["priority"] = _HIGHEST_USER_PRIORITY
        self._drafts[key] = read_pod(draft)

    def nodes_joined(self, names: Iterable[str]) -> None:
        self._opened.update(names)

    def update(self) -> None:
        now = self._clock()
        if now >= self._next_expiry:
            self._expire(now)
        if not (self._opened or self._stale):
            return
        opened, names = self._opened, sorted(self._opened | self._stale)
        self._opened, self._stale = set(), set()
        cluster = self._cluster
        wanted = {key: _wanted(draft, cluster) for key, draft in self._drafts.items()}
        for name in names:
            deadlines = {key: each.until for key, each in self._expected.get(name, {}).items()}
            missing = []
            if (row := cluster.nodes.row_of(name)) is not None and wanted:
                present = set(map(daemon_set_of, cluster.pods_on(name)))
                missing = [key for key, mask in wanted.items() if mask[row] and key not in present]
            if name in opened:
                deadlines = dict.fromkeys(missing, now + EXPECTED_SECONDS) | deadlines
            self._withdraw(name)
            for key in filter(deadlines.__contains__, missing):
                self._keep_room(key, name, deadlines[key])

    def _expire(self, now: float) -> None:
        self._next_expiry = float("inf")
        for name, expectations in list(self._expected.items()):
            for key, each in list(expectations.items()):
                if each.until <= now:
                    self._cluster.stop_expecting(expectations.pop(key).pod)
                else:
                    self._next_expiry = min(self._next_expiry, each.until)
            if not expectations:
                del self._expected[name]

    def _withdraw(self, name: str) -> None:
        for each in self._expected.pop(name, {}).values():
            self._cluster.stop_expecting(each.pod)

    def _keep_room(self, key: str, name: str, until: float) -> None:
        cluster, real = self._cluster, self._pending.get((key, name))
        template = real.template if real else self._likely_template(key)
        unique = f"{key} on {name}"  # No pod's name has a space.
        pod = Pod(unique, unique, template.namespace, unique, template.labels, template)
        node = cluster.node(name)
        assert node
        if template.spec.opaque or (real and real.nominated) or conflicts(pod, node, cluster):
            return
        if real and real.spec.scheduler_name in self._served and not real.spec.gates:
            cluster.nominate(real, name)  # It would otherwise have to leave room for itself.
            return
        pod = replace(pod, nominated=name)
        cluster.expect(pod)
        self._expected[name][key] = _Expectation(pod, until)
        self._next_expiry = min(self._next_expiry, until)

    def _likely_template(self, key: str) -> Template:
        draft, sibling = self._drafts[key].template, self._siblings.get(key)
        if sibling is None:
            return draft
        if all(sibling.requests.get(name, 0) >= n for name, n in draft.requests.items()):
            return sibling
        # The DaemonSet has grown since. Only a real pod tells the value of its PriorityClass.
        return replace(draft, spec=replace(draft.spec, priority=sibling.priority))

    # The cluster's observer.

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        # An expected pod is the only kind with neither a node nor JSON.
        if old and (key := daemon_set_of(old)) and (old.node_name or old.json):
            name = _target(old)
            if (known := self._pending.get((key, name))) and known.uid == old.uid:
                del self._pending[key, name]
            if old.node_name and not (new and new.node_name):
                self._opened.add(name)
        if new and (key := daemon_set_of(new)):
            name = _target(new)
            if not (new.node_name or new.terminating):
                self._pending[key, name] = new
            if old is None:
                self._siblings[key] = new.template
            if name in self._expected:
                self._stale.add(name)

    def node_changed(self, old: Node | None, new: Node | None) -> None:
        if new and not (old and old.places_like(new)):
            self._opened.add(new.name)
        elif old and not new:
            self._stale.add(old.name)

    def record_changed(self, kind: Kind, old: Record | None, new: Record | None) -> None:
        pass
