"""Pods that fit nowhere, filed by the changes that could help them."""

from collections.abc import Callable, Hashable, Iterable

from berth_scheduler.framework.retries import Change, Retry
from berth_scheduler.state.key_index import KeyIndex

ANY_CHANGE = "AnyChange"


class WaitGroup:
    """Pods that wait for the same changes, so that each change is judged once for all."""

    __slots__ = ("alarms", "key", "pods")

    def __init__(self, key: Hashable) -> None:
        self.key = key
        self.pods: dict[str, None] = {}
        self.alarms: list[RetryHint] = []


class RetryHint:
    __slots__ = ("bay", "event", "when")

    def __init__(self, bay: WaitGroup, event: str, when: Callable[[Change], bool] | None) -> None:
        self.bay = bay
        self.event = event
        self.when = when


class UnschedulablePods:
    def __init__(self) -> None:
        self._bays: dict[Hashable, WaitGroup] = {}
        self._bay_of: dict[str, WaitGroup] = {}
        self._alarms: dict[str, KeyIndex[RetryHint]] = {}

    def __len__(self) -> int:
        return len(self._bay_of)

    def keys(self) -> list[str]:
        return list(self._bay_of)

    def awaits(self, event: str) -> bool:
        return event in self._alarms

    def park(
        self, pod_key: str, bay_key: Hashable, retries: Callable[[], Iterable[tuple[str, Retry]]]
    ) -> None:
        """`retries` gives each with the event to file it under. A bay asks only once."""
        if (bay := self._bays.get(bay_key)) is None:
            bay = self._bays[bay_key] = WaitGroup(bay_key)
            for event, retry in retries():
                bay.alarms.append(alarm := RetryHint(bay, event, retry.when))
                if event not in self._alarms:
                    self._alarms[event] = KeyIndex()
                self._alarms[event].add(alarm, retry.index_keys)
        bay.pods[pod_key] = None
        self._bay_of[pod_key] = bay

    def leave(self, pod_key: str) -> None:
        bay = self._bay_of.pop(pod_key)
        del bay.pods[pod_key]
        if not bay.pods:
            del self._bays[bay.key]
            while bay.alarms:  # Emptied, or the two would keep each other until a full collection.
                alarm = bay.alarms.pop()
                alarms = self._alarms[alarm.event]
                alarms.discard(alarm)
                if not alarms:
                    del self._alarms[alarm.event]

    def helped_by(self, event: str, change: Change, traits: Iterable[Hashable]) -> list[str]:
        bays: dict[WaitGroup, None] = {}
        for alarm in self._alarms[event].candidates(traits) if event in self._alarms else ():
            try:
                helps = alarm.when is None or alarm.when(change)
            except Exception:  # A faulty hint costs an attempt, and never strands a pod.
                helps = True
            if helps:
                bays[alarm.bay] = None
        return [key for bay in bays for key in bay.pods]
