"""The cluster's tables, and the three edits that keep them consistent: pod, node and record."""

from collections.abc import Callable, Hashable
from typing import cast

from msgspec.structs import replace

from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.node import Node
from berth_scheduler.model.pod import Pod
from berth_scheduler.model.records import Record
from berth_scheduler.state.derived import D, DerivedStates
from berth_scheduler.state.gang_members import GangMembers
from berth_scheduler.state.memos import Memos
from berth_scheduler.state.node_table import NodeTable
from berth_scheduler.state.nominations import Nominations
from berth_scheduler.state.pod_index import PodIndex
from berth_scheduler.state.ranking import Ranking
from berth_scheduler.state.store import Objects, Store


class Tables:
    def __init__(self) -> None:
        self.pods: dict[str, Pod] = {}
        self.hosted: dict[str, dict[str, Pod]] = {}
        """Pods by node name, whether or not that node exists."""
        self.gangs: dict[str, GangMembers] = {}
        self.assumed = 0
        self.nodes = NodeTable()
        self.pod_index = PodIndex()
        self.nominations = Nominations()
        self.ranking = Ranking()
        self.store = Store()
        self.objects = Objects(self.store)
        self.memos = Memos()
        self._derived = DerivedStates()

    def derived_state(self, make: Callable[..., D], args: tuple[Hashable, ...]) -> D:
        if (state := self._derived.get((make, args))) is not None:
            return cast(D, state)
        records = self.store.records.items()
        return self._derived.start(
            (make, args),
            make(*args),
            {
                "record_changed": ((kind, None, r) for kind, of in records for r in of.values()),
                "node_changed": ((None, node) for node in self.nodes.nodes),
                "add": ((pod,) for pods in self.hosted.values() for pod in pods.values()),
            },
        )

    def set_record(self, kind: Kind, key: str, old: Record | None, new: Record | None) -> None:
        self.store.set(kind, key, new)
        self.memos.changed(kind)
        self._derived.notify("record_changed", kind, old, new)

    def set_pod(self, key: str, old: Pod | None, new: Pod | None) -> None:
        # Hold the new template before releasing the old. They are often the same one, which would
        # otherwise leave the index only to enter it again.
        if new and (new.node_name or new.nominated):
            self.pod_index.hold(new.template)
        recount = not (
            old and new and old.template is new.template and old.node_name == new.node_name
        )
        if old:
            self._leave(old, recount)
        if new:
            self.pods[key] = new
            self._enter(new, recount)
        else:
            del self.pods[key]
        if old and (old.node_name or old.nominated):
            self.pod_index.release(old.template)

    def expect(self, pod: Pod) -> None:
        self.pod_index.hold(pod.template)
        self._nominate(pod)

    def stop_expecting(self, pod: Pod) -> None:
        self.nominations.remove(pod)
        self.memos.changed(Kind.POD)
        self.pod_index.release(pod.template)

    def _nominate(self, pod: Pod) -> None:
        row = self.nodes.row_of.get(pod.nominated, -1)
        self.nominations.add(pod, row, self.pod_index.id_of(pod.template))
        self.memos.changed(Kind.POD)

    def _enter(self, pod: Pod, recount: bool) -> None:
        if pod.node_name:
            self.hosted.setdefault(pod.node_name, {})[pod.key] = pod
            self._count(pod, 1, recount)
            if self._derived.listeners["add"]:
                self._derived.notify("add", pod)
        elif pod.nominated:
            self._nominate(pod)
        if (gang := pod.template.gang) and GangMembers.counts(pod):
            members = self.gangs.get(gang) or self.gangs.setdefault(gang, GangMembers())
            members.add(pod)

    def _leave(self, pod: Pod, recount: bool) -> None:
        if pod.node_name:
            del self.hosted[pod.node_name][pod.key]
            self._count(pod, -1, recount)
            self._drop_if_unused(pod.node_name)
            if self._derived.listeners["remove"]:
                self._derived.notify("remove", pod)
        elif pod.nominated:
            self.nominations.remove(pod)
            self.memos.changed(Kind.POD)
        if (gang := pod.template.gang) and GangMembers.counts(pod):
            members = self.gangs[gang]
            members.remove(pod)
            if not members.bound and not members.pending:
                del self.gangs[gang]

    def _count(self, pod: Pod, step: int, recount: bool) -> None:
        self.assumed += step * pod.assumed
        row = self.nodes.row_of.get(pod.node_name)
        if row is not None:
            self.ranking.stale.add(row)
            if recount:
                self.pod_index.count(pod.template, row, step)
            self.memos.changed(Kind.POD if recount else None)

    def _drop_if_unused(self, node_name: str) -> None:
        if not self.hosted[node_name] and node_name not in self.nodes.row_of:
            del self.hosted[node_name]

    def order_pods(self, node_name: str, keys: list[str]) -> None:
        """Put a node's pods in this order. It decides between victims that are otherwise equal."""
        pods = self.hosted[node_name]
        for key in keys:
            if key in pods:  # The rest were added in the trial that took this order down.
                pods[key] = pods.pop(key)

    def set_node(
        self, name: str, old: Node | None, new: Node | None, row: int | None = None
    ) -> None:
        """A node that is added takes `row` if that is given, and otherwise the next one."""
        if new:
            new = replace(new, pods=self.hosted.setdefault(name, {}).values())
        if old and new:
            self.nodes.put(self.nodes.row_of[name], new)
        elif new:
            self._insert_node(new, len(self.nodes.nodes) if row is None else row)
        elif old:
            self._remove_node(old)
        # Kubelets report often, and memos may not read the fields that those reports change.
        alike = old and new and old.places_like(new) and old.images == new.images
        self.memos.changed(None if alike else Kind.NODE)
        self._derived.notify("node_changed", old, new)

    def _remove_node(self, node: Node) -> None:
        """The last node takes the freed row, so that rows stay dense and need no mask."""
        table = self.nodes
        row, last = table.row_of[node.name], table.pop()
        self._count_pods(last, len(table.nodes), -1)
        if last.name != node.name:
            table.put(row, last)
            self._count_pods(node, row, -1)
            self._count_pods(last, row, 1)
        self._drop_if_unused(node.name)

    def _insert_node(self, node: Node, row: int) -> None:
        """The exact opposite of `_remove_node`: a node that holds the row goes to the end."""
        table = self.nodes
        end = len(table.nodes)
        self.pod_index.reserve(end + 1)
        if row == end:
            table.put(row, node)
        else:
            displaced = table.nodes[row]
            table.put(row, node)
            table.put(end, displaced)
            self._count_pods(displaced, row, -1)
            self._count_pods(displaced, end, 1)
        self._count_pods(node, row, 1)

    def _count_pods(self, node: Node, row: int, step: int) -> None:
        for pod in node.pods:
            self.pod_index.count(pod.template, row, step)
        self.ranking.stale.add(row)
        self.nominations.follow(node.name, self.nodes.row_of)
