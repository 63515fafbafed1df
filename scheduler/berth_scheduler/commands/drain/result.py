"""What a drain would do. These are also the fields of `berth drain-plan -o json`."""

from enum import StrEnum

from msgspec import Struct


class Fate(StrEnum):
    MOVES = "moves"
    PENDING = "pending"
    BLOCKED = "blocked"
    """Its eviction is refused."""
    LOST = "lost"
    """Nothing replaces it."""
    RETURNS = "returns"
    """Its replacement lands on a drained node."""


class Outcome(Struct, rename="camel", gc=False):
    pod: str
    workload: str
    node: str
    fate: Fate
    to: str = ""
    reason: str = ""
    local_data: tuple[str, ...] = ()
    """The kinds of volume whose contents stay behind."""
    preempted_by: str = ""
    """Set for a pod of another node that makes room for a replacement."""


class DrainPlan(Struct, rename="camel"):
    nodes: list[str]
    safe: bool
    """Every pod leaves, and runs again on a node that is not drained."""
    pods: list[Outcome]
    daemon_set_pods: list[str]
    static_pods: list[str]
    orders_tried: int
    """Each has its own order of evictions and its own ties. `pods` is from the worst."""
    orders_safe: int
    notes: list[str]
