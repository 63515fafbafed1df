"""State that a plugin defines and the cluster keeps up to date."""

from collections.abc import Hashable, Iterable
from typing import Any, TypeVar

from berth_scheduler.model.kinds import Kind
from berth_scheduler.model.node import Node
from berth_scheduler.model.pod import Pod
from berth_scheduler.model.records import Record
from berth_scheduler.state.bounded_cache import BoundedCache

MAX_STATES = 64


class DerivedState:
    """Override the steps that you need, and read the result through `nodes.derived`.

    The cluster makes one on first use and plays its present objects into it. From then on it
    reports each change, whoever made it. When a trial ends it reports the opposite changes, so
    `remove` must undo exactly what `add` did.
    """

    def add(self, pod: Pod) -> None:
        """The pod now counts on `pod.node_name`. An update is a `remove` and then an `add`."""

    def remove(self, pod: Pod) -> None:
        """The pod, exactly as `add` got it, no longer counts there."""

    def node_changed(self, old: Node | None, new: Node | None) -> None:
        """`old` is None for a new node, and `new` for a deleted one."""

    def record_changed(self, kind: Kind, old: Record | None, new: Record | None) -> None:
        """The same for an object of any other kind."""


D = TypeVar("D", bound=DerivedState)
_STEPS = ("add", "remove", "node_changed", "record_changed")


def _overrides(state: DerivedState, step: str) -> bool:
    return getattr(type(state), step) is not getattr(DerivedState, step)


class DerivedStates:
    def __init__(self) -> None:
        self._states: BoundedCache[DerivedState] = BoundedCache(MAX_STATES)
        self.listeners: dict[str, list[DerivedState]] = {step: [] for step in _STEPS}
        """By step, the states that override it. The others cost a placement nothing."""

    def get(self, key: Hashable) -> DerivedState | None:
        return self._states[key]

    def start(self, key: Hashable, state: D, history: dict[str, Iterable[tuple[Any, ...]]]) -> D:
        """`history` has, by step, the arguments of the calls that build the present cluster."""
        for step, calls in history.items():
            for arguments in calls if _overrides(state, step) else ():
                getattr(state, step)(*arguments)
        self._states.keep(key, state)
        self._list_listeners()
        return state

    def notify(self, step: str, *arguments: object) -> None:
        for state in self.listeners[step]:
            try:
                getattr(state, step)(*arguments)
            except (Exception, SystemExit):
                # A plugin's fault must not stop the watch that brought the change. The state is
                # built again on its next use, and then the fault is raised in that plugin.
                self._states.discard(state)
                self._list_listeners()

    def _list_listeners(self) -> None:
        states = self._states.kept()
        self.listeners = {step: [s for s in states if _overrides(s, step)] for step in _STEPS}
