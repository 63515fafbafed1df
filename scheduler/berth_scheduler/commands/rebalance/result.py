"""What a rebalance plans or did. These are also the fields of `berth rebalance -o json`."""

from msgspec import Struct


class Move(Struct, rename="camel"):
    pod: str
    uid: str
    workload: str
    node: str
    to: list[str]
    """The replacement lands on one of these, as ties fall. Later moves assume the first."""
    reason: str


class LeftAlone(Struct, rename="camel"):
    workload: str
    problem: str
    why: str


class RebalancePlan(Struct, rename="camel"):
    moves: list[Move]
    left_alone: list[LeftAlone]
    unexamined: int
    """Problems that the search did not get to the end of."""


class AppliedMove(Move):
    replacement: str
    landed_on: str


class AppliedRebalance(Struct):
    moves: list[AppliedMove]
    stopped: str
    """How the cluster departed from the plan, if it did."""
