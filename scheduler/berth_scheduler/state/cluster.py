"""The cluster's state: what the API server has said, plus what the scheduler has assumed."""

from collections.abc import Callable, Collection, Container, Iterator, Mapping
from contextlib import contextmanager
from typing import Protocol

from msgspec.structs import replace

from berth_scheduler.model.kinds import Kind, key_of, read_record
from berth_scheduler.model.node import Node, read_node
from berth_scheduler.model.pod import Pod
from berth_scheduler.model.pod_reader import read_pod_and_phase
from berth_scheduler.model.records import Record
from berth_scheduler.model.storage import Storage
from berth_scheduler.model.wire import Source, Unreadable
from berth_scheduler.state.nodes import Nodes
from berth_scheduler.state.tables import Tables


class Observer(Protocol):
    """Hears of each change after it is made, except in a trial."""

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None: ...

    def node_changed(self, old: Node | None, new: Node | None) -> None: ...

    def record_changed(self, kind: Kind, old: Record | None, new: Record | None) -> None: ...


class Cluster:
    def __init__(self) -> None:
        self.tables = Tables()
        self.nodes = Nodes(self.tables)
        self.objects = self.tables.objects
        self.pods: Mapping[str, Pod] = self.tables.pods
        """Every unfinished pod, placed or not, by `namespace/name`."""
        self.observer: Observer | None = None
        self.schedulers: Container[str] | None = None
        """Whose nominations keep room. None is everyone's."""
        self._unassumed: dict[tuple[Kind, str], Storage] = {}
        self._undo: list[Callable[[], object]] | None = None

    def node(self, name: str) -> Node | None:
        row = self.tables.nodes.row_of.get(name)
        return None if row is None else self.tables.nodes.nodes[row]

    def pods_on(self, node_name: str) -> Collection[Pod]:
        return self.tables.hosted.get(node_name, {}).values()

    def keys(self, kind: Kind) -> set[str]:
        if kind is Kind.POD:
            return set(self.pods)
        return set(
            self.tables.nodes.row_of if kind is Kind.NODE else self.tables.store.records[kind]
        )

    # What the API server says.

    def apply(self, kind: Kind, source: Source) -> str:
        """Add or update an object, and return its key.

        A pod or node that is not understood is kept, with its `problem` set. Any other such
        object is dropped, so that no pod is placed by an old version, and raises `Unreadable`.
        """
        if kind is Kind.POD:
            pod, phase = read_pod_and_phase(source)
            if phase in ("Succeeded", "Failed"):
                self.delete(kind, pod.key)
            else:
                self.put_pod(pod)
            return pod.key
        if kind is Kind.NODE:
            node = read_node(source)
            self.put_node(node)
            return node.name
        try:
            record = read_record(kind, source)
        except Unreadable as error:
            key = key_of(kind, source)
            self.delete(kind, key)
            raise Unreadable(f"{kind} {key}: {error}") from None
        self.put_record(kind, record)
        return record.key

    def delete(self, kind: Kind, key: str) -> None:
        if kind is Kind.POD:
            self._set_pod(key, None)
        elif kind is Kind.NODE:
            self._set_node(key, None)
        else:
            self._set_record(kind, key, None, None)

    def put_pod(self, pod: Pod) -> None:
        """Add or update a pod. What was decided about it stands until the API server shows it."""
        old = self.pods.get(pod.key)
        if old and old.uid != pod.uid:
            self._set_pod(pod.key, None)
            old = None
        if old and old.preempted and not pod.preempted:
            pod = replace(pod, preempted=True)
        if not pod.node_name:
            if old and old.assumed:
                pod = replace(pod, node_name=old.node_name, assumed=True)
            if old and old.nomination_decided:
                pod = replace(pod, nominated=old.nominated, nomination_decided=True)
            if pod.nominated and not self._keeps_room(pod):
                pod = replace(pod, nominated="")
        self._set_pod(pod.key, pod)

    def _keeps_room(self, pod: Pod) -> bool:
        ours = self.schedulers is None or pod.spec.scheduler_name in self.schedulers
        return ours and not (pod.node_name or pod.terminating or pod.spec.opaque)

    def put_node(self, node: Node) -> None:
        self._set_node(node.name, node)

    def put_record(self, kind: Kind, record: Record) -> None:
        # A relist can repeat the version that an assumption was made over.
        if self._unassumed.get((kind, record.key)) != record:
            self._set_record(kind, record.key, record, None)

    # What the scheduler has decided.

    def assume(self, pod: Pod, node_name: str) -> Pod:
        """Count a pod on a node from now on. The pod need not be known yet."""
        placed = replace(
            pod, node_name=node_name, assumed=True, nominated="", nomination_decided=True
        )
        self._set_pod(pod.key, placed)
        return placed

    def forget(self, pod: Pod) -> None:
        """Make an assumed pod pending again."""
        if (current := self.current(pod)) and current.assumed:
            self._set_pod(pod.key, replace(current, node_name="", assumed=False, preempted=False))

    def nominate(self, pod: Pod, node_name: str) -> None:
        """Keep room for a pending pod on a node, or with an empty name stop keeping it."""
        current = self.current(pod)
        if current and not current.node_name and current.nominated != node_name:
            self._set_pod(pod.key, replace(current, nominated=node_name, nomination_decided=True))

    def mark_preempted(self, pod: Pod, preempted: bool) -> None:
        if (current := self.current(pod)) and current.preempted != preempted:
            self._set_pod(pod.key, replace(current, preempted=preempted))

    def current(self, pod: Pod) -> Pod | None:
        """The same pod as it is now, or None if it is gone."""
        current = self.pods.get(pod.key)
        return current if current and current.uid == pod.uid else None

    def assume_record(self, kind: Kind, record: Storage) -> None:
        """Show a claim or volume as it will be after a write, until a newer version arrives."""
        known = self._unassumed.get((kind, record.key), self.tables.store.records[kind][record.key])
        assert isinstance(known, Storage)
        self._set_record(kind, record.key, record, known)

    def forget_record(self, kind: Kind, record: Storage) -> None:
        if self.tables.store.records[kind].get(record.key) is record:
            self._set_record(kind, record.key, self._unassumed[kind, record.key], None)

    # Trials.

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Undo, on leaving, every change made inside. Trials nest. Never await inside one."""
        outer = self._undo
        log: list[Callable[[], object]] = []
        self._undo = log
        try:
            yield
        finally:
            self._undo = []  # Swallows the undoing's own entries, and keeps the observer out.
            for undo in reversed(log):
                undo()
            self._undo = outer

    def on_rollback(self, undo: Callable[[], object]) -> None:
        """Run `undo` when the present trial ends, if there is one."""
        if self._undo is not None:
            self._undo.append(undo)

    def _set_pod(self, key: str, new: Pod | None) -> None:
        old = self.pods.get(key)
        if old is new:
            return
        self.tables.set_pod(key, old, new)
        if self._undo is not None:
            self._undo.append(lambda: self._set_pod(key, old))
        elif self.observer:
            self.observer.pod_changed(old, new)

    def _set_node(self, name: str, new: Node | None) -> None:
        old = self.node(name)
        if old is new:
            return
        self.tables.set_node(name, old, new)
        if self._undo is not None:
            self._undo.append(lambda: self._set_node(name, old))
        elif self.observer:
            self.observer.node_changed(old, self.node(name))

    def _set_record(
        self, kind: Kind, key: str, new: Record | None, beneath: Storage | None
    ) -> None:
        old = self.tables.store.records[kind].get(key)
        old_beneath = self._unassumed.pop((kind, key), None)
        if beneath:
            self._unassumed[kind, key] = beneath
        elif old == new and not old_beneath:
            return
        self.tables.store.set(kind, key, new)
        self.tables.touch(kind)
        if self._undo is not None:
            self._undo.append(lambda: self._set_record(kind, key, old, old_beneath))
        elif self.observer:
            self.observer.record_changed(kind, old, new)
