"""A node, as the scheduler sees it."""

from collections.abc import Collection, Iterable, Mapping
from sys import intern
from types import MappingProxyType
from typing import Any

import msgspec
from msgspec import Struct

from berth_scheduler.model.constraints import Taint
from berth_scheduler.model.pod import Pod
from berth_scheduler.model.quantity import Amounts, Quantity, amounts, is_extended
from berth_scheduler.model.wire import Labels, Metadata, Source, Unreadable, Wire, as_json, decode

_EMPTY: MappingProxyType[str, Any] = MappingProxyType({})


class Node(Struct, frozen=True, eq=False):
    name: str
    labels: Labels
    annotations: Labels
    json: bytes
    allocatable: Amounts = _EMPTY
    """Millicores for `cpu`; bytes or a count for all else."""
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False
    images: Mapping[str, int] = _EMPTY
    """Size in bytes, by image name."""
    problem: str = ""
    """Why Berth places nothing on it, if it could not be read."""
    pods: Collection[Pod] = ()
    """The pods that count on it, whoever placed them."""

    @property
    def raw(self) -> dict[str, Any]:
        """A fresh copy of the whole API object."""
        return msgspec.json.decode(self.json, type=dict[str, Any])

    def unlisted(self, resources: Iterable[str]) -> list[str]:
        """The extended resources among these that the node lacks. Its kubelet overlooks those."""
        return [name for name in resources if name not in self.allocatable and is_extended(name)]

    def places_like(self, other: "Node") -> bool:
        """Whether every built-in filter treats the two alike."""
        return (
            self.labels == other.labels
            and self.allocatable == other.allocatable
            and self.taints == other.taints
            and self.unschedulable == other.unschedulable
            and self.problem == other.problem
        )


class _NodeSpec(Wire):
    taints: tuple[Taint, ...] | None = None
    unschedulable: bool | None = None


class _Image(Wire):
    names: list[str] | None = None
    size_bytes: int = 0


class _NodeStatus(Wire):
    allocatable: dict[str, Quantity] | None = None
    images: list[_Image] | None = None


class _NodeOutline(Wire):
    metadata: Metadata


class _NodeWire(_NodeOutline):
    spec: _NodeSpec | None = None
    status: _NodeStatus | None = None


def read_node(source: Source) -> Node:
    """Read a node. One that is not understood comes back with `problem` set."""
    data = bytes(as_json(source))
    try:
        wire = decode(data, _NodeWire)
        spec, status = wire.spec or _NodeSpec(), wire.status or _NodeStatus()
        images = {
            intern(name): image.size_bytes
            for image in status.images or ()
            for name in image.names or ()
        }
        return Node(
            *_identity(wire.metadata),
            data,
            MappingProxyType(amounts(status.allocatable)),
            spec.taints or (),
            bool(spec.unschedulable),
            MappingProxyType(images),
        )
    except Unreadable as error:
        return Node(*_identity(decode(data, _NodeOutline).metadata), data, problem=str(error))


def _identity(meta: Metadata) -> tuple[str, Labels, Labels]:
    return (
        intern(meta.name),
        # Shared strings stay in the CPU's cache while a plugin's function visits every node.
        MappingProxyType({intern(k): intern(v) for k, v in (meta.labels or {}).items()}),
        MappingProxyType(meta.annotations or {}),
    )
