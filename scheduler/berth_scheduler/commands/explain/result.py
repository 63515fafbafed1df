"""Why a pod is where it is. These are also the fields of `berth explain -o json`."""

from typing import Any, Literal

from msgspec import Struct

from berth_scheduler.commands.shared.misses import Miss, NodeGroup

JsonPatch = list[dict[str, Any]]


class _ExplanationFields(Struct, rename="camel", frozen=True):
    pass


class Cause(_ExplanationFields, frozen=True):
    id: str
    text: str


class SuggestedChange(_ExplanationFields, frozen=True):
    text: str
    action: Literal["patch", "uncordon", "delete"]
    kind: Literal["Pod", "Node", "PodGroup"]
    key: str
    """`namespace/name`, or a node's name."""
    patch: JsonPatch = []


class Suggestion(_ExplanationFields, frozen=True):
    changes: list[SuggestedChange]
    """To be applied in this order."""
    nodes: list[str]
    """Where the pod then fits."""


class Preemption(_ExplanationFields, frozen=True):
    nodes: list[str]
    victims: list[str]


class NewNodes(_ExplanationFields, frozen=True):
    """This many empty copies of a node would take the pod, or its gang, unchanged."""

    like: str
    count: int


class PlaceInLine(_ExplanationFields, frozen=True):
    """Among the jobs that are ready to schedule. A job is one pod, or one gang."""

    place: int
    jobs: int
    ahead: list[str]
    """The first of them."""
    reserved_nodes: list[str]
    waits_for: list[str]
    """Pods on those nodes whose end would free the room."""
    reserved_for: list[str]
    """The jobs whose reservations it must respect."""


class Score(_ExplanationFields, frozen=True):
    node: str
    total: float
    plugins: dict[str, float]
    """Weighted."""


class Explanation(Struct, rename="camel"):
    pod: str
    phase: str
    scheduler_name: str
    node: str = ""
    placed_by: Literal["", "scheduler", "nodeName", "static"] = ""
    gang: str = ""
    """Its PodGroup, while that waits to start. The rest then speaks of the whole gang."""
    message: str = ""
    """What its scheduler last said."""
    findings: list[Cause] = []
    line: PlaceInLine | None = None
    nodes: int = 0
    fitting: int = 0
    groups: list[NodeGroup] = []
    nearest: list[Miss] = []
    preemption: Preemption | None = None
    suggestion: Suggestion | None = None
    new_nodes: NewNodes | None = None
    scores: list[Score] = []
