"""Nodes in dense rows, with columns that are built on first use and then kept up to date."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from berth_scheduler.model.node import Node
from berth_scheduler.state.arrays import Rows, read_only, widened
from berth_scheduler.state.bounded_cache import BoundedCache

MAX_COLUMNS = 256


class Domains(NamedTuple):
    """Nodes grouped by a value, such as that of a label."""

    codes: Rows
    """Each node's position in `values`."""
    values: Sequence[Any]
    """The first is None. Some may have no node left."""
    code_of: Mapping[Any, int]


class _Column:
    def __init__(self, read: Callable[[Node], Any], nodes: list[Node], dtype: DTypeLike) -> None:
        self.read = read
        self._store(np.fromiter(map(read, nodes), dtype, len(nodes)))

    def _store(self, data: NDArray[Any]) -> None:
        self._data = data
        self.shown = read_only(data)

    def set(self, row: int, node: Node) -> None:
        if row >= len(self._data):
            self._store(widened(self._data, row + 1))
        self._data[row] = self.read(node)


class _CodeColumn(_Column):
    def __init__(self, read: Callable[[Node], Hashable], nodes: list[Node]) -> None:
        codes: dict[Hashable, int] = {None: 0}
        self.code_of = MappingProxyType(codes)
        self.values: tuple[Hashable, ...] = ()
        super().__init__(lambda node: codes.setdefault(read(node), len(codes)), nodes, np.intp)


class NodeTable:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.row_of: dict[str, int] = {}
        self.image_rows: dict[str, set[int]] = {}
        """By image name, the nodes that hold it."""
        self.image_sizes: dict[str, int] = {}
        """As in kube-scheduler, the size first reported stands for as long as any node holds it."""
        self._numbers: BoundedCache[_Column] = BoundedCache(MAX_COLUMNS)
        self._codes: BoundedCache[_CodeColumn] = BoundedCache(MAX_COLUMNS)

    def put(self, row: int, node: Node) -> None:
        """Replace a row, or add the next one."""
        if row == len(self.nodes):
            self.nodes.append(node)
        else:
            self._forget(row)
            self.nodes[row] = node
        self.row_of[node.name] = row
        for name, size in node.images.items():
            self.image_rows.setdefault(name, set()).add(row)
            self.image_sizes.setdefault(name, size)
        for columns in self._numbers, self._codes:
            for column in columns.kept():
                try:
                    column.set(row, node)
                except (Exception, SystemExit):
                    # A plugin's fault must not stop the watch. The column is built again on its
                    # next use, and then the fault is raised in that plugin.
                    columns.discard(column)

    def pop(self) -> Node:
        self._forget(len(self.nodes) - 1)
        return self.nodes.pop()

    def _forget(self, row: int) -> None:
        node = self.nodes[row]
        del self.row_of[node.name]
        for name in node.images:
            rows = self.image_rows[name]
            rows.remove(row)
            if not rows:
                del self.image_rows[name], self.image_sizes[name]

    def column(self, key: Hashable, read: Callable[[Node], Any], dtype: DTypeLike) -> NDArray[Any]:
        """By row, and perhaps longer than there are nodes."""
        column = self._numbers[key]
        if column is None:
            column = _Column(read, self.nodes, dtype)
            self._numbers.keep(key, column)
        return column.shown

    def domains(self, key: Hashable, read: Callable[[Node], Hashable]) -> Domains:
        column = self._codes[key]
        # A value keeps its code after its last node has gone, and host names never repeat. So the
        # codes are dealt again once most of them are unused.
        if column is None or len(column.code_of) > 2 * len(self.nodes) + 16:
            column = _CodeColumn(read, self.nodes)
            self._codes.keep(key, column)
        if len(column.values) != len(column.code_of):
            column.values = tuple(column.code_of)
        return Domains(column.shown[: len(self.nodes)], column.values, column.code_of)
