"""The order in which writes of one kind leave, such that no namespace can hold up another.

A namespace's admission webhooks can be slow, or refuse with 429 or 500. Its writes are then set
aside: they go on, from an allowance that only such namespaces share.
"""

from collections import deque
from typing import Generic, Protocol, TypeVar


class Queued(Protocol):
    @property
    def namespace(self) -> str: ...
    @property
    def priority(self) -> int: ...


W = TypeVar("W", bound=Queued)


class Flow(Generic[W]):
    """One namespace's writes of one kind. It exists while it has any."""

    __slots__ = (
        *("allowance", "namespace", "paused", "retrying", "running", "slow", "waiting", "window"),
    )

    def __init__(self, namespace: str, allowance: "Allowance[W]", window: int) -> None:
        self.namespace = namespace
        self.allowance = allowance
        self.waiting: deque[W] = deque()
        self.running = self.retrying = 0
        self.window = float(window)
        """How many may be in flight. A 429 halves it, and it grows back with each other answer."""
        self.paused = False
        self.slow = False
        """Its last answer was slow, or one is overdue."""


class Allowance(Generic[W]):
    """Flows that take turns at a lane's `limit` of writes in flight."""

    def __init__(self) -> None:
        self.turns: deque[Flow[W]] = deque()
        """Those that have writes waiting, and are not paused."""
        self.running = 0


class Lane(Generic[W]):
    def __init__(self, kind: str, limit: int) -> None:
        self.kind = kind
        self.limit = limit
        self.prompt: Allowance[W] = Allowance()
        self.set_aside: Allowance[W] = Allowance()
        self.size = 0
        """Writes that wait, are in flight, or are due for a retry."""
        self._flows: dict[str, Flow[W]] = {}

    def __len__(self) -> int:
        return self.size

    @property
    def backlog(self) -> int:
        """The writes that wait only because the server is as fast as it is."""
        return sum(len(flow.waiting) for flow in self.prompt.turns)

    def add(self, write: W) -> None:
        if (flow := self._flows.get(name := write.namespace)) is None:
            flow = self._flows[name] = Flow(name, self.prompt, self.limit)
        self.size += 1
        self._enqueue(flow, write)

    def next_flow(self, allowance: Allowance[W]) -> Flow[W] | None:
        """The flow whose turn it is, if one may send now."""
        if allowance.running < self.limit:
            turns = allowance.turns
            for _ in range(len(turns)):
                if turns[0].running + 1 <= turns[0].window:
                    return turns[0]
                turns.rotate(-1)
        return None

    def start(self, flow: Flow[W]) -> W:
        """`flow` is the one that `next_flow` gave."""
        write, allowance = flow.waiting.popleft(), flow.allowance
        if flow.waiting:
            allowance.turns.rotate(-1)
        else:
            allowance.turns.popleft()
        flow.running += 1
        allowance.running += 1
        return write

    def end(self, flow: Flow[W], *, again: bool) -> None:
        """With `again`, the write comes back through `retry`."""
        flow.running -= 1
        flow.allowance.running -= 1
        if again:
            flow.retrying += 1
            return
        self.size -= 1
        if not (flow.running or flow.waiting or flow.retrying):
            del self._flows[flow.namespace]

    def retry(self, flow: Flow[W], write: W) -> None:
        flow.retrying -= 1
        self._enqueue(flow, write)

    def set_paused(self, flow: Flow[W], paused: bool) -> None:
        self._leave_turns(flow)
        flow.paused = paused
        self._join_turns(flow)

    def regroup(self) -> None:
        """Set aside the flows that are in trouble, and take back those that no longer are."""
        for flow in self._flows.values():
            troubled = flow.slow or flow.window < self.limit or flow.retrying >= self.limit
            if (allowance := self.set_aside if troubled else self.prompt) is not flow.allowance:
                self._leave_turns(flow)
                flow.allowance.running -= flow.running
                flow.allowance = allowance
                allowance.running += flow.running
                self._join_turns(flow)

    def _enqueue(self, flow: Flow[W], write: W) -> None:
        if not flow.waiting:
            flow.waiting.append(write)
            self._join_turns(flow)
        elif write.priority > flow.waiting[0].priority:
            flow.waiting.appendleft(write)  # A flow that is set aside can be thousands long.
        else:
            flow.waiting.append(write)

    def _join_turns(self, flow: Flow[W]) -> None:
        if flow.waiting and not flow.paused:
            flow.allowance.turns.append(flow)

    def _leave_turns(self, flow: Flow[W]) -> None:
        if flow.waiting and not flow.paused:
            flow.allowance.turns.remove(flow)
