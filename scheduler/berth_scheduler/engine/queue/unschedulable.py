"""Pods that fit nowhere, filed by the changes that could help them."""

from collections.abc import Callable, Hashable, Iterable

from berth_scheduler.framework.retries import Change, Retry
from berth_scheduler.state.key_index import KeyIndex

ANY_CHANGE = "AnyChange"


class WaitGroup:
    """Pods that wait for the same changes, so that each change is judged once for all."""

    __slots__ = ("hints", "key", "pods")

    def __init__(self, key: Hashable) -> None:
        self.key = key
        self.pods: dict[str, None] = {}
        self.hints: list[RetryHint] = []


class RetryHint:
    __slots__ = ("event", "group", "when")

    def __init__(self, group: WaitGroup, event: str, when: Callable[[Change], bool] | None) -> None:
        self.group = group
        self.event = event
        self.when = when


class UnschedulablePods:
    def __init__(self) -> None:
        self._groups: dict[Hashable, WaitGroup] = {}
        self._group_of: dict[str, WaitGroup] = {}
        self._hints: dict[str, KeyIndex[RetryHint]] = {}

    def __len__(self) -> int:
        return len(self._group_of)

    def awaits(self, event: str) -> bool:
        return event in self._hints

    def park(
        self, pod_key: str, group_key: Hashable, retries: Callable[[], Iterable[tuple[str, Retry]]]
    ) -> None:
        """`retries` gives pairs of an event and a hint. Only a group's first pod is asked."""
        if (group := self._groups.get(group_key)) is None:
            group = self._groups[group_key] = WaitGroup(group_key)
            for event, retry in retries():
                group.hints.append(hint := RetryHint(group, event, retry.when))
                if event not in self._hints:
                    self._hints[event] = KeyIndex()
                self._hints[event].add(hint, retry.index_keys)
        group.pods[pod_key] = None
        self._group_of[pod_key] = group

    def leave(self, pod_key: str) -> None:
        group = self._group_of.pop(pod_key)
        del group.pods[pod_key]
        if not group.pods:
            del self._groups[group.key]
            # A group and its hints refer to each other. Emptying the list frees both at once, and
            # not at the next garbage collection, which is rare.
            while group.hints:
                hint = group.hints.pop()
                hints = self._hints[hint.event]
                hints.discard(hint)
                if not hints:
                    del self._hints[hint.event]

    def helped_by(self, event: str, change: Change, keys: Iterable[Hashable]) -> list[str]:
        groups: dict[WaitGroup, None] = {}
        for hint in self._hints[event].candidates(keys) if event in self._hints else ():
            try:
                helps = hint.when is None or hint.when(change)
            except Exception:  # A hint that fails wakes the pod, so that it cannot be stranded.
                helps = True
            if helps:
                groups[hint.group] = None
        return [key for group in groups for key in group.pods]
