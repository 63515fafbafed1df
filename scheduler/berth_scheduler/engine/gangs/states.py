"""The states of a gang, and the one table of the moves between them."""

from enum import Enum, StrEnum, auto


class GangState(StrEnum):
    LACKING = "lacking"
    """Its PodGroup is missing, or too few members are ready to schedule."""
    WAITING = "waiting"
    """It has the members, and there is too little room."""
    PREEMPTING = "preempting"
    """Its members are nominated, and their victims are ending."""
    RUNNING = "running"
    """It has its minimum. Further members are jobs of their own."""
    BROKEN = "broken"
    """Some members are bound, but too few."""
    STALLED = "stalled"
    """It has been broken past its timeout, so its bound members may be evicted for other jobs."""


class GangEvent(Enum):
    # What an attempt found.
    TOO_FEW = auto()
    NO_ROOM = auto()
    VICTIMS_CHOSEN = auto()
    TIMED_OUT = auto()
    # What a count of its members shows.
    WHOLE = auto()
    PARTLY_BOUND = auto()
    UNBOUND = auto()
    NONE_PENDING = auto()


_S, _E = GangState, GangEvent
TRANSITIONS: dict[GangState, dict[GangEvent, GangState]] = {
    _S.LACKING: {
        _E.NO_ROOM: _S.WAITING,
        _E.VICTIMS_CHOSEN: _S.PREEMPTING,
        _E.WHOLE: _S.RUNNING,
        _E.PARTLY_BOUND: _S.BROKEN,
    },
    _S.WAITING: {
        _E.TOO_FEW: _S.LACKING,
        _E.NONE_PENDING: _S.LACKING,
        _E.VICTIMS_CHOSEN: _S.PREEMPTING,
        _E.WHOLE: _S.RUNNING,
        _E.PARTLY_BOUND: _S.BROKEN,
    },
    _S.PREEMPTING: {
        _E.TOO_FEW: _S.LACKING,
        _E.NONE_PENDING: _S.LACKING,
        _E.NO_ROOM: _S.WAITING,
        _E.WHOLE: _S.RUNNING,
    },
    _S.RUNNING: {_E.PARTLY_BOUND: _S.BROKEN, _E.UNBOUND: _S.LACKING},
    _S.BROKEN: {
        _E.VICTIMS_CHOSEN: _S.PREEMPTING,
        _E.TIMED_OUT: _S.STALLED,
        _E.WHOLE: _S.RUNNING,
        _E.UNBOUND: _S.LACKING,
    },
    _S.STALLED: {
        _E.VICTIMS_CHOSEN: _S.PREEMPTING,
        _E.NONE_PENDING: _S.BROKEN,
        _E.WHOLE: _S.RUNNING,
        _E.UNBOUND: _S.LACKING,
    },
}
"""An event that a state does not list leaves it as it is."""
