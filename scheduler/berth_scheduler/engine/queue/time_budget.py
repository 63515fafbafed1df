"""Keeps costly work that can wait to a small share of the scheduler's time."""

from math import inf

SHARE = 0.02
"""Of each budget. The queue has one, and so have reservations."""
_BURST_SECONDS = 0.1


class TimeBudget:
    """On a virtual clock work takes no time, so the budget never runs out."""

    def __init__(self) -> None:
        self.spent_until = -inf
        """No such work may begin before then."""

    def spend(self, began: float, ended: float) -> None:
        saved_since = max(self.spent_until, began - _BURST_SECONDS / SHARE)
        self.spent_until = saved_since + (ended - began) / SHARE
