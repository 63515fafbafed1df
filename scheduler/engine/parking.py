"""Pods that fit nowhere, filed by the changes that could help them."""

from collections.abc import Callable, Hashable, Iterable

from scheduler.plugins.changes import Change, Retry
from scheduler.state.trait_index import TraitIndex

ANY_CHANGE = "AnyChange"


class _Bay:
    """Pods that wait for the same changes, so that each change is judged once for all."""

    __slots__ = ("alarms", "key", "pods")

    def __init__(self, key: Hashable) -> None:
        self.key = key
        self.pods: dict[str, None] = {}
        self.alarms: list[_Alarm] = []


class _Alarm:
    __slots__ = ("bay", "event", "when")

    def __init__(self, bay: _Bay, event: str, when: Callable[[Change], bool] | None) -> None:
        self.bay = bay
        self.event = event
        self.when = when


class Parking:
    def __init__(self) -> None:
        self._bays: dict[Hashable, _Bay] = {}
        self._bay_of: dict[str, _Bay] = {}
        self._alarms: dict[str, TraitIndex[_Alarm]] = {}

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
            bay = self._bays[bay_key] = _Bay(bay_key)
            for event, retry in retries():
                bay.alarms.append(alarm := _Alarm(bay, event, retry.when))
                if event not in self._alarms:
                    self._alarms[event] = TraitIndex()
                self._alarms[event].add(alarm, retry.clues)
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
        bays: dict[_Bay, None] = {}
        for alarm in self._alarms[event].candidates(traits) if event in self._alarms else ():
            try:
                helps = alarm.when is None or alarm.when(change)
            except Exception:  # A faulty hint costs an attempt, and never strands a pod.
                helps = True
            if helps:
                bays[alarm.bay] = None
        return [key for bay in bays for key in bay.pods]
