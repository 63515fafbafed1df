"""Array types, and storage that grows."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Numbers = NDArray[np.float64]
Rows = NDArray[np.intp]
Array = TypeVar("Array", bound=NDArray[Any])


def read_only(array: Array) -> Array:
    """The same memory, closed to writes: plugins get nothing that could corrupt state."""
    alias = array.view()
    alias.setflags(write=False)
    return alias


def widened(array: NDArray[Any], length: int) -> NDArray[Any]:
    """A copy with at least `length` rows; the new ones are zero."""
    wider = np.zeros((max(length, 2 * len(array)), *array.shape[1:]), array.dtype)
    wider[: len(array)] = array
    return wider
