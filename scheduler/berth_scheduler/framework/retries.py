"""Changes to the cluster, and how a plugin says which of them could cure a rejection."""

from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.node import Node
from berth_scheduler.model.selectors import IndexKeys


class PodEvent(StrEnum):
    """A pod starts or stops counting on a node. An update is one of each."""

    ADDED = "AssignedPodAdd"
    REMOVED = "AssignedPodDelete"


class NodeEvent(StrEnum):
    """`Kind.NODE` is a change that a built-in filter can see. A user's plugin also gets these."""

    OTHER_UPDATE = "NodeOtherUpdate"
    """Annotations, images or conditions. These change all the time on a large cluster."""


class Change:
    """`old` is None for a new object, and `new` for a deleted one."""

    __slots__ = ("_rooms", "new", "node", "old")

    def __init__(self, old: Any, new: Any, node: Node | None = None) -> None:
        self.old = old
        self.new = new
        self.node = node
        """For a pod or a node, the node as it is now."""
        self._rooms: dict[int | None, dict[str, int]] = {}

    def room(self, priority: int | None) -> dict[str, int]:
        """What `node` would have free without its pods below `priority`. None keeps them all."""
        if (room := self._rooms.get(priority)) is None:
            room = self._rooms[priority] = dict(self.node.allocatable) if self.node else {}
            for pod in self.node.pods if self.node else ():
                if priority is None or pod.priority >= priority:
                    for name, amount in (*pod.requests.items(), ("pods", 1)):
                        room[name] = room.get(name, 0) - amount
        return room


class Retry(NamedTuple):
    on: Kind | PodEvent | NodeEvent
    when: Callable[[Change], bool] | None = None
    """Narrows it further. It must be quick, and true whenever the change could help."""
    index_keys: Sequence[IndexKeys] = ()
    """Narrows it at no cost: the object must have one key out of each entry.

    A pod's keys include its labels, as (key, value). Any other object has one key: its
    `namespace/name`, or its name.
    """


def node_added(change: Change) -> bool:
    return change.old is None


def node_relabelled(change: Change) -> bool:
    """A node came, went, or changed its labels."""
    return change.old is None or change.new is None or change.old.labels != change.new.labels


def node_became(usable: Callable[[Node], bool]) -> Retry:
    """A node is usable that was not, or did not exist."""
    return Retry(
        Kind.NODE,
        lambda c: c.new is not None and usable(c.new) and (c.old is None or not usable(c.old)),
    )
