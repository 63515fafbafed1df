"""The cluster's tables, and the two edits that keep them consistent: set a pod, set a node."""

from collections.abc import Hashable
from typing import Any

from msgspec.structs import replace

from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.node import Node
from berth_scheduler.model.pod import GANG_LABEL, Pod
from berth_scheduler.state.bounded_cache import BoundedCache
from berth_scheduler.state.node_table import NodeTable
from berth_scheduler.state.nominations import Nominations
from berth_scheduler.state.pod_index import PodIndex
from berth_scheduler.state.ranking import Ranking
from berth_scheduler.state.store import Objects, Store

MAX_MEMOS = 1024


class Members:
    """The pods of one gang that are not terminating, by key."""

    def __init__(self) -> None:
        self.bound: dict[str, Pod] = {}
        self.pending: dict[str, Pod] = {}


class Tables:
    def __init__(self) -> None:
        self.pods: dict[str, Pod] = {}
        self.hosted: dict[str, dict[str, Pod]] = {}
        """Pods by node name, whether or not that node exists."""
        self.gangs: dict[str, Members] = {}
        self.assumed = 0
        self.nodes = NodeTable()
        self.pod_index = PodIndex()
        self.nominations = Nominations()
        self.ranking = Ranking()
        self.store = Store()
        self.objects = Objects(self.store)
        self.version = 0
        """Rises with every change that a built-in rule could see."""
        self.changed_at = dict.fromkeys(Kind, 0)
        self.memos: BoundedCache[tuple[int, Any]] = BoundedCache(MAX_MEMOS)

    def touch(self, kind: Kind) -> None:
        self.version += 1
        self.changed_at[kind] = self.version

    def remember(self, key: Hashable, value: Any) -> None:
        self.memos.keep(key, (self.version, value))

    def set_pod(self, key: str, old: Pod | None, new: Pod | None) -> None:
        # Hold before release, so that a template that stays is not taken apart and put together.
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

    def _enter(self, pod: Pod, recount: bool) -> None:
        if pod.node_name:
            self.hosted.setdefault(pod.node_name, {})[pod.key] = pod
            self._count(pod, 1, recount)
        elif pod.nominated:
            row = self.nodes.row_of.get(pod.nominated, -1)
            self.nominations.add(pod, row, self.pod_index.id_of(pod.template))
            self.touch(Kind.POD)
        if GANG_LABEL in pod.labels and (gang := pod.gang) and not pod.terminating:
            members = self.gangs.get(gang) or self.gangs.setdefault(gang, Members())
            (members.bound if pod.node_name else members.pending)[pod.key] = pod

    def _leave(self, pod: Pod, recount: bool) -> None:
        if pod.node_name:
            del self.hosted[pod.node_name][pod.key]
            self._count(pod, -1, recount)
            self._drop_if_unused(pod.node_name)
        elif pod.nominated:
            self.nominations.remove(pod)
            self.touch(Kind.POD)
        if GANG_LABEL in pod.labels and (gang := pod.gang) and not pod.terminating:
            members = self.gangs[gang]
            del (members.bound if pod.node_name else members.pending)[pod.key]
            if not members.bound and not members.pending:
                del self.gangs[gang]

    def _count(self, pod: Pod, step: int, recount: bool) -> None:
        self.assumed += step * pod.assumed
        row = self.nodes.row_of.get(pod.node_name)
        if row is not None:
            self.ranking.stale.add(row)
            if recount:
                self.pod_index.count(pod.template, row, step)
                self.touch(Kind.POD)

    def _drop_if_unused(self, node_name: str) -> None:
        if not self.hosted[node_name] and node_name not in self.nodes.row_of:
            del self.hosted[node_name]

    def set_node(self, name: str, old: Node | None, new: Node | None) -> None:
        table = self.nodes
        if new:
            new = replace(new, pods=self.hosted.setdefault(name, {}).values())
        if old and new:
            table.put(table.row_of[name], new)
            if old.places_like(new) and old.images == new.images:
                return
        elif new:
            self.pod_index.reserve(len(table.nodes) + 1)
            table.put(len(table.nodes), new)
            self._seat(new, table.row_of[name], 1)
        elif old:
            # The last node takes the freed row, so that rows stay dense and need no mask.
            row = table.row_of[name]
            last = table.pop()
            self._seat(last, len(table.nodes), -1)
            if last.name != name:
                table.put(row, last)
                self._seat(old, row, -1)
                self._seat(last, row, 1)
            self._drop_if_unused(name)
        self.touch(Kind.NODE)

    def _seat(self, node: Node, row: int, step: int) -> None:
        for pod in node.pods:
            self.pod_index.count(pod.template, row, step)
        self.ranking.stale.add(row)
        self.nominations.follow(node.name, self.nodes.row_of)
