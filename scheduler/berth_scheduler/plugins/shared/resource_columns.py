"""What the two resource scores share: which resources count, and on which nodes."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from berth_scheduler.model.quantity import Amounts, is_scalar
from berth_scheduler.model.requests import CORE_RESOURCES
from berth_scheduler.state.arrays import Mask, Numbers, Rows, read_only
from berth_scheduler.state.nodes import Nodes


class Supply(NamedTuple):
    """The allocatable amounts of some resources, over all nodes."""

    allocatable: list[Numbers]
    divisors: list[Numbers]
    """The same with 1 for 0."""
    present: list[Mask]
    complete: bool
    """Every node has all of them."""
    mixes: list[tuple[list[int], Rows]]
    """Each set of these resources that some nodes have, with those nodes."""


def scored(resources: Iterable[str], requests: Amounts) -> tuple[str, ...]:
    """A scalar resource counts only for pods that ask for it."""
    return tuple(
        [
            name
            for name in resources
            if name in CORE_RESOURCES or (name in requests and is_scalar(name))
        ]
    )


def supply(nodes: Nodes, resources: tuple[str, ...]) -> Supply:
    def compute(everyone: Nodes) -> Supply:
        allocatable = [everyone.allocatable(name) for name in resources]
        present = [amounts > 0 for amounts in allocatable]
        pattern = np.zeros(len(everyone), np.int64)
        for mask in present:
            pattern = 2 * pattern + mask
        groups = [np.flatnonzero(pattern == each) for each in set(pattern.tolist())]
        return Supply(
            allocatable,
            [read_only(np.maximum(amounts, 1)) for amounts in allocatable],
            present,
            all(mask.all() for mask in present),
            [([i for i, mask in enumerate(present) if mask[rows[0]]], rows) for rows in groups],
        )

    return nodes.memo(("berth/supply", resources), compute)
