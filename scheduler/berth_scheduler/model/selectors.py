"""Label selectors and node selectors."""

import re
from collections.abc import Hashable
from typing import Literal

from msgspec import Struct

from berth_scheduler.model.wire import Labels, StrictWire

Operator = Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
IndexKeys = tuple[Hashable, ...]
"""Index keys of which a matching object has at least one. A label's index key is (key, value)."""

_INTEGER = re.compile(r"[+-]?\d{1,63}", re.ASCII)
_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?)?", re.ASCII)


def _int64(text: str) -> int | None:
    return int(text) if _INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63 else None


class Requirement(Struct, frozen=True, gc=False, order=True):
    key: str
    operator: Operator
    values: tuple[str, ...] = ()

    def admits(self, value: str | None) -> bool:
        """Whether a label with this value, or None for a missing label, meets the requirement."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        number, bound = _int64(value or ""), _int64(self.values[0])
        if number is None or bound is None:
            return False
        return number > bound if self.operator == "Gt" else number < bound

    def fault(self) -> str:
        """Why kube-scheduler would refuse to parse this, if it would."""
        count = len(self.values)
        if self.operator in ("Gt", "Lt"):
            if count != 1 or _int64(self.values[0]) is None:
                return f"{self.operator} on {self.key} needs one integer"
        elif (self.operator in ("In", "NotIn")) != bool(count):
            return f"{self.operator} on {self.key} cannot take {count} values"
        for value in self.values:
            if not _LABEL_VALUE.fullmatch(value):
                return f"{value!r} is not a valid label value"
        return ""


class Selector(Struct, frozen=True, cache_hash=True):
    """Requirements that must all hold. With none, it matches everything."""

    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def of(cls, labels: Labels | None) -> "Selector":
        return cls(tuple(Requirement(k, "In", (v,)) for k, v in sorted((labels or {}).items())))

    def __and__(self, other: "Selector") -> "Selector":
        return Selector(tuple(sorted({*self.requirements, *other.requirements})))

    def matches(self, labels: Labels) -> bool:
        for requirement in self.requirements:
            if not requirement.admits(labels.get(requirement.key)):
                return False
        return True

    def index_keys(self) -> list[IndexKeys]:
        return [
            tuple([(requirement.key, value) for value in requirement.values])
            for requirement in self.requirements
            if requirement.operator == "In"
        ]


class NodeTerm(Struct, frozen=True, cache_hash=True):
    """Requirements on a node's labels and on its name. An empty or faulty term matches no node."""

    labels: tuple[Requirement, ...] = ()
    names: tuple[Requirement, ...] = ()
    fault: str = ""


class NodeSelector(Struct, frozen=True, cache_hash=True, weakref=True):
    """Terms of which one must hold."""

    terms: tuple[NodeTerm, ...]


class _LabelExpression(StrictWire):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[str, ...] | None = None


class SelectorWire(StrictWire):
    match_labels: dict[str, str] | None = None
    match_expressions: list[_LabelExpression] | None = None

    def read(self) -> Selector:
        expressions = tuple(
            Requirement(e.key, e.operator, e.values or ()) for e in self.match_expressions or ()
        )
        return Selector.of(self.match_labels) & Selector(expressions)


class _NodeExpression(StrictWire):
    key: str
    operator: Operator
    values: tuple[str, ...] | None = None


class NodeTermWire(StrictWire):
    match_expressions: list[_NodeExpression] | None = None
    match_fields: list[_NodeExpression] | None = None

    def read(self) -> NodeTerm:
        labels, names = (
            tuple(Requirement(e.key, e.operator, e.values or ()) for e in expressions or ())
            for expressions in (self.match_expressions, self.match_fields)
        )
        faults = [requirement.fault() for requirement in labels]
        faults += [
            "matchFields takes metadata.name, In or NotIn, and one value"
            for r in names
            if r.key != "metadata.name" or r.operator not in ("In", "NotIn") or len(r.values) != 1
        ]
        return NodeTerm(labels, names, next(filter(None, faults), ""))


class NodeSelectorWire(StrictWire):
    node_selector_terms: list[NodeTermWire] | None = None

    def read(self) -> NodeSelector:
        return NodeSelector(tuple(term.read() for term in self.node_selector_terms or ()))
