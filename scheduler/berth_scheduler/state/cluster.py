"""The cluster's state: what the API server has said, plus what the scheduler has assumed."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Protocol

from msgspec.structs import replace

from berth_scheduler.model.kinds import Kind, key_of, read_record
from berth_scheduler.model.node import Node, read_node
from berth_scheduler.model.pod import Pod
from berth_scheduler.model.pod_reader import read_pod_and_phase
from berth_scheduler.model.records import Record
from berth_scheduler.model.storage import Storage
from berth_scheduler.model.wire import Source, Unreadable
from berth_scheduler.state.arrays import Rows
from berth_scheduler.state.gang_members import GangMembers
from berth_scheduler.state.gang_runs import EndedMember, EndedMembers
from berth_scheduler.state.nodes import Nodes
from berth_scheduler.state.ranking import Ranking
from berth_scheduler.state.tables import Tables


class Observer(Protocol):
    """Hears of each change after it is made, except in trials that begin after it was added."""

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None: ...

    def node_changed(self, old: Node | None, new: Node | None) -> None: ...

    def record_changed(self, kind: Kind, old: Record | None, new: Record | None) -> None: ...

    def ended_changed(self, gang: str) -> None:
        """A member that had already ended was added, changed or deleted."""


class _UndoLog:
    """What one trial must put back. A pod may change many times, and is restored once."""

    __slots__ = ("pod_orders", "pods", "steps")

    def __init__(self) -> None:
        self.pods: dict[str, Pod | None] = {}
        """By key, each pod as it was before the trial first changed it."""
        self.pod_orders: dict[str, list[str]] = {}
        """By node, the keys of its pods before the trial first changed one."""
        self.steps: list[Callable[[], object]] = []
        """For everything else, to be run from the last to the first."""


class Cluster:
    def __init__(self) -> None:
        self._tables = tables = Tables()
        self.nodes = Nodes(tables)
        self.objects = tables.objects
        self.pods: Mapping[str, Pod] = tables.pods
        """Every unfinished pod, placed or not, by `namespace/name` and in no particular order."""
        self.gangs: Mapping[str, GangMembers] = tables.gangs
        """By the key of their PodGroup, whether or not that exists."""
        self.ended = EndedMembers()
        self.nominations = tables.nominations
        self.pod_index = tables.pod_index
        self.observers: list[Observer] = []
        self._unassumed: dict[tuple[Kind, str], Storage] = {}
        """For each record that is assumed, the version that the API server last showed."""
        self._undo: _UndoLog | None = None

    @property
    def version(self) -> int:
        """While it stays the same, so does all that a filter can read."""
        return self._tables.memos.version

    @property
    def assumed_count(self) -> int:
        return self._tables.assumed

    @property
    def placed_count(self) -> int:
        """Another thread may ask, so the table is copied in one step before it is read."""
        return sum(map(len, list(self._tables.hosted.values())))

    def subset(self, rows: Rows) -> Nodes:
        return Nodes(self._tables, rows)

    def ranking(self) -> Ranking:
        """Each node's pods in order of importance, brought up to date."""
        self._tables.ranking.refresh(self._tables.nodes.nodes, self.pod_index, bool(self.gangs))
        return self._tables.ranking

    def node(self, name: str) -> Node | None:
        row = self._tables.nodes.row_of.get(name)
        return None if row is None else self._tables.nodes.nodes[row]

    def pods_on(self, node_name: str) -> Collection[Pod]:
        return self._tables.hosted.get(node_name, {}).values()

    def spare_members(self, gang: str) -> int | None:
        """How far a gang is above its minimum, or below it. None if it has no PodGroup.

        The tail of a run is never below it.
        """
        group, members = self.objects.pod_groups.get(gang), self.gangs.get(gang)
        if group is None or members is None:
            return -group.min_member if group else None
        spare, ended = len(members.bound) - group.min_member, self.ended.of_gang(gang)
        live = members.owners, members.bound.values(), members.pending.values()
        return 0 if spare < 0 and ended and ended.in_tail(*live, group.min_member) else spare

    def keys(self, kind: Kind) -> set[str]:
        if kind is Kind.POD:
            return {*self.pods, *self.ended}
        return set(
            self._tables.nodes.row_of if kind is Kind.NODE else self._tables.store.records[kind]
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
                self._set_ended(pod.key, EndedMember.read(pod.gang, source) if pod.gang else None)
                self._set_pod(pod.key, None)
            else:
                self._set_ended(pod.key, None)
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
            self._set_ended(key, None)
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
            if pod.nominated and (pod.node_name or pod.terminating or pod.spec.opaque):
                pod = replace(pod, nominated="")
        self._set_pod(pod.key, pod)

    def put_node(self, node: Node) -> None:
        self._set_node(node.name, node)

    def put_record(self, kind: Kind, record: Record) -> None:
        # A relist can bring the version that an assumption replaced. That must not undo it.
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

    def overlook_nomination(self, pod: Pod) -> None:
        """Keep no room for another scheduler's nominee, until the API server next shows the pod."""
        if (current := self.current(pod)) and current.nominated:
            self._set_pod(pod.key, replace(current, nominated=""))

    def revert(self, pod: Pod) -> None:
        """Drop all that was decided about a pod that the API server still shows as unbound."""
        if (current := self.current(pod)) and current.json:
            self.delete(Kind.POD, pod.key)
            self.apply(Kind.POD, current.json)

    def expect(self, pod: Pod) -> None:
        """Keep room on `pod.nominated`. Its key is an `expected_key`, and is not in `pods`.

        It has no uid if the pod that it stands for has yet to be created.
        """
        self._tables.expect(pod)
        self.on_rollback(partial(self._tables.stop_expecting, pod))

    def stop_expecting(self, pod: Pod) -> None:
        self._tables.stop_expecting(pod)
        self.on_rollback(partial(self._tables.expect, pod))
        for observer in self.observers:
            observer.pod_changed(pod, None)

    def mark_preempted(self, pod: Pod, preempted: bool) -> None:
        if (current := self.current(pod)) and current.preempted != preempted:
            self._set_pod(pod.key, replace(current, preempted=preempted))

    def current(self, pod: Pod) -> Pod | None:
        """The same pod as it is now, or None if it is gone."""
        current = self.pods.get(pod.key)
        return current if current and current.uid == pod.uid else None

    def assume_record(self, kind: Kind, record: Storage) -> None:
        """Show a claim or volume as it will be after a write, until a newer version arrives."""
        known = self._unassumed.get(
            (kind, record.key), self._tables.store.records[kind][record.key]
        )
        assert isinstance(known, Storage)
        self._set_record(kind, record.key, record, known)

    def forget_record(self, kind: Kind, record: Storage) -> None:
        current = self._tables.store.records[kind].get(record.key)
        if current is record and (kind, record.key) in self._unassumed:
            self._set_record(kind, record.key, self._unassumed[kind, record.key], None)

    # Trials.

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Undo, on leaving, every change made inside. Trials nest. Never await inside one.

        The present observers hear nothing of it. One that is added inside, such as an engine that
        plays a drain, hears the changes inside and is dropped at the end.
        """
        outer = self._undo, self.observers
        log = _UndoLog()
        self._undo, self.observers = log, []
        with self._tables.memos.trial():
            try:
                yield
            finally:
                self._undo, self.observers = None, []  # Undoing is neither logged nor reported.
                for undo in reversed(log.steps):
                    undo()
                for key, pod in log.pods.items():
                    self._set_pod(key, pod)
                for node_name, keys in log.pod_orders.items():
                    self._tables.order_pods(node_name, keys)
                self._undo, self.observers = outer

    def on_rollback(self, undo: Callable[[], object]) -> None:
        """Run `undo` when the present trial ends, if there is one."""
        if self._undo is not None:
            self._undo.steps.append(undo)

    def _set_pod(self, key: str, new: Pod | None) -> None:
        old = self.pods.get(key)
        if old is new:
            return
        if (log := self._undo) is not None and key not in log.pods:
            log.pods[key] = old
            if old and old.node_name and old.node_name not in log.pod_orders:
                log.pod_orders[old.node_name] = list(self._tables.hosted[old.node_name])
        self._tables.set_pod(key, old, new)
        for observer in self.observers:
            observer.pod_changed(old, new)

    def _set_ended(self, key: str, new: EndedMember | None) -> None:
        if (old := self.ended.get(key)) == new:
            return
        self.on_rollback(partial(self.ended.put, key, old))
        self.ended.put(key, new)
        if key not in self.pods:  # Otherwise they are about to hear that the pod has gone.
            for gang in {each.gang for each in (old, new) if each}:
                for observer in self.observers:
                    observer.ended_changed(gang)

    def _set_node(self, name: str, new: Node | None) -> None:
        old, tables = self.node(name), self._tables
        if old is new:
            return
        if self._undo is not None:
            row, sizes = self.nodes.row_of(name), tables.nodes.image_sizes
            # An image's size is forgotten with its last holder, and the next may report another.
            held = {image: sizes[image] for image in old.images} if old else {}
            self._undo.steps.append(partial(sizes.update, held))
            self._undo.steps.append(lambda: tables.set_node(name, self.node(name), old, row))
        tables.set_node(name, old, new)
        for observer in self.observers:
            observer.node_changed(old, self.node(name))

    def _set_record(
        self, kind: Kind, key: str, new: Record | None, unassumed: Storage | None
    ) -> None:
        old = self._tables.store.records[kind].get(key)
        old_unassumed = self._unassumed.pop((kind, key), None)
        if unassumed:
            self._unassumed[kind, key] = unassumed
        elif old == new and not old_unassumed:
            return
        if self._undo is not None:
            self._undo.steps.append(partial(self._set_record, kind, key, old, old_unassumed))
        self._tables.set_record(kind, key, old, new)
        for observer in self.observers:
            observer.record_changed(kind, old, new)
